package guard

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard/policy"
	"github.com/mcpguard/mcpguard/internal/authz"
	"github.com/mcpguard/mcpguard/internal/trail"
)

// Refusals of [Authorize] and [AuthorizeClient].
const (
	CodeResourceDenied Code = "resource_denied"
	CodeArgumentDenied Code = "argument_denied"
)

const authorizeName = "Authorize"

// Authorize enforces a policy. It hides the tools that a caller's grants do not
// cover, and refuses a call that names a resource outside them or breaks an
// argument rule. Under [Install] and outside [For] it also guards the server's
// resources: one that the caller may not read is not listed and not found.
//
// A file is judged by its path and by where its links lead when the call
// arrives. Only a handler that reads through [FSFrom] is also safe from a link
// that changes after that.
func Authorize(p policy.Policy) Guard {
	compiled, err := authz.Local(p)
	if err != nil {
		return newGuard(part{name: authorizeName, err: err})
	}
	a := &authorizer{compiled}
	return newGuard(part{
		name:        authorizeName,
		vets:        true,
		names:       &toolNames{list: a.ToolNames},
		fits:        a.CheckSchema,
		prepare:     a.prepare,
		view:        a.view,
		admit:       a.admit,
		shadowAdmit: a.shadowAdmit,
		readable:    a.readable,
	})
}

type holdingKey struct{ *authorizer }

// prepare lets all phases of a request, and all tools of a list, share one look
// at the caller's grants.
func (a *authorizer) prepare(ctx context.Context, req mcp.Request, caller string) context.Context {
	var token *auth.TokenInfo
	if extra := req.GetExtra(); extra != nil {
		token = extra.TokenInfo
	}
	return context.WithValue(ctx, holdingKey{a}, sync.OnceValues(func() (*authz.Grants, error) { return a.hold(ctx, caller, token) }))
}

func (a *authorizer) held(ctx context.Context) (*authz.Grants, error) {
	get, ok := ctx.Value(holdingKey{a}).(func() (*authz.Grants, error))
	if !ok {
		return nil, errors.New("an earlier guard did not pass on its context")
	}
	return get()
}

// permit returns nil if the tool is hidden from the caller.
func (a *authorizer) permit(ctx context.Context, tool string) (*authz.Permit, error) {
	if !a.Declares(tool) {
		return nil, nil
	}
	h, err := a.held(ctx)
	if err != nil {
		return nil, err
	}
	p, _ := h.Permit(tool)
	return p, nil
}

func (a *authorizer) view(ctx context.Context, _ string, tool *mcp.Tool) (*mcp.Tool, error) {
	if p, err := a.permit(ctx, tool.Name); p == nil {
		return nil, err
	}
	return tool, nil
}

func (a *authorizer) admit(ctx context.Context, call *Call) (context.Context, error) {
	p, err := a.permit(ctx, call.name())
	if p == nil {
		return ctx, unknownTool(authorizeName, err)
	}
	if err := refusalFor(p.Check(call.Arguments)); err != nil {
		return ctx, err
	}
	trail.Note(ctx, func(f *trail.Facts) {
		if !slices.Contains(f.Capabilities, p.Capability()) {
			f.Capabilities = append(f.Capabilities, p.Capability())
		}
	})
	return withFS(ctx, p.Files()), nil
}

// shadowAdmit gives the handler the whole root, whatever the verdict: a shadowed
// policy must not change what a call does.
func (a *authorizer) shadowAdmit(ctx context.Context, call *Call) (context.Context, error) {
	unfiltered := a.withUnfilteredFS(ctx)
	if p, _ := a.permit(ctx, call.name()); p == nil {
		return unfiltered, nil // the view has reported it
	}
	_, err := a.admit(ctx, call)
	return unfiltered, err
}

func (a *authorizer) readable(ctx context.Context, shadow bool) (context.Context, *authz.Reader, error) {
	if shadow {
		ctx = a.withUnfilteredFS(ctx)
	}
	h, err := a.held(ctx)
	if err != nil {
		return ctx, nil, err
	}
	r := h.Reader()
	if !shadow {
		ctx = withFS(ctx, r.Files())
	}
	return ctx, r, nil
}
