package scopefs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/authz/resource"
)

// An FS is the regular files of a local tree that all of its scopes permit, and
// the directories that lead to them. Everything else does not exist. The zero FS
// is empty.
type FS struct {
	tree   Tree
	scopes []resource.Scope
}

// FS returns the files that all scopes permit; with none, the whole tree.
func (t Tree) FS(scopes ...resource.Scope) FS { return FS{t, scopes} }

// Intersect returns the files that are in both. If their roots differ, there are none.
func (f FS) Intersect(other FS) FS {
	if f.tree.dir != other.tree.dir {
		return FS{}
	}
	f.tree.names = slices.Concat(f.tree.names, other.tree.names)
	return FS{f.tree, slices.Concat(f.scopes, other.scopes)}
}

// Name turns a path, absolute or relative to the root, into a name for Open.
func (f FS) Name(filePath string) (string, error) {
	name, err := f.tree.root.Path(filePath)
	if err != nil {
		return "", &fs.PathError{Op: "resolve", Path: filePath, Err: err}
	}
	components, ok := f.tree.locate(name)
	if !ok {
		return "", &fs.PathError{Op: "resolve", Path: filePath, Err: fs.ErrNotExist}
	}
	return path.Clean(strings.Join(components, "/")), nil
}

// access is the least that any scope gives to any of the paths.
func (f FS) access(paths ...[]string) resource.Access {
	least := resource.All
	for _, scope := range f.scopes {
		for _, p := range paths {
			least = min(least, f.tree.judge(scope, p))
		}
	}
	return least
}

func shows(access resource.Access, mode fs.FileMode) bool {
	return mode.IsDir() && access >= resource.Some || mode.IsRegular() && access >= resource.Itself
}

// find walks to a file that is permitted both as it is named and where it really
// is. The walk needs closing even after an error.
func (f FS) find(named []string) (walk, error) {
	access := f.access(named)
	if f.tree.dir == "" || access == resource.None && len(named) > 0 {
		return walk{}, fs.ErrNotExist
	}
	w, err := f.tree.walk(named)
	if err == nil && (len(named) == 0 || shows(min(access, f.access(w.places()...)), w.info.Mode())) {
		return w, nil
	}
	// Any other error could tell of a file that is not permitted.
	if len(named) == 0 || errors.Is(err, fs.ErrPermission) && min(access, f.access(w.places()...)) >= resource.Itself {
		return w, err
	}
	return w, fs.ErrNotExist
}

func splitName(name string) ([]string, error) {
	if _, err := filepath.Localize(name); err != nil {
		return nil, fs.ErrInvalid
	}
	if name == "." {
		return nil, nil
	}
	return strings.Split(name, "/"), nil
}

// pathError keeps the root's place and the targets of links out of an error.
func pathError(op, name string, err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		return &fs.PathError{Op: op, Path: name, Err: inner.Err}
	}
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}

// Stat implements fs.StatFS.
func (f FS) Stat(name string) (fs.FileInfo, error) {
	named, err := splitName(name)
	if err != nil {
		return nil, pathError("stat", name, err)
	}
	w, err := f.find(named)
	defer w.close()
	if err != nil {
		return nil, pathError("stat", name, err)
	}
	return renamed{w.info, path.Base(name)}, nil
}

// Open implements fs.FS.
func (f FS) Open(name string) (fs.File, error) {
	opened, err := f.open(name)
	// Saving a file often replaces it.
	for tries := 1; errors.Is(err, errChanged) && tries < maxDetours; tries++ {
		opened, err = f.open(name)
	}
	return opened, pathError("open", name, err)
}

func (f FS) open(name string) (fs.File, error) {
	named, err := splitName(name)
	if err != nil {
		return nil, err
	}
	w, err := f.find(named)
	defer w.close()
	if err != nil {
		return nil, err
	}
	opened, err := w.open()
	if err != nil {
		return nil, err
	}
	if w.info.IsDir() {
		return &directory{file{opened, name}, f, named, w.path}, nil
	}
	return file{opened, name}, nil
}

type renamed struct {
	fs.FileInfo
	name string
}

func (r renamed) Name() string { return r.name }

// A file hides the methods of os.File that change it or list it unfiltered.
type file struct {
	f    *os.File
	name string
}

func (f file) Close() error { return pathError("close", f.name, f.f.Close()) }

func (f file) Read(p []byte) (int, error) {
	n, err := f.f.Read(p)
	return n, pathError("read", f.name, err)
}

func (f file) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.f.ReadAt(p, offset)
	return n, pathError("read", f.name, err)
}

func (f file) Seek(offset int64, whence int) (int64, error) {
	n, err := f.f.Seek(offset, whence)
	return n, pathError("seek", f.name, err)
}

func (f file) Stat() (fs.FileInfo, error) {
	info, err := f.f.Stat()
	if err != nil {
		return nil, pathError("stat", f.name, err)
	}
	return renamed{info, path.Base(f.name)}, nil
}

type directory struct {
	file
	fsys          FS
	named, actual []string
}

func (d *directory) ReadDir(n int) ([]fs.DirEntry, error) {
	for {
		entries, err := d.f.ReadDir(n)
		entries = slices.DeleteFunc(entries, d.hides)
		if len(entries) > 0 || err != nil || n <= 0 {
			return entries, pathError("readdir", d.name, err)
		}
	}
}

func (d *directory) hides(entry fs.DirEntry) bool {
	if _, err := splitName(entry.Name()); err != nil {
		return true
	}
	named := append(slices.Clip(d.named), entry.Name())
	if isLink(entry.Type()) {
		w, err := d.fsys.find(named)
		w.close()
		return err != nil
	}
	return !shows(d.fsys.access(named, append(slices.Clip(d.actual), entry.Name())), entry.Type())
}
