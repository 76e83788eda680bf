package guard

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/gosdk"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
)

// An Installation is the guards of one server.
type Installation struct {
	host    host.Host
	planner planner
	watcher watcher
	// reviewed is the version of the set-up whose tool names were last compared with the server's.
	reviewed atomic.Pointer[version]
}

// Install puts guards in front of all of a server's tools: raw, typed and those
// added later. Call it once, after adding any other receiving middleware. Unless
// [Options.FixedTools] is set, that middleware sees an extra tools/list for each
// call, which is how the guards get the tool's definition.
//
// Install returns an error for a faulty set-up, such as a [RequireConfirm] that
// is listed before [ValidateInput] or [Authorize]. The server then refuses all
// calls, so ignoring the error does not leave it unguarded.
//
// [Protect] does the same, and also makes sure that nothing is left unguarded.
func Install(server *mcp.Server, guards ...Guard) (*Installation, error) {
	p := compile(Chain(guards...), false)
	return install(sdkHost(server, p), p), p.err
}

// InstallOn is [Install] for this module's other hosts, guard/proxy and guard/mcpgo.
func InstallOn(h host.Host, guards ...Guard) (*Installation, error) {
	p := compile(Chain(guards...), false)
	return install(h, p), p.err
}

func sdkHost(server *mcp.Server, p *plan) host.Host {
	h := gosdk.New(server)
	h.FixedTools = p.options.FixedTools
	return h
}

func install(h host.Host, p *plan) *Installation {
	in := &Installation{host: h, watcher: watcher{stop: make(chan struct{})}}
	in.planner.replace(p)
	h.Intercept(in.handle, in.judgeOutgoing)
	return in
}

// handle goes by the method's name and not by the request's type, which a custom
// method may share with a standard one.
func (in *Installation) handle(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
	switch method {
	case host.CallTool:
		return handleAs(ctx, req, in.callTool)
	case host.ReadResource:
		return handleAs(ctx, req, in.readResource)
	case host.GetPrompt:
		return handleAs(ctx, req, in.getPrompt)
	case host.ListTools:
		return handleAs(ctx, req, in.listTools)
	case host.ListResources:
		return handleAs(ctx, req, in.listResources)
	case host.ListTemplates:
		return handleAs(ctx, req, in.listTemplates)
	case host.ListPrompts:
		return handleAs(ctx, req, in.listPrompts)
	case host.Subscribe:
		return handleAs(ctx, req, in.subscribe)
	case host.Listen:
		return handleAs(ctx, req, in.listen)
	case host.Complete:
		return handleAs(ctx, req, in.complete)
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
	if req.Extra == nil {
		// Over HTTP the server may be built for this call, with its one tool alone.
		in.reviewNamesOnce(ctx)
	}
	tool := target{
		find: in.host.Lookup,
		handle: func(ctx context.Context, req *mcp.CallToolRequest) (mcp.Result, error) {
			result, err := in.host.Forward(ctx, host.CallTool, req)
			toolResult, _ := result.(*mcp.CallToolResult)
			return asResult(toolResult, err)
		},
	}
	if sdk, ok := in.host.(*gosdk.Host); ok && !sdk.FixedTools {
		tool.findOriginal = gosdk.Registered
	}
	return in.planner.serve(ctx, request{host.CallTool, req, req, in.host}, tool)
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
	ctx = context.WithValue(ctx, listingKey{}, req)
	switch r := result.(type) {
	case *mcp.InitializeResult:
		edited := *r
		edited.Instructions = p.editInstructions(ctx, r.Instructions)
		return &edited, nil
	case *mcp.DiscoverResult:
		edited := *r
		if edited.Instructions = p.editInstructions(ctx, r.Instructions); len(p.instructions) > 0 {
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
	for _, edit := range p.instructions {
		if err := safely(func() error { instructions = edit.do(ctx, instructions); return nil }); err != nil {
			p.settings().Logger.ErrorContext(ctx, "instructions withheld", "guard", edit.name, "error", err)
			return ""
		}
	}
	return instructions
}

// Replace puts other guards in the place of all the installed ones. It first
// checks them as [Installation.Check] does, and changes nothing if that fails. A
// round that has begun ends under the old guards; a call that waits for an answer
// goes on under the new. Clients are told to list the tools again.
//
// State lives in each Guard, so pass the same value again to keep a limit's
// buckets or a pending question. [Options.FixedTools] stays as it was installed.
func (in *Installation) Replace(ctx context.Context, guards ...Guard) error {
	p := compile(Chain(guards...), in.planner.current().strict)
	if err := in.check(ctx, p); err != nil {
		return err
	}
	if err := in.planner.replace(p).flush(); err != nil {
		p.settings().Logger.ErrorContext(ctx, "the replaced guards could not write what they held", "error", err)
	}
	in.host.Announce()
	in.watch()
	return nil
}

// Close stops the background work, which tells clients of changes to the list of
// tools, and writes the counts that [Audit] holds. The guards stay in force.
//
// Do not close a server that is built for one request. Its background work ends
// with its last session, and closing after every request would log each refused
// call of a flood.
func (in *Installation) Close() error {
	in.watcher.close()
	return in.planner.current().flush()
}

func (p *plan) flush() error {
	var errs []error
	for _, flush := range p.closers {
		errs = append(errs, flush())
	}
	return errors.Join(errs...)
}
