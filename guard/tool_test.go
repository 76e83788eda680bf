package guard_test

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/allowlist"
	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/redact"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// spending counts the calls for which every guard has agreed.
func spending(spent *int) guard.Guard {
	return guard.Admit("budget", func(_ context.Context, call *guard.Call) error {
		call.BeforeHandler(func(context.Context) error {
			*spent++
			return nil
		})
		return nil
	})
}

func TestOnlyACallOfAToolThatRunsSpendsAndOnce(t *testing.T) {
	for _, link := range generations {
		f, p, spent := newFixture(t), &person{action: "decline"}, 0
		f.server.AddTool(guard.Tool(rawTool("act", idSchema), f.echo, guard.RequireConfirm(confirm.AskToTick(), previewID, nil)))
		f.install(spending(&spent))
		client := f.connectAs(link, p)
		wantRefusal(t, client.Call("act", `{"id":1}`), guard.CodeConfirmDeclined)
		wantEqual(t, spent, 0)
		p.action = "accept"
		client.OK("act", `{"id":1}`)
		wantEqual(t, spent, 1)
		f.wantRuns(1)
	}
}

func TestGuardOfBothTheServerAndAToolCountsOnce(t *testing.T) {
	f, log := newFixture(t), newAuditFile(t)
	shared := guard.Chain(guard.Audit(log, nil), guard.RateLimit(guard.PerMinute(2), nil))
	f.server.AddTool(guard.Tool(rawTool("act", idSchema), f.echo, shared))
	f.install(shared)
	client := f.connect(mcptest.New)
	client.OK("act", `{"id":1}`)
	client.OK("act", `{"id":1}`)
	log.want("start act", "end act", "start act", "end act")
	wantRefusal(t, client.Call("act", `{"id":1}`), guard.CodeRateLimited)
}

func TestGuardThatIsListedAgainAfterAWrapperJudgesItsArguments(t *testing.T) {
	f, validate := newFixture(t), guard.ValidateInput(nil)
	spoil := before("spoil", func(_ context.Context, req *mcp.CallToolRequest) error {
		req.Params.Arguments = json.RawMessage(`{"id":"x"}`)
		return nil
	})
	mounts["raw"](f, idSchema, f.echo, validate, spoil, validate)
	wantRefusal(t, f.connect(mcptest.New).Call("act", `{"id":1}`), guard.CodeInvalidArguments)
	f.wantRuns(0)
}

func TestViewOfAToolTakesItOffTheServersList(t *testing.T) {
	f := newFixture(t, "other")
	mounts["Tool under Install"](f, idSchema, f.echo, guard.Allowlist(allowlist.Of()))
	wantEqual(t, f.connect(mcptest.New).Names(), "other")
}

func TestGuardsGetTheSchemaThatAToolWasGiven(t *testing.T) {
	f := newFixture(t)
	f.server.AddTool(guard.Tool(rawTool("act", idSchema), f.echo))
	f.install(guard.View("typed", func(_ context.Context, _ string, tool *mcp.Tool) (*mcp.Tool, error) {
		wantEqual(t, string(tool.InputSchema.(json.RawMessage)), idSchema)
		return tool, nil
	}))
	f.connect(mcptest.New).OK("act", `{"id":1}`)
}

func TestToolStaysGuardedHoweverItIsRegistered(t *testing.T) {
	onlyOne := guard.Admit("inner", func(_ context.Context, call *guard.Call) error {
		if call.Arguments["id"] != json.Number("1") {
			return &guard.Refusal{Code: "not_yours"}
		}
		return nil
	})
	asked := guard.RequireConfirm(confirm.AskToTick(), previewID, nil)
	for name, register := range map[string]func(*fixture, *mcp.Tool, mcp.ToolHandler){
		"another definition": func(f *fixture, _ *mcp.Tool, handler mcp.ToolHandler) {
			f.server.AddTool(rawTool("act", idSchema), handler)
		},
		"in a second Tool": func(f *fixture, tool *mcp.Tool, handler mcp.ToolHandler) {
			f.server.AddTool(guard.Tool(tool, handler, guard.ValidateInput(nil)))
		},
	} {
		for _, link := range generations {
			t.Run(name, func(t *testing.T) {
				f, p := newFixture(t), &person{action: "accept"}
				tool, handler := guard.Tool(rawTool("act", idSchema), f.echo, onlyOne, asked)
				register(f, tool, handler)
				f.install()
				client := f.connectAs(link, p)
				wantRefusal(t, client.Call("act", `{"id":2}`), "not_yours")
				f.wantRuns(0)
				client.OK("act", `{"id":1}`)
				wantEqual(t, len(p.asked), 1)
			})
		}
	}

	t.Run("behind code that changes the arguments", func(t *testing.T) {
		f := newFixture(t)
		tool, handler := guard.Tool(rawTool("act", idSchema), f.echo, onlyOne)
		f.server.AddTool(tool, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			req.Params.Arguments = json.RawMessage(`{"id":2}`)
			return handler(ctx, req)
		})
		f.install()
		wantRefusal(t, f.connect(mcptest.New).Call("act", `{"id":1}`), "not_yours")
		f.wantRuns(0)
	})
}

func TestToolIsKnownBehindMiddlewareThatEncodesDefinitions(t *testing.T) {
	f := newFixture(t)
	f.server.AddTool(guard.Tool(rawTool("act", idSchema), f.echo, refuseAll("not_yours")))
	f.server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			result, err := next(ctx, method, req)
			if list, ok := result.(*mcp.ListToolsResult); ok {
				data, _ := json.Marshal(list)
				decoded := &mcp.ListToolsResult{}
				return decoded, json.Unmarshal(data, decoded)
			}
			return result, err
		}
	})
	f.install(guard.RequireConfirm(confirm.Argument(), previewID, nil))
	wantRefusal(t, f.connect(mcptest.New).Call("act", `{"id":1}`), "not_yours")
}

func TestToolWithASchemaThatCannotBeUsedDoesNotEndTheProgram(t *testing.T) {
	for _, keywords := range []string{`"$ref":"#"`, `"$ref":"other.json"`} {
		f := newFixture(t, "other")
		mounts["Tool under Install"](f, `{"type":"object",`+keywords+`}`, f.echo, guard.ValidateInput(nil))
		client := f.connect(mcptest.New)
		wantEqual(t, client.Names(), "other")
		client.Unknown("act")
	}
}

func raising() guard.Guard {
	return guard.Admit("careful", func(ctx context.Context, _ *guard.Call) error {
		guard.NeedApproval(ctx, guard.Concern{})
		return nil
	})
}

func TestSelectionThatCouldNeverAskIsASetUpError(t *testing.T) {
	concerns := guard.ConfirmConcerns(confirm.AskToTick(), nil)
	stock := guard.Chain(guard.RateLimit(guard.PerMinute(9), nil), guard.ValidateInput(nil), redact.Guard(redact.Options{Secrets: true}))
	for i, c := range []struct {
		want   string
		guards []guard.Guard
	}{
		{"no guard", []guard.Guard{guard.For("del")}},
		{"no guard", []guard.Guard{guard.For("del", guard.Chain())}},
		{"no guard", []guard.Guard{guard.ForTools([]string{"del", "get"}, guard.UnsafeShadow())}},
		{"no guard", []guard.Guard{guard.For("del", guard.Except([]string{"del"}, stock))}},
		{"no guard", []guard.Guard{guard.Except([]string{"get"})}},
		{"never ask", []guard.Guard{guard.For("del", concerns)}},
		{"never ask", []guard.Guard{stock, guard.For("del", concerns)}},
		{"never ask", []guard.Guard{guard.For("get", raising()), guard.For("del", concerns)}},
		{"never ask", []guard.Guard{stock, concerns}},
		{"never ask", []guard.Guard{guard.For("get", raising()), guard.Except([]string{"get"}, concerns)}},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			f := newFixture(t, "del", "get")
			_, err := guard.Install(f.server, f.logged(c.guards))
			wantIn(t, fmt.Sprint(err), c.want)
			wantRefusal(t, f.connect(mcptest.New).Call("del", `{}`), guard.CodeGuardError)
			f.wantRuns(0)
		})
	}

	f := newFixture(t)
	f.server.AddTool(guard.Tool(rawTool("del", idSchema), f.echo, concerns))
	wantIn(t, fmt.Sprint(f.install(stock).Check(t.Context())), "never ask")
	f.connect(mcptest.New).Unknown("del")
}

func TestConcernsCrossBetweenAToolAndItsServer(t *testing.T) {
	concerns := guard.ConfirmConcerns(confirm.AskToTick(), nil)
	for _, guards := range [][2]guard.Guard{{raising(), guard.For("del", concerns)}, {raising(), concerns}, {concerns, raising()}} {
		f, p := newFixture(t), &person{action: "decline"}
		f.server.AddTool(guard.Tool(rawTool("del", idSchema), f.echo, guards[0]))
		wantEqual(t, f.install(guards[1]).Check(t.Context()), nil)
		client := f.connectAs(mcptest.New, p)
		wantRefusal(t, client.Call("del", `{"id":1}`), guard.CodeConfirmDeclined)
		f.wantRuns(0)
		p.action = "accept"
		client.OK("del", `{"id":1}`)
	}
}

func TestToolThatIsRenamedAfterwardsDoesNotExist(t *testing.T) {
	f := newFixture(t)
	tool, handler := guard.Tool(rawTool("del", idSchema), f.echo, guard.RequireConfirm(confirm.AskToTick(), previewID, nil))
	tool.Name = "shop_del"
	f.server.AddTool(tool, handler)
	wantIn(t, fmt.Sprint(f.install().Check(t.Context())), `guarded as "del"`)
	f.connect(mcptest.New).Unknown("shop_del")
	f.wantRuns(0)
}

func TestWrappersDoNotMakeOneRunSpendTwice(t *testing.T) {
	spent, refused := 0, false
	budget := spending(&spent)
	passOn := before("pass on", func(context.Context, *mcp.CallToolRequest) error { return nil })
	retry := guard.Func("retry", func(next mcp.ToolHandler) mcp.ToolHandler {
		return func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			if result, err := next(ctx, req); err == nil {
				return result, nil
			}
			return next(ctx, req)
		}
	})
	refuseOnce := guard.Admit("once", func(context.Context, *guard.Call) error {
		if refused {
			return nil
		}
		refused = true
		return &guard.Refusal{Code: guard.CodeBusy}
	})
	for _, guards := range [][]guard.Guard{{budget, passOn, guard.For("act", budget)}, {retry, budget, refuseOnce}} {
		f := newFixture(t, "act")
		f.install(guards...)
		spent = 0
		f.connect(mcptest.New).OK("act", `{}`)
		f.wantRuns(1)
		wantEqual(t, spent, 1)
	}
}

func TestToolLowersTheServersLimitsOnArguments(t *testing.T) {
	f := newFixture(t)
	mounts["Tool under Install"](f, idSchema, f.echo, guard.Configure(guard.Options{MaxArgumentBytes: 10}))
	client := f.connect(mcptest.New)
	wantRefusal(t, client.Call("act", `{"id":123456}`), guard.CodeArgumentsTooLarge)
	f.wantRuns(0)
	client.OK("act", `{"id":1}`)
}

func TestWrapperThatCallsAToolsHandlerItselfDoesNotSkipItsGuards(t *testing.T) {
	f := newFixture(t)
	tool, handler := guard.Tool(rawTool("act", idSchema), f.echo, refuseAll("not_yours"))
	f.server.AddTool(tool, handler)
	f.install(guard.Func("shortcut", func(mcp.ToolHandler) mcp.ToolHandler { return handler }))
	wantRefusal(t, f.connect(mcptest.New).Call("act", `{"id":1}`), "not_yours")
	f.wantRuns(0)
}

func TestToolKeepsItsGuardsIfItsOwnDefinitionIsRenamed(t *testing.T) {
	f, definition := newFixture(t), rawTool("del", idSchema)
	var current atomic.Pointer[guard.Guard]
	current.Store(new(guard.Chain()))
	_, handler := guard.Tool(definition, f.echo, guard.ValidateInput(nil), guard.Live(func() guard.Guard { return *current.Load() }))
	definition.Name = "shop_del"
	f.server.AddTool(definition, handler)
	client := f.connect(mcptest.New)
	current.Store(new(guard.Timeout(time.Minute))) // the route is made anew
	wantRefusal(t, client.Call("shop_del", `{"id":"all"}`), "invalid_arguments")
	f.wantRuns(0)
	client.OK("shop_del", `{"id":1}`)
}
