package clients

import (
	"context"
	"encoding/json"
	"io"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/delivery"
)

// pipePatience is long, since the client holds up nobody else, and cannot connect again.
const pipePatience = 2 * time.Minute

var errNoBatches = &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: "This version of the protocol has no batches, and nothing was done; send each message on its own line."}

// A Pipe is the transport to the one client that started this process.
type Pipe struct {
	In  io.ReadCloser
	Out io.Writer
	// GiveUp is called once the client has read nothing for two minutes, after its
	// calls were canceled. A write to Out cannot be interrupted, so it must end the process.
	GiveUp func()
}

// Connect implements [mcp.Transport].
func (p *Pipe) Connect(context.Context) (mcp.Connection, error) {
	c := &pipeConn{lines: make(chan line)}
	c.open, c.stop = context.WithCancelCause(context.Background())
	c.closeIn = sync.OnceValue(p.In.Close)
	c.out = delivery.NewWriter(p.Out, pipePatience, func() {
		go func() {
			_ = c.Close()
			p.GiveUp()
		}()
	})
	c.calls = newPipeCalls(c.out)
	go c.readLines(newLineReader(p.In))
	return c, nil
}

type pipeConn struct {
	lines   chan line
	open    context.Context // ends with the reason why there are no more lines
	stop    context.CancelCauseFunc
	closeIn func() error
	calls   *pipeCalls

	writing sync.Mutex
	out     *delivery.Writer

	// Only Read uses the rest.
	unread     []jsonrpc.Message
	hasBatches bool
	warned     throttle
}

func (c *pipeConn) SessionID() string { return "" }

func (c *pipeConn) Close() error {
	c.stop(io.EOF)
	return c.closeIn()
}

// readLines runs apart from Read, since closing standard input does not end a read of it.
func (c *pipeConn) readLines(in lineReader) {
	for {
		l, err := in.next()
		if err != nil {
			c.stop(err)
			return
		}
		select {
		case c.lines <- l:
		case <-c.open.Done():
			return
		}
	}
}

func (c *pipeConn) Read(ctx context.Context) (jsonrpc.Message, error) {
	for len(c.unread) == 0 {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-c.open.Done():
			return nil, context.Cause(c.open)
		case l := <-c.lines:
			if err := c.take(l); err != nil {
				return nil, err
			}
		}
	}
	message := c.unread[0]
	c.unread[0], c.unread = nil, c.unread[1:]
	if req, ok := message.(*jsonrpc.Request); ok {
		c.note(req)
	}
	return message, nil
}

// take refuses a line's calls itself, so that Read gets to the answers and cancellations behind them.
func (c *pipeConn) take(l line) error {
	calls := l.calls()
	switch {
	case len(calls) == 0:
	case l.isBatch && !c.hasBatches:
		return c.refuse(l, errNoBatches)
	case !c.calls.admit(calls, l.isBatch):
		full := &fullError{what: "calls in flight", own: true}
		c.warned.report("", full)
		return c.refuse(l, full.forSDK())
	}
	c.unread = l.messages
	return nil
}

// refuse answers a line's calls, and hands on its other messages.
func (c *pipeConn) refuse(l line, reason *jsonrpc.Error) error {
	refusals := line{isBatch: l.isBatch}
	for _, message := range l.messages {
		if req, ok := message.(*jsonrpc.Request); ok && req.IsCall() {
			refusals.messages = append(refusals.messages, &jsonrpc.Response{ID: req.ID, Error: reason})
		} else {
			c.unread = append(c.unread, message)
		}
	}
	return c.write(refusals)
}

// note follows the requests that change what is written. The SDK reports bad parameters.
func (c *pipeConn) note(req *jsonrpc.Request) {
	switch req.Method {
	case methodInitialize:
		var params struct{ ProtocolVersion string }
		_ = json.Unmarshal(req.Params, &params)
		c.hasBatches = params.ProtocolVersion < withoutBatches
	case "notifications/cancelled":
		var params struct{ RequestID any }
		_ = json.Unmarshal(req.Params, &params)
		if id, err := jsonrpc.MakeID(params.RequestID); err == nil {
			c.calls.cancel(id)
		}
	}
}

func (c *pipeConn) Write(ctx context.Context, message jsonrpc.Message) error {
	response, ok := message.(*jsonrpc.Response)
	if !ok {
		if err := ctx.Err(); err != nil {
			return err
		}
		return c.write(line{messages: []jsonrpc.Message{message}})
	}
	a := c.calls.collect(response)
	if a == nil {
		return nil
	}
	defer c.calls.end(a)
	return c.write(a.line)
}

// write encodes under the lock, so replies that wait for their turn are not held twice.
func (c *pipeConn) write(l line) error {
	if len(l.messages) == 0 {
		return nil
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	text, err := l.encode()
	if err != nil {
		return err
	}
	_, err = c.out.Write(text)
	return err
}
