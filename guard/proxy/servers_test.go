package proxy_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcptest"
)

// The test binary is also the servers that the proxy starts.
func TestMain(m *testing.M) {
	switch kind := os.Getenv("TEST_SERVER"); kind {
	case "":
		m.Run()
	case "sdk":
		_ = sdkServer().Run(context.Background(), &mcp.StdioTransport{})
	default:
		rawServer(kind)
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
		CompletionHandler: func(_ context.Context, req *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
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

// rawServer speaks the old protocol by hand, with the named fault. Its tool
// "say" prints its argument "line", with $ID for the request's id and $FILL for
// as many bytes as "fill" says.
func rawServer(fault string) {
	var mu sync.Mutex
	send := func(parts ...string) {
		mu.Lock()
		defer mu.Unlock()
		for _, part := range append(parts, "\n") {
			_, _ = os.Stdout.WriteString(part)
		}
	}
	lists := 0
	for in := bufio.NewScanner(os.Stdin); in.Scan(); {
		var req struct {
			ID     json.RawMessage
			Method string
			Params struct {
				Name      string
				Arguments struct {
					Line, Note string
					Fill       int
				}
			}
		}
		_ = json.Unmarshal(in.Bytes(), &req)
		reply := func(result string) { send(`{"jsonrpc":"2.0","id":`, string(req.ID), `,"result":`, result, "}\r") }
		if fault == "junk" {
			send("Listening \x1b[31mnow\n\n[1]\n{\"level\":\"info\"}\n{broken")
		}
		switch arguments := req.Params.Arguments; {
		case req.ID == nil || req.Method == "" || fault == "hang":
		case req.Method == "server/discover" && fault == "deaf":
		case req.Method == "server/discover" && fault == "strict":
			os.Exit(1)
		case req.Method == "initialize":
			reply(`{"protocolVersion":"2025-06-18","capabilities":{"tools":{"listChanged":true}},"serverInfo":{"name":"raw","version":"1"}}`)
		case req.Method == "tools/list" && fault == "pages":
			lists++
			reply(fmt.Sprintf(`{"tools":[],"nextCursor":"%d"}`, lists))
		case req.Method == "tools/list":
			if lists++; lists == 1 && fault == "flood" {
				go func() {
					for range time.Tick(time.Millisecond) {
						send(`{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`)
					}
				}()
			}
			reply(`{"tools":[{"name":"say","inputSchema":{"type":"object"}},{"name":"die","inputSchema":{"type":"object"}},{"name":"lists","inputSchema":{"type":"object"}}` + os.Getenv("TEST_TOOLS") + `]}`)
		case req.Params.Name == "lists":
			reply(asJSON(textResult("%d", lists)))
		case req.Params.Name == "die":
			note, _ := os.OpenFile(arguments.Note, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
			_, _ = note.WriteString("called\n")
			fmt.Fprintln(os.Stderr, "out of cheese")
			os.Exit(3)
		case req.Params.Name == "say":
			before, after, _ := strings.Cut(strings.ReplaceAll(arguments.Line, "$ID", string(req.ID)), "$FILL")
			send(before, strings.Repeat("x", arguments.Fill), after)
		default:
			send(`{"jsonrpc":"2.0","id":`, string(req.ID), `,"error":{"code":-32601,"message":"no such method"}}`)
		}
	}
}
