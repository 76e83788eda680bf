package testenv

import (
	"os"
	"path/filepath"
	"testing"
)

// Files writes files, by their paths from dir, and makes the directories for them.
func Files(tb testing.TB, dir string, files map[string]string) {
	tb.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			tb.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			tb.Fatal(err)
		}
	}
}

// Symlink makes a symbolic link at path. Windows needs a privilege for that.
func Symlink(tb testing.TB, target, path string) {
	tb.Helper()
	if err := os.Symlink(filepath.FromSlash(target), path); err != nil {
		Missing(tb, "the right to make symbolic links ("+err.Error()+")")
	}
}
