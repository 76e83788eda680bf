package scopefs

import (
	"io/fs"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcpguard/mcpguard/internal/authz/resource"
)

func (s site) fifo(name string) {
	if err := unix.Mkfifo(s.path(name), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

func (s site) exchange(a, b string) {
	if err := unix.Renameat2(unix.AT_FDCWD, s.path(a), unix.AT_FDCWD, s.path(b), unix.RENAME_EXCHANGE); err != nil {
		s.t.Error(err)
	}
}

func TestSlashAsRoot(t *testing.T) {
	s, tree := newSite(t), treeAt("/")
	fsys := tree.FS(scopeOf(tree, "file:"+s.dir+"/sub/*.txt"))
	wantReadable(t, fsys, must(fsys.Name(s.path("sub/b.txt"))))
	wantAbsent(t, fsys, s.path("a.txt")[1:])
	if entries := must(fs.ReadDir(fsys, ".")); len(entries) != 1 {
		t.Errorf("/ holds %v", entries)
	}
}

func TestFIFOsDoNotExist(t *testing.T) {
	s := newSite(t)
	s.fifo("sub/pipe")
	s.link("sub/to-pipe", "pipe")
	fsys := usual(s.dir)
	wantAbsent(t, fsys, "sub/pipe", "sub/to-pipe", "sub/pipe/x")
	wantListing(t, fsys, "a.txt,my docs,my docs/Grüße.md,sub,sub/b.txt")
}

// swaps are entries that trade places with a permitted file or directory.
var swaps = map[string]struct {
	entry, target, read string // an empty target makes a FIFO
}{
	"file for a link to a denied file":    {"a.txt", "private/b.txt", "a.txt"},
	"file for a link that leads out":      {"a.txt", "../root2/b.txt", "a.txt"},
	"file for a FIFO":                     {"a.txt", "", "a.txt"},
	"directory for a link to one denied":  {"sub", "private", "sub/b.txt"},
	"directory for a link that leads out": {"sub", "../root2", "sub/b.txt"},
	"directory for a FIFO":                {"sub", "", "sub/b.txt"},
}

func eachSwap(t *testing.T, test func(t *testing.T, fsys FS, entry, read string, swap func())) {
	for name, c := range swaps {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			if c.target == "" {
				s.fifo("other")
			} else {
				s.link("other", c.target)
			}
			test(t, usual(s.dir), c.entry, c.read, func() { s.exchange(c.entry, "other") })
		})
	}
}

func TestSwapBetweenLookingAndOpening(t *testing.T) {
	eachSwap(t, func(t *testing.T, fsys FS, entry, _ string, swap func()) {
		w := must(fsys.find([]string{entry}))
		defer w.close()
		swap()
		if f, err := w.open(); err == nil {
			t.Errorf("opened %v", must(f.Stat()))
		}
		if err := w.enter(entry); err == nil {
			t.Error("entered it")
		}
	})
}

func TestSwapsDuringReads(t *testing.T) {
	eachSwap(t, func(t *testing.T, fsys FS, _, read string, swap func()) {
		var done atomic.Bool
		var swapper sync.WaitGroup
		defer swapper.Wait()
		defer done.Store(true)
		swapper.Go(func() {
			for !done.Load() {
				swap()
			}
		})
		for succeeded, failed := 0, 0; (succeeded < 300 || failed < 300) && !t.Failed(); {
			if data, err := fs.ReadFile(fsys, read); err != nil {
				failed++
			} else if succeeded++; string(data) != "open" {
				t.Fatalf("read %q", data)
			}
		}
	})
}

func TestNoDescriptorIsLeftOpen(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // finalizers would hide a leak
	s := newSite(t)
	s.link("sub/up", "../my docs")
	s.link("sub/abs", s.path("private"))
	s.link("sub/out", "../../root2")
	s.link("sub/loop", "../sub/loop")
	fsys := usual(s.dir)
	before := len(must(os.ReadDir("/proc/self/fd")))
	for _, name := range []string{".", "sub", "sub/b.txt", "sub/none", "sub/key.pem", "sub/up/Grüße.md", "sub/abs/b.txt", "sub/out", "sub/loop"} {
		_, _ = fs.ReadFile(fsys, name)
		_, _ = fs.ReadDir(fsys, name)
		_, _ = fsys.Stat(name)
		fsys.tree.Permits(fsys.scopes[0], must(fsys.tree.root.Path(name)), resource.Itself)
	}
	if after := len(must(os.ReadDir("/proc/self/fd"))); after > before {
		t.Errorf("%d descriptors were open, and now %d are", before, after)
	}
}
