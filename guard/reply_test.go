package guard_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/allowlist"
	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func censor(text string) string { return strings.ReplaceAll(text, "SECRET", "censored") }

var censoring = guard.Results("censor", func(_ context.Context, _ *guard.Call, reply *guard.Reply) error { return reply.EditText(censor) })

type selfEncoding struct{}

func (selfEncoding) MarshalJSON() ([]byte, error) { return []byte(`["SECRET"]`), nil }

func TestEditTextReachesAllText(t *testing.T) {
	const s = "SECRET"
	meta := mcp.Meta{s: s, "deep": map[string]any{"a": []any{s}}}
	contents := []*mcp.ResourceContents{{URI: "db:" + s, MIMEType: s, Text: s, Meta: meta}, {Blob: []byte(s)}}
	blocks := []mcp.Content{
		&mcp.TextContent{Text: s, Meta: meta}, &mcp.ImageContent{Data: []byte("<svg>" + s)}, nil,
		&mcp.ResourceLink{URI: s, Name: s, Title: s, Description: s, Icons: []mcp.Icon{{Source: s}}},
		&mcp.EmbeddedResource{Resource: contents[0]}, &mcp.EmbeddedResource{Resource: contents[1]},
	}
	question := &mcp.ElicitParams{Message: s, URL: s, RequestedSchema: json.RawMessage(`{"title":"SECRET"}`)}
	for _, reply := range []guard.Reply{
		{Result: &mcp.CallToolResult{Meta: meta, Content: blocks, StructuredContent: json.RawMessage(`{"SEC\u0052ET":"\"SECRET\\"}`)}},
		{Result: &mcp.CallToolResult{StructuredContent: struct{ A selfEncoding }{}, InputRequests: mcp.InputRequestMap{"q": question}}},
		{Result: &mcp.ReadResourceResult{Contents: contents}},
		{Result: &mcp.GetPromptResult{Description: s, Messages: []*mcp.PromptMessage{{Content: blocks[0]}}}},
		{Error: &jsonrpc.Error{Message: s, Data: json.RawMessage(`"SECRET"`)}},
		{Notification: &mcp.ProgressNotificationParams{Message: s}},
		{Question: question},
	} {
		original := reply
		was, _ := json.Marshal(original)
		wantEqual(t, reply.EditText(func(text string) string { return text }), nil)
		wantEqual(t, reply, original)

		wantEqual(t, reply.EditText(censor), nil)
		is, err := json.Marshal(reply)
		for _, form := range []string{"SEC", "U0VDUkVU", "PHN2Zz5TRUNSRVQ"} {
			if err != nil || strings.Contains(string(is), form) {
				t.Errorf("%s is left in %s (%v)", form, is, err)
			}
		}
		still, _ := json.Marshal(original)
		wantEqual(t, string(still), string(was))
	}
}

func TestEditTextKeepsWhatIsNotText(t *testing.T) {
	reply := guard.Reply{Result: &mcp.CallToolResult{
		RequestState: "SECRET", Content: []mcp.Content{&mcp.ImageContent{Data: []byte("\xffSECRET")}},
		StructuredContent: json.RawMessage(`{"id": 9007199254740993, "pin": 1234, "a": "SECRET"}`),
	}}
	wantEqual(t, reply.EditText(strings.NewReplacer("SECRET", "x", "1234", "y").Replace), nil)
	result := reply.Result.(*mcp.CallToolResult)
	wantEqual(t, string(result.StructuredContent.(json.RawMessage)), `{"id": 9007199254740993, "pin": "y", "a": "x"}`)
	wantEqual(t, result.RequestState+string(result.Content[0].(*mcp.ImageContent).Data), "SECRET\xffSECRET")

	for _, unusable := range []*mcp.CallToolResult{
		{StructuredContent: json.RawMessage(`{"SECRET":1,"censored":2}`)}, {Meta: mcp.Meta{"SECRET": 1, "censored": 2}}, {StructuredContent: json.RawMessage(`"SECRET`)},
	} {
		reply := guard.Reply{Result: unusable}
		wantEqual(t, reply.EditText(censor) != nil && reply.Result == mcp.Result(unusable), true)
	}
}

func TestResultGuardsSeeEveryEnding(t *testing.T) {
	for _, link := range generations {
		eachMount(t, func(t *testing.T, f *fixture, mount mount) {
			var reply error
			mount(f, `{"type":"object"}`, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				if reply == nil && req.Params.RequestState == "" {
					return &mcp.CallToolResult{RequestState: "own", InputRequests: mcp.InputRequestMap{"why": &mcp.ElicitParams{Message: "SECRET?"}}}, nil
				}
				return textResult("SECRET"), reply
			}, censoring)
			p := &person{action: "accept"}
			client := f.connectAs(link, p)
			for _, reply = range []error{nil, errors.New("SECRET"), &jsonrpc.Error{Code: 1, Message: "SECRET"}, &guard.Refusal{Message: "SECRET"}, errors.Join(errors.New("SECRET"), &guard.Failure{Message: "SECRET"})} {
				result, err := client.Try("act", `{}`)
				sent, _ := json.Marshal([]any{result, errors.Unwrap(err)})
				if strings.Contains(string(sent), "SECRET") || !strings.Contains(string(sent), "censored") {
					t.Errorf("%v: sent %s", reply, sent)
				}
			}
			wantEqual(t, strings.Join(p.asked, ""), "censored?")
		})
	}
}

func TestResultGuardWithholds(t *testing.T) {
	var refused []bool
	watching := guard.Results("watch", func(_ context.Context, _ *guard.Call, reply *guard.Reply) error {
		refused = append(refused, reply.Refused)
		return nil
	})
	for name, judge := range map[string]func(*guard.Reply) error{
		"error":   func(*guard.Reply) error { return errors.New("no") },
		"panic":   func(*guard.Reply) error { panic("no") },
		"emptied": func(reply *guard.Reply) error { reply.Result = nil; return nil },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, "act", "shadowed", "hidden", "refused")
			refused = nil
			g := guard.Results("mine", func(_ context.Context, _ *guard.Call, reply *guard.Reply) error { return judge(reply) })
			f.install(guard.Allowlist(allowlist.Of("act", "shadowed", "refused")), guard.ForTools([]string{"act", "hidden"}, g),
				guard.For("shadowed", guard.UnsafeShadow(g, censoring)), guard.For("refused", refuseAll("no")), watching)
			client := f.connect(mcptest.New)
			result := client.Call("act", `{"a":"SECRET"}`)
			wantFailure(t, result, guard.CodeInternalError)
			wantEqual(t, strings.Contains(mcptest.Text(result), "SECRET"), false)
			wantIn(t, client.OK("shadowed", `{"a":"SECRET"}`), "SECRET")
			client.Unknown("hidden")
			client.Call("refused", `{}`)
			got, _ := json.Marshal(refused)
			wantEqual(t, string(got), "[false,false,true]")
		})
	}
}

func TestResultGuardWithholdsAHandlersRefusal(t *testing.T) {
	eachMount(t, func(t *testing.T, f *fixture, mount mount) {
		mount(f, `{"type":"object"}`, failWith(&guard.Refusal{Message: "SECRET"}),
			guard.Results("mine", func(context.Context, *guard.Call, *guard.Reply) error { return errors.New("no") }))
		wantRefusal(t, f.connect(mcptest.New).Call("act", `{}`), guard.CodeGuardError)
	})
}

func TestResultGuardsLeaveAGuardsQuestionAlone(t *testing.T) {
	for _, link := range generations {
		f, p := newFixture(t, "act"), &person{action: "accept"}
		f.install(censoring, guard.RequireConfirm(confirm.AskToTick(), confirm.ShowArguments, nil))
		wantEqual(t, f.connectAs(link, p).OK("act", `{"a":"SECRET"}`), `{"a":"censored"}`)
		wantIn(t, p.asked[0], "SECRET")
	}
}

func TestResultGuardsSeeNotifications(t *testing.T) {
	f := newFixture(t)
	f.server.AddTool(rawTool("act", `{"type":"object"}`), func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		progress := func(ctx context.Context, message string) error {
			return req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: "SECRET token", Message: message})
		}
		return textResult("done"), errors.Join(progress(ctx, "withhold"), progress(ctx, "1 SECRET"), progress(context.Background(), "2 SECRET"),
			req.Session.Log(ctx, &mcp.LoggingMessageParams{Level: "error", Data: map[string]string{"3": "SECRET"}})) //nolint:staticcheck // deprecated, but servers still log
	})
	f.install(censoring, guard.Results("mine", func(_ context.Context, _ *guard.Call, reply *guard.Reply) error {
		if p, ok := reply.Notification.(*mcp.ProgressNotificationParams); ok && p.Message == "withhold" {
			return errors.New("no")
		}
		return nil
	}))
	heard := make(chan any, 4)
	//nolint:staticcheck // deprecated, but servers still log
	client := mcptest.Connect(t, mcptest.Old, f.server, &mcptest.Options{ClientOptions: mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, req *mcp.ProgressNotificationClientRequest) {
			heard <- []any{req.Params.ProgressToken, req.Params.Message}
		},
		LoggingMessageHandler: func(_ context.Context, req *mcp.LoggingMessageRequest) { heard <- req.Params.Data },
	}})
	wantEqual(t, client.SetLoggingLevel(t.Context(), &mcp.SetLoggingLevelParams{Level: "debug"}), nil) //nolint:staticcheck // as above
	client.OK("act", `{}`)
	got, _ := json.Marshal([]any{<-heard, <-heard, <-heard})
	wantEqual(t, string(got), `[["SECRET token","1 censored"],["SECRET token","2 censored"],{"3":"censored"}]`)
}

func TestNotificationsAreJudgedByTheGuardsThatTheRoundBeganUnder(t *testing.T) {
	f := newFixture(t)
	installed := f.install(censoring)
	f.server.AddTool(rawTool("act", `{"type":"object"}`), func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		replaced := installed.Replace(ctx, guard.Allowlist(allowlist.Of()))
		return textResult("SECRET"), errors.Join(replaced, req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: 1, Message: "SECRET"}))
	})
	heard := make(chan string, 1)
	client := mcptest.Connect(t, mcptest.Old, f.server, &mcptest.Options{ClientOptions: mcp.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, req *mcp.ProgressNotificationClientRequest) { heard <- req.Params.Message },
	}})
	wantEqual(t, client.OK("act", `{}`), "censored")
	wantEqual(t, <-heard, "censored")
}
