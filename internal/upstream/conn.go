package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

// What a server may send during a call.
const (
	MethodElicit   = "elicitation/create"
	MethodSample   = "sampling/createMessage"
	MethodRoots    = "roots/list"
	MethodProgress = "notifications/progress"
	MethodLog      = "notifications/message"
)

// maxPosts bounds the answers and notifications that wait to be sent.
const maxPosts = 256

// A link carries messages to a server, and hands the server's to Conn.receive.
type link interface {
	// send delivers a message. call is nil unless the message is its request.
	send(ctx context.Context, call *Call, message []byte) error
	close()
}

// Hooks hear what a server says outside any call. They must not block.
type Hooks struct {
	// Changed says that one of the server's lists has been read again, or that all are gone.
	Changed func(Change)
	// Wanted reports whether anybody may see a list. Another is read only on request.
	Wanted func(host.Kind) bool
	// Updated reports a change to a resource.
	Updated func(uri string)
	// Completed reports that the person has done what a question sent them to a URL for.
	Completed func(params json.RawMessage)
	// Log, if set, takes a log message that belongs to no call.
	Log func(Event)
	// Roots, if set, takes a request for roots that belongs to no call.
	Roots func(*Conn, Event)
}

// A Conn is one connection to a server, or on HTTP one session. Once it is broken
// or retired it stays so.
type Conn struct {
	config Config
	hooks  Hooks
	link   link
	log    *throttledLog

	ctx    context.Context // its cause is why the connection ended
	cancel context.CancelCauseFunc
	// open ends earlier if the connection is retired: it then takes no new
	// calls, and those in flight may finish.
	open   context.Context
	retire context.CancelCauseFunc

	hello     atomic.Pointer[hello]
	followers map[host.Kind]*follower
	posts     chan struct{}
	acked     chan struct{} // signalled when a subscription is in force

	mu      sync.Mutex
	lastID  int64
	calls   map[int64]*Call
	silence silence
	// questions has those of the calls that lack an answer, by id.
	questions map[string]context.CancelFunc
	// lingering counts the canceled calls whose HTTP responses are still read.
	lingering int
}

func newConn(config Config, hooks Hooks) *Conn {
	c := &Conn{
		config: config, hooks: hooks, log: &throttledLog{logger: config.Logger}, calls: map[int64]*Call{}, questions: map[string]context.CancelFunc{},
		followers: map[host.Kind]*follower{}, posts: make(chan struct{}, maxPosts), acked: make(chan struct{}, 1),
	}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.open, c.retire = context.WithCancelCause(c.ctx)
	c.hello.Store(&hello{})
	for _, kind := range host.Kinds {
		c.followers[kind] = newFollower(c, kind)
	}
	return c
}

// Usable reports whether the connection takes new calls.
func (c *Conn) Usable() bool { return c.open.Err() == nil }

// Modern reports whether the connection speaks the new protocol.
func (c *Conn) Modern() bool { return c.hello.Load().ProtocolVersion >= wire.NewProtocol }

// hasResponses reports whether each call has a stream of its own, as on Streamable HTTP.
func (c *Conn) hasResponses() bool {
	_, ok := c.link.(*httpLink)
	return ok
}

// fail breaks the connection and ends every call with the cause.
func (c *Conn) fail(cause error) {
	c.cancel(cause)
	for _, call := range c.inFlight() {
		// Not wrapped: what one request ran into says nothing of whether the others were sent.
		call.end(nil, errors.New(context.Cause(c.ctx).Error()))
	}
}

func (c *Conn) close() {
	c.fail(errors.New("the connection was closed"))
	c.link.close()
}

// closeWhenIdle lets the calls of a retired connection finish, unless ctx ends.
func (c *Conn) closeWhenIdle(ctx context.Context) {
	defer c.close()
	for c.busy() {
		if !sleep(ctx, time.Second) {
			return
		}
	}
}

func (c *Conn) inFlight() []*Call {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.calls))
}

func (c *Conn) busy() bool {
	return slices.ContainsFunc(c.inFlight(), func(call *Call) bool { return call.request.Owner != nil })
}

var envelope = rawjson.Object{{Key: "jsonrpc", Value: json.RawMessage(`"2.0"`)}}

func notification(method string, params rawjson.Object) []byte {
	message := envelope.With("method", rawjson.Quote(method))
	if params != nil {
		message = message.With("params", params.JSON())
	}
	return message.JSON()
}

// post sends a message that has no reply, without waiting.
func (c *Conn) post(message []byte) {
	select {
	case c.posts <- struct{}{}:
	default:
		c.log.warn("dropped a message to a server that does not take them", nil)
		return
	}
	go func() {
		defer func() { <-c.posts }()
		ctx, cancel := context.WithTimeout(c.ctx, listTimeout)
		defer cancel()
		if err := c.link.send(ctx, nil, message); err != nil && c.ctx.Err() == nil {
			c.log.warn("could not send a message", []byte(err.Error()))
		}
	}()
}

// flush gives the messages that wait a moment to go out, such as the cancellations of a shutdown.
func (c *Conn) flush() {
	ctx, cancel := context.WithTimeout(c.ctx, 250*time.Millisecond)
	defer cancel()
	for len(c.posts) > 0 && ctx.Err() == nil {
		sleep(ctx, 5*time.Millisecond)
	}
}

// RootsChanged has a server of the old protocol ask for the roots again.
func (c *Conn) RootsChanged() {
	if !c.Modern() {
		c.post(notification("notifications/roots/list_changed", nil))
	}
}

// SetLogLevel gives the configured level to a server of the old protocol. One that
// refuses keeps its own.
func (c *Conn) SetLogLevel(ctx context.Context) {
	logs := c.hello.Load().Capabilities.Logging != nil //nolint:staticcheck // deprecated, but servers still log
	if !logs || c.Modern() || c.config.LogLevel() == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, ackPatience)
	defer cancel()
	_, _ = c.Do(ctx, Request{Method: "logging/setLevel", Params: rawjson.Object{{Key: "level", Value: rawjson.Quote(c.config.LogLevel())}}})
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
