// Package hosttest is the suite that every host of the guards must pass.
package hosttest

import (
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// What the suite's server has. A host that is built on another SDK makes its own
// after [NewShop].
const (
	Instructions = "Look orders up by id."
	Schema       = `{"type":"object","properties":{"id":{"type":"integer"},"note":{"type":"string","default":"none"}},"required":["id"]}`
	// Secret is the text of every resource, prompt, error and notification, and describes the first two.
	Secret = "SECRET"
)

// The names of its resources and prompts.
var (
	Resources = []string{"db:open", "db:closed"}
	Prompts   = []string{"open", "closed"}
)

// NewShop returns the suite's server on the go-sdk. Each run of a handler that
// gets as far as its result adds one to runs.
func NewShop(runs *atomic.Int64) *mcp.Server {
	server := mcptest.NewServer(&mcp.ServerOptions{Instructions: Instructions})
	var echo mcp.ToolHandler = func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		runs.Add(1)
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(req.Params.Arguments)}}}, nil
	}
	for name, handler := range map[string]mcp.ToolHandler{
		"echo": echo, "other": echo,
		"fails": func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return nil, errors.New(Secret)
		},
		"asks": func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			if req.Params.RequestState == "own" && req.Params.InputResponses["why"] != nil {
				return echo(ctx, req)
			}
			why := &mcp.ElicitParams{Message: "Why?", RequestedSchema: json.RawMessage(`{"type":"object","properties":{}}`)}
			return &mcp.CallToolResult{RequestState: "own", InputRequests: mcp.InputRequestMap{"why": why}}, nil
		},
		"reports": func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			_ = req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken(), Progress: 1, Message: Secret})
			return echo(ctx, req)
		},
	} {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(Schema)}, handler)
	}
	for _, uri := range Resources {
		server.AddResource(&mcp.Resource{Name: uri, URI: uri, Description: Secret}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
			runs.Add(1)
			return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: uri, Text: Secret}}}, nil
		})
	}
	for _, name := range Prompts {
		server.AddPrompt(&mcp.Prompt{Name: name, Description: Secret}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			runs.Add(1)
			return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: Secret}}}}, nil
		})
	}
	return server
}
