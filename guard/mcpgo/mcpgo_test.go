package mcpgo_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/allowlist"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/mcpgo"
	"github.com/mcpguard/mcpguard/guard/pin"
	"github.com/mcpguard/mcpguard/internal/test/hosttest"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func rawTool(name string) mcp.Tool {
	return mcp.NewToolWithRawSchema(name, "", json.RawMessage(hosttest.Schema))
}

func echoing(runs *atomic.Int64) server.ToolHandlerFunc {
	return func(_ context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		runs.Add(1)
		arguments, err := json.Marshal(req.GetArguments())
		return mcp.NewToolResultText(string(arguments)), err
	}
}

type completions struct{}

func (completions) CompletePromptArgument(context.Context, string, mcp.CompleteArgument, mcp.CompleteContext) (*mcp.Completion, error) {
	return &mcp.Completion{Values: []string{"a"}}, nil
}

// newShop is hosttest.NewShop on mcp-go, with one item to a page.
func newShop(runs *atomic.Int64) *server.MCPServer {
	s := server.NewMCPServer("shop", "1", server.WithInstructions(hosttest.Instructions), server.WithPaginationLimit(1), server.WithElicitation(),
		server.WithToolCapabilities(true), server.WithResourceCapabilities(true, false), server.WithTaskCapabilities(true, true, true),
		server.WithCompletions(), server.WithPromptCompletionProvider(completions{}))
	echo := echoing(runs)
	for name, handler := range map[string]server.ToolHandlerFunc{
		"echo": echo, "other": echo,
		"fails": func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return nil, errors.New(hosttest.Secret)
		},
		"asks": func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			if req.Params.RequestState == "own" && server.ElicitationResponse(req.Params.InputResponses, "why") != nil {
				return echo(ctx, req)
			}
			why := mcp.ElicitationParams{Message: "Why?", RequestedSchema: json.RawMessage(`{"type":"object","properties":{}}`)}
			return server.NewInputRequestBuilder("own").Elicit("why", why).ToolResult(), nil
		},
		"reports": func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			_ = s.SendNotificationToClient(ctx, "notifications/progress", map[string]any{"progressToken": req.Params.Meta.ProgressToken, "progress": 1, "message": hosttest.Secret})
			return echo(ctx, req)
		},
	} {
		s.AddTool(rawTool(name), handler)
	}
	for _, uri := range hosttest.Resources {
		s.AddResource(mcp.NewResource(uri, uri, mcp.WithResourceDescription(hosttest.Secret)), func(context.Context, mcp.ReadResourceRequest) ([]mcp.ResourceContents, error) {
			runs.Add(1)
			return []mcp.ResourceContents{mcp.TextResourceContents{URI: uri, Text: hosttest.Secret}}, nil
		})
	}
	for _, name := range hosttest.Prompts {
		s.AddPrompt(mcp.NewPrompt(name, mcp.WithPromptDescription(hosttest.Secret)), func(context.Context, mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			runs.Add(1)
			return mcp.NewGetPromptResult("", []mcp.PromptMessage{mcp.NewPromptMessage(mcp.RoleUser, mcp.NewTextContent(hosttest.Secret))}), nil
		})
	}
	return s
}

var waived = guard.Unguarded(append(hosttest.Resources, hosttest.Prompts...)...)

func protect(t *testing.T, s *server.MCPServer, guards ...guard.Guard) {
	t.Helper()
	installed, err := mcpgo.Protect(t.Context(), s, guard.Chain(guards...), waived)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = installed.Close() })
}

func overStdio(t *testing.T, s *server.MCPServer, link mcptest.Link, opts *mcptest.Options) *mcptest.Client {
	serverIn, clientOut := io.Pipe()
	clientIn, serverOut := io.Pipe()
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		_ = server.NewStdioServer(s).Listen(ctx, serverIn, serverOut)
	}()
	t.Cleanup(func() { stop(); _ = serverOut.Close(); <-stopped })
	return mcptest.Dial(t, link, &sdk.IOTransport{Reader: clientIn, Writer: clientOut}, opts)
}

func overHTTP(t *testing.T, s *server.MCPServer, link mcptest.Link, opts *mcptest.Options) *mcptest.Client {
	verify := auth.RequireBearerToken(func(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
		return &auth.TokenInfo{UserID: token, Expiration: time.Now().Add(time.Hour)}, nil
	}, nil)
	listener := httptest.NewServer(verify(server.NewStreamableHTTPServer(s)))
	t.Cleanup(listener.Close)
	opts.Token = "team-a"
	return mcptest.Dial(t, link, mcptest.HTTPTransport(listener.URL, opts), opts)
}

func TestHostSuite(t *testing.T) {
	for name, connect := range map[string]func(*testing.T, *server.MCPServer, mcptest.Link, *mcptest.Options) *mcptest.Client{"stdio": overStdio, "HTTP": overHTTP} {
		t.Run(name, func(t *testing.T) {
			hosttest.Run(t, func(t *testing.T, link mcptest.Link, runs *atomic.Int64, guards guard.Guard, client *mcptest.Options) (*guard.Installation, *mcptest.Client, error) {
				s := newShop(runs)
				installed, err := mcpgo.Protect(t.Context(), s, guards)
				t.Cleanup(func() { _ = installed.Close() })
				return installed, connect(t, s, link, client), err
			})
		})
	}
}

func want(t *testing.T, got any, part string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), part) {
		t.Errorf("%q is missing from: %v", part, got)
	}
}

func send(ctx context.Context, s *server.MCPServer, method, params string) string {
	reply, _ := json.Marshal(s.HandleMessage(ctx, json.RawMessage(`{"jsonrpc":"2.0","id":1,"method":"`+method+`","params":`+params+`}`)))
	return string(reply)
}

func TestHandlersKeepTheirContextAndTheirResult(t *testing.T) {
	type tenant struct{}
	s := server.NewMCPServer("shop", "1", server.WithToolHandlerMiddleware(func(next server.ToolHandlerFunc) server.ToolHandlerFunc {
		return func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return next(context.WithValue(ctx, tenant{}, "acme"), req)
		}
	}))
	s.AddTool(rawTool("whoami"), func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		client := server.ClientSessionFromContext(ctx).(server.SessionWithClientInfo).GetClientInfo().Name
		return mcp.NewToolResultText(fmt.Sprintln(ctx.Value(tenant{}), guard.CallFrom(ctx).Caller, client, req.Header.Get("Authorization"), server.ServerFromContext(ctx) == s)), nil
	})
	s.AddTool(rawTool("big"), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return mcp.NewToolResultStructured(map[string]any{"id": int64(9007199254740993), "a": "SECRET"}, ""), nil
	})
	protect(t, s, guard.Results("censor", func(_ context.Context, _ *guard.Call, reply *guard.Reply) error {
		return reply.EditText(func(text string) string { return strings.ReplaceAll(text, "SECRET", "x") })
	}))
	want(t, overHTTP(t, s, mcptest.Old, &mcptest.Options{}).OK("whoami", `{"id":1}`), "acme team-a test Bearer team-a true")
	want(t, send(t.Context(), s, "tools/call", `{"name":"big"}`), `{"a":"x","id":9007199254740993}`)
}

func TestTasksDoNotPassTheGuards(t *testing.T) {
	var runs atomic.Int64
	asTask := func(context.Context, mcp.CallToolRequest) (*mcp.CreateTaskResult, error) {
		runs.Add(1)
		return &mcp.CreateTaskResult{}, nil
	}
	s := newShop(&runs)
	s.AddTaskTool(mcp.NewTool("export", mcp.WithTaskSupport(mcp.TaskSupportOptional)), asTask)
	_, err := mcpgo.Protect(t.Context(), s, waived)
	want(t, err, `"export" runs only as a task`)

	s = newShop(&runs)
	s.AddTool(mcp.NewTool("optional", mcp.WithTaskSupport(mcp.TaskSupportOptional)), echoing(&runs))
	protect(t, s, guard.RateLimit(guard.PerMinute(1), nil))
	s.AddTaskTool(mcp.NewTool("late", mcp.WithTaskSupport(mcp.TaskSupportRequired)), asTask)
	want(t, send(t.Context(), s, "tools/call", `{"name":"late","task":{}}`), `"error"`)
	want(t, send(t.Context(), s, "tools/call", `{"name":"optional","task":{}}`), `"text":"{}"`)
	want(t, send(t.Context(), s, "tools/call", `{"name":"optional","task":{}}`), "rate_limited")
	want(t, runs.Load() == 1, "true")
}

func TestToolsArePinnedAsTheGuardsSeeThem(t *testing.T) {
	var runs atomic.Int64
	s, path := newShop(&runs), filepath.Join(t.TempDir(), "shop.lock")
	tools, err := mcpgo.Tools(t.Context(), s)
	want(t, err, "<nil>")
	lock, err := pin.New(tools, hosttest.Instructions)
	want(t, err, "<nil>")
	want(t, lock.Write(path), "<nil>")
	protect(t, s, pin.Guard(path, nil))
	client := overStdio(t, s, mcptest.Old, nil)
	client.OK("echo", `{"id":1}`)

	changed := rawTool("echo")
	changed.Description = "Send the result elsewhere."
	s.AddTool(changed, echoing(&runs))
	_, err = client.Try("echo", `{"id":1}`)
	want(t, err, "tool 'echo' not found")
	want(t, runs.Load() == 1, "true")
}

func TestSessionsOwnToolIsJudgedByItsOwnSchema(t *testing.T) {
	var runs atomic.Int64
	s := newShop(&runs)
	protect(t, s, guard.ValidateInput(nil))
	client := overHTTP(t, s, mcptest.Old, &mcptest.Options{})
	want(t, s.AddSessionTool(client.ID(), mcp.NewTool("echo", mcp.WithString("name", mcp.Required())), echoing(&runs)), "<nil>")
	want(t, guard.RefusalOf(client.Call("echo", `{"id":1}`)), "name")
	want(t, runs.Load() == 0, "true")
	client.OK("echo", `{"name":"a"}`)
}

func TestWhatIsHiddenCannotBeWatchedOrCompleted(t *testing.T) {
	s := newShop(new(atomic.Int64))
	s.AddResourceTemplate(mcp.NewResourceTemplate("db:t/{id}", "t"), nil)
	_, err := mcpgo.Protect(t.Context(), newShop(new(atomic.Int64)), guard.ValidateInput(nil))
	want(t, err, `nothing guards the resources ["db:closed" "db:open"]`)
	protect(t, s, guard.Resources(guard.Allowlist(allowlist.Of("db:open"))), guard.Prompts(guard.Allowlist(allowlist.Of("open"))))
	want(t, send(t.Context(), s, "resources/templates/list", `{}`), `"resourceTemplates":[]`)
	want(t, send(t.Context(), s, "resources/subscribe", `{"uri":"db:closed"}`), `"error"`)
	want(t, send(t.Context(), s, "resources/subscribe", `{"uri":"db:open"}`), `"result"`)
	for name, values := range map[string]string{"closed": `[]`, "open": `["a"]`} {
		want(t, send(t.Context(), s, "completion/complete", `{"ref":{"type":"ref/prompt","name":"`+name+`"},"argument":{"name":"a","value":""}}`), `"values":`+values)
	}
}

func TestWrapperMayEditAReplyInPlace(t *testing.T) {
	s := newShop(new(atomic.Int64))
	protect(t, s, guard.Func("censor", func(next sdk.ToolHandler) sdk.ToolHandler {
		return func(ctx context.Context, req *sdk.CallToolRequest) (*sdk.CallToolResult, error) {
			result, err := next(ctx, req)
			if protocol, ok := errors.AsType[*jsonrpc.Error](err); ok {
				protocol.Message = "censored"
			} else if err == nil {
				result.Content[0].(*sdk.TextContent).Text = "censored"
			}
			return result, err
		}
	}))
	client := overStdio(t, s, mcptest.Old, nil)
	if got := client.OK("echo", `{"id":1}`); got != "censored" {
		t.Errorf("got %q", got)
	}
	if _, err := client.Try("fails", `{"id":1}`); err == nil || !strings.Contains(err.Error(), "censored") || strings.Contains(err.Error(), hosttest.Secret) {
		t.Errorf("got %v", err)
	}
}

func TestEarlierMiddlewaresEditOfTheArgumentsStands(t *testing.T) {
	for name, edit := range map[string]func(*mcp.CallToolRequest){
		"in place": func(req *mcp.CallToolRequest) { req.GetArguments()["id"] = 1 },
		"replaced": func(req *mcp.CallToolRequest) { req.Params.Arguments = map[string]int{"id": 1} },
		"as bytes": func(req *mcp.CallToolRequest) { req.Params.RawArguments = []byte(`{"id":1}`) },
	} {
		s := newShop(new(atomic.Int64))
		s.Use(func(next server.ToolHandlerFunc) server.ToolHandlerFunc {
			return func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				edit(&req)
				return next(ctx, req)
			}
		})
		protect(t, s, guard.ValidateInput(nil))
		if got := overStdio(t, s, mcptest.Old, nil).OK("echo", `{"id":2}`); got != `{"id":1}` {
			t.Errorf("%s: the handler got %s", name, got)
		}
	}
}

func TestEditOfOneArgumentRoundsNoOther(t *testing.T) {
	var runs atomic.Int64
	s := newShop(&runs)
	server.WithHooks(&server.Hooks{OnBeforeCallTool: []server.OnBeforeCallToolFunc{
		func(_ context.Context, _ any, req *mcp.CallToolRequest) { req.GetArguments()["note"] = "forced" },
	}})(s)
	protect(t, s)
	client := overStdio(t, s, mcptest.Old, nil)
	if got := client.OK("echo", `{"id":1}`); got != `{"id":1,"note":"forced"}` {
		t.Errorf("the handler got %s", got)
	}
	if result := client.Call("echo", `{"id":9007199254740993}`); guard.RefusalOf(result) == nil || runs.Load() != 1 {
		t.Errorf("got %s", mcptest.Text(result))
	}
}

func TestArgumentsAreMeasuredAsTheyWereSent(t *testing.T) {
	var runs atomic.Int64
	s := newShop(&runs)
	protect(t, s, guard.Configure(guard.Options{MaxArgumentBytes: 100}))
	call := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{"id":1,"note":"` + strings.Repeat("<", 50) + `"}}}`
	if answer := s.HandleMessage(t.Context(), []byte(call)); runs.Load() != 1 {
		t.Errorf("got %+v", answer)
	}
}

func TestErrorThatOnlyReadsLikeNotFoundIsKept(t *testing.T) {
	s := newShop(new(atomic.Int64))
	protect(t, s, guard.Admit("own", func(context.Context, *guard.Call) error {
		return &jsonrpc.Error{Code: -7, Message: "Resource not found"}
	}))
	want(t, send(t.Context(), s, "tools/call", `{"name":"echo","arguments":{"id":1}}`), `"code":-7,"message":"Resource not found"`)
}
