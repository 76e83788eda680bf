package guard

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/json/schema"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/mcp/visible"
)

// A standInSchema is the input schema of a tool that stands in for a resource, a
// resource template or a prompt. It takes any arguments.
type standInSchema struct{ template bool }

func (standInSchema) MarshalJSON() ([]byte, error) { return []byte(`{"type":"object"}`), nil }

var anyArguments = sync.OnceValues(func() (*schema.Schema, error) { return schema.Parse(json.RawMessage(`{"type":"object"}`)) })

func isTemplate(standIn *mcp.Tool) bool {
	s, _ := standIn.InputSchema.(standInSchema)
	return s.template
}

// findStandIn leaves it to the server to say whether there is such a thing.
func findStandIn(_ context.Context, req *mcp.CallToolRequest) (*mcp.Tool, error) {
	return &mcp.Tool{Name: req.Params.Name, InputSchema: standInSchema{}}, nil
}

func (v *viewer) hides(name string) bool {
	return v.see(&mcp.Tool{Name: name, InputSchema: standInSchema{}}) == nil
}

func (v *viewer) resources() visible.Resources {
	return visible.Resources{Hides: v.hides, HidesAll: func(template string) bool {
		return v.see(&mcp.Tool{Name: template, InputSchema: standInSchema{template: true}}) == nil
	}}
}

func (in *Installation) readResource(ctx context.Context, req *mcp.ReadResourceRequest) (mcp.Result, error) {
	if !in.planner.current().covers(resources) {
		return in.host.Forward(ctx, host.ReadResource, req)
	}
	asCall := &mcp.CallToolRequest{Session: req.Session, Extra: req.Extra, Params: &mcp.CallToolParamsRaw{
		Meta: req.Params.Meta, Name: req.Params.URI, InputResponses: req.Params.InputResponses, RequestState: req.Params.RequestState,
	}}
	read := func(ctx context.Context, call *mcp.CallToolRequest) (mcp.Result, error) {
		again, params := *req, *req.Params
		again.Params, params.InputResponses, params.RequestState = &params, call.Params.InputResponses, call.Params.RequestState
		result, err := in.host.Forward(ctx, host.ReadResource, &again)
		contents, _ := result.(*mcp.ReadResourceResult)
		if contents == nil || err != nil {
			return nil, err
		}
		round := CallFrom(ctx)
		if round == nil {
			return nil, errLostContext
		}
		if route := round.plan.resources; route.guarded && !route.onlyWatches() {
			// Reading a folder may return what is in it. The copy is also kept out of shared caches.
			v := &viewer{ctx: ctx, plan: round.plan, about: resources, caller: round.Caller}
			return v.resources().Filter(&params, contents), nil
		}
		return contents, nil
	}
	return in.planner.serve(ctx, request{host.ReadResource, asCall, req, in.host}, target{find: findStandIn, handle: read})
}

// onlyWatches reports whether every caller gets the same from this route.
func (r *route) onlyWatches() bool {
	return !r.hides() && !slices.ContainsFunc(r.chain, func(link named[action]) bool { return !link.shadow }) &&
		!slices.ContainsFunc(r.results, func(result named[resultFunc]) bool { return !result.shadow })
}

// filtered answers a request about resources or prompts that is not a call. It
// uses answer only if some view may hide them.
func (in *Installation) filtered(ctx context.Context, method string, req mcp.Request, about subject, answer func(*viewer) (mcp.Result, error)) (mcp.Result, error) {
	p := in.planner.current()
	route := p.routeFor(about, "")
	if p.err == nil && len(route.views) == 0 {
		return in.host.Forward(ctx, method, req)
	}
	return p.withViewer(ctx, method, req, about, func(v *viewer) (mcp.Result, error) {
		if route.hides() {
			return answer(v)
		}
		return in.forward(v, method, req)
	})
}

// forward is the host's Forward for a viewer's answer, which sends its error as it is.
func (in *Installation) forward(v *viewer, method string, req mcp.Request) (mcp.Result, error) {
	result, err := in.host.Forward(v.ctx, method, req)
	if err != nil {
		return nil, &host.ServerError{Err: err}
	}
	return result, nil
}

func (in *Installation) listResources(ctx context.Context, req *mcp.ListResourcesRequest) (mcp.Result, error) {
	return in.filtered(ctx, host.ListResources, req, resources, func(v *viewer) (mcp.Result, error) {
		list, err := host.Resources.All(v.ctx, in.host.Forward, req)
		if err != nil {
			return nil, err
		}
		return v.resources().Filter(req.Params, list), nil
	})
}

func (in *Installation) listTemplates(ctx context.Context, req *mcp.ListResourceTemplatesRequest) (mcp.Result, error) {
	return in.filtered(ctx, host.ListTemplates, req, resources, func(v *viewer) (mcp.Result, error) {
		list, err := host.Templates.All(v.ctx, in.host.Forward, req)
		if err != nil {
			return nil, err
		}
		return v.resources().Filter(req.Params, list), nil
	})
}

func (in *Installation) subscribe(ctx context.Context, req *mcp.SubscribeRequest) (mcp.Result, error) {
	return in.filtered(ctx, host.Subscribe, req, resources, func(v *viewer) (mcp.Result, error) {
		if v.hides(req.Params.URI) {
			return nil, &host.ServerError{Err: notFound(resources, req.Params.URI)}
		}
		return in.forward(v, host.Subscribe, req)
	})
}

func (in *Installation) listen(ctx context.Context, req *mcp.SubscriptionsListenRequest) (mcp.Result, error) {
	in.watch()
	if req.Params == nil || req.Params.Notifications == nil || len(req.Params.Notifications.ResourceSubscriptions) == 0 {
		return in.host.Forward(ctx, host.Listen, req)
	}
	return in.filtered(ctx, host.Listen, req, resources, func(v *viewer) (mcp.Result, error) {
		// The acknowledgement tells the client which subscriptions it got.
		narrowed, params, wanted := *req, *req.Params, *req.Params.Notifications
		wanted.ResourceSubscriptions = slices.DeleteFunc(slices.Clone(wanted.ResourceSubscriptions), v.hides)
		narrowed.Params, params.Notifications = &params, &wanted
		return in.forward(v, host.Listen, &narrowed)
	})
}

func (in *Installation) complete(ctx context.Context, req *mcp.CompleteRequest) (mcp.Result, error) {
	switch {
	case req.Params == nil || req.Params.Ref == nil:
		return in.host.Forward(ctx, host.Complete, req)
	case req.Params.Ref.Type == "ref/prompt":
		return in.filtered(ctx, host.Complete, req, prompts, func(v *viewer) (mcp.Result, error) {
			if v.hides(req.Params.Ref.Name) {
				return nil, &host.ServerError{Err: notFound(prompts, req.Params.Ref.Name)}
			}
			return in.forward(v, host.Complete, req)
		})
	}
	return in.filtered(ctx, host.Complete, req, resources, func(v *viewer) (mcp.Result, error) {
		if v.resources().HidesAll(req.Params.Ref.URI) {
			// The server is not asked, since its error could tell of what is hidden.
			return v.resources().Filter(req.Params, &mcp.CompleteResult{}), nil
		}
		result, err := in.forward(v, host.Complete, req)
		if err != nil {
			return nil, err
		}
		return v.resources().Filter(req.Params, result), nil
	})
}
