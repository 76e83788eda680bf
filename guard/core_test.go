package guard_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/allowlist"
	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// before makes a wrapper that runs check ahead of the rest.
func before(name string, check func(context.Context, *mcp.CallToolRequest) error) guard.Guard {
	return guard.Func(name, func(next mcp.ToolHandler) mcp.ToolHandler {
		return func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			if err := check(ctx, req); err != nil {
				return nil, err
			}
			return next(ctx, req)
		}
	})
}

func recorder(outcomes *[]guard.Outcome) guard.Guard {
	return guard.Observe("recorder", func(ctx context.Context, _ *guard.Call) (context.Context, func(guard.Outcome), error) {
		return ctx, func(o guard.Outcome) { *outcomes = append(*outcomes, o) }, nil
	})
}

func TestPanicIsLoggedNotSent(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture, mount mount, link mcptest.Link) {
		mount(f, idSchema, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			if guard.CallFrom(ctx).Arguments["id"] == json.Number("0") {
				panic("hunter2")
			}
			return f.echo(ctx, req)
		})
		client := f.connect(link)
		result := client.Call("act", `{"id":0}`)
		wantFailure(t, result, guard.CodeInternalError)
		if sent, _ := json.Marshal(result); strings.Contains(string(sent), "hunter2") {
			t.Errorf("the panic was sent: %s", sent)
		}
		wantIn(t, f.log.String(), "hunter2", "core_test.go")
		client.OK("act", `{"id":1}`)
	})
}

func TestNilResultBecomesToolError(t *testing.T) {
	for _, name := range []string{"raw", "Tool", "Tool under Install"} {
		if name == "raw" && mcptest.SDKSince19() {
			continue // the SDK makes it an empty result before any middleware sees it
		}
		for _, link := range []mcptest.Link{mcptest.Old, mcptest.New} {
			f := newFixture(t)
			mounts[name](f, `{"type":"object"}`, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) { return nil, nil })
			wantFailure(t, f.connect(link).Call("act", `{}`), guard.CodeInternalError)
		}
	}
}

func TestHandlerErrors(t *testing.T) {
	eachMount(t, func(t *testing.T, f *fixture, mount mount) {
		var reply error
		mount(f, `{"type":"object"}`, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) { return nil, reply })
		client := f.connect(mcptest.New)

		reply = errors.New("no such order")
		if result := client.Call("act", `{}`); !result.IsError || mcptest.Text(result) != "no such order" || guard.RefusalOf(result) != nil {
			t.Errorf("an ordinary error came back as %+v", result)
		}
		reply = fmt.Errorf("wrapped: %w", &guard.Refusal{Code: "closed", Message: "The shop is closed.", Err: errors.New("hunter2")})
		wantEqual(t, wantRefusal(t, client.Call("act", `{}`), "closed").Message, "The shop is closed.")
		reply = &jsonrpc.Error{Code: 4711, Message: "on purpose"}
		if _, err := client.Try("act", `{}`); !errors.Is(err, reply) {
			t.Errorf("a protocol error came back as %v", err)
		}
	})
}

func TestFaultyGuardRefuses(t *testing.T) {
	secret := errors.New("hunter2")
	faults := map[string]guard.Guard{
		"wrapper error": before("faulty", func(context.Context, *mcp.CallToolRequest) error { return secret }),
		"wrapper panic": before("faulty", func(context.Context, *mcp.CallToolRequest) error { panic(secret) }),
		"observer error": guard.Observe("faulty", func(ctx context.Context, _ *guard.Call) (context.Context, func(guard.Outcome), error) {
			return ctx, nil, secret
		}),
		"observer panic": guard.Observe("faulty", func(context.Context, *guard.Call) (context.Context, func(guard.Outcome), error) { panic(secret) }),
	}
	for name, faulty := range faults {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "act", "other")
			var outcomes []guard.Outcome
			f.install(guard.For("act", faulty), recorder(&outcomes))
			client := f.connect(mcptest.New)
			r := wantRefusal(t, client.Call("act", `{}`), guard.CodeGuardError)
			f.wantRuns(0)
			wantEqual(t, r.Guard, "faulty")
			wantEqual(t, strings.Contains(r.Message, "hunter2"), false)
			wantEqual(t, outcomes[0].Code, guard.CodeGuardError)
			wantIn(t, f.log.String(), "hunter2")
			client.OK("other", `{}`)
		})
	}
}

func TestFaultyViewHides(t *testing.T) {
	f := newFixture(t, "fails", "fine", "panics", "renamed")
	f.install(guard.View("faulty", func(_ context.Context, _ string, tool *mcp.Tool) (*mcp.Tool, error) {
		switch tool.Name {
		case "fails":
			return tool, errors.New("directory is down")
		case "panics":
			panic("out of range")
		case "renamed":
			return rawTool("fine", `{"type":"object"}`), nil
		}
		return tool, nil
	}))
	client := f.connect(mcptest.New)
	wantEqual(t, client.Names(), "fine")
	for _, tool := range []string{"fails", "panics", "renamed"} {
		client.Unknown(tool)
	}
	f.wantRuns(0)
	wantIn(t, f.log.String(), "directory is down", "out of range", "cannot rename")
}

func TestViewNarrowsSchemaForListAndCall(t *testing.T) {
	f := newFixture(t, "act")
	f.install(guard.ValidateInput(nil), guard.View("narrow", func(_ context.Context, _ string, tool *mcp.Tool) (*mcp.Tool, error) {
		return rawTool(tool.Name, idSchema), nil
	}))
	client := f.connect(mcptest.New)
	wantIn(t, listedSchema(t, client), `"required":["id"]`)
	wantRefusal(t, client.Call("act", `{}`), guard.CodeInvalidArguments)
	client.OK("act", `{"id":1}`)
	f.wantRuns(1)
}

func listedSchema(t *testing.T, client *mcptest.Client) string {
	t.Helper()
	for tool, err := range client.Tools(t.Context(), nil) {
		if err == nil && tool.Name == "act" {
			schema, _ := json.Marshal(tool.InputSchema)
			return string(schema)
		}
	}
	t.Fatal("act is not listed")
	return ""
}

func TestPhasesIgnoreTheOrderWritten(t *testing.T) {
	f := newFixture(t, "act")
	var steps []string
	wrapper := func(name string) guard.Guard {
		return before(name, func(context.Context, *mcp.CallToolRequest) error { steps = append(steps, name); return nil })
	}
	f.install(
		wrapper("first"), guard.For("act", wrapper("second")), wrapper("third"),
		guard.View("view", func(_ context.Context, _ string, tool *mcp.Tool) (*mcp.Tool, error) {
			steps = append(steps, "view")
			return tool, nil
		}),
		guard.Observe("observer", func(ctx context.Context, _ *guard.Call) (context.Context, func(guard.Outcome), error) {
			steps = append(steps, "begin")
			return ctx, func(guard.Outcome) { steps = append(steps, "end"); panic("late") }, nil
		}),
	)
	f.connect(mcptest.New).OK("act", `{}`)
	wantEqual(t, strings.Join(steps, " "), "begin view first second third end")
	wantIn(t, f.log.String(), "panic: late")
}

func TestToolUnderInstallSharesTheCall(t *testing.T) {
	f := newFixture(t)
	f.server.AddTool(guard.Tool(rawTool("act", idSchema), f.echo, guard.ValidateInput(nil)))
	var outcomes []guard.Outcome
	f.install(recorder(&outcomes))
	wantRefusal(t, f.connect(mcptest.Old).Call("act", `{}`), guard.CodeInvalidArguments)
	if len(outcomes) != 1 || outcomes[0].Guard != "ValidateInput" || outcomes[0].Refusal == nil {
		t.Errorf("the observer saw %+v", outcomes)
	}
}

func TestWrapperThatEditsTheRequest(t *testing.T) {
	f := newFixture(t, "other")
	f.server.AddTool(rawTool("act", idSchema), f.echo)
	var edit func(*mcp.CallToolParamsRaw)
	f.install(before("editor", func(_ context.Context, req *mcp.CallToolRequest) error { edit(req.Params); return nil }), guard.ValidateInput(nil))
	client := f.connect(mcptest.New)

	edit = func(p *mcp.CallToolParamsRaw) { p.Arguments = json.RawMessage(`{"id":"x"}`) }
	wantRefusal(t, client.Call("act", `{"id":1}`), guard.CodeInvalidArguments)
	edit = func(p *mcp.CallToolParamsRaw) { p.Name = "act" }
	wantRefusal(t, client.Call("other", `{}`), guard.CodeGuardError)
	f.wantRuns(0)
	edit = func(p *mcp.CallToolParamsRaw) { p.Arguments = json.RawMessage(`{"id":2}`) }
	wantEqual(t, client.OK("act", `{"id":1}`), `{"id":2}`)
}

func TestCallers(t *testing.T) {
	f := newFixture(t)
	f.server.AddTool(rawTool("whoami", `{"type":"object"}`), func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		f.runs.Add(1)
		return textResult(guard.CallFrom(ctx).Caller), nil
	})
	f.install()
	as := func(token string) *mcptest.Client {
		return mcptest.Connect(t, mcptest.HTTP, f.server, &mcptest.Options{Token: token})
	}
	for _, token := range []string{":no-subject", guard.Anonymous} {
		client := as(token)
		wantRefusal(t, client.Call("whoami", `{}`), guard.CodeUnidentified)
		wantRefusal(t, client.Call("absent", `{}`), guard.CodeUnidentified)
		if _, err := client.ListTools(t.Context(), nil); err == nil {
			t.Errorf("token %q got the list", token)
		}
	}
	f.wantRuns(0)
	wantEqual(t, as("team-a").OK("whoami", `{}`), "team-a")
	wantEqual(t, as("").OK("whoami", `{}`), guard.Anonymous)
	wantEqual(t, f.connect(mcptest.Old).OK("whoami", `{}`), guard.Anonymous)
}

func TestOwnCallerFunction(t *testing.T) {
	f := newFixture(t, "act")
	var outcomes []guard.Outcome
	caller := ""
	_, err := guard.Install(f.server, recorder(&outcomes), guard.RateLimit(guard.PerMinute(1), nil), guard.Configure(guard.Options{
		Logger: f.log.Logger(),
		Caller: func(context.Context, mcp.Request) (string, error) { return caller, nil },
	}))
	wantEqual(t, err, nil)
	client := f.connect(mcptest.New)
	wantRefusal(t, client.Call("act", `{}`), guard.CodeUnidentified)
	wantEqual(t, outcomes[0].Code, guard.CodeUnidentified)
	for _, caller = range []string{"a", "b"} {
		client.OK("act", `{}`)
	}
	f.wantRuns(2)
}

func TestToolsCallerFunctionCountsUnderInstall(t *testing.T) {
	for name, runs := range map[string]int64{"": 0, "someone else": 0, guard.Anonymous: 1} {
		f := newFixture(t)
		mounts["Tool under Install"](f, idSchema, f.echo, guard.Configure(guard.Options{
			Caller: func(context.Context, mcp.Request) (string, error) { return name, nil },
		}))
		f.connect(mcptest.New).Call("act", `{"id":1}`)
		f.wantRuns(runs)
	}
}

func TestWrapperReportsAFailure(t *testing.T) {
	f := newFixture(t, "act")
	f.install(guard.Func("scan", func(next mcp.ToolHandler) mcp.ToolHandler {
		return func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			_, _ = next(ctx, req)
			return nil, &guard.Failure{Code: "withheld", Err: errors.New("a key in the result")}
		}
	}))
	result := f.connect(mcptest.New).Call("act", `{}`)
	wantFailure(t, result, "withheld")
	wantEqual(t, guard.FailureOf(result).Guard, "scan")
	wantIn(t, f.log.String(), "a key in the result")
}

func TestFaultySetUpRefusesEverything(t *testing.T) {
	confirmed := guard.RequireConfirm(confirm.Argument(), confirm.ShowArguments, nil)
	for want, guards := range map[string][]guard.Guard{
		"list ValidateInput before RequireConfirm": {guard.For("act", confirmed), guard.ValidateInput(nil)},
		"the preview would run on an unchecked":    {confirmed, guard.For("act", guard.ValidateInput(nil))},
		"the zero value":                           {{}},
		"the list is nil":                          {guard.Allowlist(nil)},
		"must come from sqlite.Open":               {guard.ReadOnlyConn(nil)},
		"there is no approver":                     {guard.RequireConfirm(confirm.Approver{}, confirm.ShowArguments, nil)},
		"RateLimit: the number of calls":           {guard.RateLimit(guard.PerMinute(0), nil)},
		"at most ten years":                        {guard.RateLimit(guard.Per(1, math.MaxInt64), nil)},
		"Timeout: the limit":                       {guard.Timeout(0)},
		"applies to no tool":                       {guard.For("act", guard.For("other", guard.Timeout(1)))},
		"Configure is given twice":                 {guard.Configure(guard.Options{})},
		"only a policy guard":                      {guard.UnsafeShadow(confirmed)},
	} {
		t.Run(want, func(t *testing.T) {
			f := newFixture(t, "act")
			installed, err := guard.Install(f.server, f.logged(guards))
			wantIn(t, fmt.Sprint(err), want)
			wantEqual(t, installed.Check(t.Context()), err)
			client := f.connect(mcptest.New)
			wantRefusal(t, client.Call("act", `{"confirm":true}`), guard.CodeGuardError)
			f.wantRuns(0)
			if _, err := client.ListTools(t.Context(), nil); err == nil {
				t.Error("the tools were listed")
			}
			defer func() { wantIn(t, fmt.Sprint(recover()), want) }()
			guard.Tool(rawTool("act", idSchema), f.echo, f.logged(guards))
		})
	}
	// Guards of different tools have no order.
	newFixture(t).install(guard.For("a", confirmed), guard.For("b", guard.ValidateInput(nil)))
}

func TestForWithMistypedName(t *testing.T) {
	f := newFixture(t, "delete_order")
	installed := f.install(guard.For("Delete_order", guard.Timeout(1)))
	f.connect(mcptest.New).OK("delete_order", `{}`)
	wantIn(t, f.log.String(), "level=ERROR", "tool=Delete_order", "likely a typo")
	wantIn(t, fmt.Sprint(installed.Check(t.Context())), `"Delete_order"`, `for "delete_order"`)
	f.server.AddTool(rawTool("Delete_order", idSchema), f.echo)
	wantEqual(t, installed.Check(t.Context()), nil)
}

func TestStateOutlivesServersBuiltPerRequest(t *testing.T) {
	f := newFixture(t)
	guards := f.logged([]guard.Guard{
		guard.Allowlist(allowlist.Of("act", "typo")),
		guard.RateLimit(guard.PerMinute(2), nil),
		guard.RequireConfirm(confirm.AskToTick(), confirm.ShowArguments, nil),
	})
	url := mcptest.Serve(t, mcptest.HTTP, func() *mcp.Server {
		server := mcptest.NewServer(nil)
		server.AddTool(rawTool("act", idSchema), f.echo)
		_, _ = guard.Install(server, guards)
		return server
	})
	opts := (&person{action: "accept"}).options()
	client := mcptest.Dial(t, mcptest.HTTP, mcptest.HTTPTransport(url, opts), opts)
	client.OK("act", `{"id":1}`)
	wantRefusal(t, client.Call("act", `{"id":1}`), guard.CodeRateLimited)
	f.wantRuns(1)
	wantEqual(t, strings.Count(f.log.String(), "tool=typo"), 1)
}

func TestShadowRecordsAndLetsThrough(t *testing.T) {
	f := newFixture(t)
	f.server.AddTool(rawTool("act", idSchema), f.echo)
	var outcomes []guard.Outcome
	f.install(recorder(&outcomes), guard.UnsafeShadow(guard.Allowlist(allowlist.Of()), guard.RateLimit(guard.PerMinute(1), nil), guard.For("act", guard.ValidateInput(nil))))
	client := f.connect(mcptest.New)
	wantEqual(t, client.Names(), "act")
	client.OK("act", `{"id":1}`)
	client.OK("act", `{"id":"x"}`)
	f.wantRuns(2)
	var would []string
	for _, r := range outcomes[1].Shadowed {
		would = append(would, r.Guard+":"+string(r.Code))
	}
	wantEqual(t, strings.Join(would, " "), "Allowlist:unknown_tool RateLimit:rate_limited ValidateInput:invalid_arguments")
	wantEqual(t, outcomes[1].Code, "")
}
