//go:build unix

package abspath

import (
	"path/filepath"
	"testing"

	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

func TestOfFollowsOnlyTheLinksThatItClimbsOutOf(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	testenv.Files(t, dir, map[string]string{"deep/real/work/a": ""})
	testenv.Symlink(t, "deep/real", filepath.Join(dir, "link"))
	t.Chdir(filepath.Join(dir, "link", "work"))
	for path, want := range map[string]string{
		"..": "link", "../docs": "link/docs", "a..": "link/work/a..",
		"../../docs": "deep/docs", dir + "/link/../docs": "deep/docs",
	} {
		if got, err := Of(path); err != nil || got != filepath.Join(dir, want) {
			t.Errorf("%s: got %s and %v, want %s", path, got, err, want)
		}
	}
}
