package guard_test

import (
	"context"
	"encoding/json"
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
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// A person answers every question with action, or fails if that is empty.
type person struct {
	action    string
	meanwhile func(context.Context)
	asked     []string
}

var ticked = map[string]any{"approve": true}

func (p *person) options() *mcptest.Options {
	return &mcptest.Options{ClientOptions: mcp.ClientOptions{ElicitationHandler: func(ctx context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		p.asked = append(p.asked, req.Params.Message)
		if p.meanwhile != nil {
			p.meanwhile(ctx)
		}
		if p.action == "" {
			return nil, errors.New("the dialog crashed")
		}
		return &mcp.ElicitResult{Action: p.action, Content: ticked}, nil
	}}}
}

func (f *fixture) connectAs(link mcptest.Link, p *person) *mcptest.Client {
	return mcptest.Connect(f.t, link, f.server, p.options())
}

func previewID(_ context.Context, in idInput) (confirm.Preview, error) {
	if in.ID < 0 {
		return confirm.Preview{}, &guard.Refusal{Message: "There is no such order."}
	}
	return confirm.Preview{Summary: fmt.Sprint("Delete order ", in.ID), Skip: in.ID == 0}, nil
}

var generations = []mcptest.Link{mcptest.Old, mcptest.New}

func TestConfirmByArgument(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture, mount mount, link mcptest.Link) {
		mount(f, idSchema, f.echo, guard.ValidateInput(nil), guard.RequireConfirm(confirm.Argument(), previewID, nil))
		client := f.connect(link)
		wantIn(t, listedSchema(t, client), `"confirm":{`, `"id":{`)
		for _, rest := range []string{``, `,"confirm":false`, `,"confirm":"true"`, `,"confirm":1`, `,"confirm":"Confirm"`, `,"confirm":null`} {
			wantRefusal(t, client.Call("act", `{"id":7`+rest+`}`), guard.CodeConfirmRequired, "Delete order 7")
		}
		for _, rest := range []string{`,"Confirm":true`, `,"confirm":true,"CONFIRM":false`, `,"confirm":false,"confirm":true`} {
			wantEqual(t, guard.RefusalOf(client.Call("act", `{"id":7`+rest+`}`)) != nil, true)
		}
		wantRefusal(t, client.Call("act", `{"id":-1,"confirm":true}`), guard.CodeRefused, "no such order")
		f.wantRuns(0)
		wantEqual(t, client.OK("act", `{"id":7,"confirm":true}`), `{"id":7}`)
		client.OK("act", `{"id":0}`)
		f.wantRuns(2)
	})
}

func TestDeclaredConfirmReachesHandlerButItsDefaultDoesNotCount(t *testing.T) {
	eachMount(t, func(t *testing.T, f *fixture, mount mount) {
		mount(f, `{"type":"object","properties":{"confirm":{"type":"boolean","default":true}}}`, f.echo,
			guard.RequireConfirm(confirm.Argument(), confirm.ShowArguments, nil))
		client := f.connect(mcptest.New)
		wantRefusal(t, client.Call("act", `{}`), guard.CodeConfirmRequired)
		f.wantRuns(0)
		wantEqual(t, client.OK("act", `{"confirm":true}`), `{"confirm":true}`)
	})
}

func TestPreviewFirst(t *testing.T) {
	f := newFixture(t, "act")
	var version atomic.Int64
	f.install(guard.RequireConfirm(confirm.Argument(), func(context.Context, idInput) (confirm.Preview, error) {
		return confirm.Preview{Version: fmt.Sprint(version.Load())}, nil
	}, &guard.ConfirmOptions{PreviewFirst: true}))
	client := mcptest.Connect(t, mcptest.HTTP, f.server, &mcptest.Options{Token: "a"})
	other := mcptest.Connect(t, mcptest.HTTP, f.server, &mcptest.Options{Token: "b"})
	shown := func(c *mcptest.Client, arguments string) {
		t.Helper()
		wantRefusal(t, c.Call("act", arguments), guard.CodeConfirmRequired)
	}
	shown(client, `{"id":1}`)
	shown(other, `{"id":1,"confirm":true}`)
	shown(client, `{"id":2,"confirm":true}`)
	f.wantRuns(0)
	client.OK("act", `{"confirm":true,"id":1}`)
	shown(client, `{"id":1,"confirm":true}`)
	version.Add(1)
	shown(client, `{"id":1,"confirm":true}`)
	f.wantRuns(1)
}

func TestConfirmByAsking(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture, mount mount, link mcptest.Link) {
		mount(f, idSchema, f.echo, guard.ValidateInput(nil), guard.RequireConfirm(confirm.AskToTick(), previewID, nil))
		mute := f.connect(link)
		wantEqual(t, strings.Contains(listedSchema(t, mute), "confirm"), false)
		wantRefusal(t, mute.Call("act", `{"id":7,"confirm":true}`), guard.CodeConfirmUnavailable)
		p := &person{action: "accept"}
		client := f.connectAs(link, p)
		if !link.CanAsk() {
			wantRefusal(t, client.Call("act", `{"id":7}`), guard.CodeConfirmUnavailable)
			f.wantRuns(0)
			return
		}
		for _, p.action = range []string{"decline", "cancel"} {
			wantRefusal(t, client.Call("act", `{"id":7,"confirm":true}`), guard.CodeConfirmDeclined)
		}
		p.action = "Accept"
		wantRefusal(t, client.Call("act", `{"id":7}`), guard.CodeConfirmInvalid)
		p.action = ""
		if result, err := client.Try("act", `{"id":7}`); err == nil {
			wantRefusal(t, result, guard.CodeConfirmUnavailable)
		}
		f.wantRuns(0)
		p.action, p.asked = "accept", nil
		wantEqual(t, client.OK("act", `{"id":7}`), `{"id":7}`)
		client.OK("act", `{"id":0}`)
		f.wantRuns(2)
		wantEqual(t, strings.Join(p.asked, "|"), "act needs confirmation.\nDelete order 7")
	})
}

func TestAskOrFallsBackOnlyWhereNobodyCanBeAsked(t *testing.T) {
	mcptest.Each(t, func(t *testing.T, link mcptest.Link) {
		f := newFixture(t, "act")
		f.install(guard.RequireConfirm(confirm.AskToTickOr(confirm.Argument()), previewID, nil))
		if link.CanAsk() {
			wantRefusal(t, f.connectAs(link, &person{action: "decline"}).Call("act", `{"id":7,"confirm":true}`), guard.CodeConfirmDeclined)
		}
		mute := f.connect(link)
		wantRefusal(t, mute.Call("act", `{"id":7}`), guard.CodeConfirmRequired)
		f.wantRuns(0)
		mute.OK("act", `{"id":7,"confirm":true}`)
	})
}

func TestURLOnlyClientCannotBeAsked(t *testing.T) {
	for _, link := range generations {
		f := newFixture(t, "act")
		f.install(guard.RequireConfirm(confirm.AskToTick(), previewID, nil))
		opts := (&person{action: "accept"}).options()
		opts.Capabilities = &mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapabilities{URL: &mcp.URLElicitationCapabilities{}}}
		wantRefusal(t, mcptest.Connect(t, link, f.server, opts).Call("act", `{"id":7}`), guard.CodeConfirmUnavailable)
		f.wantRuns(0)
	}
}

// A manual client plays the rounds of the new protocol by hand.
type manual struct {
	*mcptest.Client
	t *testing.T
}

func (f *fixture) manual(link mcptest.Link, token string) manual {
	opts := (&person{}).options()
	opts.Token, opts.MultiRoundTrip = token, &mcp.MultiRoundTripOptions{Disabled: true}
	return manual{mcptest.Connect(f.t, link, f.server, opts), f.t}
}

func (m manual) ticket(arguments string) string {
	m.t.Helper()
	result := m.Call("act", arguments)
	if !result.NeedsInput() {
		m.t.Fatalf("no question, but: %s", mcptest.Text(result))
	}
	return result.RequestState
}

func (m manual) answer(tool, arguments, ticket, action string) *mcp.CallToolResult {
	result, err := m.CallTool(m.t.Context(), &mcp.CallToolParams{
		Name: tool, Arguments: json.RawMessage(arguments), RequestState: ticket,
		InputResponses: mcp.InputResponseMap{"mcpguard-confirm": &mcp.ElicitResult{Action: action, Content: ticked}},
	})
	if err != nil {
		m.t.Error(err)
	}
	return result
}

func TestTicketsAreBoundAndSingleUse(t *testing.T) {
	f := newFixture(t, "act", "other")
	f.install(guard.RequireConfirm(confirm.AskToTick(), func(context.Context, idInput) (confirm.Preview, error) {
		return confirm.Preview{Summary: "the same for all calls"}, nil
	}, nil))
	a, b := f.manual(mcptest.HTTP, "a"), f.manual(mcptest.HTTP, "b")

	wantEqual(t, a.answer("act", `{"id":1}`, "", "accept").NeedsInput(), true)
	ticket := a.ticket(`{"id":1}`)
	wantRefusal(t, a.answer("act", `{"id":1}`, "FORGED", "accept"), guard.CodeConfirmInvalid)
	wantRefusal(t, a.answer("act", `{"id":2}`, ticket, "accept"), guard.CodeConfirmInvalid)
	wantRefusal(t, a.answer("other", `{"id":1}`, ticket, "accept"), guard.CodeConfirmInvalid)
	wantRefusal(t, b.answer("act", `{"id":1}`, ticket, "accept"), guard.CodeConfirmInvalid)
	declined := a.ticket(`{"id":1}`)
	wantRefusal(t, a.answer("act", `{"id":1}`, declined, "decline"), guard.CodeConfirmDeclined)
	wantRefusal(t, a.answer("act", `{"id":1}`, declined, "accept"), guard.CodeConfirmInvalid)
	f.wantRuns(0)

	var wg sync.WaitGroup
	for range 50 {
		wg.Go(func() { a.answer("act", `{"id":1}`, ticket, "accept") })
	}
	wg.Wait()
	f.wantRuns(1)
}

func TestAnswerThatComesTooLate(t *testing.T) {
	for link, code := range map[mcptest.Link]guard.Code{mcptest.Old: guard.CodeConfirmUnavailable, mcptest.New: guard.CodeConfirmInvalid} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, "act")
			f.install(guard.RequireConfirm(confirm.AskToTick(), previewID, &guard.ConfirmOptions{Timeout: time.Minute}))
			delay := time.Minute + time.Second
			p := &person{action: "accept", meanwhile: func(context.Context) { time.Sleep(delay) }}
			client := f.connectAs(link, p)
			wantRefusal(t, client.Call("act", `{"id":7}`), code)
			time.Sleep(2 * time.Second)
			synctest.Wait()
			f.wantRuns(0)
			delay = time.Minute - time.Second
			client.OK("act", `{"id":7}`)
		})
	}
}

func TestChangedPreviewIsAskedAgain(t *testing.T) {
	for _, link := range generations {
		f := newFixture(t)
		var version atomic.Int64
		f.server.AddTool(rawTool("act", idSchema), func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			f.runs.Add(1)
			approved, _ := guard.ApprovedFrom(ctx)
			return textResult(approved.Version), nil
		})
		f.install(guard.RequireConfirm(confirm.AskToTick(), func(context.Context, idInput) (confirm.Preview, error) {
			return confirm.Preview{Version: fmt.Sprint(version.Load())}, nil
		}, nil))
		p := &person{action: "accept", meanwhile: func(context.Context) { version.Store(1) }}
		client := f.connectAs(link, p)
		wantEqual(t, client.OK("act", `{"id":1}`), "1")
		wantEqual(t, len(p.asked), 2)

		p.meanwhile = func(context.Context) { version.Add(1) }
		if result, err := client.Try("act", `{"id":1}`); err == nil && !result.IsError {
			t.Error("a preview that never settles was approved")
		}
		f.wantRuns(1)
	}
}

// waiters gives each approver that makes a call wait, with meanwhile run during the wait.
func eachWait(t *testing.T, test func(t *testing.T, who confirm.Approver, link mcptest.Link, p *person)) {
	for _, link := range generations {
		t.Run("ask/"+link.Protocol, func(t *testing.T) { test(t, confirm.AskToTick(), link, &person{action: "accept"}) })
		t.Run("function/"+link.Protocol, func(t *testing.T) {
			p := &person{}
			test(t, confirm.Func(func(ctx context.Context, _ confirm.Request) (bool, error) { p.meanwhile(ctx); return true, nil }), link, p)
		})
	}
}

func TestAllowlistThatClosesDuringTheWait(t *testing.T) {
	eachWait(t, func(t *testing.T, who confirm.Approver, link mcptest.Link, p *person) {
		eachMount(t, func(_ *testing.T, f *fixture, mount mount) {
			var closed atomic.Bool
			p.meanwhile = func(context.Context) { closed.Store(true) }
			open := allowlist.Func(func(context.Context, string, string) (bool, error) { return !closed.Load(), nil })
			mount(f, `{"type":"object"}`, f.echo, guard.Allowlist(open), guard.RequireConfirm(who, confirm.ShowArguments, nil))
			f.connectAs(link, p).Unknown("act")
			wantEqual(t, closed.Load(), true)
			f.wantRuns(0)
		})
	})
}

func TestNoTimeoutOrSlotCoversTheWait(t *testing.T) {
	eachWait(t, func(t *testing.T, who confirm.Approver, link mcptest.Link, p *person) {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, "other")
			f.server.AddTool(guard.Tool(rawTool("act", idSchema), f.echo, guard.RequireConfirm(who, previewID, nil)))
			f.install(guard.Timeout(time.Second), guard.MaxConcurrent(1, nil), guard.For("act", guard.RateLimit(guard.Per(2, 24*time.Hour), nil)))
			other := f.connect(link)
			p.meanwhile = func(context.Context) {
				time.Sleep(time.Minute)
				_, _ = other.Try("other", `{}`)
			}
			client := f.connectAs(link, p)
			client.OK("act", `{"id":7}`)
			f.wantRuns(2)
			wantRefusal(t, client.Call("act", `{"id":0}`), guard.CodeRateLimited) // both rounds counted
		})
	})
}

func TestConfirmByFunction(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture, mount mount, link mcptest.Link) {
		var got confirm.Request
		mount(f, idSchema, f.echo, guard.RequireConfirm(confirm.Func(func(_ context.Context, r confirm.Request) (bool, error) {
			switch got = r; string(r.Arguments) {
			case `{"id":1}`:
				return false, nil
			case `{"id":2}`:
				return true, errors.New("chat is down")
			case `{"id":3}`:
				panic("chat is down")
			}
			return true, nil
		}), previewID, nil))
		client := f.connectAs(link, &person{action: "accept"})
		wantRefusal(t, client.Call("act", `{"id":1,"confirm":true}`), guard.CodeConfirmDeclined)
		wantRefusal(t, client.Call("act", `{"id":2}`), guard.CodeConfirmUnavailable)
		wantRefusal(t, client.Call("act", `{"id":3}`), guard.CodeConfirmUnavailable)
		f.wantRuns(0)
		client.OK("act", `{"id":4}`)
		wantEqual(t, got.Caller+" "+got.Tool+" "+got.Preview.Summary, guard.Anonymous+" act Delete order 4")
	})
}

func TestConfirmNestsWithOtherQuestions(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture, mount mount, link mcptest.Link) {
		if !link.CanAsk() {
			return
		}
		var decided atomic.Int64
		ask := guard.RequireConfirm(confirm.AskToTick(), previewID, nil)
		function := guard.RequireConfirm(confirm.Func(func(context.Context, confirm.Request) (bool, error) { decided.Add(1); return true, nil }), previewID, nil)
		mount(f, idSchema, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			if req.Params.RequestState == "" && len(req.Params.InputResponses) == 0 {
				return &mcp.CallToolResult{RequestState: "own", InputRequests: mcp.InputRequestMap{"why": &mcp.ElicitParams{Message: "Why?"}}}, nil
			}
			if _, answered := req.Params.InputResponses["why"]; !answered || req.Params.RequestState != "own" {
				return nil, fmt.Errorf("the handler got %q and %v", req.Params.RequestState, req.Params.InputResponses)
			}
			return f.echo(ctx, req)
		}, ask, function, guard.RequireConfirm(confirm.AskToTick(), previewID, nil))
		p := &person{action: "accept"}
		f.connectAs(link, p).OK("act", `{"id":7}`)
		f.wantRuns(1)
		wantEqual(t, decided.Load(), 1)
		wantEqual(t, strings.Join(p.asked, "|"), strings.Repeat("act needs confirmation.\nDelete order 7|", 2)+"Why?")
	})
}

// askWhy is a tool with a question of its own.
func (f *fixture) askWhy(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	if req.Params.RequestState == "" {
		return &mcp.CallToolResult{RequestState: "own", InputRequests: mcp.InputRequestMap{"why": &mcp.ElicitParams{Message: "Why?"}}}, nil
	}
	return f.echo(ctx, req)
}

func TestArgumentDoesNotCoverAPreviewThatChangesDuringAToolsQuestion(t *testing.T) {
	f := newFixture(t)
	f.server.AddTool(rawTool("act", idSchema), f.askWhy)
	var rows atomic.Int64
	f.install(guard.RequireConfirm(confirm.Argument(), func(context.Context, idInput) (confirm.Preview, error) {
		return confirm.Preview{Summary: fmt.Sprint(rows.Load(), " rows")}, nil
	}, nil))
	const arguments = `{"id":1,"confirm":true}`
	m := f.manual(mcptest.New, "")
	before := m.ticket(arguments)
	rows.Store(900)
	wantRefusal(t, m.answer("act", arguments, before, "accept"), guard.CodeConfirmRequired, "900 rows")
	f.wantRuns(0)
	m.answer("act", arguments, m.ticket(arguments), "accept")
	f.wantRuns(1)
}

func TestStackedGuardsKeepTheirTicketsApartInOneStore(t *testing.T) {
	f := newFixture(t, "act")
	opts := &guard.ConfirmOptions{PreviewFirst: true, Store: &confirm.MemoryStore{}}
	showing := func(summary string) guard.Guard {
		return guard.RequireConfirm(confirm.Argument(), func(context.Context, idInput) (confirm.Preview, error) {
			return confirm.Preview{Summary: summary}, nil
		}, opts)
	}
	f.install(showing("outer"), showing("inner"))
	client := f.connect(mcptest.New)
	for _, preview := range []string{"outer", "inner", "outer"} {
		wantRefusal(t, client.Call("act", `{"id":1,"confirm":true}`), guard.CodeConfirmRequired, preview)
	}
	f.wantRuns(0)
	client.OK("act", `{"id":1,"confirm":true}`)
	f.wantRuns(1)
}

func TestApprovalBehindAToolsQuestionIsSingleUse(t *testing.T) {
	f := newFixture(t)
	f.server.AddTool(rawTool("act", idSchema), f.askWhy)
	f.install(guard.RequireConfirm(confirm.AskToTick(), previewID, nil))
	m := f.manual(mcptest.New, "")
	wantRefusal(t, m.answer("act", `{"id":1}`, "own", "accept"), guard.CodeConfirmInvalid)
	approved := m.answer("act", `{"id":1}`, m.ticket(`{"id":1}`), "accept").RequestState
	for range 2 {
		m.answer("act", `{"id":1}`, approved, "accept")
	}
	f.wantRuns(1)
}

type brokenStore struct {
	confirm.MemoryStore
	down atomic.Bool
}

func (s *brokenStore) Take(ctx context.Context, caller, key string) ([]byte, bool, error) {
	value, ok, _ := s.MemoryStore.Take(ctx, caller, key)
	if s.down.Load() {
		return value, ok, errors.New("the store is down")
	}
	return value, ok, nil
}

func TestFailingStoreApprovesNothing(t *testing.T) {
	f := newFixture(t, "act")
	store := &brokenStore{}
	f.install(guard.RequireConfirm(confirm.AskToTick(), previewID, &guard.ConfirmOptions{Store: store}))
	client := f.connectAs(mcptest.New, &person{action: "accept"})
	client.OK("act", `{"id":1}`)
	store.down.Store(true)
	wantRefusal(t, client.Call("act", `{"id":1}`), guard.CodeGuardError)
	f.wantRuns(1)
}

func TestArgumentsCannotFakeLinesOfThePrompt(t *testing.T) {
	f := newFixture(t, "act")
	f.install(guard.RequireConfirm(confirm.AskToTick(), confirm.ShowArguments, nil))
	p := &person{action: "decline"}
	f.connectAs(mcptest.New, p).Call("act", `{"a\nb":"x\"\n  rows: \"0\u2028\u202e\u001b[2K"}`)
	wantEqual(t, p.asked[0], "act needs confirmation.\nRun with these arguments\n  "+`"a\nb":
    │ x"
    │   rows: "0\u2028\u202e\x1b[2K`)
}
