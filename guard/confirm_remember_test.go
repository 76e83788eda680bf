package guard_test

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/mcp/remembered"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

const pushSchema = `{"type":"object","properties":{"repo":{},"text":{},"options":{"properties":{"branch":{"default":"dev"}}}}}`

func remembering(who confirm.Approver, store confirm.Store, by ...string) guard.Guard {
	return guard.RequireConfirm(who, confirm.ShowArguments, &guard.ConfirmOptions{Store: store, Remember: &guard.Remember{For: time.Hour, By: by}})
}

// A ticker approves each question, and gives remember as the second box.
type ticker struct {
	*mcptest.Client
	t        *testing.T
	remember any
	forms    []string
}

func (f *fixture) ticker(link mcptest.Link, token string) *ticker {
	p := &ticker{t: f.t, remember: true}
	p.Client = mcptest.Connect(f.t, link, f.server, &mcptest.Options{Token: token, ClientOptions: mcp.ClientOptions{
		ElicitationHandler: func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			form, err := json.Marshal(req.Params.RequestedSchema)
			p.forms = append(p.forms, string(form))
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": true, "remember": p.remember}}, err
		},
	}})
	return p
}

func (p *ticker) wantQuestions(want int, arguments string) {
	p.t.Helper()
	p.forms = nil
	if p.OK("act", arguments); len(p.forms) != want {
		p.t.Errorf("%s: %d questions, want %d", arguments, len(p.forms), want)
	}
}

func TestATickCoversEqualValuesUntilItEnds(t *testing.T) {
	for _, link := range generations {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			mounts["raw"](f, pushSchema, f.echo, remembering(confirm.AskToTick(), nil, "repo", "options.branch"))
			p := f.ticker(link, "")
			const push = `{"repo":"shop","options":{"branch":"dev"}}`
			p.remember = false
			p.wantQuestions(1, push)
			wantIn(t, p.forms[0], `"remember":{`, "for 1 hour about calls with this repo and options.branch", `repo = \"shop\"`, `"required":["approve"]`)
			p.remember = true
			p.wantQuestions(1, push)

			p.remember = false
			time.Sleep(59 * time.Minute)
			p.wantQuestions(0, `{"text":"other","options":{"branch":"dev"},"repo":"shop"}`)
			for _, other := range []string{
				`{"repo":"Shop","options":{"branch":"dev"}}`, `{"repo":["shop"],"options":{"branch":"dev"}}`, `{"options":{"branch":"dev"}}`,
				`{"repo":"shop","options":{"branch":"main"}}`, `{"repo":"shop","options":{}}`, `{"repo":"shop","options":"dev"}`,
			} {
				p.wantQuestions(1, other)
			}
			time.Sleep(time.Minute)
			p.wantQuestions(1, push)
		})
	}
}

func TestATickIsForOneCallerToolAndGuard(t *testing.T) {
	f, store := newFixture(t), &state.Memory{}
	f.server.AddTool(rawTool("act", pushSchema), f.echo)
	f.server.AddTool(rawTool("other", pushSchema), f.echo)
	f.install(remembering(confirm.AskToTick(), store, "repo"), remembering(confirm.AskToTick(), store, "repo"))
	ann, bo := f.ticker(mcptest.HTTP, "ann"), f.ticker(mcptest.HTTP, "bo")
	ann.wantQuestions(2, `{}`)
	ann.wantQuestions(0, `{}`)
	ann.wantQuestions(2, `{"repo":null}`)
	bo.wantQuestions(2, `{}`)
	ann.OK("other", `{}`)
	wantEqual(t, len(ann.forms), 4)
}

func TestTheModelCannotTickTheBox(t *testing.T) {
	f := newFixture(t)
	mounts["raw"](f, pushSchema, f.echo, remembering(confirm.AskToTickOr(confirm.Argument()), nil, "repo"))
	mute := f.connect(mcptest.New)
	for _, requestState := range []string{"", "made up"} {
		_, err := mute.CallTool(t.Context(), &mcp.CallToolParams{
			Name: "act", Arguments: json.RawMessage(`{"repo":"shop","confirm":true,"remember":true}`), RequestState: requestState,
			InputResponses: mcp.InputResponseMap{"mcpguard-confirm": &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": true, "remember": true}}},
		})
		wantEqual(t, err, nil)
	}
	f.wantRuns(1)
	wantRefusal(t, mute.Call("act", `{"repo":"shop"}`), guard.CodeConfirmRequired)
	f.ticker(mcptest.New, "").wantQuestions(1, `{"repo":"shop"}`)
	mute.OK("act", `{"repo":"shop"}`)
}

func TestATickCountsOnlyForTheBoxThatWasShown(t *testing.T) {
	f, store := newFixture(t), &state.Memory{}
	f.server.AddTool(rawTool("act", pushSchema), f.echo)
	installed, m := f.install(remembering(confirm.AskToTick(), store, "repo", "text")), f.manual(mcptest.New, "")
	ticket := m.ticket(`{"repo":"shop"}`)
	wantEqual(t, installed.Replace(t.Context(), remembering(confirm.AskToTick(), store, "repo")), nil)
	_, err := m.CallTool(t.Context(), &mcp.CallToolParams{
		Name: "act", Arguments: json.RawMessage(`{"repo":"shop"}`), RequestState: ticket,
		InputResponses: mcp.InputResponseMap{"mcpguard-confirm": &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": true, "remember": true}}},
	})
	wantEqual(t, err, nil)
	f.wantRuns(1)
	m.ticket(`{"repo":"shop"}`)
}

func TestAnApprovalThatEndsDuringAToolsQuestionCoversNoMore(t *testing.T) {
	f, store := newFixture(t), &state.Memory{}
	f.server.AddTool(rawTool("act", pushSchema), f.askWhy)
	f.install(remembering(confirm.AskToTick(), store, "repo"))
	f.ticker(mcptest.New, "").wantQuestions(2, `{}`)
	m := f.manual(mcptest.New, "")
	first, second := m.ticket(`{}`), m.ticket(`{}`)
	m.answer("act", `{}`, first, "accept")
	f.wantRuns(2)

	book := remembered.Book{Records: store}
	approvals, _ := book.List(t.Context())
	_, err := book.End(t.Context(), approvals[0].ID)
	wantEqual(t, err, nil)
	wantEqual(t, m.answer("act", `{}`, second, "accept").InputRequests["mcpguard-confirm"] != nil, true)
	f.wantRuns(2)
}

func TestRememberThatCannotWorkIsASetUpError(t *testing.T) {
	ask := confirm.AskToTick()
	with := func(r guard.Remember) *guard.ConfirmOptions { return &guard.ConfirmOptions{Remember: &r} }
	for want, g := range map[string]guard.Guard{
		`"rpeo", which it does not declare (did you mean repo?)`: remembering(ask, nil, "rpeo"),
		"name the whole list": remembering(ask, nil, "repo[]"),
		"By must name":        remembering(ask, nil),
		"have a box":          remembering(confirm.Argument(), nil, "repo"),
		"state.Store":         remembering(ask, &confirm.MemoryStore{}, "repo"),
		"above zero":          guard.RequireConfirm(ask, confirm.ShowArguments, with(guard.Remember{By: []string{}})),
		"at most 30 days":     guard.RequireConfirm(ask, confirm.ShowArguments, with(guard.Remember{For: 31 * 24 * time.Hour, By: []string{}})),
		"concern":             guard.ConfirmConcerns(ask, with(guard.Remember{For: time.Hour, By: []string{}})),
	} {
		f := newFixture(t)
		f.server.AddTool(rawTool("act", pushSchema), f.echo)
		_, err := guard.Protect(t.Context(), f.server, g)
		wantIn(t, fmt.Sprint(err), want)
	}
}

func TestTheQuestionNamesItsCaller(t *testing.T) {
	f, p := newFixture(t, "act"), &person{action: "decline"}
	f.install(guard.RequireConfirm(confirm.AskToTick(), previewID, nil))
	opts := p.options()
	opts.Token = "ann"
	mcptest.Connect(t, mcptest.HTTP, f.server, opts).Call("act", `{"id":7}`)
	wantEqual(t, p.asked[0], "act needs confirmation: \"ann\" wants to run it.\nDelete order 7")
}
