package proxy

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/delivery"
	"github.com/mcpguard/mcpguard/internal/mcp/memory"
)

// makeRoom gives a request for a large list a place among the large results,
// until it is written. Lists of a usual size never wait, since a client needs them to start.
func (p *Proxy) makeRoom(ctx context.Context, method string, req mcp.Request) error {
	const usualBytes = 1 << 20
	size := p.catalog.Load().listBytes[method]
	if size <= usualBytes {
		return nil
	}
	caller := memory.CallerOf(ctx, req)
	leave, err := p.room.Enter(ctx, caller, size)
	if err != nil {
		p.options.Logger.ErrorContext(ctx, method+" failed", "error", err)
		return &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "Too many large results are on their way; try again later."}
	}
	holdUntilWritten(ctx, req, caller, leave)
	return nil
}

// holdUntilWritten keeps a large result's place until the client has it. It goes by the
// transport's word if that gives one. Otherwise it goes by the request's context,
// which the SDK ends after it has written the reply.
func holdUntilWritten(request context.Context, req mcp.Request, caller string, leave func()) {
	if reply := delivery.Of(req); reply != nil {
		reply.Hold(caller, leave)
	} else {
		context.AfterFunc(request, leave)
	}
}
