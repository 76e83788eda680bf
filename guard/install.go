package guard

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/authz"
)

// An Installation is the guards of one server.
type Installation struct {
	server   *mcp.Server
	pipeline *pipeline
	next     mcp.MethodHandler

	reviewed atomic.Uint64 // one more than the revision whose names were last reviewed

	mu       sync.Mutex
	watching bool
	closed   bool
	stop     chan struct{}
	watcher  sync.WaitGroup
}

// Install puts guards in front of all of a server's tools: raw, typed and those
// added later. Call it once, after adding any other receiving middleware. That
// middleware sees an extra tools/list for each call, which is how the guards
// get the tool's definition.
//
// Install returns an error for a faulty set-up, such as a [RequireConfirm] that
// is listed before [ValidateInput] or [Authorize]. The server then refuses all
// calls, so ignoring the error does not leave it unguarded.
func Install(server *mcp.Server, guards ...Guard) (*Installation, error) {
	in := &Installation{server: server, pipeline: newPipeline(guards), stop: make(chan struct{})}
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		in.next = next
		return in.handle
	})
	return in, in.pipeline.err
}

func (in *Installation) handle(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
	switch req := req.(type) {
	case *mcp.CallToolRequest:
		result, err := in.pipeline.serve(ctx, req, target{in.findTool, in.callTool})
		if err != nil {
			return nil, err
		}
		return result, nil
	case *mcp.ListToolsRequest:
		return in.listTools(ctx, req)
	}
	if method == "initialize" || method == "subscriptions/listen" {
		in.watch()
	}
	if in.pipeline.guardsResources() {
		if uris, ok := authz.RequestedResources(method, req.GetParams()); ok {
			return in.serveResources(ctx, method, req, uris)
		}
	}
	return in.next(ctx, method, req)
}

func (in *Installation) callTool(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	result, err := in.next(ctx, methodCallTool, req)
	toolResult, _ := result.(*mcp.CallToolResult)
	return toolResult, err
}

// Close stops the background work, which tells clients of allowlist changes,
// and writes the counts that [Audit] holds. The guards stay in force. That work
// also ends with the server's last session, so do not close a server that is
// built for one request: each refusal of a flood would get a line.
func (in *Installation) Close() error {
	in.mu.Lock()
	if !in.closed {
		in.closed = true
		close(in.stop)
	}
	in.mu.Unlock()
	in.watcher.Wait()
	var errs []error
	for _, p := range in.pipeline.parts {
		if p.flush != nil {
			errs = append(errs, p.flush())
		}
	}
	return errors.Join(errs...)
}
