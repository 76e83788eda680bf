package upstream

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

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
	// Changed says that the server's lists have been read again, or are gone.
	// announced is those that the server said had changed, and none in a flood.
	Changed func(announced host.Features)
	// Updated reports a change to a resource.
	Updated func(uri string)
	// Roots, if set, takes a request for roots that belongs to no call.
	Roots func(*Conn, Event)
}

// A Conn is one connection to a server. Once broken it stays so.
type Conn struct {
	config Config
	hooks  Hooks
	link   link
	log    *throttledLog
	ctx    context.Context // its cause is why the connection ended
	cancel context.CancelCauseFunc

	hello atomic.Pointer[hello]
	posts chan struct{}
	stale chan struct{} // signalled when the lists may have changed
	acked chan struct{} // signalled when a subscription is in force

	announced atomic.Uint32 // the host.Features, since they were last read

	mu     sync.Mutex
	lastID int64
	calls  map[int64]*Call
}

func newConn(config Config, hooks Hooks) *Conn {
	c := &Conn{
		config: config, hooks: hooks, log: &throttledLog{logger: config.Logger}, calls: map[int64]*Call{},
		posts: make(chan struct{}, maxPosts), stale: make(chan struct{}, 1), acked: make(chan struct{}, 1),
	}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.hello.Store(&hello{})
	return c
}

// Modern reports whether the connection speaks the new protocol.
func (c *Conn) Modern() bool { return c.hello.Load().ProtocolVersion >= wire.NewProtocol }

func (c *Conn) isStdio() bool { return c.config.URL == "" }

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
	return envelope.With("method", rawjson.Quote(method)).With("params", params.JSON()).JSON()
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

// RootsChanged has a server of the old protocol ask for the roots again.
func (c *Conn) RootsChanged() {
	if !c.Modern() {
		c.post(notification("notifications/roots/list_changed", nil))
	}
}

// receive takes one message. via is the call whose HTTP response held it, or nil.
func (c *Conn) receive(data []byte, via *Call) {
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\uFEFF")))
	if len(data) == 0 {
		return
	}
	message, err := rawjson.Object(nil), errors.New("invalid JSON")
	if json.Valid(data) {
		message, err = rawjson.Parse(data)
	}
	if err != nil || message.Text("jsonrpc") != "2.0" {
		c.log.warn("ignored output that is not JSON-RPC", data)
		if call := c.guessCall(data); call != nil && err != nil {
			call.end(nil, fmt.Errorf("the server's reply is malformed: %w", err))
		}
		return
	}
	event := Event{Method: message.Text("method"), ID: message.Get("id"), Body: message.Get("params")}
	switch {
	case event.Method == "":
		c.receiveReply(message, via)
	case len(data) > maxEventBytes && event.ID != nil:
		c.Decline(event, "it is too large")
	case len(data) > maxEventBytes:
		c.log.warn("dropped a notification that is too large", []byte(event.Method))
	case event.ID != nil:
		c.receiveQuestion(event, via)
	default:
		c.receiveNotification(event, via)
	}
}

func (c *Conn) callWithID(id []byte) *Call {
	number, _ := strconv.ParseInt(string(bytes.Trim(id, `"`)), 10, 64)
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.calls[number]
}

// The id of a reply, where the SDKs write it: before or after the result.
var (
	leadingID  = regexp.MustCompile(`^\{\s*(?:"jsonrpc":\s*"2\.0",\s*)?"id":\s*(\d+),\s*(?:"jsonrpc":\s*"2\.0",\s*)?"(?:result|error)"`)
	trailingID = regexp.MustCompile(`(?s)^\{\s*(?:"jsonrpc":\s*"2\.0",\s*)?"(?:result|error)".*,\s*"id":\s*(\d+)(?:,\s*"jsonrpc":\s*"2\.0")?\s*\}$`)
)

// guessCall finds the call of a reply that cannot be parsed, so that it fails
// at once and not at its time-out.
func (c *Conn) guessCall(data []byte) *Call {
	if len(data) > 2*edgeBytes {
		data = slices.Concat(data[:edgeBytes], data[len(data)-edgeBytes:])
	}
	for _, pattern := range []*regexp.Regexp{leadingID, trailingID} {
		if match := pattern.FindSubmatch(data); match != nil {
			return c.callWithID(match[1])
		}
	}
	return nil
}

func (c *Conn) receiveReply(message rawjson.Object, via *Call) {
	call := c.callWithID(message.Get("id"))
	if message.Get("id") == nil {
		call = via
	}
	if call == nil {
		return // a canceled call's
	}
	var refusal jsonrpc.Error
	switch problem, result := message.Get("error"), message.Get("result"); {
	case len(problem) > maxEventBytes:
		call.end(nil, errors.New("the server's error is too large"))
	case problem != nil && json.Unmarshal(problem, &refusal) == nil:
		call.end(nil, &refusal)
	case problem == nil && result != nil:
		call.end(result, nil)
	default:
		call.end(nil, errors.New("the server's reply is neither a result nor an error"))
	}
}

func (c *Conn) receiveQuestion(question Event, via *Call) {
	switch {
	case question.Method == "ping":
		c.Answer(question, json.RawMessage(`{}`))
	case c.Modern():
		c.Decline(question, "the new protocol has no requests from a server")
	case c.deliver(question, via):
	case question.Method == MethodRoots && c.hooks.Roots != nil:
		c.hooks.Roots(c, question)
	default:
		c.Decline(question, "it cannot be traced to exactly one caller")
	}
}

func (c *Conn) receiveNotification(event Event, via *Call) {
	params, _ := rawjson.Parse(event.Body)
	switch event.Method {
	case MethodProgress:
		if call := c.callWithID(params.Get("progressToken")); call != nil && call.request.Progress {
			c.deliver(event, call)
		}
	case MethodLog:
		c.deliver(event, via)
	case "notifications/tools/list_changed":
		c.listChanged(host.ToolsFeature)
	case "notifications/prompts/list_changed":
		c.listChanged(host.PromptsFeature)
	case "notifications/resources/list_changed":
		c.listChanged(host.ResourcesFeature)
	case "notifications/resources/updated":
		c.hooks.Updated(params.Text("uri"))
	case "notifications/subscriptions/acknowledged":
		signal(c.acked)
	}
}

// deliver queues an event for call. Without one it goes, on stdio, to the newest
// call of the only caller who has any in flight.
func (c *Conn) deliver(event Event, call *Call) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if call == nil && c.isStdio() {
		var owner any
		for _, other := range c.calls {
			if other.request.Owner == nil {
				continue
			}
			if owner != nil && owner != other.request.Owner {
				return false
			}
			owner = other.request.Owner
			if !other.canceled && (call == nil || other.id > call.id) {
				call = other
			}
		}
	}
	return call != nil && call.request.Owner != nil && call.push(event)
}
