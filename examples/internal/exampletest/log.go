package exampletest

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// A Log holds the standard error of programs, and can be read while they run.
// It is a file because os/exec copies to any other writer in the background, so
// a line that was logged before a reply could arrive after it.
type Log struct {
	tb   testing.TB
	file *os.File
}

// NewLog returns an empty Log.
func NewLog(tb testing.TB) *Log {
	tb.Helper()
	file, err := os.OpenFile(filepath.Join(tb.TempDir(), "stderr"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = file.Close() })
	return &Log{tb, file}
}

// Capture makes cmd write its standard error to l, and returns cmd.
func (l *Log) Capture(cmd *exec.Cmd) *exec.Cmd {
	cmd.Stderr = l.file
	return cmd
}

// String returns all that was written so far.
func (l *Log) String() string {
	content, err := os.ReadFile(l.file.Name())
	if err != nil {
		l.tb.Error(err)
	}
	return string(content)
}
