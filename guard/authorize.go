package guard

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard/policy"
	"github.com/mcpguard/mcpguard/internal/authz"
	"github.com/mcpguard/mcpguard/internal/json/schema"
	"github.com/mcpguard/mcpguard/internal/mcp/trail"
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
		return Faulty(authorizeName, err)
	}
	a := &authorizer{compiled}
	hasNamedArguments := func(tool *mcp.Tool, s *schema.Schema) error { return a.CheckSchema(tool.Name, s) }
	return Guard{[]step{
		{name: authorizeName, action: &toolNames{list: a.ToolNames}},
		{name: authorizeName, action: toolCheck{run: hasNamedArguments}},
		{name: authorizeName, action: prepareFunc(a.prepare)},
		{name: authorizeName, action: viewFunc(a.view)},
		{name: authorizeName, action: authorizeFunc(a.admit), inShadow: authorizeFunc(a.shadowAdmit)},

		{name: authorizeName, subject: resources, action: prepareFunc(a.prepareReader), inShadow: prepareFunc(a.prepareShadowReader)},
		{name: authorizeName, subject: resources, action: viewFunc(a.viewResource)},
	}}.reaching(ownSubject)
}

type grantsKey struct{ *authorizer }

// prepare lets all phases of a request, and all tools of a list, share one look
// at the caller's grants.
func (a *authorizer) prepare(ctx context.Context, caller string) (context.Context, error) {
	return context.WithValue(ctx, grantsKey{a}, sync.OnceValues(func() (*authz.Grants, error) { return a.collectGrants(ctx, caller, TokenFrom(ctx)) })), nil
}

func (a *authorizer) preparedGrants(ctx context.Context) (*authz.Grants, error) {
	get, ok := ctx.Value(grantsKey{a}).(func() (*authz.Grants, error))
	if !ok {
		return nil, errLostContext
	}
	return get()
}

// permit returns nil if the tool is hidden from the caller.
func (a *authorizer) permit(ctx context.Context, tool string) (*authz.Permit, error) {
	if !a.Declares(tool) {
		return nil, nil
	}
	h, err := a.preparedGrants(ctx)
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
	p, err := a.permit(ctx, call.Name())
	if p == nil {
		return ctx, unknownTool(authorizeName, err)
	}
	verdict := p.Check(call.Arguments)
	if err := refusalFor(verdict); err != nil {
		if verdict.Rule != "" {
			Note(ctx, "grant_rule", verdict.Rule)
		}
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
	if p, _ := a.permit(ctx, call.Name()); p == nil {
		return unfiltered, nil // the view has reported it
	}
	_, err := a.admit(ctx, call)
	return unfiltered, err
}

type readerKey struct{ *authorizer }

// withReader finds what the caller may read through the resources/* methods.
func (a *authorizer) withReader(ctx context.Context, caller string) (context.Context, *authz.Reader, error) {
	grants, err := a.collectGrants(ctx, caller, TokenFrom(ctx))
	if err != nil {
		return ctx, nil, errors.New(err.Error()) // not a Refusal, whose text would be sent
	}
	reader := grants.Reader()
	return context.WithValue(ctx, readerKey{a}, reader), reader, nil
}

func (a *authorizer) prepareReader(ctx context.Context, caller string) (context.Context, error) {
	ctx, reader, err := a.withReader(ctx, caller)
	if err != nil {
		return ctx, err
	}
	return withFS(ctx, reader.Files()), nil
}

func (a *authorizer) prepareShadowReader(ctx context.Context, caller string) (context.Context, error) {
	ctx, _, err := a.withReader(a.withUnfilteredFS(ctx), caller)
	return ctx, err
}

func (a *authorizer) viewResource(ctx context.Context, _ string, standIn *mcp.Tool) (*mcp.Tool, error) {
	reader, ok := ctx.Value(readerKey{a}).(*authz.Reader)
	if !ok {
		return nil, nil // in shadow mode, after the grants could not be had
	}
	denies := authz.Readers{reader}.Deny
	if isTemplate(standIn) {
		denies = authz.Readers{reader}.DenyAll
	}
	if denies(standIn.Name) {
		return nil, nil
	}
	return standIn, nil
}
