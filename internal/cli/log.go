package cli

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/pflag"
)

const (
	logFormatFlag = "log-format"
	logLevelFlag  = "log-level"
)

var logLevels = map[string]slog.Level{
	"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "warning": slog.LevelWarn, "error": slog.LevelError,
}

func addLogFlags(flags *pflag.FlagSet) {
	flags.String(logFormatFlag, "text", "the `FORMAT` of the log on standard error: text or json")
	flags.String(logLevelFlag, "info", "the lowest `LEVEL` that is logged: debug, info, warn or error")
}

// startLog sets up the default logger. Either argument may be "".
func startLog(format, levelName string) error {
	level, isLevel := logLevels[strings.ToLower(cmp.Or(levelName, "info"))]
	switch strings.ToLower(format) {
	case "", "text":
		slog.SetLogLoggerLevel(level)
	case "json":
		slog.SetLogLoggerLevel(slog.LevelWarn) // of what libraries write through package log
		slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level})))
	default:
		return fmt.Errorf("--%s is text or json, not %q", logFormatFlag, format)
	}
	if !isLevel {
		return fmt.Errorf("--%s is debug, info, warn or error, not %q", logLevelFlag, levelName)
	}
	redis.SetLogger(redisLog{})
	return nil
}

// Warnings returns a logger for a library that would write to standard error in a format of its own.
func Warnings() *log.Logger { return slog.NewLogLogger(slog.Default().Handler(), slog.LevelWarn) }

// A redisLog takes the client's notes on each attempt to dial. A call that fails logs the cause itself.
type redisLog struct{}

func (redisLog) Printf(ctx context.Context, format string, args ...any) {
	slog.DebugContext(ctx, fmt.Sprintf(format, args...))
}
