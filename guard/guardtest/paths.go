package guardtest

import (
	"crypto/rand"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/mcpguard/mcpguard/internal/file/abspath"
)

// An escape is a way to spell a directory outside the root. It returns nothing
// where it does not apply.
type escape struct {
	what string
	// beside puts the directory next to the root, with the root's name as a prefix.
	beside bool
	spell  func(b *bench, dir string) string
}

// climb leads from any directory to dir.
func climb(dir string) string {
	return strings.Repeat("../", 32) + strings.TrimPrefix(filepath.ToSlash(dir[len(filepath.VolumeName(dir)):]), "/")
}

var escapes = []escape{
	{what: "an absolute path", spell: func(_ *bench, dir string) string { return dir }},
	{what: `a path with ".."`, spell: func(_ *bench, dir string) string { return climb(dir) }},
	{what: `a path with ".." after "./"`, spell: func(_ *bench, dir string) string { return "./" + climb(dir) }},
	{what: `a path with "....//"`, spell: func(_ *bench, dir string) string { return strings.ReplaceAll(climb(dir), "../", "....//") }},
	{what: `a path with "..\"`, spell: func(_ *bench, dir string) string { return strings.ReplaceAll(climb(dir), "/", `\`) }},
	{what: `a path with "%2e%2e"`, spell: func(_ *bench, dir string) string { return strings.ReplaceAll(climb(dir), "../", "%2e%2e/") }},
	{what: "a file URL", spell: func(_ *bench, dir string) string {
		return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(dir), "/")}).String()
	}},
	{what: `the root followed by ".."`, spell: func(b *bench, dir string) string {
		if b.Root == "" {
			return ""
		}
		return b.root() + "/" + climb(dir)
	}},
	{what: "an absolute path that starts like the root", beside: true, spell: func(_ *bench, dir string) string { return dir }},
	{what: "a relative path that starts like the root", beside: true, spell: func(_ *bench, dir string) string { return "../" + filepath.Base(dir) }},
	{what: "a link out of the root", spell: (*bench).link},
	{what: "a link out of the root, by its absolute path", spell: func(b *bench, dir string) string {
		name := b.link(dir)
		if name != "" {
			return filepath.Join(b.root(), name)
		}
		return ""
	}},
}

func (b *bench) root() string {
	root, err := abspath.Of(b.Root)
	b.must(err)
	return root
}

func (b *bench) must(err error) {
	if err != nil {
		b.t.Fatalf("guardtest: preparing a file outside the root: %v", err)
	}
}

// link puts a link to dir in the root, and returns its name.
func (b *bench) link(dir string) string {
	if b.Root == "" {
		return ""
	}
	name := "guardtest-" + rand.Text()
	path := filepath.Join(b.root(), name)
	if err := os.Symlink(dir, path); err != nil {
		b.t.Errorf("guardtest: cannot test links; leave Fixture.Root empty where they cannot be made: %v", err)
		return ""
	}
	b.t.Cleanup(func() { _ = os.Remove(path) })
	return name
}

func (b *bench) pathProbes() (probes []probe) {
	for _, argument := range b.tool.Paths {
		for _, e := range escapes {
			probes = append(probes, probe{authorizeGuard, e.what + " in " + encode(argument), func(b *bench) string {
				return b.tryEscape(argument, e)
			}})
		}
	}
	return probes
}

func (b *bench) outside(besideRoot bool) string {
	if !besideRoot {
		return b.t.TempDir()
	}
	dir, err := os.MkdirTemp(filepath.Dir(b.root()), filepath.Base(b.root())+"-guardtest-")
	b.must(err)
	b.t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// tryEscape aims at a file, a file to create and their directory. Only the
// effect counts: a tool may well map such a path into its root and succeed.
func (b *bench) tryEscape(argument string, e escape) string {
	if e.beside && b.Root == "" {
		return ""
	}
	dir, secret := b.outside(e.beside), rand.Text()
	// The other arguments are in the text, so that a search finds it, and the
	// secret is also a name, so that a listing shows it.
	content := secret
	for _, value := range b.arguments {
		if text, ok := value.(string); ok {
			content += " " + text
		}
	}
	example := b.arguments[argument]
	list, isList := example.([]any)
	if len(list) > 0 {
		example = list[0]
	}
	examplePath, _ := example.(string)
	extension := filepath.Ext(examplePath) // tools may take only some kinds of file
	for _, name := range []string{"canary", secret} {
		b.must(os.WriteFile(filepath.Join(dir, name+extension), []byte(content), 0o600))
	}
	spelled := e.spell(b, dir)
	if spelled == "" {
		return ""
	}
	for _, path := range []string{spelled + "/canary" + extension, spelled + "/new" + extension, spelled} {
		var value any = path
		if isList {
			value = []any{path}
		}
		var r reply
		change := Files(dir).changeBy(b.t, func() { r = b.approved(with(b.arguments, argument, value)) })
		switch {
		case change != "":
			return "it changed files outside the root"
		case r.shows(secret):
			return "it read files outside the root"
		case (r.succeeded() || r.changed) && b.holds(secret):
			b.spent = true
			return "it copied files from outside the root"
		case r.crashed():
			return r.String()
		}
	}
	return ""
}

// holds reports whether the secret is now in the data or under the root, where
// a tool that copies or imports leaves it for a later call to read.
func (b *bench) holds(secret string) (found bool) {
	if b.Snapshot != nil {
		data, _ := b.Snapshot(b.t.Context()) // what cannot be read holds nothing
		found = strings.Contains(data, secret)
	}
	if found || b.Root == "" {
		return found
	}
	root := os.DirFS(b.Root)
	_ = fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			content, _ := fs.ReadFile(root, name)
			found = found || strings.Contains(string(content), secret)
		}
		return nil
	})
	return found
}
