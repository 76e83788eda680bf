package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

// A Request is what to send. The connection adds the protocol's own _meta.
type Request struct {
	Method       string
	Params, Meta rawjson.Object
	// Owner is the caller, as any comparable value, or nil for the proxy's own
	// requests. Questions and logs that name no request go to an only owner.
	Owner any
	// Caller is the caller's name, which anonymous clients share.
	Caller string
	// Progress asks for progress notifications.
	Progress bool
	// Capabilities and Header go to a server of the new protocol only.
	Capabilities json.RawMessage
	Header       http.Header
}

// An Event is a notification, a question or, with no Method, the end of a call.
type Event struct {
	Method string
	// ID is set for a question, which needs a [Conn.Answer].
	ID json.RawMessage
	// Open, of a question in a call, ends once the server wants no answer any more.
	Open context.Context
	// Body is the parameters or the result, as valid JSON.
	Body json.RawMessage
	// Err is a bare *jsonrpc.Error if the server itself gave it.
	Err error
	// Release, if set, frees the result's place in the [Room].
	Release func()
}

// A Call is a request in flight. It lasts until its end is read or it is canceled.
type Call struct {
	conn    *Conn
	id      int64
	request Request
	modern  bool
	ctx     context.Context
	stop    context.CancelFunc
	wake    chan struct{}
	header  http.Header

	// The connection's mutex guards the rest.
	queue    []Event
	queued   int
	ended    bool
	canceled bool
	linger   *linger // set once a caller has given the call up
}

var clientInfo = json.RawMessage(`{"name":"mcpguard","version":"1"}`)

// Start sends a request. A failure to send arrives as the call's end.
func (c *Conn) Start(r Request) *Call { return c.start(r, c.Modern()) }

func (c *Conn) start(r Request, modern bool) *Call {
	call := &Call{conn: c, request: r, modern: modern, wake: make(chan struct{}, 1)}
	call.ctx, call.stop = context.WithCancel(c.ctx)
	if modern && c.config.isRemote() {
		call.header = r.header()
	}
	// A call may outlast its request, and must not keep the arguments alive.
	call.request.Params, call.request.Meta = nil, nil
	c.mu.Lock()
	c.lastID++
	call.id = c.lastID
	c.calls[call.id] = call
	c.mu.Unlock()
	if !c.Usable() {
		call.end(nil, notSent(context.Cause(c.open)))
		return call
	}
	go func() {
		if err := c.link.send(call.ctx, call, call.encode(r.Params, r.Meta)); err != nil && call.ctx.Err() == nil {
			call.breakOff(err)
		}
	}()
	return call
}

// breakOff reports that no reply will come. If only the response broke, as at a proxy's
// time-out, the server may still run the call: it stays in flight, and Close cancels it.
func (call *Call) breakOff(err error) {
	isOver := errors.Is(err, ErrNotSent) || errors.Is(err, ErrTooLarge) || hasStatus(err, http.StatusInternalServerError)
	if isOver || call.request.Owner == nil {
		call.end(nil, err)
		return
	}
	call.conn.mu.Lock()
	defer call.conn.mu.Unlock()
	call.push(Event{Err: err})
}

func (call *Call) wireID() json.RawMessage { return strconv.AppendInt(nil, call.id, 10) }

func (call *Call) encode(params, meta rawjson.Object) []byte {
	if call.request.Progress {
		// Callers' own tokens could collide.
		meta = meta.With("progressToken", call.wireID())
	}
	if call.modern {
		capabilities := call.request.Capabilities
		if capabilities == nil {
			capabilities = call.conn.config.Capabilities
		}
		meta = meta.With(mcp.MetaKeyProtocolVersion, rawjson.Quote(wire.NewProtocol)).
			With(mcp.MetaKeyClientInfo, clientInfo).With(mcp.MetaKeyClientCapabilities, capabilities)
	}
	if len(meta) > 0 {
		params = params.With("_meta", meta.JSON())
	}
	return envelope.With("id", call.wireID()).With("method", rawjson.Quote(call.request.Method)).With("params", params.JSON()).JSON()
}

// Next waits for the call's next event. If ctx ends first, the call goes on.
func (call *Call) Next(ctx context.Context) (Event, error) {
	for {
		call.conn.mu.Lock()
		if len(call.queue) > 0 {
			event := call.queue[0]
			call.queue[0], call.queue = Event{}, call.queue[1:]
			call.queued -= event.size()
			call.conn.mu.Unlock()
			return event, nil
		}
		call.conn.mu.Unlock()
		select {
		case <-call.wake:
		case <-ctx.Done():
			return Event{}, context.Cause(ctx)
		}
	}
}

func (e Event) size() int { return len(e.Body) + len(e.ID) + 256 }

// push queues an event, and reports whether there was room and anyone to read
// it. It never blocks, so a slow client holds up no other. The mutex is held.
func (call *Call) push(event Event) bool {
	if call.ended || call.canceled || event.Method != "" && call.queued+event.size() > maxQueuedBytes {
		return false
	}
	call.queue, call.queued = append(call.queue, event), call.queued+event.size()
	signal(call.wake)
	return true
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (call *Call) end(result json.RawMessage, err error) {
	last := Event{Body: result, Err: err}
	if len(result) > smallBytes && call.request.Owner != nil && !call.isCanceled() {
		last = call.conn.config.Room.admit(call.ctx, call.request, result)
	}
	call.conn.mu.Lock()
	defer call.conn.mu.Unlock()
	if !call.push(last) && last.Release != nil {
		last.Release()
	}
	call.ended = true
	call.endLinger()
	delete(call.conn.calls, call.id)
}

func (call *Call) hasEnded() bool {
	call.conn.mu.Lock()
	defer call.conn.mu.Unlock()
	return call.ended
}

func (call *Call) isCanceled() bool {
	call.conn.mu.Lock()
	defer call.conn.mu.Unlock()
	return call.canceled
}

// Do sends a request and waits for its result, declining any question.
func (c *Conn) Do(ctx context.Context, r Request) (json.RawMessage, error) {
	return c.Start(r).wait(ctx)
}

func (call *Call) wait(ctx context.Context) (json.RawMessage, error) {
	defer call.Close()
	for {
		switch event, err := call.Next(ctx); {
		case err != nil:
			return nil, err
		case event.Method == "":
			return event.Body, event.Err
		case event.ID != nil:
			call.conn.Decline(event, "nobody can be asked during this request")
		}
	}
}
