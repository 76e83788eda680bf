package guard_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// untilApproved wants an approval of each call until a person has given one.
func untilApproved(label string, approved *bool) guard.Guard {
	return guard.Admit(label, func(ctx context.Context, _ *guard.Call) error {
		if !*approved {
			guard.NeedApproval(ctx, guard.Concern{
				Details:  []confirm.Detail{{Label: label, Value: "new"}},
				Approved: func(context.Context) error { *approved = true; return nil },
			})
		}
		return nil
	})
}

func TestConcernsShareOneQuestion(t *testing.T) {
	for _, link := range generations {
		for _, own := range []guard.Guard{guard.Chain(), guard.RequireConfirm(confirm.AskToTick(), previewID, nil)} {
			f, p := newFixture(t, "act"), &person{action: "decline"}
			var first, second bool
			f.install(untilApproved("first", &first), untilApproved("second", &second), own, guard.ConfirmConcerns(confirm.AskToTick(), nil))
			client := f.connectAs(link, p)
			// previewID would skip this call.
			wantRefusal(t, client.Call("act", `{"id":0}`), guard.CodeConfirmDeclined)
			wantEqual(t, first || second, false)
			f.wantRuns(0)
			p.action = "accept"
			client.OK("act", `{"id":0}`)
			client.OK("act", `{"id":0}`)
			wantEqual(t, len(p.asked), 2)
			wantIn(t, p.asked[1], `first: "new"`, `second: "new"`)
		}
	}
}

func TestConcernThatNobodyTakesUp(t *testing.T) {
	var approved bool
	var outcomes []guard.Outcome
	f := newFixture(t, "act", "shadowed", "by_model")
	concern := untilApproved("to", &approved)
	f.install(recorder(&outcomes), guard.Except([]string{"shadowed"}, concern), guard.For("shadowed", guard.UnsafeShadow(concern)),
		guard.Except([]string{"act"}, guard.ConfirmConcerns(confirm.Argument(), nil)))
	client := f.connect(mcptest.New)
	wantRefusal(t, client.Call("act", `{}`), guard.CodeConfirmUnavailable)
	f.wantRuns(0)
	client.OK("shadowed", `{}`)
	wantEqual(t, outcomes[1].Shadowed[0].Code, guard.CodeConfirmRequired)
	client.OK("by_model", `{"confirm":true}`)
	wantEqual(t, approved, false)
}

func TestToolsQuestionFollowsAConcernThatIsThenRemembered(t *testing.T) {
	for _, link := range generations {
		f, p := newFixture(t), &person{action: "accept"}
		var approved bool
		f.server.AddTool(guard.Tool(rawTool("act", idSchema), f.askWhy, guard.RequireConfirm(confirm.AskToTick(), previewID, nil)))
		f.install(untilApproved("to", &approved), guard.ConfirmConcerns(confirm.AskToTick(), nil))
		client := f.connectAs(link, p)
		client.OK("act", `{"id":1}`)
		wantEqual(t, len(p.asked), 3)
		client.OK("act", `{"id":1}`)
		wantEqual(t, len(p.asked), 5)
	}
}

func TestAskToTick(t *testing.T) {
	mcptest.Each(t, func(t *testing.T, link mcptest.Link) {
		f := newFixture(t, "act")
		f.install(guard.RequireConfirm(confirm.AskToTick(), previewID, nil))
		var content map[string]any
		client := mcptest.Connect(t, link, f.server, &mcptest.Options{ClientOptions: mcp.ClientOptions{
			ElicitationHandler: func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				form, _ := json.Marshal(req.Params.RequestedSchema)
				wantIn(t, string(form), `"required":["approve"]`)
				return &mcp.ElicitResult{Action: "accept", Content: content}, nil
			},
		}})
		for _, content = range []map[string]any{nil, {}, {"approve": false}, {"approve": "true"}} {
			if result, err := client.Try("act", `{"id":7}`); err == nil && guard.RefusalOf(result) == nil {
				t.Errorf("%v was taken for a yes", content)
			}
		}
		f.wantRuns(0)
		if content = map[string]any{"approve": true}; link.CanAsk() {
			client.OK("act", `{"id":7}`)
		}
	})
}

func TestConfirmThatIsNoBooleanIsExplained(t *testing.T) {
	f := newFixture(t, "act")
	f.install(guard.RequireConfirm(confirm.Argument(), previewID, nil))
	client := f.connect(mcptest.New)
	for confirmed, explained := range map[string]bool{`"true"`: true, `1`: true, `false`: false} {
		r := wantRefusal(t, client.Call("act", `{"id":7,"confirm":`+confirmed+`}`), guard.CodeConfirmRequired)
		wantEqual(t, strings.Contains(r.Message, "must be a JSON boolean"), explained)
	}
	f.wantRuns(0)
}

func TestRetryWithoutAnAnswerIsAskedAgain(t *testing.T) {
	f := newFixture(t, "act")
	f.install(guard.RequireConfirm(confirm.AskToTick(), previewID, nil))
	m := f.manual(mcptest.New, "")
	first := m.ticket(`{"id":1}`)
	ticket := first
	for range 4 {
		again, err := m.CallTool(t.Context(), &mcp.CallToolParams{Name: "act", Arguments: json.RawMessage(`{"id":1}`), RequestState: ticket})
		wantEqual(t, fmt.Sprint(len(again.InputRequests), err), "1 <nil>")
		ticket = again.RequestState
	}
	wantRefusal(t, m.answer("act", `{"id":1}`, first, "accept"), guard.CodeConfirmInvalid)
	f.wantRuns(0)
	m.answer("act", `{"id":1}`, ticket, "accept")
	f.wantRuns(1)
}

// A client could otherwise fetch a ticket while it can be asked, and answer it as
// one for which the function must decide.
func TestTicketIsBoundToTheApproversMethod(t *testing.T) {
	f := newFixture(t, "act")
	f.install(guard.RequireConfirm(confirm.AskToTickOr(confirm.Func(func(context.Context, confirm.Request) (bool, error) { return false, nil })), previewID, nil))
	ticket := f.manual(mcptest.New, "").ticket(`{"id":1}`)
	wantRefusal(t, manual{f.connect(mcptest.New), t}.answer("act", `{"id":1}`, ticket, "accept"), guard.CodeConfirmInvalid)
	f.wantRuns(0)
}

func TestConcernAboutALongWriteCanBeApproved(t *testing.T) {
	f, p := newFixture(t, "act"), &person{action: "accept"}
	var approved bool
	f.install(untilApproved("to", &approved), guard.ConfirmConcerns(confirm.AskToTick(), nil))
	// The arguments fill the prompt's room, which the concern does not share.
	arguments := `{"rows":[` + strings.Repeat(`{"id":1},`, 45) + `{"id":1}],"text":"` + strings.Repeat("x", 12_000) + `"}`
	wantEqual(t, f.connectAs(mcptest.New, p).OK("act", arguments), arguments)
	wantIn(t, p.asked[0], `to: "new"`, "Why: to\n", `rows[45].id: "1"`, "Too long to show whole")
}

func TestAConcernIsShownWholeWhateverItsKind(t *testing.T) {
	f, p := newFixture(t, "act"), &person{action: "accept"}
	warning := strings.Repeat("mind this ", 900)
	f.install(guard.Admit("careful", func(ctx context.Context, _ *guard.Call) error {
		guard.NeedApproval(ctx, guard.Concern{Details: []confirm.Detail{confirm.Text("warning", warning)}})
		return nil
	}), guard.ConfirmConcerns(confirm.AskToTick(), nil))
	f.connectAs(mcptest.New, p).OK("act", `{"text":"`+strings.Repeat("x", 20_000)+`"}`)
	wantIn(t, p.asked[0], warning)
}

func TestMoreConcernsThanAPromptShowsAreRefused(t *testing.T) {
	f, p := newFixture(t, "act"), &person{action: "accept"}
	count := 51
	f.install(guard.Admit("careful", func(ctx context.Context, _ *guard.Call) error {
		guard.NeedApproval(ctx, guard.Concern{Details: make([]confirm.Detail, count)})
		return nil
	}), guard.ConfirmConcerns(confirm.AskToTick(), nil))
	client := f.connectAs(mcptest.New, p)
	wantRefusal(t, client.Call("act", `{}`), guard.CodeArgumentsTooLarge)
	f.wantRuns(0)
	count = 50
	client.OK("act", `{}`)
}
