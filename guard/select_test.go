package guard_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/allowlist"
	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/mcp/setup"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func refuseAll(code guard.Code) guard.Guard {
	return guard.Admit("no", func(context.Context, *guard.Call) error { return &guard.Refusal{Code: code} })
}

func TestSelectors(t *testing.T) {
	no := refuseAll("no")
	for want, g := range map[string]guard.Guard{
		"a b":      guard.ForTools([]string{"a", "b", "a"}, no),
		"b c late": guard.Except([]string{"a", "absent"}, no),
		"b":        guard.ForTools([]string{"a", "b"}, guard.ForTools([]string{"b", "c"}, no)),
		"c":        guard.ForTools([]string{"a", "c"}, guard.Except([]string{"a"}, no)),
		"c late":   guard.Except([]string{"a"}, guard.Except([]string{"b"}, no)),
		"a":        guard.For("a", guard.Live(func() guard.Guard { return no })),
		"":         guard.Chain(guard.Resources(no), guard.Prompts(no)),
	} {
		f := newFixture(t, "a", "b", "c")
		wantEqual(t, f.install(g).Check(t.Context()), nil)
		f.server.AddTool(rawTool("late", `{"type":"object"}`), f.echo)
		client := f.connect(mcptest.New)
		var refused []string
		for _, tool := range []string{"a", "b", "c", "late"} {
			if client.Call(tool, `{}`).IsError {
				refused = append(refused, tool)
			}
		}
		wantEqual(t, strings.Join(refused, " "), want)
		f.wantRuns(int64(4 - len(refused)))
	}
	wantIn(t, fmt.Sprint(newFixture(t, "a").install(guard.ForTools([]string{"a", "typo"}, no)).Check(t.Context())), `ForTools names "typo"`)
}

func TestMisplacedGuardsAreSetUpErrors(t *testing.T) {
	asked := guard.RequireConfirm(confirm.AskToTick(), confirm.ShowArguments, nil)
	for want, g := range map[string]guard.Guard{
		"RequireConfirm: it cannot stand inside Resources": guard.Resources(asked),
		"no: it cannot stand inside Prompts":               guard.Prompts(guard.For("act", refuseAll(""))),
		"cannot stand inside For":                          guard.For("act", guard.Resources(refuseAll(""))),
		"cannot stand inside Except":                       guard.Except(nil, guard.Unguarded("a")),
		"the tool name is empty":                           guard.ForTools(nil, asked),
		"list no before RequireConfirm":                    guard.Chain(guard.Except([]string{"other"}, asked), refuseAll("")),
		"mine: broken":                                     guard.Resources(setup.Faulty[guard.Guard]("mine", errors.New("broken"))),
		"the zero value":                                   guard.Live(func() guard.Guard { return guard.Guard{} }),
	} {
		f := newFixture(t, "act")
		_, err := guard.Install(f.server, f.logged([]guard.Guard{g}))
		wantIn(t, fmt.Sprint(err), want)
		wantRefusal(t, f.connect(mcptest.New).Call("act", `{}`), guard.CodeGuardError)
		f.wantRuns(0)
	}
}

func TestAdmitCanBeShadowed(t *testing.T) {
	f := newFixture(t, "act")
	var outcomes []guard.Outcome
	late := guard.Admit("late", func(_ context.Context, call *guard.Call) error {
		call.BeforeHandler(func(context.Context) error { return &guard.Refusal{Code: "spent"} })
		return nil
	})
	f.install(recorder(&outcomes), guard.UnsafeShadow(refuseAll("no"), late))
	f.connect(mcptest.New).OK("act", `{}`)
	wantEqual(t, fmt.Sprint(outcomes[0].Shadowed[0].Code, " ", outcomes[0].Shadowed[1].Code, " ", outcomes[0].Shadowed[1].Guard), "no spent late")
}

func TestBeforeHandlerRunsOnlyForCallsThatRun(t *testing.T) {
	f, log := newFixture(t, "act"), newAuditFile(t)
	spent := 0
	f.install(guard.Audit(log, nil), guard.Admit("budget", func(ctx context.Context, call *guard.Call) error {
		guard.Note(ctx, "rule", "line 7")
		call.BeforeHandler(func(context.Context) error {
			if spent++; spent > 1 {
				return &guard.Refusal{Code: "spent"}
			}
			return nil
		})
		return nil
	}), guard.RequireConfirm(confirm.Argument(), previewID, nil))
	client := f.connect(mcptest.New)
	wantRefusal(t, client.Call("act", `{"id":1}`), guard.CodeConfirmRequired)
	client.OK("act", `{"id":0}`)
	wantEqual(t, wantRefusal(t, client.Call("act", `{"id":0}`), "spent").Guard, "budget")
	f.wantRuns(1)
	records := log.records()
	wantEqual(t, fmt.Sprint(len(records), records[3].Notes, records[3].Rejected), "4 map[rule:line 7] true")
}

func TestCheckTools(t *testing.T) {
	f := newFixture(t, "bad", "good")
	installed := f.install(guard.CheckTools("mine", func(tool *mcp.Tool) error {
		if tool.Name == "bad" {
			return errors.New("it lacks a recipient")
		}
		return nil
	}))
	wantIn(t, fmt.Sprint(installed.Check(t.Context())), `"bad"`, "lacks a recipient")
	client := f.connect(mcptest.New)
	client.Unknown("bad")
	wantEqual(t, client.Names(), "good")
	client.OK("good", `{}`)
	f.wantRuns(1)
}

func TestReplaceIsCheckedFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "a", "b")
		installed := f.install(guard.Allowlist(allowlist.Of("a")))
		var told atomic.Int64
		client := mcptest.Connect(t, mcptest.Old, f.server, &mcptest.Options{ClientOptions: mcp.ClientOptions{
			ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { told.Add(1) },
		}})
		for _, faulty := range []guard.Guard{guard.Timeout(0), guard.For("typo", guard.Timeout(1))} {
			wantEqual(t, installed.Replace(t.Context(), f.logged([]guard.Guard{faulty})) != nil, true)
			wantEqual(t, client.Names(), "a")
		}
		wantEqual(t, installed.Replace(t.Context(), guard.Allowlist(allowlist.Of("b"))), nil)
		client.Unknown("a")
		client.OK("b", `{}`)
		time.Sleep(time.Second)
		wantEqual(t, told.Load() > 0, true)
	})
}

func TestCallThatWaitsIsJudgedByTheNewGuards(t *testing.T) {
	for _, link := range generations {
		f := newFixture(t, "act")
		asked := guard.RequireConfirm(confirm.AskToTick(), previewID, nil)
		installed := f.install(asked)
		next := guard.Chain(guard.ValidateInput(nil), asked)
		p := &person{action: "accept", meanwhile: func(ctx context.Context) { wantEqual(t, installed.Replace(ctx, next), nil) }}
		client := f.connectAs(link, p)
		client.OK("act", `{"id":1}`)
		next = guard.Chain(refuseAll("closed"), asked)
		wantRefusal(t, client.Call("act", `{"id":1}`), "closed")
		f.wantRuns(1)
		wantEqual(t, len(p.asked), 2)
	}
}

func TestNoRoundSeesTwoSetsOfGuards(t *testing.T) {
	type mark struct{}
	set := func(name string) guard.Guard {
		return guard.Chain(
			guard.Observe("marks", func(ctx context.Context, _ *guard.Call) (context.Context, func(guard.Outcome), error) {
				return context.WithValue(ctx, mark{}, name), nil, nil
			}),
			guard.Results("compares", func(ctx context.Context, _ *guard.Call, _ *guard.Reply) error {
				if ctx.Value(mark{}) != name {
					return errors.New("mixed")
				}
				return nil
			}))
	}
	f, sets := newFixture(t, "act"), []guard.Guard{set("a"), set("b")}
	var turn atomic.Int64
	live := guard.Live(func() guard.Guard { return sets[turn.Add(1)/3%2] })
	installed := f.install(live)
	client := f.connect(mcptest.New)
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for range 50 {
				if result, err := client.Try("act", `{}`); err != nil || result.IsError {
					t.Error(result, err)
				}
			}
		})
	}
	for _, g := range []guard.Guard{sets[0], live, sets[1], live} {
		wantEqual(t, installed.Replace(t.Context(), g), nil)
	}
	wg.Wait()
	f.wantRuns(200)
}

func TestLiveGuardThatBreaksRefusesUntilItIsMended(t *testing.T) {
	f := newFixture(t, "act")
	var current atomic.Pointer[guard.Guard]
	current.Store(new(guard.Chain()))
	f.install(guard.Live(func() guard.Guard { return *current.Load() }))
	client := f.connect(mcptest.New)
	current.Store(new(setup.Faulty[guard.Guard]("file", errors.New("line 3"))))
	wantRefusal(t, client.Call("act", `{}`), guard.CodeGuardError)
	f.wantRuns(0)
	current.Store(new(guard.Chain()))
	client.OK("act", `{}`)
}
