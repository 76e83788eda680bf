package proxy_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/upstreamtest"
)

// The test binary is also the servers that the proxy starts.
func TestMain(m *testing.M) {
	switch kind := os.Getenv("TEST_SERVER"); kind {
	case "":
		m.Run()
	case "sdk":
		_ = sdkServer().Run(context.Background(), &mcp.StdioTransport{})
	default:
		upstreamtest.Serve(kind)
	}
}

func textResult(format string, args ...any) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprintf(format, args...)}}}
}

func asJSON(v any) string {
	data, _ := json.Marshal(v)
	return string(data)
}

var nameForm = json.RawMessage(`{"type":"object","properties":{"name":{"type":"string"}}}`)

// sdkServer is a well-behaved server with one of everything.
//
//nolint:staticcheck // sampling, roots and logging are deprecated, but must pass through
func sdkServer() *mcp.Server {
	server := mcptest.NewServer(&mcp.ServerOptions{
		Instructions: "Be kind.",
		PageSize:     5,
		CompletionHandler: func(ctx context.Context, req *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
			if req.Params.Argument.Value == "ask" {
				answer, err := req.Session.Elicit(ctx, &mcp.ElicitParams{Message: "Your secret name?", RequestedSchema: nameForm})
				return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{asJSON(answer)}}}, err
			}
			return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{req.Params.Ref.Name + req.Params.Argument.Value}}}, nil
		},
		SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
	})
	add := func(name string, run func(context.Context, *mcp.CallToolRequest) *mcp.CallToolResult) {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`)},
			func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return run(ctx, req), nil
			})
	}
	say := func(name string, text func(*mcp.CallToolRequest) any) {
		add(name, func(_ context.Context, req *mcp.CallToolRequest) *mcp.CallToolResult {
			return textResult("%v", text(req))
		})
	}
	var writes, blocked, canceled atomic.Int64
	say("echo", func(req *mcp.CallToolRequest) any { return string(req.Params.Arguments) })
	say("write", func(*mcp.CallToolRequest) any { return writes.Add(1) })
	say("counts", func(*mcp.CallToolRequest) any {
		return fmt.Sprintf("writes %d, blocked %d, canceled %d", writes.Load(), blocked.Load(), canceled.Load())
	})
	say("seen", func(req *mcp.CallToolRequest) any {
		return asJSON([]any{req.Params, req.Extra != nil && req.Extra.Header.Get("Authorization") == "Bearer own"})
	})
	say("protocol", func(req *mcp.CallToolRequest) any { return req.ProtocolVersion() })
	say("env", func(*mcp.CallToolRequest) any { return os.Environ() })
	say("grow", func(*mcp.CallToolRequest) any { say("grown", func(*mcp.CallToolRequest) any { return "" }); return "" })
	say("touch", func(*mcp.CallToolRequest) any {
		return server.ResourceUpdated(context.Background(), &mcp.ResourceUpdatedNotificationParams{URI: "test://doc"})
	})
	add("report", func(ctx context.Context, req *mcp.CallToolRequest) *mcp.CallToolResult {
		_ = req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken(), Progress: 1, Total: 2, Message: string(req.Params.Arguments)})
		_ = req.Session.Log(ctx, &mcp.LoggingMessageParams{Level: "warning", Data: "log " + string(req.Params.Arguments)})
		return textResult("reported")
	})
	add("block", func(ctx context.Context, _ *mcp.CallToolRequest) *mcp.CallToolResult {
		blocked.Add(1)
		<-ctx.Done()
		return textResult("%d", canceled.Add(1))
	})
	for name, question := range map[string]mcp.InputRequest{
		"ask":    &mcp.ElicitParams{Message: "Your secret name?", RequestedSchema: nameForm, Meta: mcp.Meta{"mcpguard/server": "guard"}},
		"sample": &mcp.CreateMessageParams{MaxTokens: 5, Messages: []*mcp.SamplingMessage{{Role: "user", Content: &mcp.TextContent{Text: "Hi"}}}},
		"roots":  &mcp.ListRootsParams{},
	} {
		add(name, func(_ context.Context, req *mcp.CallToolRequest) *mcp.CallToolResult {
			if req.Params.InputResponses == nil {
				// The id of the guard's own question.
				return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"mcpguard-confirm": question}, RequestState: "asked"}
			}
			return textResult("%s %s", req.Params.RequestState, asJSON(req.Params.InputResponses))
		})
	}
	server.AddTool(&mcp.Tool{Name: "regional", InputSchema: json.RawMessage(`{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`)},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return textResult("routed"), nil
		})

	read := func(_ context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{Text: "secret of " + req.Params.URI}}}, nil
	}
	server.AddResource(&mcp.Resource{URI: "test://doc", Name: "doc"}, read)
	server.AddResourceTemplate(&mcp.ResourceTemplate{URITemplate: "test://item/{id}", Name: "item"}, read)
	server.AddPrompt(&mcp.Prompt{Name: "greet"}, func(_ context.Context, req *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		who := req.Params.Arguments["who"]
		if answer, ok := req.Params.InputResponses["who"].(*mcp.ElicitResult); ok {
			who = fmt.Sprint(answer.Content["name"])
		} else if who == "" {
			return &mcp.GetPromptResult{InputRequests: mcp.InputRequestMap{"who": &mcp.ElicitParams{Message: "Whom?", RequestedSchema: nameForm}}}, nil
		}
		return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: "Hello " + who}}}}, nil
	})
	return server
}
