package upstream

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
)

// receive takes one message, or a batch. via is the call whose HTTP response held it, or nil.
func (c *Conn) receive(data []byte, via *Call) {
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\uFEFF")))
	if bytes.HasPrefix(data, []byte("[")) && json.Valid(data) {
		batch, err := rawjson.Elements(data)
		if err != nil {
			c.log.warn("ignored a batch", []byte(err.Error()))
		}
		for _, message := range batch {
			c.receiveMessage(message, via)
		}
	} else if len(data) > 0 {
		c.receiveMessage(data, via)
	}
}

func (c *Conn) receiveMessage(data []byte, via *Call) {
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
	c.heard()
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

func (c *Conn) receiveNotification(event Event, via *Call) {
	params, _ := rawjson.Parse(event.Body)
	switch event.Method {
	case MethodProgress:
		if call := c.callWithID(params.Get("progressToken")); call != nil && call.request.Progress {
			c.heard()
			call.stillRuns()
			c.deliver(event, call)
		}
	case MethodLog:
		c.receiveLog(event, via)
	case "notifications/cancelled":
		c.closeQuestion(params.Get("requestId"))
	case "notifications/elicitation/complete":
		c.hooks.Completed(event.Body)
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

func (c *Conn) receiveLog(event Event, via *Call) {
	// Unlike a question, which its call waits for, a log message on a stream of its
	// own can arrive after that call's reply, when only another caller has one in flight.
	mayBeLate := via == nil && c.hasResponses() && !c.config.OneClient
	if mayBeLate {
		return
	}
	// A line that may be a call's must pass that call's guards, or else be dropped.
	if via != nil || c.busy() {
		c.deliver(event, via)
	} else if c.hooks.Log != nil {
		c.hooks.Log(event)
	}
}

// deliver queues an event for call. Without one it goes to the newest call of the
// only caller who has any in flight.
func (c *Conn) deliver(event Event, call *Call) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if call == nil {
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
