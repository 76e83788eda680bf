package main

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/guard/audit"
)

// A limit on the size of files stands in for a full disk. The log is past it, and the
// database far below.
func TestUndoDoesNothingWhileTheLogIsFull(t *testing.T) {
	s := newUndoScene(t, nil)
	log, err := audit.Open(filepath.Join(s.dir, defaultLog), &audit.FileOptions{Key: []byte(testKey)})
	check(t, err)
	for range 600 {
		check(t, log.Write(t.Context(), audit.Record{Tool: strings.Repeat("x", 1000)}))
	}
	check(t, log.Close())
	s.wantNothingDone(func(cmd *exec.Cmd) {
		cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -f 512 && exec "$@"`, "sh"}, cmd.Args...)
	}, "the audit log cannot be written")
	wantExit(t, s.command("undo", s.id), 0, "Rows: 2")
}
