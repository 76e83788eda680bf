package policyfile

import (
	"log/slog"
	"sync"
	"time"
)

const reasonsPerMinute = 20

// A refusalLog says why tokens were refused. Anyone can send one, so it gives each
// reason once a minute, with the number of refusals that it has left out.
type refusalLog struct {
	logger *slog.Logger

	mu      sync.Mutex
	minute  time.Time
	given   map[string]bool
	leftOut int
}

func (l *refusalLog) note(refusal error) {
	reason := printable(refusal)
	if leftOut, due := l.count(reason); due {
		l.logger.Warn("token refused", "reason", reason, "left_out_before", leftOut)
	}
}

func (l *refusalLog) count(reason string) (leftOut int, due bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.minute) >= time.Minute {
		l.minute, l.given = time.Now(), map[string]bool{}
	}
	if l.given[reason] || len(l.given) >= reasonsPerMinute {
		l.leftOut++
		return 0, false
	}
	l.given[reason] = true
	leftOut, l.leftOut = l.leftOut, 0
	return leftOut, true
}
