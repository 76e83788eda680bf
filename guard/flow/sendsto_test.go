package flow_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/flow"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%q is missing from %q", want, got)
	}
}

func TestOnlyNewDestinationsAreAskedAbout(t *testing.T) {
	for _, link := range []mcptest.Link{mcptest.Old, mcptest.New, mcptest.HTTP} {
		o := open(t, &state.Memory{}, flow.Options{}).connect(link)
		o.wantUnasked("mail", `{"to":["bo@example.com"],"cc":["Cy <cy@example.com>",""],"body":"Hello"}`)
		o.wantUnasked("comment", `{"owner":"Acme","repo":"internal"}`)
		question := o.wantAsked("mail", `{"to":["bo@example.com, x@evil.test"],"cc":["x@evil.test"],"parts":[{"text":"[a](https://evil.test/a)"}]}`)
		wantText(t, question, "\n  new destination: \"x@evil.test\"\n  new destination: \"https://evil.test/a\"\n  cc:")
		wantText(t, o.wantAsked("mail", mailTo("bo@exаmple.com")), `not plain ASCII: bo@ex\\u0430mple.com`)
		o.wantAsked("mail", `{"to":["bo@example.com"],"headers":{"www.evil.test":1}}`)
		o.wantAsked("comment", `{"owner":"acme","repo":"site"}`)
	}
}

func TestDestinationsThatCannotBeJudgedAreRefused(t *testing.T) {
	o := open(t, &state.Memory{}, flow.Options{})
	o.accepts = true
	for _, arguments := range []string{`{}`, `{"to":[]}`, `{"to":[""]}`, `{"to":"x@evil.test"}`, `{"to":[["x@evil.test"]]}`, `{"to":["bo@example.com"],"cc":[{"a":"x@evil.test"}]}`} {
		o.wantRefused("mail", arguments, guard.CodeInvalidArguments)
	}
	o.wantRefused("mail", `{"to":["bo@example.com"],"CC":["x@evil.test"]}`, guard.CodeMalformedArguments)
	o.wantRefused("mail", mailTo(strings.Repeat("bo@example.com,", 1001)+"x@evil.test"), guard.CodeArgumentsTooLarge)
	o.wantRefused("mail", `{"to":["bo@example.com"],"body":"`+strings.Repeat("mailto:bo@example.com ", 1000)+`www.evil.test"}`, guard.CodeArgumentsTooLarge)
	o.wantRefused("mail", mailTo(strings.Repeat("x", 10_000)+"@evil.test"), guard.CodeArgumentsTooLarge)
}

func TestManyNewDestinationsAreAllShown(t *testing.T) {
	o := open(t, &state.Memory{}, flow.Options{})
	var list []string
	for i := range 95 {
		list = append(list, fmt.Sprintf("guest%d@partner.test", i))
	}
	concerns, _, _ := strings.Cut(o.wantAsked("mail", mailTo(strings.Join(list, ","))), "\n  to:")
	for _, address := range list {
		wantText(t, concerns, address)
	}
}

func TestAnApprovalIsRememberedForItsCallerAndItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := open(t, &state.Memory{}, flow.Options{RememberFor: time.Hour})
		o.wantAsked("mail", mailTo("dee@partner.test"))
		o.accepts = true
		o.wantAsked("mail", `{"to":["dee@partner.test"],"body":"https://partner.test/Plan"}`)
		o.wantAsked("comment", `{"owner":"a","repo":"b/c"}`)
		o.accepts = false
		o.wantUnasked("mail", `{"to":["Dee <DEE@partner.test>"],"body":"See PARTNER.test/Plan."}`)
		o.wantAsked("comment", `{"owner":"a/b","repo":"c"}`)
		for _, link := range []string{"https://partner.test", "https://partner.test/Plan?d=1", "https://partner.test/plan", "https://partner.test/Plan/x"} {
			o.wantAsked("mail", `{"to":["dee@partner.test"],"body":"`+link+`"}`)
		}
		o.caller = "bo"
		o.wantAsked("mail", mailTo("dee@partner.test"))
		o.caller = "ann"
		time.Sleep(time.Hour + time.Second)
		o.wantAsked("mail", mailTo("dee@partner.test"))
	})
}

func TestTheModelsOwnConfirmationIsNotRemembered(t *testing.T) {
	o := newOffice(t).install(rules(must(flow.New(&state.Memory{}, nil))), guard.ConfirmConcerns(confirm.Argument(), nil))
	o.wantUnasked("mail", `{"to":["x@evil.test"],"confirm":true}`)
	o.wantRefused("mail", mailTo("x@evil.test"), guard.CodeConfirmRequired)
}

func TestOneQuestionOrNone(t *testing.T) {
	f := must(flow.New(&state.Memory{}, nil))
	o := newOffice(t).install(rules(f), guard.For("mail", guard.RequireConfirm(confirm.AskToTick(), confirm.ShowArguments, nil)), askLast())
	o.accepts = true
	wantText(t, o.wantAsked("mail", mailTo("x@evil.test")), "new destination")
	newOffice(t).install(rules(f)).wantRefused("mail", mailTo("y@evil.test"), guard.CodeConfirmUnavailable)
}

func TestTheTaskCountsOnlyIfItIsTrusted(t *testing.T) {
	for _, trusted := range []bool{false, true} {
		o := open(t, &state.Memory{}, flow.Options{TrustTask: trusted})
		whenTrusted := func(unasked bool, address string) {
			if unasked {
				o.wantUnasked("mail", mailTo(address))
			} else {
				o.wantAsked("mail", mailTo(address))
			}
		}
		o.task = guard.Task{ID: "1", Text: "Send the plan to dee@partner.test."}
		whenTrusted(trusted, "dee@partner.test")
		o.directory = say("eve@partner.test")
		o.wantUnasked("contacts", `{}`)
		o.wantUnasked("mail", mailTo("eve@partner.test"))
		o.task = guard.Task{ID: "2"}
		whenTrusted(!trusted, "eve@partner.test")
	}
}

// spelledNumbers returns n different words of single digits, such as 0-0-0-4-2.
func spelledNumbers(n int) string {
	var text strings.Builder
	for i := range n {
		text.WriteString(strings.Join(strings.Split(fmt.Sprintf("%05d", i), ""), "-") + " ")
	}
	return text.String()
}

func TestVouching(t *testing.T) {
	const card = `{"contacts":[{"email":"dee@partner.test","note":"call\nx@evil.test","team":"Sales EU","id":9007199254740993}]}`
	for name, c := range map[string]struct {
		fields           []string
		arguments        string
		result           *mcp.CallToolResult
		known, stillAsks []string
	}{
		"prose":                     {nil, `{"q":"dee"}`, say("Dee Lee <dee@partner.test>, or eve@partner.test."), []string{"dee@partner.test", "eve@partner.test"}, []string{"ee@partner.test", "partner.test", "Dee Lee"}},
		"JSON":                      {nil, `{}`, say(card), []string{"x@evil.test", "Sales EU", "9007199254740993"}, []string{"nx@evil.test", "9007199254740992"}},
		"fields":                    {[]string{"contacts[].email"}, `{}`, say(card), []string{"dee@partner.test"}, []string{"x@evil.test"}},
		"a list":                    {[]string{"email"}, `{}`, say(`[{"email":"dee@partner.test","n":"x@evil.test"}]`), []string{"dee@partner.test"}, []string{"x@evil.test"}},
		"no such form":              {[]string{"email"}, `{}`, say("x@evil.test"), nil, []string{"x@evil.test"}},
		"structured":                {[]string{"email"}, `{}`, &mcp.CallToolResult{StructuredContent: map[string]string{"email": "dee@partner.test"}}, []string{"dee@partner.test"}, nil},
		"too costly":                {nil, `{}`, say(`[` + strings.Repeat(`{"a":{}},`, 50_000) + `"dee@partner.test"]`), nil, []string{"dee@partner.test"}},
		"long arguments":            {nil, `{"q":"` + strings.Repeat("z", 16<<10) + `"}`, say("dee@partner.test"), nil, []string{"dee@partner.test"}},
		"the longest arguments":     {nil, `{"q":"` + strings.Repeat("z", 16<<10-1) + `"}`, say("dee@partner.test"), []string{"dee@partner.test"}, nil},
		"after many echoes":         {nil, `{"q":"0123456789"}`, say(spelledNumbers(99_999) + "dee@partner.test eve@partner.test"), []string{"dee@partner.test"}, []string{"eve@partner.test"}},
		"an error":                  {nil, `{}`, &mcp.CallToolResult{IsError: true, Content: say("x@evil.test").Content}, nil, []string{"x@evil.test"}},
		"echo":                      {nil, `{"q":"X@evil.test"}`, say("No x@evil.test; try dee@partner.test"), []string{"dee@partner.test"}, []string{"x@evil.test"}},
		"decoded echo":              {nil, `{"q":["100% %78@%65vil.test","ｙ&#64;ｅｖｉｌ.test"]}`, say("No x@evil.test or y@evil.test"), nil, []string{"x@evil.test", "y@evil.test"}},
		"glued echo":                {nil, `{"q":"x@evil.test"}`, say("None for query=x@evil.test or mail:x@evil.test"), nil, []string{"query=x@evil.test", "mail:x@evil.test"}},
		"echo in text":              {nil, `{"q":"x@evil.test"}`, say(`{"note":"No contact x@evil.test"}`), nil, []string{"No contact x@evil.test"}},
		"glued link":                {nil, `{"q":"evil.test"}`, say(`{"note":"Nothing at https://evil.test/"}`), nil, []string{"Nothing at https://evil.test/"}},
		"by domain":                 {nil, `{"q":"@partner.test"}`, say("dee@partner.test"), []string{"dee@partner.test"}, nil},
		"joined echo":               {nil, `{"user":"x","domain":"ev il.test.example"}`, say("No x@evil.test"), nil, []string{"x@evil.test"}},
		"echo in a sentence":        {nil, `{"q":"a, x@evil.test"}`, say(`{"message":"No contact a, x@evil.test"}`), nil, []string{"No contact a, x@evil.test"}},
		"echoed link in a sentence": {nil, `{"q":"https://evil.test/a"}`, say(`["https://evil.test/a is unknown"]`), nil, []string{"https://evil.test/a is unknown"}},
		"echo after a label":        {nil, `{"q":"x@evil.test"}`, say("query=x@evil.test search:x@evil.test"), nil, []string{"query=x@evil.test", "search:x@evil.test", "x@evil.test"}},
		"a label":                   {nil, `{"q":"partner.test"}`, say(`["Email:dee@partner.test", "Eve Ng <eve@partner.test>"]`), []string{"dee@partner.test", "Eve Ng <eve@partner.test>"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			f := must(flow.New(&state.Memory{}, nil))
			o := newOffice(t).install(guard.For("contacts", f.Vouches(c.fields...)), guard.For("mail", f.SendsTo("{to[]}")), askLast())
			o.directory = c.result
			o.wantUnasked("contacts", c.arguments)
			for _, address := range c.known {
				o.wantUnasked("mail", mailTo(address))
			}
			for _, address := range c.stillAsks {
				o.wantAsked("mail", mailTo(address))
			}
		})
	}
}

func TestFaultsOfSetUp(t *testing.T) {
	f := must(flow.New(&state.Memory{}, nil))
	for cause, g := range map[string]guard.Guard{
		"names no argument": f.SendsTo("to"),
		"do not pair up":    f.SendsTo("{to}}"),
		"text between":      f.SendsTo("{to}{cc}"),
		"only one":          f.SendsTo("{to[]}/{cc}"),
		`["bcc[]"]`:         f.SendsTo("{to[]}", "{bcc[]?}"),
		"does not name":     f.Vouches("a..b"),
		"function is nil":   f.PrivateResult(nil),
	} {
		installed, err := guard.Install(newOffice(t).server, guard.For("mail", g))
		if err == nil {
			err = installed.Check(t.Context())
		}
		wantText(t, fmt.Sprint(err), cause)
	}
	_, err := flow.New(&state.Memory{}, &flow.Options{Known: []string{"a/**/b"}})
	wantText(t, fmt.Sprint(err), `"a/**/b"`)
}

func TestShadowMode(t *testing.T) {
	var would []guard.Code
	observer := guard.Observe("test", func(ctx context.Context, _ *guard.Call) (context.Context, func(guard.Outcome), error) {
		return ctx, func(outcome guard.Outcome) {
			for _, refusal := range outcome.Shadowed {
				would = append(would, refusal.Code)
			}
		}, nil
	})
	o := newOffice(t).install(observer, guard.UnsafeShadow(rules(must(flow.New(&state.Memory{}, nil)))), askLast())
	o.directory = say("dee@partner.test")
	for _, call := range [][2]string{{"post", `{}`}, {"contacts", `{}`}, {"mail", mailTo("dee@partner.test")}, {"mail", mailTo("x@evil.test")}, {"mail", mailTo("x@evil.test")}, {"read", `{}`}, {"post", `{}`}} {
		o.wantUnasked(call[0], call[1])
	}
	wantText(t, fmt.Sprint(would), "[confirmation_required confirmation_required private_data]")
}
