package clients

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/delivery"
)

const (
	// The only client gets what clients without a token get on HTTP.
	maxPipeCalls = maxCalls / 2
	// maxPipeBytes bounds the parameters of its calls in flight.
	maxPipeBytes = 48 << 20
	// pipeWait is how long after the last call began or ended another waits for a place.
	pipeWait = 2 * time.Second
	// pipePatience is long, since the client holds up nobody else, and cannot connect again.
	pipePatience = 2 * time.Minute
)

// A Pipe is the transport to the one client that started this process.
type Pipe struct {
	In  io.ReadCloser
	Out io.Writer
	// GiveUp is called once the client has read nothing for two minutes, after its
	// calls were canceled. A write to Out cannot be interrupted, so it must end the process.
	GiveUp func()
}

// Connect implements [mcp.Transport].
func (p *Pipe) Connect(ctx context.Context) (mcp.Connection, error) {
	c := &pipeConn{calls: map[jsonrpc.ID]pipeCall{}, ended: make(chan struct{}, 1)}
	c.out = delivery.NewWriter(p.Out, pipePatience, func() {
		go func() {
			_ = c.Close()
			p.GiveUp()
		}()
	})
	var err error
	c.Connection, err = (&mcp.IOTransport{Reader: p.In, Writer: neverClosed{c.out}}).Connect(ctx)
	return c, err
}

type neverClosed struct{ io.Writer }

func (neverClosed) Close() error { return nil }

// A pipeConn counts a call from when it is read until its reply is written.
type pipeConn struct {
	mcp.Connection
	out   *delivery.Writer
	ended chan struct{} // gets a signal when a call does

	mu     sync.Mutex
	calls  map[jsonrpc.ID]pipeCall
	count  int // also those whose reply is being written
	bytes  int
	moved  time.Time
	warned throttle
}

type pipeCall struct {
	reply *delivery.Reply
	bytes int
}

// Read refuses the calls past the limit itself, so that it gets to the answers and
// cancellations behind them.
func (c *pipeConn) Read(ctx context.Context) (jsonrpc.Message, error) {
	for {
		message, err := c.Connection.Read(ctx)
		req, ok := message.(*jsonrpc.Request)
		if err != nil || !ok || !req.IsCall() || c.admit(req) {
			return message, err
		}
		full := &fullError{what: "calls in flight", own: true}
		c.warned.report("", full)
		if err := c.Connection.Write(ctx, &jsonrpc.Response{ID: req.ID, Error: full.forSDK()}); err != nil {
			return nil, err
		}
	}
}

// admit waits as long as calls keep ending, so a burst of quick ones is only slowed down.
func (c *pipeConn) admit(req *jsonrpc.Request) bool {
	for {
		admitted, patience := c.tryAdmit(req)
		if admitted || patience <= 0 {
			return admitted
		}
		select {
		case <-c.ended:
		case <-time.After(patience):
		}
	}
}

func (c *pipeConn) tryAdmit(req *jsonrpc.Request) (admitted bool, patience time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, inUse := c.calls[req.ID]; inUse {
		return true, 0 // the SDK drops it
	}
	// A ping must show that the process is alive. A few are enough for that.
	limit := maxPipeCalls
	if req.Method == "ping" {
		limit += 8
	}
	if c.count >= limit || c.bytes+len(req.Params) > maxPipeBytes {
		return false, pipeWait - time.Since(c.moved)
	}
	call := pipeCall{bytes: len(req.Params)}
	call.reply, req.Extra = delivery.Open(c.out)
	c.calls[req.ID] = call
	c.count++
	c.bytes += call.bytes
	c.moved = time.Now()
	return true, 0
}

func (c *pipeConn) Write(ctx context.Context, message jsonrpc.Message) error {
	if response, ok := message.(*jsonrpc.Response); ok {
		// The client may use the id again as soon as it has the reply.
		c.mu.Lock()
		call, known := c.calls[response.ID]
		delete(c.calls, response.ID)
		c.mu.Unlock()
		if known {
			defer c.end(call)
		}
	}
	return c.Connection.Write(ctx, message)
}

func (c *pipeConn) end(call pipeCall) {
	call.reply.End()
	c.mu.Lock()
	c.count--
	c.bytes -= call.bytes
	c.moved = time.Now()
	c.mu.Unlock()
	select {
	case c.ended <- struct{}{}:
	default:
	}
}
