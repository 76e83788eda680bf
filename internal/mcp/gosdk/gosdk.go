// Package gosdk puts the guards in front of a go-sdk server, and holds every
// workaround for that SDK.
package gosdk

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

// A Host is a go-sdk server behind the guards.
type Host struct {
	Sessions
	// FixedTools makes Lookup use an index of the registered tools, in place of
	// a tools/list through earlier middleware. Set it before the first request.
	FixedTools bool

	server *mcp.Server
	next   mcp.MethodHandler
	index  atomic.Pointer[toolIndex]
}

// New returns the host for server.
func New(server *mcp.Server) *Host {
	h := &Host{server: server}
	h.dropIndex()
	return h
}

// Intercept implements [host.Host].
func (h *Host) Intercept(requests mcp.MethodHandler, outgoing host.Outgoing) {
	h.server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		h.next = next
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			result, err := requests(ctx, method, req)
			if toolResult, ok := result.(*mcp.CallToolResult); ok && err == nil && method == host.CallTool {
				return wire.Valid(req.(*mcp.CallToolRequest), toolResult), nil
			}
			return result, wire.ForSDK(err)
		}
	})
	h.server.AddSendingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			switch method {
			case "notifications/tools/list_changed":
				h.dropIndex()
			case "notifications/progress", "notifications/message", "elicitation/create", "sampling/createMessage":
				return sendJudged(ctx, method, req, outgoing, next)
			}
			return next(ctx, method, req)
		}
	})
}

func sendJudged(ctx context.Context, method string, req mcp.Request, outgoing host.Outgoing, send mcp.MethodHandler) (mcp.Result, error) {
	session, ok := req.GetSession().(*mcp.ServerSession)
	if !ok || req.GetParams() == nil || ctx.Value(askingKey{}) != nil {
		return send(ctx, method, req)
	}
	message, err := outgoing(ctx, req.GetParams())
	switch {
	case err != nil && strings.HasPrefix(method, "notifications/"):
		return nil, nil // a handler should not fail for a notification that a guard withheld
	case err != nil:
		return nil, err
	case message != req.GetParams():
		req = &mcp.ServerRequest[mcp.Params]{Session: session, Params: message, Extra: req.GetExtra()}
	}
	return send(ctx, method, req)
}

// Forward implements [host.Host].
func (h *Host) Forward(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
	result, err := h.next(ctx, method, req)
	if err != nil {
		return nil, err // the SDK pairs an error with a nil pointer, which is not a nil Result
	}
	if list, ok := result.(*mcp.ListToolsResult); ok && list != nil && slices.ContainsFunc(list.Tools, isPlaceholder) {
		page := *list
		page.Tools = slices.DeleteFunc(slices.Clone(list.Tools), isPlaceholder)
		return &page, nil
	}
	return result, nil
}

// Adding and removing a tool is the only way to make the SDK send
// tools/list_changed. This one is never listed and cannot be called.
const placeholderTool = "mcpguard.list-changed"

func isPlaceholder(tool *mcp.Tool) bool { return tool.Name == placeholderTool }

// Announce implements [host.Host].
func (h *Host) Announce() {
	h.server.AddTool(&mcp.Tool{Name: placeholderTool, InputSchema: json.RawMessage(`{"type":"object"}`)},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return nil, errors.New("not a tool")
		})
	h.server.RemoveTools(placeholderTool)
}

// Connected implements [host.Host].
func (h *Host) Connected() bool {
	for range h.server.Sessions() {
		return true
	}
	return false
}
