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

	mu       sync.Mutex
	mirrored map[string]bool
}

func (f *front) Intercept(requests mcp.MethodHandler, outgoing host.Outgoing) {
	f.Host.Intercept(func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		return f.serve(ctx, method, req, requests)
	}, outgoing)
}

func (f *front) Lookup(ctx context.Context, req *mcp.CallToolRequest) (*mcp.Tool, error) {
	tool := f.proxy.catalog.Load().tools.find(req.Params.Name)
	if tool == nil {
		return nil, nil
	}
	exchangeOf(ctx).judged.Store(tool)
	return tool.definition, nil
}

func (f *front) Inventory(ctx context.Context) (host.Inventory, error) {
	if err := f.proxy.ready(ctx, false); err != nil {
		return host.Inventory{}, err
	}
	c := f.proxy.catalog.Load()
	inventory := host.Inventory{Tools: c.Tools}
	for _, resource := range c.Resources {
		inventory.Resources = append(inventory.Resources, resource.URI)
	}
	for _, template := range c.Templates {
		inventory.Resources = append(inventory.Resources, template.URITemplate)
	}
	for _, prompt := range c.Prompts {
		inventory.Prompts = append(inventory.Prompts, prompt.Name)
	}
	return inventory, nil
}

func (f *front) Forward(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
	c := f.proxy.catalog.Load()
	switch method {
	case host.ListTools:
		return &mcp.ListToolsResult{Tools: slices.Clone(c.Tools), Cacheable: private}, nil
	case host.ListPrompts:
		return &mcp.ListPromptsResult{Prompts: slices.Clone(c.Prompts), Cacheable: private}, nil
	case host.ListResources:
		return &mcp.ListResourcesResult{Resources: slices.Clone(c.Resources), Cacheable: private}, nil
	case host.ListTemplates:
		return &mcp.ListResourceTemplatesResult{ResourceTemplates: slices.Clone(c.Templates), Cacheable: private}, nil
	case host.CallTool, host.ReadResource, host.GetPrompt, host.Complete:
		r, err := c.route(ctx, method, req)
		if err != nil {
			return nil, err
		}
		return f.proxy.relay(ctx, r)
	}
	result, err := f.Host.Forward(ctx, method, req)
	switch result := result.(type) {
	case *mcp.InitializeResult:
		result.Instructions = strings.Join(c.Instructions, "\n\n")
	case *mcp.DiscoverResult:
		result.Instructions, result.Cacheable = strings.Join(c.Instructions, "\n\n"), private
	}
	return result, err
}

// Announce follows a change of the guards, which may show or hide anything.
func (f *front) Announce() {
	f.announceTools()
	f.announcePrompts()
	f.announceResources()
}

func (f *front) announceTools() {
	f.mu.Lock()
	f.proxy.server.RemoveTools(slices.Collect(maps.Keys(f.mirrored))...)
	clear(f.mirrored)
	f.mu.Unlock()
	f.Host.Announce()
}

// Adding something is the only way to make the SDK announce a change. No client
// ever sees the SDK server's own lists.
func (f *front) announcePrompts() { f.proxy.server.AddPrompt(&mcp.Prompt{Name: "changed"}, nil) }

func (f *front) announceResources() {
	f.proxy.server.AddResource(&mcp.Resource{URI: "mcpguard:changed"}, nil)
}

// mirror registers the tools that repeat arguments in HTTP headers, since the
// SDK compares the two before any middleware, and only for tools that it knows.
// Its error shows that a tool exists, so only those that were listed are added.
func (f *front) mirror(listed []*mcp.Tool) {
	tools := f.proxy.catalog.Load().tools
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, tool := range listed {
		if it := tools[tool.Name]; it != nil && len(it.headers) > 0 && !f.mirrored[tool.Name] {
			if f.mirrored == nil {
				f.mirrored = map[string]bool{}
			}
			f.mirrored[tool.Name] = true
			if err := register(f.proxy.server, it.definition); err != nil {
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
