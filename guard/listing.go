package guard

import (
	"context"
	"errors"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

// applyViews returns the tool as the caller sees it, or the refusal of a tool
// that does not exist: a failing view must not show that it does.
func (r *route) applyViews(ctx context.Context, caller string, tool *mcp.Tool, shadowed func(*Refusal)) (*mcp.Tool, error) {
	for _, view := range r.views {
		var seen *mcp.Tool
		err := safely(func() (err error) {
			if seen, err = view.do(ctx, caller, tool); err == nil && seen != nil && seen.Name != tool.Name {
				return errors.New("a view cannot rename a tool")
			}
			return err
		})
		switch hidden := err != nil || seen == nil; {
		case hidden && view.shadow:
			shadowed(unknownTool(view.name, err))
		case hidden:
			return nil, unknownTool(view.name, err)
		case !view.shadow:
			tool = seen
		}
	}
	return tool, nil
}

func (r *route) hides() bool {
	return slices.ContainsFunc(r.views, func(view named[viewFunc]) bool { return !view.shadow })
}

func unknownTool(guard string, cause error) *Refusal {
	return &Refusal{Code: CodeUnknownTool, Guard: guard, Message: "There is no such tool.", Err: cause}
}

// notFound is the SDK's own error for what does not exist, byte for byte.
func notFound(about subject, name string) error {
	switch about {
	case resources:
		return mcp.ResourceNotFoundError(name)
	case prompts:
		return wire.UnknownPrompt(name)
	}
	return wire.UnknownTool(name)
}

var cannotCheck = map[subject]string{
	tools:     "the server cannot list its tools",
	resources: "the server cannot check access to its resources",
	prompts:   "the server cannot check access to its prompts",
}

// A viewer applies the views to a request that is not a call, such as a list.
type viewer struct {
	ctx    context.Context
	plan   *plan
	about  subject
	caller string
}

// withViewer identifies the sender of req, and runs answer with their viewer.
func (p *plan) withViewer(ctx context.Context, method string, req mcp.Request, about subject, answer func(*viewer) (mcp.Result, error)) (result mcp.Result, err error) {
	v := &viewer{ctx: context.WithValue(ctx, listingKey{}, req), plan: p, about: about}
	err = safely(func() (err error) {
		if err = v.prepare(req); err == nil {
			result, err = answer(v)
		}
		return err
	})
	if err == nil {
		return result, nil
	}
	if own, ok := errors.AsType[*host.ServerError](err); ok {
		return nil, own.Err
	}
	p.settings().Logger.ErrorContext(ctx, method+" refused", "error", causeOf(err))
	if r, ok := errors.AsType[*Refusal](err); ok {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: r.Error()}
	}
	return nil, &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: cannotCheck[about]}
}

func (v *viewer) prepare(req mcp.Request) (err error) {
	if v.plan.err != nil {
		return v.plan.err
	}
	settings := v.plan.settings()
	if v.caller, err = settings.identify(v.ctx, req); err != nil {
		return err
	}
	for _, prepare := range v.plan.preparers[v.about] {
		if v.ctx, err = prepare.do(v.ctx, v.caller); err != nil && !prepare.shadow {
			return err
		} else if err != nil {
			settings.Logger.ErrorContext(v.ctx, "guard failed", "guard", prepare.name, "caller", clipName(v.caller), "error", err)
		}
	}
	return nil
}

// see returns the tool as the caller sees it, or nil.
func (v *viewer) see(tool *mcp.Tool) *mcp.Tool {
	seen, err := v.plan.routeFor(v.about, tool.Name).applyViews(v.ctx, v.caller, tool, func(*Refusal) {})
	if cause := causeOf(err); cause != nil {
		v.leftOut(tool, cause)
	}
	return seen
}

func (v *viewer) leftOut(tool *mcp.Tool, cause error) {
	v.plan.settings().Logger.ErrorContext(v.ctx, "tool left out of the list", "tool", clipName(tool.Name), "error", cause)
}

// causeOf returns the part of an error that is meant for the log.
func causeOf(err error) error {
	if r, ok := errors.AsType[*Refusal](err); ok {
		return r.Err
	}
	if f, ok := errors.AsType[*Failure](err); ok {
		return f.Err
	}
	return err
}

func (in *Installation) listTools(ctx context.Context, req *mcp.ListToolsRequest) (mcp.Result, error) {
	in.reviewNamesOnce(ctx)
	p := in.planner.current()
	return p.withViewer(ctx, host.ListTools, req, tools, func(v *viewer) (mcp.Result, error) {
		all, err := host.Tools.All(ctx, in.host.Forward, req)
		if err != nil {
			return nil, err
		}
		list := all.(*mcp.ListToolsResult)
		listed := []*mcp.Tool{}
		for _, registered := range list.Tools {
			seen := v.see(registered)
			if seen == nil {
				continue
			}
			if seen, err = p.routeFor(tools, seen.Name).advertise(seen, &in.planner.schemas); err != nil {
				v.leftOut(registered, err)
				continue
			}
			listed = append(listed, seen)
		}
		if list.Tools = listed; p.listVaries {
			list.Cacheable = host.Private
		}
		return list, nil
	})
}
