package allowlist

import (
	"cmp"
	"log/slog"

	"github.com/mcpguard/mcpguard/internal/file/follow"
)

// FileOptions configures [File].
type FileOptions struct {
	// Logger hears of each load, and why a file enables nothing. The default
	// is slog.Default.
	Logger *slog.Logger
}

// File returns a list that follows the file at path. An edit takes effect
// within a second, also when it is made by a rename or a symlink swap. While
// the file is missing, empty or broken the list enables nothing, and the log
// says why and where. opts may be nil.
func File(path string, opts *FileOptions) *List {
	logger := cmp.Or(cmp.Or(opts, &FileOptions{}).Logger, slog.Default())
	l := &List{file: follow.File(path, follow.Options{MaxBytes: maxBytes, Immediate: true}, func(content []byte, err error) *rules {
		var parsed rules
		if err == nil {
			parsed, err = parse(content)
		}
		switch {
		case err != nil:
			logger.Error("allowlist enables no tools", "path", path, "error", err)
		case len(parsed) == 0:
			logger.Warn("allowlist enables no tools", "path", path, "error", `"tools" is empty`)
		default:
			logger.Info("allowlist loaded", "path", path, "tools", len(parsed))
		}
		return &parsed
	})}
	l.refresh()
	return l
}
