// Package scopefs judges files by where they really are, and serves the
// permitted ones as an fs.FS.
package scopefs

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/mcpguard/mcpguard/internal/authz/resource"
)

// A Tree is the directory that holds every permitted file. It keeps nothing open.
type Tree struct {
	root resource.Root
	// names are the directory's name as given and, if links lead elsewhere, its real one.
	names []resource.Name
	dir   string // the real path; empty if the files are not here
}

// Remote returns the tree of another program's files, which are judged as text.
func Remote(root resource.Root) Tree {
	return Tree{root: root, names: []resource.Name{root.Name()}}
}

// Local returns the tree at the absolute path dir, whose name is root.
func Local(root resource.Root, dir string) (_ Tree, err error) {
	t := Remote(root)
	t.dir, err = filepath.EvalSymlinks(dir)
	if err != nil || t.dir == dir {
		return t, err
	}
	target, err := resource.ParseRoot(filepath.ToSlash(t.dir))
	t.names = append(t.names, target.Name())
	return t, err
}

// Touches reports whether a pattern of files can match any in the tree.
func (t Tree) Touches(p resource.Pattern, denies bool) bool {
	if denies {
		everything := []resource.Pattern{resource.Exactly(resource.Root{}.Name(), true)}
		return resource.Scope{Allow: everything, Deny: []resource.Pattern{p}}.Judge(t.names...) != resource.All
	}
	return resource.Scope{Allow: []resource.Pattern{p}}.Judge(t.names...) != resource.None
}

// Holds reports whether name is, as text, in the tree.
func (t Tree) Holds(name resource.Name) bool {
	_, ok := t.locate(name)
	return ok
}

func (t Tree) locate(name resource.Name) (path []string, ok bool) {
	for _, dir := range t.names {
		if path, ok := name.Under(dir); ok {
			return path, true
		}
	}
	return nil, false
}

func (t Tree) judge(scope resource.Scope, path []string) resource.Access {
	names := make([]resource.Name, len(t.names))
	for i, dir := range t.names {
		names[i] = dir.Join(path...)
	}
	return scope.Judge(names...)
}

// JudgeText returns the access to any resource, without a look at the disk.
func (t Tree) JudgeText(scope resource.Scope, name resource.Name) resource.Access {
	if !name.IsFile() {
		return scope.Judge(name)
	}
	if path, ok := t.locate(name); ok {
		return t.judge(scope, path)
	}
	if slices.ContainsFunc(t.names, func(dir resource.Name) bool { _, above := dir.Under(name); return above }) {
		return min(resource.Some, t.judge(scope, nil))
	}
	return resource.None
}

// Permits reports whether scope gives the needed access to a resource and, for
// a local file, also to where its links lead now. The file need not exist.
func (t Tree) Permits(scope resource.Scope, name resource.Name, need resource.Access) bool {
	if t.JudgeText(scope, name) < need {
		return false
	}
	if !name.IsFile() {
		return true
	}
	path, ok := t.locate(name)
	if !ok || t.dir == "" {
		return ok
	}
	w, err := t.walk(path)
	defer w.close()
	return (err == nil || errors.Is(err, fs.ErrNotExist)) && t.FS(scope).access(w.places()...) >= need
}
