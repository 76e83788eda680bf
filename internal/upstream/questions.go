package upstream

import (
	"context"
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

func (c *Conn) receiveQuestion(question Event, via *Call) {
	switch {
	case question.Method == "ping":
		c.Answer(question, json.RawMessage(`{}`))
	case c.Modern():
		c.Decline(question, "the new protocol has no requests from a server")
	case c.deliverQuestion(question, via):
	case question.Method == MethodRoots && c.hooks.Roots != nil:
		c.hooks.Roots(c, question)
	default:
		c.Decline(question, "it cannot be traced to exactly one caller")
	}
}

func (c *Conn) deliverQuestion(question Event, via *Call) bool {
	var withdraw context.CancelFunc
	question.Open, withdraw = context.WithCancel(c.ctx)
	c.closeQuestion(question.ID) // an id that is used again
	c.mu.Lock()
	c.questions[string(question.ID)] = withdraw
	c.mu.Unlock()
	delivered := c.deliver(question, via)
	if !delivered {
		c.closeQuestion(question.ID)
	}
	return delivered
}

// closeQuestion follows an answer, or the server's cancellation.
func (c *Conn) closeQuestion(id json.RawMessage) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if withdraw := c.questions[string(id)]; withdraw != nil {
		withdraw()
		delete(c.questions, string(id))
	}
}

// IsWithdrawn reports whether a question needs no answer any more.
func (e Event) IsWithdrawn() bool { return e.Open != nil && e.Open.Err() != nil }

func (c *Conn) reply(question Event, member string, value json.RawMessage) {
	if question.IsWithdrawn() {
		return
	}
	c.closeQuestion(question.ID)
	c.post(envelope.With("id", question.ID).With(member, value).JSON())
}

// Answer sends the result of a question.
func (c *Conn) Answer(question Event, result json.RawMessage) {
	c.reply(question, "result", result)
}

// Refuse passes on the error with which a client answered a question.
func (c *Conn) Refuse(question Event, refusal *jsonrpc.Error) {
	data, _ := json.Marshal(refusal) // it was decoded from JSON
	c.reply(question, "error", data)
}

// Decline tells the server that its question reaches nobody. An elicitation is
// declined as a person would, which every server is ready for.
func (c *Conn) Decline(question Event, reason string) {
	if question.IsWithdrawn() {
		return
	}
	c.log.warn("declined the server's request: "+reason, []byte(question.Method))
	if question.Method == MethodElicit {
		c.Answer(question, json.RawMessage(`{"action":"decline"}`))
		return
	}
	c.Refuse(question, &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: reason})
}
