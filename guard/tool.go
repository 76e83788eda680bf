package guard

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/gosdk"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

// Tool guards one raw handler, and returns the two arguments of
// mcp.Server.AddTool. It can refuse a hidden tool but not take it off the list.
//
// Under [Install] its guards run after the server's, on the same [Call]. If the
// server's would show a preview, the tool's views, validation and authorization
// run ahead of that, with the guards listed before them. Install knows the tool by
// the pointer that Tool returns, so register that one.
//
// Like AddTool, it panics on a faulty set-up.
func Tool(tool *mcp.Tool, handler mcp.ToolHandler, guards ...Guard) (*mcp.Tool, mcp.ToolHandler) {
	g := &guardedTool{target: target{
		find: func(_ context.Context, req *mcp.CallToolRequest) (*mcp.Tool, error) {
			if req.Params.Name != tool.Name {
				return nil, fmt.Errorf("the handler was guarded as %q", tool.Name)
			}
			return tool, nil
		},
		handle: func(ctx context.Context, req *mcp.CallToolRequest) (mcp.Result, error) {
			return asResult(handler(ctx, req))
		},
	}}
	g.replace(compile(Chain(guards...), false))
	listed, err := g.listed(tool)
	if err != nil {
		panic(fmt.Errorf("guard.Tool %q: %w", tool.Name, err))
	}
	g.register(listed)
	return listed, g.serveCall
}

// A guardedTool is a handler that Tool has wrapped.
type guardedTool struct {
	planner
	target
}

func (g *guardedTool) serveCall(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	result, resumed, err := g.resume(ctx, req)
	if !resumed {
		result, err = g.serve(ctx, request{host.CallTool, req, req, gosdk.Sessions{}}, g.target)
	}
	if err != nil {
		return nil, err
	}
	toolResult, ok := result.(*mcp.CallToolResult)
	if !ok {
		return nil, fmt.Errorf("a guard replaced the result with a %T", result)
	}
	return wire.Valid(req, toolResult), nil
}

// listed checks a set-up that has just this tool, and returns the definition to register.
func (g *guardedTool) listed(tool *mcp.Tool) (*mcp.Tool, error) {
	p := g.current()
	if p.err != nil {
		return nil, p.err
	}
	if err := p.checkNamesOnly(tool.Name); err != nil {
		return nil, err
	}
	route := p.routeFor(tools, tool.Name)
	if err := route.check(tool, &g.schemas, false); err != nil {
		return nil, fmt.Errorf("input schema: %w", err)
	}
	advertised, err := route.advertise(tool, &g.schemas)
	if err != nil {
		return nil, err
	}
	listed := *advertised // its own pointer, since one definition may be guarded in several ways
	if route.bigIntegers {
		data, err := json.Marshal(listed.InputSchema)
		listed.InputSchema = bigIntegerSchema{data}
		return &listed, err
	}
	return &listed, nil
}

// A bigIntegerSchema tells an enclosing Install, which parses the arguments
// first, that this tool opted in to integers past 2^53.
type bigIntegerSchema struct{ json.RawMessage }
