package guard

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/authz"
	"github.com/mcpguard/mcpguard/internal/text"
)

// guardsResources reports whether resource requests need a look. A faulty set-up
// may be a policy that was meant to guard them.
func (p *pipeline) guardsResources() bool {
	return p.err != nil || slices.ContainsFunc(p.general, func(p *part) bool { return p.readable != nil })
}

// readersOf returns the enforced policies for a request's sender, and logs what
// the shadowed ones would refuse.
func (p *pipeline) readersOf(ctx context.Context, req mcp.Request, uris []string) (_ context.Context, enforced authz.Readers, err error) {
	defer catchPanic(&err)
	if p.err != nil {
		return ctx, nil, p.err
	}
	settings := p.settings()
	caller, err := settings.identify(ctx, req)
	if err != nil {
		return ctx, nil, err
	}
	ctx = prepare(ctx, p.general, req, caller)
	for _, part := range p.general {
		if part.readable == nil {
			continue
		}
		var r *authz.Reader
		switch ctx, r, err = part.readable(ctx, part.shadow); {
		case !part.shadow && err != nil:
			return ctx, nil, errors.New(err.Error()) // not a Refusal, whose text would be sent
		case !part.shadow:
			enforced = append(enforced, r)
		case err != nil:
			settings.Logger.ErrorContext(ctx, "guard failed", "guard", part.name, "caller", clipName(caller), "error", err)
		default:
			if i := slices.IndexFunc(uris, authz.Readers{r}.Deny); i >= 0 {
				settings.Logger.WarnContext(ctx, "resource would be refused", "guard", part.name, "caller", clipName(caller), "uri", text.Clip(uris[i], 256))
			}
		}
	}
	return ctx, enforced, nil
}

// serveResources answers as if the resources that may not be read did not exist.
func (in *Installation) serveResources(ctx context.Context, method string, req mcp.Request, uris []string) (mcp.Result, error) {
	ctx, rs, err := in.pipeline.readersOf(ctx, req, uris)
	if err != nil {
		return nil, in.protocolError(ctx, method, "the server cannot check access to its resources", err)
	}
	if rs == nil {
		return in.next(ctx, method, req)
	}
	var result mcp.Result
	switch req := req.(type) {
	case *mcp.ListResourcesRequest:
		result, err = allPages(ctx, in.next, method, req,
			func(p *mcp.ListResourcesParams) *string { return &p.Cursor },
			func(r *mcp.ListResourcesResult) (*[]*mcp.Resource, *string) { return &r.Resources, &r.NextCursor })
	case *mcp.ListResourceTemplatesRequest:
		result, err = allPages(ctx, in.next, method, req,
			func(p *mcp.ListResourceTemplatesParams) *string { return &p.Cursor },
			func(r *mcp.ListResourceTemplatesResult) (*[]*mcp.ResourceTemplate, *string) {
				return &r.ResourceTemplates, &r.NextCursor
			})
	case *mcp.SubscriptionsListenRequest:
		// The acknowledgement tells the client which subscriptions it got.
		narrowed, params, wanted := *req, *req.Params, *req.Params.Notifications
		wanted.ResourceSubscriptions = slices.DeleteFunc(slices.Clone(uris), rs.Deny)
		narrowed.Params, params.Notifications = &params, &wanted
		return in.next(ctx, method, &narrowed)
	default:
		if slices.ContainsFunc(uris, rs.Deny) {
			return nil, mcp.ResourceNotFoundError(uris[0])
		}
		result, err = in.next(ctx, method, req)
	}
	if err != nil {
		return nil, err
	}
	return rs.Filter(req.GetParams(), result), nil
}

func resourceDenied(uri string) *Refusal {
	return &Refusal{Code: CodeResourceDenied, Message: fmt.Sprintf("The resource %s is outside what you may read; tell the user.", text.Name(uri))}
}
