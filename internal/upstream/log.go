package upstream

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/text"
)

const linesPerSecond = 20

// A throttledLog writes lines that a server can cause at will.
type throttledLog struct {
	logger *slog.Logger

	mu               sync.Mutex
	second           time.Time
	written, skipped int
}

func (l *throttledLog) write(level slog.Level, message string, said []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.second) >= time.Second {
		if l.skipped > 0 {
			l.logger.Warn("lines left out of the log", "count", l.skipped)
		}
		l.second, l.written, l.skipped = time.Now(), 0, 0
	}
	if l.written == linesPerSecond {
		l.skipped++
		return
	}
	l.written++
	l.logger.Log(context.Background(), level, message, "text", excerpt(said))
}

func (l *throttledLog) warn(message string, said []byte) { l.write(slog.LevelWarn, message, said) }

// excerpt makes the start of a server's text safe for a log or a terminal.
func excerpt(said []byte) string {
	const limit = 300
	if len(said) > limit {
		return text.OneLine(string(said[:limit])) + "…"
	}
	return text.OneLine(string(said))
}

// A stepError names the request that failed. Its cause may hold a server's text.
type stepError struct {
	method string
	cause  error
}

func failedAt(method string, cause error) error { return &stepError{method, cause} }

func (e *stepError) Error() string { return e.method + ": " + excerpt([]byte(e.cause.Error())) }
func (e *stepError) Unwrap() error { return e.cause }
