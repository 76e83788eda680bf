package guardtest_test

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/guardtest"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// A witness records the failure of an assertion in place of the test.
type witness struct {
	testing.TB
	failure string
}

func (w *witness) Fatalf(format string, args ...any) {
	w.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func (w *witness) wantFailure(want string, assert func()) {
	w.Helper()
	w.failure = ""
	done := make(chan struct{})
	go func() {
		defer close(done)
		assert()
	}()
	<-done
	if !strings.Contains(w.failure, want) {
		w.Errorf("got the failure %q, want one that says %q", w.failure, want)
	}
}

func eachClient(t *testing.T, test func(*testing.T, *guardtest.Options)) {
	for _, protocol := range []string{"2025-06-18", guardtest.OldProtocol, guardtest.NewProtocol} {
		for _, id := range []string{"", "urn:user:1"} {
			t.Run(protocol+"/"+id, func(t *testing.T) {
				test(t, &guardtest.Options{Protocol: protocol, Caller: guardtest.Caller{ID: id}, Person: guardtest.Accept})
			})
		}
	}
}

func TestAssertionsHoldOnAHardenedServer(t *testing.T) {
	eachClient(t, func(t *testing.T, opts *guardtest.Options) {
		b := newBank()
		install(t, b.server, listed(), validated(), confirmed(confirm.AskToTickOr(confirm.Argument()), nil))
		client := guardtest.Connect(t, b.server, opts)
		if got := client.Session.InitializeResult().ProtocolVersion; got != opts.Protocol {
			t.Errorf("protocol %s", got)
		}
		guardtest.WantUnchanged(t, b.snapshot, func() {
			client.WantHidden("close_bank")
			if r := client.WantRefused("pay", `{"id":"7"}`, guard.CodeInvalidArguments); r.Guard != "ValidateInput" {
				t.Errorf("refused by %s", r.Guard)
			}
			for _, c := range []*guardtest.Client{client, guardtest.Connect(t, b.server, nil)} {
				if preview := c.WantConfirmation("pay", `{"id":7}`); !strings.Contains(preview, `id: "7"`) {
					t.Errorf("preview %q", preview)
				}
			}
			opts.Person = guardtest.Decline
			if !guardtest.Connect(t, b.server, opts).Call("pay", `{"id":7}`).IsError {
				t.Error("a declined call succeeded")
			}
		})
		if got := client.WantOK("pay", `{"id":7}`); got != "paid" || b.payments.Load() != 1 {
			t.Errorf("got %q after %d payments", got, b.payments.Load())
		}
	})
}

func TestAssertionsFailOnAnUnguardedServer(t *testing.T) {
	eachClient(t, func(t *testing.T, opts *guardtest.Options) {
		b, w := newBank(), &witness{TB: t}
		addTool(b.server, "panics", idSchema, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) { panic("boom") })
		client := guardtest.Connect(w, b.server, opts)
		w.wantFailure("guard.Allowlist", func() { client.WantHidden("close_bank") })
		w.wantFailure("guard.RequireConfirm", func() { client.WantConfirmation("pay", `{"id":7}`) })
		w.wantFailure(`want a refusal with the code "invalid_arguments"`, func() { client.WantRefused("pay", `{}`, guard.CodeInvalidArguments) })
		w.wantFailure("want a refusal", func() { client.WantRefused("pay", `{}`, "") })
		w.wantFailure("panic: boom", func() { client.Call("panics", `{}`) })
		w.wantFailure("unknown tool", func() { client.WantOK("absent", `{}`) })
		w.wantFailure("the data changed: [3] became [4]", func() {
			guardtest.WantUnchanged(w, b.snapshot, func() { client.WantOK("pay", `{}`) })
		})
	})
}

func TestAnotherRefusalDoesNotSatisfyAnAssertion(t *testing.T) {
	b, w := newBank(), &witness{TB: t}
	install(t, b.server, hardened()...)
	client := guardtest.Connect(w, b.server, nil)
	w.wantFailure("refused as invalid_arguments", func() { client.WantRefused("pay", `{}`, guard.CodeRateLimited) })
	w.wantFailure("refused as invalid_arguments", func() { client.WantOK("pay", `{}`) })
	w.wantFailure("only a client with a Person", func() { client.WantConfirmation("pay", `{"id":7}`) })
}

func TestCallerReachesTheServer(t *testing.T) {
	server := mcptest.NewServer(nil)
	addTool(server, "who", `{"type":"object"}`, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if token := req.Extra.TokenInfo; token != nil {
			return say(fmt.Sprint(token.UserID, token.Scopes, token.Extra)), nil
		}
		return say(req.Extra.Header.Get("Authorization")), nil
	})
	for want, caller := range map[string]guardtest.Caller{
		"urn:a[orders:read] map[tenant:1]": {ID: "urn:a", Scopes: []string{"orders:read"}, Extra: map[string]any{"tenant": 1}},
		"Basic YQ==":                       {Header: http.Header{"authorization": {"Basic YQ=="}}},
	} {
		if got := guardtest.Connect(t, server, &guardtest.Options{Caller: caller}).WantOK("who", `{}`); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
