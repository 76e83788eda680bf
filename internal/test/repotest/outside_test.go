package repotest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

// TestOutsideModule follows the README's steps for depending on a clone, and
// runs a server hardened that way. It sees what is committed, not the work tree.
func TestOutsideModule(t *testing.T) {
	testenv.Program(t, "git")
	root := testenv.Root(t)
	if _, err := os.Stat(filepath.Join(root, ".git")); err != nil {
		testenv.Missing(t, "a git checkout")
	}
	clone, consumer, cache := t.TempDir(), t.TempDir(), t.TempDir()
	run(t, clone, nil, "git", "init", "--quiet", "--bare")
	run(t, clone, nil, "git", "fetch", "--quiet", "--update-shallow", root, "HEAD:refs/heads/main")
	run(t, clone, nil, "git", "symbolic-ref", "HEAD", "refs/heads/main")
	if err := os.CopyFS(consumer, os.DirFS("testdata/outside")); err != nil {
		t.Fatal(err)
	}
	// A cache of its own leaves nothing behind, and the usual one feeds it.
	downloads := filepath.Join(strings.TrimSpace(run(t, root, nil, "go", "env", "GOMODCACHE")), "cache", "download")
	proxy := strings.TrimSpace(run(t, root, nil, "go", "env", "GOPROXY"))
	env := []string{
		"GOPRIVATE=" + module,
		"GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + filepath.ToSlash(clone) + ".insteadOf",
		"GIT_CONFIG_VALUE_0=https://" + module,
		"GOMODCACHE=" + cache, "GOPROXY=file://" + filepath.ToSlash(downloads) + "," + proxy, "GOSUMDB=off",
		"GOFLAGS=-modcacherw -trimpath", "GOWORK=off",
	}
	run(t, consumer, env, "go", "mod", "init", "example.com/outside")
	run(t, consumer, env, "go", "get", module+"/guard@main")
	if got, want := run(t, consumer, env, "go", "run", "."), "wiped: false\ngreeted: true\n"; !strings.HasSuffix(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}
