package proxy

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// makeRoom gives a request for a large list a place among the large results,
// until ctx ends. Lists of a usual size never wait, since a client needs them to start.
func (p *Proxy) makeRoom(ctx context.Context, method string, _ mcp.Request) error {
	const usualBytes = 1 << 20
	size := p.catalog.Load().listBytes[method]
	if size <= usualBytes {
		return nil
	}
	leave, err := p.room.Enter(ctx, size)
	if err != nil {
		p.options.Logger.ErrorContext(ctx, method+" failed", "error", err)
		return &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "Too many large results are on their way; try again later."}
	}
	context.AfterFunc(ctx, leave)
	return nil
}

// holdUntilWritten keeps a large result's place until the client has it.
func (r *route) holdUntilWritten(ctx context.Context, release func()) {
	context.AfterFunc(exchangeOf(ctx).request, release)
}
