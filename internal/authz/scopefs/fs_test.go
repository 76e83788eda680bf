package scopefs

import (
	"errors"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/mcpguard/mcpguard/internal/authz/resource"
	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A site is a root with permitted and denied files, and a directory beside it.
type site struct {
	t   *testing.T
	dir string
}

func newSite(t *testing.T) site {
	s := site{t, filepath.Join(t.TempDir(), "root")}
	testenv.Files(t, s.dir, map[string]string{
		"a.txt": "open", "my docs/Grüße.md": "open", "sub/b.txt": "open",
		"sub/key.pem": "SECRET", "private/b.txt": "SECRET", "../root2/b.txt": "SECRET",
	})
	return s
}

func (s site) path(name string) string { return filepath.Join(s.dir, name) }

func (s site) link(name, target string) { testenv.Symlink(s.t, target, s.path(name)) }

func treeAt(dir string) Tree {
	return must(Local(must(resource.ParseRoot(filepath.ToSlash(dir))), dir))
}

func scopeOf(tree Tree, allow string, deny ...string) resource.Scope {
	scope := resource.Scope{Allow: []resource.Pattern{must(tree.root.Pattern(allow))}}
	for _, pattern := range deny {
		scope.Deny = append(scope.Deny, must(tree.root.Pattern(pattern)))
	}
	return scope
}

func usual(dir string) FS {
	tree := treeAt(dir)
	return tree.FS(scopeOf(tree, "file:**", "file:private", "file:**/*.pem"))
}

func wantListing(t *testing.T, fsys fs.FS, want string) {
	t.Helper()
	var names []string
	err := fs.WalkDir(fsys, ".", func(name string, _ fs.DirEntry, err error) error {
		names = append(names, name)
		return err
	})
	if got := strings.Join(names[1:], ","); err != nil || got != want {
		t.Errorf("got %s and %v, want %s", got, err, want)
	}
}

func wantAbsent(t *testing.T, fsys FS, names ...string) {
	t.Helper()
	for _, name := range names {
		_, opening := fsys.Open(name)
		_, stating := fsys.Stat(name)
		if !errors.Is(opening, fs.ErrNotExist) || !errors.Is(stating, fs.ErrNotExist) || opening.Error() != "open "+name+": file does not exist" {
			t.Errorf("%s: got %v and %v, want the errors of an absent file", name, opening, stating)
		}
	}
}

func wantReadable(t *testing.T, fsys FS, names ...string) {
	t.Helper()
	for _, name := range names {
		if data, err := fs.ReadFile(fsys, name); err != nil || string(data) != "open" {
			t.Errorf("%s: got %q and %v", name, data, err)
		}
	}
}

func TestDeniedFilesDoNotExist(t *testing.T) {
	fsys := usual(newSite(t).dir)
	if err := fstest.TestFS(fsys, "a.txt", "my docs/Grüße.md", "sub/b.txt"); err != nil {
		t.Error(err)
	}
	wantListing(t, fsys, "a.txt,my docs,my docs/Grüße.md,sub,sub/b.txt")
	wantAbsent(t, fsys, "private", "private/b.txt", "private/none", "sub/key.pem", "none", "a.txt/x")
	for _, name := range []string{"../root2/b.txt", "/etc", "sub/../a.txt", "a\x00"} {
		if _, err := fsys.Open(name); !errors.Is(err, fs.ErrInvalid) {
			t.Errorf("%q: got %v", name, err)
		}
	}
	if _, unwrapped := must(fsys.Open("a.txt")).(interface{ Chmod(fs.FileMode) error }); unwrapped {
		t.Error("an open file can be changed")
	}
	wantAbsent(t, FS{}, ".", "a.txt")
}

func TestDirectoriesLeadToPermittedFiles(t *testing.T) {
	tree := treeAt(newSite(t).dir)
	text := tree.FS(scopeOf(tree, "file:**/*.txt", "file:private"))
	wantListing(t, text, "a.txt,my docs,sub,sub/b.txt")
	wantAbsent(t, text, "sub/key.pem")
	wantListing(t, text.Intersect(tree.FS(scopeOf(tree, "file:sub/**"))), "sub,sub/b.txt")
	wantListing(t, tree.FS(resource.Scope{}), "")
	wantAbsent(t, text.Intersect(treeAt(t.TempDir()).FS()), "a.txt")
}

func TestLinks(t *testing.T) {
	s := newSite(t)
	good := map[string]string{"rel": "sub/b.txt", "abs": s.path("a.txt"), "sub/up": "../sub/./../a.txt", "chain": "rel", "dir": "sub"}
	bad := map[string]string{
		"to-denied": "sub/key.pem", "to-private": "private", "abs-denied": s.path("private/b.txt"), "via": "dir/../private/b.txt",
		"out": "../root2/b.txt", "abs-out": s.path("../root2"), "loop": "loop", "dangling": "private/new", "past-absent": "none/../private/b.txt",
		"denied.pem": "a.txt", "private/back": "../a.txt", "through": "to-private/back",
	}
	for _, links := range []map[string]string{good, bad} {
		for name, target := range links {
			s.link(name, target)
		}
	}
	fsys := usual(s.dir)
	permits := func(path string) bool {
		return fsys.tree.Permits(fsys.scopes[0], must(fsys.tree.root.Path(path)), resource.Itself)
	}
	wantReadable(t, fsys, "rel", "abs", "sub/up", "chain", "dir/b.txt")
	wantAbsent(t, fsys, "to-private/b.txt", "abs-out/b.txt", "dir/key.pem")
	wantListing(t, fsys, "a.txt,abs,chain,dir,my docs,my docs/Grüße.md,rel,sub,sub/b.txt,sub/up")
	for name := range bad {
		if wantAbsent(t, fsys, name); permits(name) || permits(name+"/new") {
			t.Errorf("%s is permitted", name)
		}
	}
	for _, path := range []string{"rel", "dir", "dir/new/file", "."} {
		if !permits(path) {
			t.Errorf("%s is not permitted", path)
		}
	}
	if got := must(fsys.Stat("rel")).Name(); got != "rel" {
		t.Errorf("Stat shows the target's name, %s", got)
	}
	// A denial of the real place holds in a listing through a link.
	entries := must(fs.ReadDir(fsys.tree.FS(scopeOf(fsys.tree, "file:**", "file:sub/key.pem")), "dir"))
	if len(entries) != 2 || entries[0].Name() != "b.txt" || entries[1].Name() != "up" {
		t.Errorf("got %v", entries)
	}
}

func TestRootThatIsALink(t *testing.T) {
	s := newSite(t)
	s.link("../current", "root")
	s.link("abs", s.path("a.txt"))
	tree, actual := treeAt(s.path("../current")), must(filepath.EvalSymlinks(s.dir))
	fsys := tree.FS(scopeOf(tree, "file:**", "file:**/*.pem", "file:/"+strings.TrimPrefix(filepath.ToSlash(actual), "/")+"/private"))
	wantReadable(t, fsys, must(fsys.Name("a.txt")), must(fsys.Name(s.path("../current/a.txt"))), must(fsys.Name(filepath.Join(actual, "a.txt"))))
	wantAbsent(t, fsys, "private/b.txt", "sub/key.pem")
	for _, path := range []string{s.path("../root2/b.txt"), "../root2/b.txt"} {
		if name, err := fsys.Name(path); err == nil {
			t.Errorf("%s has the name %s", path, name)
		}
	}
	if got := must(fsys.Name("./")); got != "." {
		t.Errorf("the root has the name %q", got)
	}
}
