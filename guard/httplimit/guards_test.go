package httplimit_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	mcpgotypes "github.com/mark3labs/mcp-go/mcp"
	mcpgoserver "github.com/mark3labs/mcp-go/server"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/httplimit"
	"github.com/mcpguard/mcpguard/guard/mcpgo"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// The call needs more than half of the allowance, so it would be refused as busy
// if the guards reserved for it beside httplimit.
func TestTheGuardsUseTheRequestsShare(t *testing.T) {
	schema := json.RawMessage(`{"type":"object"}`)
	server := mcptest.NewServer(nil)
	server.AddTool(&mcp.Tool{Name: "act", InputSchema: schema}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{}, nil
	})
	if _, err := guard.Protect(t.Context(), server, guard.ValidateInput(nil)); err != nil {
		t.Fatal(err)
	}
	other := mcpgoserver.NewMCPServer("test", "1")
	other.AddTool(mcpgotypes.NewToolWithRawSchema("act", "", schema), func(context.Context, mcpgotypes.CallToolRequest) (*mcpgotypes.CallToolResult, error) {
		return mcpgotypes.NewToolResultText("done"), nil
	})
	if _, err := mcpgo.Protect(t.Context(), other, guard.ValidateInput(nil)); err != nil {
		t.Fatal(err)
	}

	get := func(*http.Request) *mcp.Server { return server }
	stateless := mcp.NewStreamableHTTPHandler(get, &mcp.StreamableHTTPOptions{Stateless: true})
	for name, c := range map[string]struct {
		handler http.Handler
		link    mcptest.Link
		sse     bool
	}{
		"stateless":     {handler: stateless, link: mcptest.HTTP},
		"limited twice": {handler: httplimit.Handler(stateless), link: mcptest.HTTP},
		"stateful":      {handler: mcp.NewStreamableHTTPHandler(get, nil), link: mcptest.Old},
		"SSE":           {handler: mcp.NewSSEHandler(get, nil), link: mcptest.Old, sse: true},
		"mcp-go":        {handler: mcpgoserver.NewStreamableHTTPServer(other), link: mcptest.Old},
		"mcp-go on SSE": {handler: mcpgoserver.NewSSEServer(other), link: mcptest.Old, sse: true},
	} {
		t.Run(name, func(t *testing.T) {
			site := httptest.NewServer(httplimit.Handler(c.handler))
			t.Cleanup(site.Close)
			transport := mcptest.HTTPTransport(site.URL, nil)
			if c.sse {
				transport = &mcp.SSEClientTransport{Endpoint: site.URL + "/sse"}
			}
			client := mcptest.Dial(t, c.link, transport, nil)
			for range 2 {
				client.OK("act", `{"a":`+objects(60_000)+`}`)
			}
		})
	}
}
