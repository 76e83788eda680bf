package guardtest

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// One protocol version of each generation.
const (
	// OldProtocol has sessions, and the server puts its questions to the client.
	OldProtocol = "2025-11-25"
	// NewProtocol has none, and questions come back as results.
	NewProtocol = "2026-07-28"
)

// A Caller is who a client is. The zero Caller is anonymous and speaks stdio;
// any other speaks Streamable HTTP, on loopback.
type Caller struct {
	// ID, Scopes and Extra reach the server as a verified bearer token, in the
	// UserID, Scopes and Extra of its auth.TokenInfo.
	ID     string
	Scopes []string
	Extra  map[string]any
	// Header is for a server that names its callers from a proxy's header.
	Header http.Header
}

func (c Caller) hasToken() bool  { return c.ID != "" || c.Scopes != nil || c.Extra != nil }
func (c Caller) anonymous() bool { return !c.hasToken() && c.Header == nil }

// A Person answers the server's questions. Accepting a form ticks its required boxes.
type Person func(question string) (accept bool)

// Accept is the [Person] who agrees to everything.
func Accept(string) bool { return true }

// Decline is the [Person] who agrees to nothing.
func Decline(string) bool { return false }

// Options describes a client.
type Options struct {
	// Protocol is a protocol version. The default is [NewProtocol].
	Protocol string
	Caller   Caller
	// Person is nil for a client that cannot ask its user.
	Person Person
}

// A Client is the SDK's client, connected until its test ends. Its methods take
// arguments as JSON text, sent as written, and a Want method that is not
// satisfied ends the test. It makes one call at a time: for parallel calls use
// several clients, or Session.
type Client struct {
	// Session is for requests that the methods do not cover.
	Session *mcp.ClientSession

	tb      testing.TB
	person  Person
	calling sync.Mutex

	mu        sync.Mutex
	answering Person // for the call under way
	questions []string
	listening bool     // asks for progress and log notifications
	heard     []string // those, as JSON
}

// Connect returns a client of server, to which it adds a middleware that
// catches panics. opts may be nil.
func Connect(tb testing.TB, server *mcp.Server, opts *Options) *Client {
	tb.Helper()
	return connect(tb, server, *cmp.Or(opts, &Options{}), false)
}

// connect with manual set leaves input requests to the caller to answer.
func connect(tb testing.TB, server *mcp.Server, opts Options, manual bool) *Client {
	tb.Helper()
	server.AddReceivingMiddleware(catchCrashes)
	c := &Client{tb: tb, person: opts.Person, answering: opts.Person}
	link := mcptest.Link{Transport: mcptest.Stateless, Protocol: cmp.Or(opts.Protocol, NewProtocol)}
	if opts.Caller.anonymous() {
		link.Transport = mcptest.Stdio
	} else if link.Protocol < NewProtocol {
		link.Transport = mcptest.Stateful
	}
	client := &mcptest.Options{Header: opts.Caller.Header}
	client.MultiRoundTrip = &mcp.MultiRoundTripOptions{Disabled: manual}
	if who := opts.Caller; who.hasToken() {
		client.Token, client.Info = rand.Text(), &auth.TokenInfo{UserID: who.ID, Scopes: who.Scopes, Extra: who.Extra}
	}
	client.ProgressNotificationHandler = func(_ context.Context, req *mcp.ProgressNotificationClientRequest) { c.hear(req.Params) }
	//nolint:staticcheck // logging is deprecated, but tools still use it
	client.LoggingMessageHandler = func(_ context.Context, req *mcp.LoggingMessageRequest) { c.hear(req.Params) }
	if opts.Person != nil {
		client.ElicitationHandler = c.elicit
	}
	c.Session = mcptest.Connect(tb, link, server, client).ClientSession
	return c
}

func (c *Client) elicit(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
	c.mu.Lock()
	c.questions = append(c.questions, req.Params.Message)
	person := c.answering
	c.mu.Unlock()
	if person(req.Params.Message) {
		return accepted(req.Params), nil
	}
	return &mcp.ElicitResult{Action: "decline"}, nil
}

func accepted(question *mcp.ElicitParams) *mcp.ElicitResult {
	form := readSchema(question.RequestedSchema)
	content, _ := form.sample(form.root, 0).(object)
	return &mcp.ElicitResult{Action: "accept", Content: content}
}

// callTimeout keeps a handler that waits on its context from hanging the test.
const callTimeout = time.Minute

// send makes one call, during which person answers.
func (c *Client) send(params *mcp.CallToolParams, person Person) reply {
	c.calling.Lock()
	defer c.calling.Unlock()
	c.seat(person)
	r := c.sendNow(params)
	r.questions = c.seat(c.person)
	return r
}

// seat changes who answers, and returns the questions since the last change.
func (c *Client) seat(person Person) (questions []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	questions, c.questions, c.answering = c.questions, nil, person
	return questions
}

func (c *Client) sendNow(params *mcp.CallToolParams) reply {
	ctx, cancel := context.WithTimeout(c.tb.Context(), callTimeout)
	defer cancel()
	own := *params // the SDK writes to it
	own.Meta = c.meta()
	// The SDK's client hands back a round that has only state as if it were the result.
	for rounds := 1; ; rounds++ {
		result, err := c.Session.CallTool(ctx, &own)
		r := reply{result: result, err: err}
		if !r.paused() || rounds == maxRounds {
			return r
		}
		own.RequestState, own.InputResponses = result.RequestState, nil
	}
}

const maxRounds = 10

func callOf(tool, arguments string) *mcp.CallToolParams {
	return &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)}
}

// want calls a tool, and ends the test unless the reply is as wanted.
func (c *Client) want(tool, arguments string, person Person, wanted string, ok func(reply) bool) reply {
	c.tb.Helper()
	r := c.send(callOf(tool, arguments), person)
	if !ok(r) {
		c.tb.Fatalf("%s %.200s: %v; want %s", tool, arguments, r, wanted)
	}
	return r
}

// Call returns a tool's result, whatever it says. A protocol error or a panic
// ends the test.
func (c *Client) Call(tool, arguments string) *mcp.CallToolResult {
	c.tb.Helper()
	return c.want(tool, arguments, c.person, "a result", func(r reply) bool { return r.err == nil }).result
}

// WantOK checks that a call succeeds, and returns its text.
func (c *Client) WantOK(tool, arguments string) string {
	c.tb.Helper()
	return c.want(tool, arguments, c.person, "success", reply.succeeded).text()
}

// WantRefused checks that a call is refused with the code, and returns the
// refusal. It is a value and not an error, so linters let you ignore it.
func (c *Client) WantRefused(tool, arguments string, code guard.Code) guard.Refusal {
	c.tb.Helper()
	r := c.want(tool, arguments, c.person, fmt.Sprintf("a refusal with the code %q", code), func(r reply) bool {
		return r.code() != "" && r.code() == code
	})
	return *guard.RefusalOf(r.result)
}

// WantConfirmation checks that a call needs confirmation, by a question or by
// the "confirm" argument, and returns the preview. It declines the question,
// whatever the client's Person would say.
func (c *Client) WantConfirmation(tool, arguments string) (preview string) {
	c.tb.Helper()
	r := c.want(tool, arguments, Decline, "a preview to confirm (guard.RequireConfirm; only a client with a Person can be asked)", func(r reply) bool {
		return r.code() == guard.CodeConfirmRequired || len(r.questions) > 0 && r.code() == guard.CodeConfirmDeclined
	})
	if len(r.questions) > 0 {
		return r.questions[0]
	}
	return r.text()
}

// WantHidden checks that a tool is not listed, and that calling it gives the
// error for a tool that never existed. A misspelt name passes too.
func (c *Client) WantHidden(tool string) {
	c.tb.Helper()
	problem := c.exposure(tool)
	if problem != "" {
		c.tb.Fatalf("%s: %s; want it hidden (guard.Allowlist)", tool, problem)
	}
}

// exposure says how a tool shows, or nothing if it is hidden.
func (c *Client) exposure(tool string) string {
	c.tb.Helper()
	if c.tools()[tool] != nil {
		return "it is listed"
	}
	r := c.send(callOf(tool, `{}`), Decline)
	if !mcptest.IsUnknown(r.err, tool) {
		return fmt.Sprintf("it is not listed, but a call shows that it exists: %v", r)
	}
	return ""
}

func (c *Client) tools() map[string]*mcp.Tool {
	c.tb.Helper()
	tools := map[string]*mcp.Tool{}
	for tool, err := range c.Session.Tools(c.tb.Context(), nil) {
		if err != nil {
			c.tb.Fatalf("listing the tools: %v", err)
		}
		tools[tool.Name] = tool
	}
	return tools
}
