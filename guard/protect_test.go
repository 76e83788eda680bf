package guard_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/allowlist"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/policy"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

const newMeta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}`

func (f *fixture) read(_ context.Context, req *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
	f.runs.Add(1)
	return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: req.Params.URI, Text: "SECRET"}}}, nil
}

func (f *fixture) addPrompt(name string) {
	f.server.AddPrompt(&mcp.Prompt{Name: name}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		f.runs.Add(1)
		return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: "SECRET"}}}}, nil
	})
}

func (f *fixture) addMethod(name string, calls *atomic.Int64) {
	wantEqual(f.t, mcp.AddReceivingCustomMethod(f.server, name, func(context.Context, *mcp.ServerSession, *mcp.CallToolParamsRaw) (*mcp.CallToolResult, error) {
		calls.Add(1)
		return textResult("custom"), nil
	}), nil)
}

func TestProtectRefusesToStartWhileSomethingIsUnguarded(t *testing.T) {
	build := func() *fixture {
		f := newFixture(t, "act")
		f.server.AddResource(&mcp.Resource{Name: "a", URI: "db:a"}, f.read)
		f.server.AddResourceTemplate(&mcp.ResourceTemplate{Name: "t", URITemplate: "db:t/{id}"}, f.read)
		f.addPrompt("greet")
		f.addMethod("shop/export", new(atomic.Int64))
		return f
	}
	limit := guard.RateLimit(guard.PerMinute(9), nil)
	for want, guards := range map[string][]guard.Guard{
		`the resources ["db:t/{id}"]`:        {guard.Unguarded("db:a", "greet", "shop/export")},
		`the prompts ["greet"]`:              {guard.Authorize(policy.Policy{}), guard.Unguarded("shop/export")},
		`the custom methods ["shop/export"]`: {guard.Resources(limit), guard.Prompts(limit)},
		`For names "typo"`:                   {guard.For("typo", limit), guard.Unguarded("db:a", "db:t/{id}", "greet", "shop/export")},
	} {
		f := build()
		_, err := guard.Protect(t.Context(), f.server, f.logged(guards))
		wantIn(t, fmt.Sprint(err), want)
		wantEqual(t, strings.Count(err.Error(), "guard: "), 1)
		client := f.connect(mcptest.New)
		wantRefusal(t, client.Call("act", `{}`), guard.CodeGuardError)
		_, _ = readResource(t, client.ClientSession, "db:a")
		_, _ = client.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: "greet"})
		f.wantRuns(0)
	}

	f := build()
	wantIn(t, fmt.Sprint(f.install(limit).Check(t.Context())), "db:a", "db:t/{id}", "greet", "shop/export")
}

func TestProtectRefusesWhatIsAddedLater(t *testing.T) {
	f := newFixture(t)
	var custom atomic.Int64
	f.server.AddResourceTemplate(&mcp.ResourceTemplate{Name: "t", URITemplate: "db:t/{id}"}, f.read)
	f.addPrompt("greet")
	f.addMethod("shop/status", &custom)
	installed, err := guard.Protect(t.Context(), f.server, f.logged([]guard.Guard{guard.Unguarded("db:t/{id}", "greet", "shop/status")}))
	wantEqual(t, err, nil)
	wantIn(t, fmt.Sprint(installed.Replace(t.Context(), guard.Timeout(time.Minute))), "nothing guards")
	f.server.AddResource(&mcp.Resource{Name: "late", URI: "db:late"}, f.read)
	f.addPrompt("late")
	f.addMethod("shop/late", &custom)

	send := rawSession(t, f.server)
	wantIn(t, send("resources/read", newMeta+`,"uri":"db:late"`), "Resource not found")
	wantIn(t, send("prompts/get", newMeta+`,"name":"late"`), "unknown prompt")
	wantIn(t, send("shop/late", newMeta), "-32601")
	wantEqual(t, f.runs.Load()+custom.Load(), 0)
	wantIn(t, send("resources/read", newMeta+`,"uri":"db:t/7"`), "SECRET", `"resultType":"complete"`)
	wantIn(t, send("prompts/get", newMeta+`,"name":"greet"`), "SECRET")
	wantIn(t, send("shop/status", newMeta), "custom")
}

func TestCustomMethodWithTheParametersOfACall(t *testing.T) {
	f := newFixture(t, "act")
	var custom atomic.Int64
	f.addMethod("shop/dry-run", &custom)
	f.install()
	wantIn(t, rawSession(t, f.server)("shop/dry-run", newMeta+`,"name":"act"`), "custom")
	f.wantRuns(0)
	wantEqual(t, custom.Load(), 1)
}

func TestTokenOnSSE(t *testing.T) {
	f := newFixture(t)
	f.server.AddTool(rawTool("whoami", `{"type":"object"}`), func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		f.runs.Add(1)
		return textResult(guard.CallFrom(ctx).Caller), nil
	})
	read := []policy.Operation{policy.Read}
	f.install(guard.Authorize(policy.Policy{
		Tools:  map[string]policy.Tool{"whoami": {Capability: "me", Operation: policy.Read}},
		Grants: []policy.Grant{{Capabilities: []string{"me"}, Operations: read}},
		Scopes: map[string][]policy.Grant{"blind": {{DenyOperations: read}}},
	}))
	server := httptest.NewServer(auth.RequireBearerToken(func(_ context.Context, token string, _ *http.Request) (*auth.TokenInfo, error) {
		subject, scope, _ := strings.Cut(token, ":")
		return &auth.TokenInfo{UserID: subject, Scopes: []string{scope}, Expiration: time.Now().Add(time.Hour)}, nil
	}, nil)(mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return f.server }, nil)))
	t.Cleanup(server.Close)
	as := func(token string) *mcptest.Client {
		withToken := mcptest.HTTPTransport(server.URL, &mcptest.Options{Token: token}).(*mcp.StreamableClientTransport).HTTPClient
		return mcptest.Dial(t, mcptest.Old, &mcp.SSEClientTransport{Endpoint: server.URL, HTTPClient: withToken}, nil)
	}
	as("team-a:blind").Unknown("whoami")
	wantRefusal(t, as(":other").Call("whoami", `{}`), guard.CodeUnidentified)
	f.wantRuns(0)
	wantEqual(t, as("team-a:other").OK("whoami", `{}`), "team-a")
}

func TestEarlierMiddlewareKeepsItsOwnError(t *testing.T) {
	for _, own := range []error{&jsonrpc.Error{Code: 4029, Message: "over quota"}, fmt.Errorf("over quota")} {
		f := newFixture(t, "act")
		f.server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
			return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
				if strings.HasPrefix(method, "tools/") {
					return nil, own
				}
				return next(ctx, method, req)
			}
		})
		send := rawSession(t, f.server)
		errorOf := func(method string) string {
			_, after, _ := strings.Cut(send(method, newMeta+`,"name":"act"`), `"error"`)
			return after
		}
		unguarded := errorOf("tools/call")
		wantIn(t, unguarded, "over quota")
		var outcomes []guard.Outcome
		wantEqual(t, f.install(recorder(&outcomes), guard.For("act", guard.Timeout(time.Second))).Check(t.Context()), nil)
		wantEqual(t, errorOf("tools/call"), unguarded)
		wantEqual(t, errorOf("tools/list"), unguarded)
		wantEqual(t, outcomes[0].Refusal != nil && outcomes[0].ProtocolError.Message == "over quota", true)
		f.wantRuns(0)
	}
}

func TestCheckSeesToolsThatAreListedToSomeClientsOnly(t *testing.T) {
	build := func(argument string) (*fixture, error) {
		f := newFixture(t, "plain")
		f.server.AddTool(rawTool("app", idSchema), f.echo)
		f.server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
			return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
				result, err := next(ctx, method, req)
				if list, ok := req.(*mcp.ListToolsRequest); ok && (list.ClientCapabilities() == nil || list.ClientCapabilities().Experimental["apps"] == nil) {
					tools := &result.(*mcp.ListToolsResult).Tools
					*tools = slices.DeleteFunc(*tools, func(tool *mcp.Tool) bool { return tool.Name == "app" })
				}
				return result, err
			}
		})
		return f, f.install(guard.For("app", guard.Authorize(policy.Policy{Tools: map[string]policy.Tool{
			"app": {Capability: "c", Operation: policy.Read, Refuse: []policy.Rule{{Argument: argument, Pattern: "7"}}},
		}}))).Check(t.Context())
	}
	f, err := build("id")
	wantEqual(t, err, nil)
	f.connect(mcptest.Old).OK("plain", `{}`)
	wantEqual(t, f.log.String(), "")
	_, err = build("di")
	wantIn(t, fmt.Sprint(err), `tool "app"`, "di")
}

func TestServerBuiltForOneCallLogsNoTypos(t *testing.T) {
	f := newFixture(t)
	guards := f.logged([]guard.Guard{guard.Allowlist(allowlist.Of("a", "b")), guard.For("b", guard.Timeout(time.Minute))})
	server := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(r *http.Request) *mcp.Server {
		server := mcptest.NewServer(nil)
		if name := r.Header.Get("Mcp-Name"); name != "" {
			server.AddTool(rawTool(name, `{"type":"object"}`), f.echo)
		}
		_, _ = guard.Install(server, guards)
		return server
	}, &mcp.StreamableHTTPOptions{Stateless: true}))
	t.Cleanup(server.Close)
	client := mcptest.Dial(t, mcptest.HTTP, mcptest.HTTPTransport(server.URL, nil), nil)
	client.OK("a", `{}`)
	client.OK("b", `{}`)
	wantEqual(t, f.log.String(), "")
}

func TestFixedTools(t *testing.T) {
	allocations := func(count int) float64 {
		f := newFixture(t)
		var names, seen []string
		for i := range count {
			names = append(names, fmt.Sprint("tool_", i))
			f.server.AddTool(rawTool(names[i], idSchema), f.echo)
		}
		f.server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
			return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
				if !slices.Contains(seen, method) {
					seen = append(seen, method)
				}
				return next(ctx, method, req)
			}
		})
		installed, err := guard.Protect(t.Context(), f.server, guard.Configure(guard.Options{FixedTools: true}), guard.Allowlist(allowlist.Of(append(names, "late")...)), guard.ValidateInput(nil))
		wantEqual(t, err, nil)
		defer installed.Close()
		client := f.connect(mcptest.New)
		wantRefusal(t, client.Call("tool_7", `{}`), guard.CodeInvalidArguments)
		client.Unknown("late")
		each := testing.AllocsPerRun(20, func() { client.OK("tool_7", `{"id":1}`) })
		wantEqual(t, strings.Join(seen, " "), "server/discover tools/call")

		f.server.AddTool(rawTool("late", idSchema), f.echo)
		wantEqual(t, installed.Check(t.Context()), nil)
		client.OK("late", `{"id":1}`)
		return each
	}
	// Listing 10,000 tools, in ten pages, takes thousands.
	if few, many := allocations(10), allocations(10_000); many > few+100 {
		t.Errorf("a call allocates %v times at 10 tools, and %v times at 10,000", few, many)
	}
}

func TestListKeepsTheRequestsID(t *testing.T) {
	f := newFixture(t, "act")
	var seen []string
	spy := func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			// From v1.9 a request has an id.
			id := "none"
			if withID, ok := req.(interface{ GetID() jsonrpc.ID }); ok {
				id = fmt.Sprint(withID.GetID().Raw())
			}
			seen = append(seen, id)
			return next(ctx, method, req)
		}
	}
	f.server.AddReceivingMiddleware(spy)
	f.install()
	f.server.AddReceivingMiddleware(spy)
	wantIn(t, rawSession(t, f.server)("tools/list", newMeta), `"act"`)
	wantEqual(t, len(seen), 2)
	wantEqual(t, seen[1], seen[0])
}

func TestTaskFrom(t *testing.T) {
	f := newFixture(t, "act")
	var got guard.Task
	f.install(guard.Admit("task", func(ctx context.Context, _ *guard.Call) (err error) {
		got, err = guard.TaskFrom(ctx)
		return err
	}))
	client := f.connect(mcptest.New)
	call := func(task string) *mcp.CallToolResult {
		result, err := client.CallTool(t.Context(), &mcp.CallToolParams{Name: "act", Meta: mcp.Meta{"mcpguard/task": json.RawMessage(task)}})
		wantEqual(t, err, nil)
		return result
	}
	for _, task := range []string{`{"tool":["a"]}`, `{"tools":"a"}`, `7`} {
		wantRefusal(t, call(task), guard.CodeMalformedArguments, "mcpguard/task")
	}
	f.wantRuns(0)
	call(`{"id":"7","tools":[]}`)
	wantEqual(t, fmt.Sprint(got.ID, got.Tools != nil, got.Tables != nil), "7true false")
}
