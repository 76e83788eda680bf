package proxy

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/gosdk"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
)

// front is the guards' host. An empty SDK server does the sessions, transports
// and notifications; the lists and calls go to the upstreams.
type front struct {
	*gosdk.Host
	proxy *Proxy
	// guards is where a request enters them, and send is the SDK's way to a client past them.
	guards, send mcp.MethodHandler

	mu       sync.Mutex
	mirrored map[string]bool
}

var _ host.Proxy = (*front)(nil)

func (f *front) Intercept(requests mcp.MethodHandler, outgoing host.Outgoing) {
	f.guards = requests
	f.Host.Intercept(func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		return f.serve(ctx, method, req, requests)
	}, outgoing)
}

// Lookup also finds the tool of a server that is down, which may be back in a moment.
// A model that hears of an unknown tool does not try it again.
func (f *front) Lookup(ctx context.Context, req *mcp.CallToolRequest) (*mcp.Tool, error) {
	p := f.proxy
	it := p.catalog.Load().holder(host.Tools.Kind, req.Params.Name)
	if it == nil {
		p.awaitTools(ctx)
		it = p.catalog.Load().holder(host.Tools.Kind, req.Params.Name)
	}
	if it == nil {
		return nil, nil
	}
	exchangeOf(ctx).judged.Store(it)
	return it.tool(), nil
}

func (f *front) LookupPrompt(ctx context.Context, _ mcp.Request, name string) (*mcp.Prompt, error) {
	f.proxy.awaitLists(ctx, routingAge, host.Prompts.Kind)
	it := f.proxy.catalog.Load().holder(host.Prompts.Kind, name)
	if it == nil {
		return nil, nil
	}
	exchangeOf(ctx).judged.Store(it)
	return it.definition.(*mcp.Prompt), nil
}

func (f *front) Follow(rules host.Rules) { f.proxy.rules = rules }

func (f *front) Tools() []*mcp.Tool {
	select {
	case <-f.proxy.tried:
		return definitions(f.proxy.catalog.Load(), host.Tools)
	default:
		return nil
	}
}

func (f *front) Inventory(ctx context.Context) (host.Inventory, error) {
	f.proxy.start()
	select {
	case <-f.proxy.tried:
	case <-ctx.Done():
		return host.Inventory{}, ctx.Err()
	}
	f.proxy.readAllLists(ctx)
	c := f.proxy.catalog.Load()
	return host.Inventory{
		Tools:     definitions(c, host.Tools),
		Resources: c.names(host.Resources.Kind, host.Templates.Kind),
		Prompts:   c.names(host.Prompts.Kind),
	}, nil
}

func (f *front) Forward(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
	p := f.proxy
	if uri := exchangeOf(ctx).updated; uri != "" {
		return &mcp.ListResourcesResult{Resources: []*mcp.Resource{{URI: uri}}}, nil
	}
	for _, l := range lists {
		if l.Method == method {
			items := p.listed(ctx, l.Kind)
			exchangeOf(ctx).noteListed(items)
			return l.result(items), nil
		}
	}
	switch method {
	case host.CallTool, host.ReadResource, host.GetPrompt, host.Complete:
		return p.forward(ctx, method, req)
	case host.Initialize, host.Discover:
		return f.greet(ctx, method, req)
	}
	result, err := f.Host.Forward(ctx, method, req)
	if err == nil && method == methodSetLevel {
		p.levelChanged(ctx, req)
	}
	return result, err
}

func (f *front) greet(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
	f.proxy.awaitStart(ctx, greetingPatience)
	f.proxy.seen.Or(uint32(host.ToolsFeature))
	instructions := strings.Join(f.proxy.catalog.Load().instructions, "\n\n")
	result, err := f.Host.Forward(ctx, method, req)
	switch result := result.(type) {
	case *mcp.InitializeResult:
		result.Instructions = instructions
		f.letAllLogsPass(ctx, req)
	case *mcp.DiscoverResult:
		result.Instructions, result.Cacheable = instructions, host.Private
	}
	return result, err
}

// sending is the innermost middleware for what goes to a client.
func (f *front) sending(next mcp.MethodHandler) mcp.MethodHandler {
	f.send = next
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		if method == methodUpdated {
			return nil, f.sendUpdate(ctx, req)
		}
		return next(ctx, method, req)
	}
}

// Announce follows a change of the guards, which may show or hide anything.
func (f *front) Announce() { f.announce(host.AllFeatures) }

// announce adds something to the SDK's server, which is the only way to make it
// announce a change. No client ever sees that server's own lists.
func (f *front) announce(changed host.Features) {
	if changed&host.ToolsFeature != 0 {
		f.forgetMirrored()
		f.Host.Announce()
	}
	if changed&host.PromptsFeature != 0 {
		f.proxy.server.AddPrompt(&mcp.Prompt{Name: "changed"}, nil)
	}
	if changed&host.ResourcesFeature != 0 {
		f.proxy.server.AddResource(&mcp.Resource{URI: "mcpguard:changed"}, nil)
	}
}

func (f *front) forgetMirrored() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.proxy.server.RemoveTools(slices.Collect(maps.Keys(f.mirrored))...)
	clear(f.mirrored)
}

// mirror registers the tools that repeat arguments in HTTP headers, since the
// SDK compares the two before any middleware, and only for tools that it knows.
// Its error shows that a tool exists, so only those that were listed are added.
func (f *front) mirror(listed []*mcp.Tool) {
	c := f.proxy.catalog.Load()
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, tool := range listed {
		if it := c.holder(host.Tools.Kind, tool.Name); it != nil && len(it.headers) > 0 && !f.mirrored[tool.Name] {
			if f.mirrored == nil {
				f.mirrored = map[string]bool{}
			}
			f.mirrored[tool.Name] = true
			if err := register(f.proxy.server, it.tool()); err != nil {
				it.backend.logger.Warn("a tool's headers go unchecked", "error", err)
			}
		}
	}
}

func register(server *mcp.Server, tool *mcp.Tool) (err error) {
	defer func() {
		if rejected := recover(); rejected != nil {
			err = fmt.Errorf("%v", rejected)
		}
	}()
	server.AddTool(tool, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return nil, errors.New("calls go to the upstream")
	})
	return nil
}

func invalidParams(format string, args ...any) error {
	return &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: fmt.Sprintf(format, args...)}
}
