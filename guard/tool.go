package guard

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/gosdk"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

// Tool guards one raw handler, and returns the two arguments of
// mcp.Server.AddTool. By itself it can refuse a hidden tool but not take it off
// the list. Like AddTool, it panics on a faulty set-up.
//
// Under [Protect] its guards join the server's, and a call passes them all once.
// They come after the server's, but its views, validation and authorization come
// before any preview. Protect finds them in the definition that Tool returns, so
// register that one, under the same name. Like the server's guards, they then run
// outside any middleware that was added before Protect.
func Tool(tool *mcp.Tool, handler mcp.ToolHandler, guards ...Guard) (*mcp.Tool, mcp.ToolHandler) {
	g := &guardedTool{definition: tool, handler: handler}
	g.planner.raisesConcerns = func(string) bool { return true } // the server's guards may
	marked := Chain(guards...).editSteps(func(s *step) bool {
		s.traits |= ofTool
		return true
	})
	g.planner.replace(g.planner.compile(marked))
	listed, err := g.listed()
	if err != nil {
		panic(fmt.Errorf("guard.Tool %q: %w", tool.Name, err))
	}
	carrier := *listed
	carrier.InputSchema = &guardedSchema{listed.InputSchema, g}
	return &carrier, g.serveCall
}

// A guardedTool is a handler that Tool has wrapped.
type guardedTool struct {
	planner    planner
	definition *mcp.Tool
	handler    mcp.ToolHandler
}

// A guardedSchema carries the guards of a Tool to the server's. The schema is the
// one field of a definition that can hold a value which does not go on the wire.
type guardedSchema struct {
	listed any // in any form that mcp.Tool takes
	guards *guardedTool
}

func (s *guardedSchema) MarshalJSON() ([]byte, error) { return json.Marshal(s.listed) }

// guardsOf returns nil unless Tool returned the definition, or one that it is a copy of.
func guardsOf(definition *mcp.Tool) *guardedTool {
	if definition == nil {
		return nil
	}
	if carrier, ok := definition.InputSchema.(*guardedSchema); ok {
		return carrier.guards
	}
	return nil
}

func withoutGuards(definition *mcp.Tool) *mcp.Tool {
	carrier, ok := definition.InputSchema.(*guardedSchema)
	if !ok {
		return definition
	}
	plain := *definition
	plain.InputSchema = carrier.listed
	return &plain
}

// listed checks a set-up that has just this tool, and returns the definition to register.
func (g *guardedTool) listed() (*mcp.Tool, error) {
	p := g.planner.current()
	if p.err != nil {
		return nil, p.err
	}
	if err := p.checkNamesOnly(g.definition.Name); err != nil {
		return nil, err
	}
	t := p.toolOf(g.definition, nil)
	if err := t.checkAlone(); err != nil {
		return nil, inSchema(err)
	}
	return t.route.advertise(t.definition)
}

func (g *guardedTool) serveCall(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	from := request{method: host.CallTool, asCall: req, original: req, client: gosdk.Sessions{}}
	enclosing := enclosingRound(ctx, from)
	var result mcp.Result
	var err error
	if enclosing != nil && enclosing.hasJudgedFor(g, req) {
		result, err = g.handle(ctx, req)
	} else {
		result, err = g.planner.serve(ctx, from, target{find: g.find, handle: g.handle})
	}
	switch {
	case err != nil:
		return nil, err
	case result == nil:
		return nil, errNoResult()
	case enclosing != nil && wire.Unfinished(result):
		return nil, &pastTheSDK{result, true}
	}
	toolResult, ok := result.(*mcp.CallToolResult)
	if !ok {
		return nil, fmt.Errorf("a guard replaced the result with a %T", result)
	}
	return wire.Valid(req, toolResult), nil
}

func (g *guardedTool) find(_ context.Context, p *plan, req *mcp.CallToolRequest) (*tool, error) {
	if req.Params.Name != g.definition.Name {
		return nil, fmt.Errorf("the handler was guarded as %q", g.definition.Name)
	}
	return p.toolOf(g.definition, nil), nil
}

func (g *guardedTool) handle(ctx context.Context, req *mcp.CallToolRequest) (mcp.Result, error) {
	return asResult(g.handler(ctx, req))
}

// hasJudgedFor reports whether this round has run the guards of g on req. If code
// between the two has changed the arguments, those guards must see the new ones.
func (r *round) hasJudgedFor(g *guardedTool, req *mcp.CallToolRequest) bool {
	if !r.handler.acted() {
		return false
	}
	joined := slices.ContainsFunc(r.tool.own, func(own ownPlan) bool { return own.of == g })
	return joined && bytes.Equal(req.Params.Arguments, r.arguments.raw)
}

// pastTheSDK takes a question to the enclosing round as an error. The
// SDK's own middleware would ask it from inside that round's time-out.
type pastTheSDK struct {
	question mcp.Result
	acted    bool // the handler may have; otherwise only guards have run
}

func (*pastTheSDK) Error() string { return "input required" }
