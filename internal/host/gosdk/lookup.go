package gosdk

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/host"
)

// Lookup implements [host.Host]. The SDK has no getter, so it lists the tools.
func (h *Host) Lookup(ctx context.Context, req *mcp.CallToolRequest) (*mcp.Tool, error) {
	name := req.Params.Name
	if name == placeholderTool {
		return nil, nil
	}
	if h.FixedTools {
		return h.index.Load().find(ctx, req.Session, name)
	}
	return findListed(ctx, h.next, req)
}

// Registered is [Host.Lookup] past all middleware: it returns the very pointer that AddTool got.
func Registered(ctx context.Context, req *mcp.CallToolRequest) (*mcp.Tool, error) {
	return findListed(ctx, withoutMiddleware(), req)
}

func findListed(ctx context.Context, server mcp.MethodHandler, req *mcp.CallToolRequest) (*mcp.Tool, error) {
	name := req.Params.Name
	list, err := host.AllTools(ctx, server, &mcp.ListToolsRequest{Session: req.Session, Extra: req.Extra})
	if err != nil {
		return nil, err
	}
	// The SDK sorts the list, but other middleware may have reordered it.
	i, found := slices.BinarySearchFunc(list.Tools, name, func(t *mcp.Tool, name string) int { return strings.Compare(t.Name, name) })
	if !found {
		i = slices.IndexFunc(list.Tools, func(t *mcp.Tool) bool { return t.Name == name })
	}
	if i < 0 {
		return nil, nil
	}
	return list.Tools[i], nil
}

// A toolIndex is the registered tools by name, as they were at its first use.
type toolIndex struct {
	once  sync.Once
	tools map[string]*mcp.Tool
	err   error
}

func (h *Host) dropIndex() { h.index.Store(&toolIndex{}) }

func (x *toolIndex) find(ctx context.Context, session *mcp.ServerSession, name string) (*mcp.Tool, error) {
	x.once.Do(func() {
		var list *mcp.ListToolsResult
		if list, x.err = host.AllTools(context.WithoutCancel(ctx), withoutMiddleware(), &mcp.ListToolsRequest{Session: session}); x.err != nil {
			return
		}
		x.tools = make(map[string]*mcp.Tool, len(list.Tools))
		for _, tool := range list.Tools {
			x.tools[tool.Name] = tool
		}
	})
	return x.tools[name], x.err
}

// withoutMiddleware returns a handler that reaches any server's own lists. The
// SDK's innermost handler serves the server of the request's session, so an empty
// server's will do. If that ever changed, the lists would be empty, and no tool
// could be called through the index.
var withoutMiddleware = sync.OnceValue(func() (innermost mcp.MethodHandler) {
	mcp.NewServer(&mcp.Implementation{}, nil).AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		innermost = next
		return next
	})
	return innermost
})
