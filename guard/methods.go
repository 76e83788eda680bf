package guard

import (
	"context"
	"fmt"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/gosdk"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
)

// handle is where every request enters. It goes by the method's name and not by
// the request's type, which a custom method may share with a standard one.
func (in *Installation) handle(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
	switch method {
	case host.CallTool:
		return handleAs(ctx, req, in.callTool)
	case host.ReadResource:
		return handleAs(ctx, req, in.readResource)
	case host.GetPrompt:
		return handleAs(in.withPromptLookup(ctx, req), req, in.getPrompt)
	case host.ListTools:
		return in.listTools(ctx, req)
	case host.ListResources:
		return listOthers(ctx, in, req, host.Resources, resources, (*lister).hidesResource)
	case host.ListTemplates:
		return listOthers(ctx, in, req, host.Templates, resources, (*lister).hidesTemplate)
	case host.ListPrompts:
		return listOthers(ctx, in, req, host.Prompts, prompts, (*lister).hidesPrompt)
	case host.Subscribe:
		return handleAs(ctx, req, in.subscribe)
	case host.Listen:
		return handleAs(ctx, req, in.listen)
	case host.Complete:
		return handleAs(in.withPromptLookup(ctx, req), req, in.complete)
	case host.Initialize, host.Discover:
		return in.greet(ctx, method, req)
	}
	if err := in.planner.current().refuseMethod(method); err != nil {
		return nil, err
	}
	return in.host.Forward(ctx, method, req)
}

func handleAs[R mcp.Request](ctx context.Context, req mcp.Request, handle func(context.Context, R) (mcp.Result, error)) (mcp.Result, error) {
	typed, ok := req.(R)
	if !ok {
		return nil, fmt.Errorf("guard: other middleware passed on a request of type %T", req)
	}
	return handle(ctx, typed)
}

func (in *Installation) callTool(ctx context.Context, req *mcp.CallToolRequest) (mcp.Result, error) {
	// Over HTTP the server may be built for this call, with its one tool alone.
	if req.Extra == nil || req.Extra.Header == nil && req.Extra.TokenInfo == nil {
		in.reviewNamesOnce(ctx)
	}
	return in.planner.serve(ctx, request{host.CallTool, req, req, in.host}, target{find: in.findTool, handle: in.forwardCall})
}

func (in *Installation) findTool(ctx context.Context, p *plan, req *mcp.CallToolRequest) (*tool, error) {
	definition, err := in.host.Lookup(ctx, req)
	if definition == nil || err != nil {
		return nil, err
	}
	return p.toolOf(definition, in.registry(ctx, req)), nil
}

func (in *Installation) forwardCall(ctx context.Context, req *mcp.CallToolRequest) (mcp.Result, error) {
	result, err := in.host.Forward(ctx, host.CallTool, req)
	toolResult, _ := result.(*mcp.CallToolResult)
	return asResult(toolResult, err)
}

// registry finds the guards of a Tool whose schema earlier middleware has replaced.
// It lists the tools at its first use. req may be nil.
func (in *Installation) registry(ctx context.Context, req mcp.Request) registry {
	sdk, ok := in.host.(*gosdk.Host)
	if !ok || sdk.FixedTools {
		return nil
	}
	var listing sync.Once
	var registered map[string]*mcp.Tool
	return func(name string) *mcp.Tool {
		listing.Do(func() { registered = sdk.Registered(ctx, req) })
		return registered[name]
	}
}

// someToolRaisesConcerns looks among the guards of the Tool with this name, or for "" of any.
func (in *Installation) someToolRaisesConcerns(name string) bool {
	sdk, ok := in.host.(*gosdk.Host)
	if !ok {
		return false
	}
	for _, definition := range sdk.Registered(context.Background(), nil) {
		own := guardsOf(definition)
		if own == nil || name != "" && name != definition.Name {
			continue
		}
		if own.planner.current().routeFor(tools, definition.Name).hasTrait(raisesConcerns) {
			return true
		}
	}
	return false
}

// greet answers a client that connects.
func (in *Installation) greet(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
	if method == host.Initialize {
		in.watch()
	}
	result, err := in.host.Forward(ctx, method, req)
	if err != nil {
		return nil, err
	}
	in.reviewNamesOnce(ctx)
	p := in.planner.current()
	ctx = context.WithValue(ctx, requestKey{}, req)
	switch r := result.(type) {
	case *mcp.InitializeResult:
		edited := *r
		edited.Instructions = p.editInstructions(ctx, r.Instructions)
		return &edited, nil
	case *mcp.DiscoverResult:
		edited := *r
		edited.Instructions = p.editInstructions(ctx, r.Instructions)
		if len(p.instructions) > 0 {
			edited.Cacheable = host.Private
		}
		return &edited, nil
	}
	return result, nil
}

func (p *plan) editInstructions(ctx context.Context, instructions string) string {
	if p.err != nil {
		return ""
	}
	for _, e := range p.instructions {
		err := safely(func() error {
			instructions = e.edit(ctx, instructions)
			return nil
		})
		if err != nil {
			p.settings().Logger.ErrorContext(ctx, "instructions withheld", "guard", e.guard, "error", err)
			return ""
		}
	}
	return instructions
}
