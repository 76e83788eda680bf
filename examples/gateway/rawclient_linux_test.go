package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

const (
	ann        = "ann-0123456789abcdef0123456789abcdef"
	bob        = "bob-0123456789abcdef0123456789abcdef"
	twoCallers = "callers: {tokens: {ann: {token: " + ann + "}, bob: {token: " + bob + "}}}\n"
)

type signedIn struct {
	token string
	next  http.RoundTripper
}

func (s signedIn) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+s.token)
	return s.next.RoundTrip(r)
}

// A rawClient does what the SDK's client will not, such as leave a reply unread.
// It speaks the new protocol until it has a session.
type rawClient struct {
	*site
	url       string
	transport http.RoundTripper
	session   string
}

type message map[string]any

func (s *site) rawClient(url, token string) *rawClient {
	transport := &http.Transport{}
	s.Cleanup(transport.CloseIdleConnections)
	return &rawClient{site: s, url: url, transport: signedIn{token, transport}}
}

func callBody(id int, tool, arguments string) message {
	return message{"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": message{"name": tool, "arguments": json.RawMessage(arguments)}}
}

func cancelBody(id int) message {
	return message{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": message{"requestId": id}}
}

func initializeBody(name string) message {
	return message{"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": message{
		"protocolVersion": mcptest.Old.Protocol, "capabilities": message{}, "clientInfo": message{"name": name, "version": "1"},
	}}
}

func (c *rawClient) initialize(name string) string {
	c.session = ""
	response := c.send(c.Context(), initializeBody(name))
	defer response.Body.Close()
	c.session = response.Header.Get("Mcp-Session-Id")
	return bodyOf(response)
}

// send returns once the header is there. A failure has status 0, and its cause as the body.
func (c *rawClient) send(ctx context.Context, m message) *http.Response {
	header := http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	if params := m["params"].(message); c.session != "" {
		header.Set("Mcp-Session-Id", c.session)
		header.Set("Mcp-Protocol-Version", mcptest.Old.Protocol)
	} else if m["method"] == "tools/call" {
		header.Set("Mcp-Protocol-Version", mcptest.New.Protocol)
		header.Set("Mcp-Method", "tools/call")
		header.Set("Mcp-Name", fmt.Sprint(params["name"]))
		params["_meta"] = message{"io.modelcontextprotocol/protocolVersion": mcptest.New.Protocol, "io.modelcontextprotocol/clientCapabilities": message{}}
	}
	body, _ := json.Marshal(m)
	r, _ := http.NewRequestWithContext(ctx, http.MethodPost, c.url, strings.NewReader(string(body)))
	r.Header = header
	response, err := c.transport.RoundTrip(r)
	if err != nil {
		return &http.Response{Body: io.NopCloser(strings.NewReader(err.Error()))}
	}
	return response
}

// exchange returns the whole reply.
func (c *rawClient) exchange(ctx context.Context, m message) string {
	response := c.send(ctx, m)
	defer response.Body.Close()
	return bodyOf(response)
}

func bodyOf(response *http.Response) string {
	body, _ := io.ReadAll(response.Body)
	return string(body)
}
