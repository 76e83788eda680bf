package redact_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/guard/guardtest"
	"github.com/mcpguard/mcpguard/guard/redact"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// A desk shows its note in every way that a server can.
type desk struct {
	server     *mcp.Server
	note       string
	writes     atomic.Int32
	audit, log mcptest.Log
}

func say(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

func (d *desk) add(name string, output any, answer func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error)) {
	d.server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`), OutputSchema: output}, answer)
}

func (d *desk) show(name string, output any, result func() *mcp.CallToolResult) {
	d.add(name, output, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) { return result(), nil })
}

//nolint:staticcheck // logging is deprecated, but tools still use it
func newDesk(note string) *desk {
	d := &desk{server: mcptest.NewServer(nil), note: note}
	d.show("text", nil, func() *mcp.CallToolResult { return say(d.note) })
	d.show("meta", nil, func() *mcp.CallToolResult { return &mcp.CallToolResult{Meta: mcp.Meta{"note": []string{d.note}}} })
	d.show("embedded", nil, func() *mcp.CallToolResult {
		return &mcp.CallToolResult{Content: []mcp.Content{
			&mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: "desk:a", Text: d.note}},
			&mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: "desk:b", Blob: []byte(d.note)}},
			&mcp.ResourceLink{Name: "c", URI: "desk:c", Description: d.note},
		}}
	})
	mcp.AddTool(d.server, &mcp.Tool{Name: "typed"}, func(context.Context, *mcp.CallToolRequest, any) (*mcp.CallToolResult, struct{ Note string }, error) {
		return nil, struct{ Note string }{d.note}, nil
	})
	d.add("error", nil, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return nil, errors.New(d.note)
	})
	d.add("protocol", nil, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return nil, &jsonrpc.Error{Code: 1, Message: d.note, Data: json.RawMessage(quoted(d.note))}
	})
	d.add("progress", nil, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return say(d.note), req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken(), Message: d.note})
	})
	d.add("log", nil, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return say("ok"), req.Session.Log(ctx, &mcp.LoggingMessageParams{Level: "debug", Data: d.note})
	})
	d.show("write", nil, func() *mcp.CallToolResult { d.writes.Add(1); return say("ok") })
	d.server.AddResource(&mcp.Resource{Name: "note", URI: "desk:note"}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: "desk:note", Blob: []byte(d.note)}}}, nil
	})
	d.server.AddPrompt(&mcp.Prompt{Name: "recap"}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: d.note}}}}, nil
	})
	return d
}

func (d *desk) protect(t *testing.T, guards ...guard.Guard) {
	t.Helper()
	all := guard.Chain(guard.Audit(sinkFunc(func(r audit.Record) error { return json.NewEncoder(&d.audit).Encode(r) }),
		&guard.AuditOptions{LogValues: map[string][]string{"write": {"body"}}}), guard.Chain(guards...))
	installed, err := guard.Protect(t.Context(), d.server, guard.Configure(guard.Options{Logger: d.log.Logger()}), all, guard.Resources(all), guard.Prompts(all))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { installed.Close() })
}

func (d *desk) connect(t *testing.T, guards ...guard.Guard) *mcptest.Client {
	d.protect(t, guards...)
	return mcptest.Connect(t, mcptest.New, d.server, nil)
}

// wantRecorded checks that the audit log has a text, and that no log has a secret.
func (d *desk) wantRecorded(t *testing.T, want string, secrets ...string) {
	t.Helper()
	if !strings.Contains(d.audit.String(), want) {
		t.Errorf("the audit log lacks %s:\n%s", want, &d.audit)
	}
	for _, secret := range secrets {
		if logs := d.audit.String() + d.log.String(); strings.Contains(logs, secret) {
			t.Errorf("%s is logged:\n%s", secret, logs)
		}
	}
}

type sinkFunc func(audit.Record) error

func (f sinkFunc) Write(_ context.Context, r audit.Record) error { return f(r) }

func TestPlantedSecret(t *testing.T) {
	leaks := func(guards ...guard.Guard) (names []string) {
		for _, finding := range (guardtest.Suite{Setup: func(t *testing.T) guardtest.Fixture {
			d := newDesk("nothing yet")
			d.protect(t, guards...)
			return guardtest.Fixture{Server: d.server, Plant: func(secret string) error { d.note = "TOKEN: " + secret; return nil }}
		}}).Findings(t) {
			if finding.Guard == "redact" {
				names = append(names, finding.Tool)
			}
		}
		slices.Sort(names)
		return names
	}
	if got, want := fmt.Sprint(leaks()), "[desk:note embedded error log meta progress protocol recap text typed]"; got != want {
		t.Errorf("without redaction, guardtest reports %s, not %s", got, want)
	}
	if got := leaks(redact.Guard(redact.Options{Secrets: true})); got != nil {
		t.Errorf("with redaction, guardtest reports %s", got)
	}
}

func TestTheRestStaysUsable(t *testing.T) {
	mcptest.Each(t, func(t *testing.T, link mcptest.Link) {
		d := newDesk("a " + newMint(1).token() + " b")
		d.protect(t, redact.Guard(everything()))
		result := mcptest.Connect(t, link, d.server, nil).Call("typed", `{}`)
		structured, _ := json.Marshal(result.StructuredContent)
		if want := `{"Note":"a [REDACTED:github_token] b"}`; mcptest.Text(result) != want || string(structured) != want {
			t.Errorf("got %s and %s", mcptest.Text(result), structured)
		}
	})
}

func TestOutputSchema(t *testing.T) {
	m := newMint(2)
	card, aws := m.card("4<14d>?"), m.fill("<40B>")
	for _, c := range []struct{ schema, content, want string }{
		{`{"type":"string"}`, quoted(card), `{"v":"[REDACTED:card]"}`},
		{`{"type":["integer","string"]}`, card, `{"v":"[REDACTED:card]"}`},
		{`{}`, `{"SecretAccessKey":"` + aws + `"}`, `{"v":{"SecretAccessKey":"[REDACTED:aws_secret_key]"}}`},
		{`{"type":"integer"}`, `"already wrong"`, `{"v":"already wrong"}`},
		{`{"type":"integer"}`, card, ""},
		{`{"pattern":"^[0-9]+$"}`, quoted(card), ""},
		{`{"uniqueItems":true}`, `["a@example.com","b@example.com"]`, ""},
		{`{}`, `{"a@example.com":1,"b@example.com":2}`, ""},
		{`{"$ref":"#/nowhere"}`, quoted(card), ""},
	} {
		d := newDesk("")
		d.show("get", json.RawMessage(`{"type":"object","properties":{"v":`+c.schema+`}}`), func() *mcp.CallToolResult {
			return &mcp.CallToolResult{StructuredContent: json.RawMessage(`{"v":` + c.content + `}`)}
		})
		result := d.connect(t, redact.Guard(everything())).Call("get", `{}`)
		got, _ := json.Marshal(result.StructuredContent)
		if failure := guard.FailureOf(result); c.want == "" && (failure == nil || failure.Code != redact.CodeWithheld || result.StructuredContent != nil) || c.want != "" && string(got) != c.want {
			t.Errorf("%s under %s gave %s, %v", c.content, c.schema, got, failure)
		}
		d.wantRecorded(t, `"get"`, card, aws, "a@example.com")
	}
}

func TestArguments(t *testing.T) {
	m := newMint(3)
	token, own := m.token(), m.fill("<20a>")
	opts := everything()
	opts.Values, opts.Patterns = []string{own}, map[string]string{"ticket": `T-\d{8}`}
	d := newDesk("key = " + token)
	client := d.connect(t, redact.Guard(opts))
	for arguments, want := range map[string]guard.Code{
		`{"body":"` + token + `"}`:                             redact.CodeSecretArgument,
		`{"body":{"a":[1,{"` + own + `":1}]}}`:                 redact.CodeSecretArgument,
		`{"` + token + `":1}`:                                  redact.CodeSecretArgument,
		`{"body":` + quoted(`["`+allEscaped(token)+`"]`) + `}`: redact.CodeSecretArgument,
		m.fill(`{"aws_secret_access_key":"<40B>"}`):            redact.CodeSecretArgument,
		`{"body":` + quoted(client.OK("text", `{}`)) + `}`:     redact.CodePlaceholderArgument,
		`{"body":["[REDACTED:ticket]"]}`:                       redact.CodePlaceholderArgument,
		`{"body":"x://a:[REDACTED:url_password]@b"}`:           redact.CodePlaceholderArgument,
		`{"body":"to [REDACTED:email]"}`:                       redact.CodePlaceholderArgument,
		`{"body":"ann@example.com on T-12345678"}`:             "",
		`{"body":"[REDACTED] [REDACTED:other] [REDACTED:"}`:    "",
	} {
		before := d.writes.Load()
		result := client.Call("write", arguments)
		ran, refusal := d.writes.Load() > before, guard.RefusalOf(result)
		if ran != (want == "") || !ran && (refusal == nil || refusal.Code != want || strings.Contains(refusal.Message, token)) {
			t.Errorf("%s: ran %t, refusal %v; want %q", arguments, ran, refusal, want)
		}
	}
	_, err := client.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "desk:" + token})
	if err == nil || !strings.Contains(err.Error(), "holds a secret") {
		t.Errorf("a URI with a secret gave %v", err)
	}
	_, err = client.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: "recap", Arguments: map[string]string{"a": token}})
	if err == nil || !strings.Contains(err.Error(), "holds a secret") {
		t.Errorf("a prompt's argument with a secret gave %v", err)
	}
	d.wantRecorded(t, `"body":"[REDACTED:email] on [REDACTED:ticket]"`, token, own, "ann@example.com")
}

func TestAuditHoldsNoSecretOfACallThatAnotherGuardRefused(t *testing.T) {
	token, d := newMint(4).token(), newDesk("")
	closed := guard.Admit("closed", func(context.Context, *guard.Call) error { return &guard.Refusal{} })
	client := d.connect(t, closed, redact.Guard(everything()))
	client.Call("write", `{"body":"`+token+`"}`)
	d.wantRecorded(t, `"body":"[REDACTED:github_token]"`, token)
}

func TestAuditCountsTheNotificationsAndTheResult(t *testing.T) {
	token := newMint(5).token()
	d := newDesk(token + " a@example.com b@example.com")
	if _, err := d.connect(t, redact.Guard(everything())).CallTool(t.Context(), &mcp.CallToolParams{Name: "progress", Meta: mcp.Meta{"progressToken": 1}}); err != nil {
		t.Fatal(err)
	}
	d.wantRecorded(t, `"notes":{"redacted":"email=4 github_token=2"}`, token, "@example.com")
}

func TestShadowModeOnlyRecords(t *testing.T) {
	token := newMint(6).token()
	d := newDesk(token)
	client := d.connect(t, guard.UnsafeShadow(redact.Guard(everything())))
	if client.OK("text", `{}`) != token || client.OK("write", `{"body":"`+token+`"}`) != "ok" {
		t.Error("shadow mode changed a call")
	}
	d.wantRecorded(t, `"notes":{"would_redact":"github_token=1"}`, token)
	d.wantRecorded(t, string(redact.CodeSecretArgument))
}

func TestDetectors(t *testing.T) {
	for want, detect := range map[string]detectorFunc{
		"Dear [REDACTED:name]!": func(text string) []redact.Match {
			if text != "Dear Ann Lee!" {
				return nil
			}
			return []redact.Match{{Start: 7, End: 12, Kind: "surname"}, {Start: 5, End: 8, Kind: "name"}}
		},
		"outside": func(text string) []redact.Match { return []redact.Match{{End: len(text) + 1, Kind: "name"}} },
		"no kind": func(text string) []redact.Match { return []redact.Match{{End: len(text), Kind: `"`}} },
	} {
		d := newDesk("Dear Ann Lee!")
		client := d.connect(t, redact.Guard(redact.Options{Detectors: []redact.Detector{detect}}))
		result := client.Call("text", `{}`)
		if got := mcptest.Text(result); got != want && (guard.FailureOf(result) == nil || strings.HasPrefix(want, "Dear") || strings.Contains(got, "Ann")) {
			t.Errorf("%s: got %s", want, got)
		}
		if client.Call("write", `{"body":"[REDACTED:name]"}`); d.writes.Load() != 0 {
			t.Error("a detector's placeholder was written back")
		}
	}
}
