package policyfile_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/policyfile"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func TestAConditionReadsStructuredContentOrTakesItAsPrivate(t *testing.T) {
	for name, c := range map[string]struct {
		content string
		posts   bool
	}{
		"open":       {`{"secret":false}`, true},
		"private":    {`{"secret":true}`, false},
		"too costly": {`{"secret":false,"rows":[` + strings.Repeat(`{"a":{}},`, 50_000) + `0]}`, false},
	} {
		t.Run(name, func(t *testing.T) {
			server, posted := mcptest.NewServer(nil), make(chan bool, 1)
			object := json.RawMessage(`{"type":"object"}`)
			server.AddTool(&mcp.Tool{Name: "read", InputSchema: object}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return &mcp.CallToolResult{StructuredContent: json.RawMessage(c.content)}, nil
			})
			server.AddTool(&mcp.Tool{Name: "post", InputSchema: object}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				posted <- true
				return say("done"), nil
			})
			file := must(policyfile.Load(saved(t, "state: memory\ntools:\n  read: {private: result.structuredContent.secret}\n  post: {public: true}\n"), nil))
			defer file.Close()
			defer must(guard.Protect(t.Context(), server, file.Guard())).Close()
			serverEnd, clientEnd := mcp.NewInMemoryTransports()
			must(server.Connect(t.Context(), serverEnd, nil))
			client := mcptest.Dial(t, mcptest.New, clientEnd, nil)
			client.OK("read", `{}`)
			must(client.Try("post", `{}`))
			if got := len(posted) == 1; got != c.posts {
				t.Errorf("posted: %t", got)
			}
		})
	}
}
