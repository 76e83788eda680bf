package mcpgo

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/host"
)

// addHooks covers the methods for which mcp-go has no middleware. A hook can edit
// a request or a result but cannot fail, so where the guards refuse, it leaves
// nothing in it.
func (h *mcpgoHost) addHooks(hooks *server.Hooks) {
	hooks.AddOnRegisterSession(func(context.Context, server.ClientSession) { h.sessions.Add(1) })
	hooks.AddOnUnregisterSession(func(context.Context, server.ClientSession) { h.sessions.Add(-1) })
	hooks.OnBeforeCallTool = slices.Insert(hooks.OnBeforeCallTool, 0, before(h, rememberSent))
	hooks.AddBeforeCallTool(before(h, func(_ context.Context, call *mcp.CallToolRequest) { call.Params.Task = nil }))
	hooks.AddOnError(h.observeAbsentTool)
	hooks.AddAfterInitialize(after(h, h.afterInitialize))
	hooks.AddAfterDiscover(after(h, h.afterDiscover))
	hooks.AddAfterListTools(after(h, func(ctx context.Context, req *mcp.ListToolsRequest, result *mcp.ListToolsResult) {
		toolList.filter(ctx, h, req.Header, req.Params, result)
	}))
	hooks.AddAfterListResources(after(h, func(ctx context.Context, req *mcp.ListResourcesRequest, result *mcp.ListResourcesResult) {
		resourceList.filter(ctx, h, req.Header, req.Params, result)
	}))
	hooks.AddAfterListResourceTemplates(after(h, func(ctx context.Context, req *mcp.ListResourceTemplatesRequest, result *mcp.ListResourceTemplatesResult) {
		templateList.filter(ctx, h, req.Header, req.Params, result)
	}))
	hooks.AddAfterListPrompts(after(h, func(ctx context.Context, req *mcp.ListPromptsRequest, result *mcp.ListPromptsResult) {
		promptList.filter(ctx, h, req.Header, req.Params, result)
	}))
	hooks.AddAfterReadResource(after(h, func(_ context.Context, _ *mcp.ReadResourceRequest, result *mcp.ReadResourceResult) {
		result.SetCacheHints(0, mcp.CacheScopePrivate)
	}))
	hooks.AddBeforeSubscribe(before(h, h.beforeSubscribe))
	hooks.AddBeforeSubscriptionsListen(before(h, h.beforeListen))
	hooks.AddAfterComplete(after(h, h.afterComplete))
}

// ownRequestKey marks a request that this package sends to the server.
type ownRequestKey struct{}

// isClients tells a client's request to this server. Servers may share their hooks.
func (h *mcpgoHost) isClients(ctx context.Context) bool {
	return server.ServerFromContext(ctx) == h.server && ctx.Value(ownRequestKey{}) == nil
}

func before[Request any](h *mcpgoHost, hook func(context.Context, *Request)) func(context.Context, any, *Request) {
	return func(ctx context.Context, _ any, req *Request) {
		if h.isClients(ctx) {
			hook(ctx, req)
		}
	}
}

func after[Request, Result any](h *mcpgoHost, hook func(context.Context, *Request, *Result)) func(context.Context, any, *Request, *Result) {
	return func(ctx context.Context, _ any, req *Request, result *Result) {
		if h.isClients(ctx) {
			hook(ctx, req, result)
		}
	}
}

// review passes a request through the guards, for which the server's answer is
// known. It returns nil if they refuse.
func review[P, R any, Params paramsOf[P], Result interface {
	*R
	sdk.Result
}](ctx context.Context, h *mcpgoHost, method string, header http.Header, params any, answer func(Params) (Result, error)) Result {
	req, err := request[P, Params](ctx, header, params)
	if err != nil {
		return nil
	}
	result, _ := h.pass(ctx, method, req, exchange{forward: func(_ context.Context, req sdk.Request) (sdk.Result, error) {
		return answer(req.GetParams().(Params))
	}})
	reviewed, _ := result.(Result)
	return reviewed
}

// observeAbsentTool lets the audit see a call that mcp-go refuses before any middleware.
func (h *mcpgoHost) observeAbsentTool(ctx context.Context, _ any, _ mcp.MCPMethod, message any, err error) {
	call, ok := message.(*mcp.CallToolRequest)
	if !ok || !errors.Is(err, server.ErrToolNotFound) || !h.isClients(ctx) {
		return
	}
	if req, err := callRequest(ctx, *call); err == nil {
		_, _ = h.pass(ctx, host.CallTool, req, exchange{absent: true}) // mcp-go sends its own error
	}
}

func (h *mcpgoHost) afterInitialize(ctx context.Context, req *mcp.InitializeRequest, result *mcp.InitializeResult) {
	reviewed := review(ctx, h, host.Initialize, req.Header, req.Params, func(*sdk.InitializeParams) (*sdk.InitializeResult, error) {
		return &sdk.InitializeResult{Instructions: result.Instructions}, nil
	})
	result.Instructions = ""
	if reviewed != nil {
		result.Instructions = reviewed.Instructions
	}
}

func (h *mcpgoHost) afterDiscover(ctx context.Context, req *mcp.DiscoverRequest, result *mcp.DiscoverResult) {
	reviewed := review(ctx, h, host.Discover, req.Header, req.Params, func(*sdk.DiscoverParams) (*sdk.DiscoverResult, error) {
		return &sdk.DiscoverResult{Instructions: result.Instructions}, nil
	})
	result.Instructions = ""
	if reviewed != nil {
		result.Instructions = reviewed.Instructions
	}
	result.SetCacheHints(0, mcp.CacheScopePrivate)
}

func (h *mcpgoHost) beforeSubscribe(ctx context.Context, req *mcp.SubscribeRequest) {
	accepted := review(ctx, h, host.Subscribe, req.Header, req.Params, func(*sdk.SubscribeParams) (*sdk.ResultBase, error) {
		return &sdk.ResultBase{}, nil
	})
	if accepted == nil {
		req.Params.URI = "" // which mcp-go refuses
	}
}

func (h *mcpgoHost) beforeListen(ctx context.Context, req *mcp.SubscriptionsListenRequest) {
	var permitted []string
	review(ctx, h, host.Listen, req.Header, req.Params, func(params *sdk.SubscriptionsListenParams) (*sdk.ResultBase, error) {
		if params.Notifications != nil {
			permitted = params.Notifications.ResourceSubscriptions
		}
		return &sdk.ResultBase{}, nil
	})
	req.Params.Notifications.ResourceSubscriptions = permitted
}

func (h *mcpgoHost) afterComplete(ctx context.Context, req *mcp.CompleteRequest, result *mcp.CompleteResult) {
	reviewed := review(ctx, h, host.Complete, req.Header, req.Params, func(*sdk.CompleteParams) (*sdk.CompleteResult, error) {
		return convert[sdk.CompleteResult](result)
	})
	result.Completion = mcp.Completion{Values: []string{}}
	if reviewed != nil {
		result.Completion = mcp.Completion{Values: reviewed.Completion.Values, Total: reviewed.Completion.Total, HasMore: reviewed.Completion.HasMore}
	}
}
