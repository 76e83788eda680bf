package guard

import (
	"context"
	"io/fs"

	"github.com/mcpguard/mcpguard/internal/authz/scopefs"
)

// An FS is the files under a policy's Root that the caller may use in the
// running call, and the directories that lead to them. Nothing else exists in
// it: no denied file, no link to one or out of the root, no FIFO or device.
// That holds even if links change while it is in use. It is read-only, safe for
// concurrent use, and needs no closing.
type FS struct {
	files scopefs.FS
	state fsState
}

type fsState int

const (
	fsAbsent fsState = iota
	fsShadowed
	fsEnforced
)

type fsKey struct{}

// FSFrom returns the files that [Authorize] permits to the running tool call or
// resources/read. Without Authorize it returns an FS in which nothing exists.
// Inside [UnsafeShadow] it is the whole root.
func FSFrom(ctx context.Context) FS {
	f, _ := ctx.Value(fsKey{}).(FS)
	return f
}

// Open implements [fs.FS].
func (f FS) Open(name string) (fs.File, error) { return f.files.Open(name) }

// Stat implements [fs.StatFS]. It follows links.
func (f FS) Stat(name string) (fs.FileInfo, error) { return f.files.Stat(name) }

// Name turns a path that a caller sent, relative to the root or absolute inside
// it, into a name for Open. It reads the path just as [Authorize] does.
func (f FS) Name(path string) (string, error) { return f.files.Name(path) }

// withFS adds the files of an enforced policy. Stacked policies must all permit a file.
func withFS(ctx context.Context, files scopefs.FS) context.Context {
	if outer := FSFrom(ctx); outer.state == fsEnforced {
		files = files.Intersect(outer.files)
	}
	return context.WithValue(ctx, fsKey{}, FS{files, fsEnforced})
}

// withUnfilteredFS never replaces the files of another policy.
func (a *authorizer) withUnfilteredFS(ctx context.Context) context.Context {
	tree, err := a.Tree()
	if err != nil || FSFrom(ctx).state != fsAbsent {
		return ctx
	}
	return context.WithValue(ctx, fsKey{}, FS{tree.FS(), fsShadowed})
}
