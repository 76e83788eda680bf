package otelguard_test

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/allowlist"
	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/guard/policy"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// askable returns a client whose user accepts everything, and a count of the questions.
func (f *fixture) askable(link mcptest.Link) (*mcptest.Client, *atomic.Int64) {
	questions := new(atomic.Int64)
	return mcptest.Connect(f.t, link, f.server, &mcptest.Options{ClientOptions: mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			questions.Add(1)
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": true}}, nil
		},
	}}), questions
}

func TestEachShadowedGuardShowsInLogAndMetrics(t *testing.T) {
	reading := policy.Policy{
		Tools:  map[string]policy.Tool{"act": {Capability: "db", Operation: policy.Read, Resources: []string{"db:{do}"}}},
		Grants: []policy.Grant{{Capabilities: []string{"db"}, Operations: []policy.Operation{policy.Read}, Resources: []string{"db:open"}}},
	}
	for _, link := range []mcptest.Link{mcptest.Old, mcptest.HTTP} {
		for _, c := range []struct {
			guard           guard.Guard
			name, arguments string
			code            guard.Code
			refusals        int // of the two calls
		}{
			{guard.Allowlist(allowlist.Of()), "Allowlist", `{"do":"open"}`, guard.CodeUnknownTool, 2},
			{guard.ValidateInput(nil), "ValidateInput", `{}`, guard.CodeInvalidArguments, 1},
			{guard.RateLimit(guard.Per(1, time.Hour), nil), "RateLimit", `{"do":"open"}`, guard.CodeRateLimited, 1},
			{guard.Authorize(reading), "Authorize", `{"do":"closed"}`, guard.CodeResourceDenied, 1},
			{guard.Authorize(policy.Policy{}), "Authorize", `{"do":"open"}`, guard.CodeUnknownTool, 2},
		} {
			t.Run(fmt.Sprint(link.Protocol, " ", c.name, " ", c.code), func(t *testing.T) {
				f, log := newFixture(t), new(lastRecord)
				f.install(guard.Audit(log, nil), guard.UnsafeShadow(c.guard))
				client, questions := f.askable(link)
				wantEqual(t, client.Names(), "act")
				client.OK("act", `{"do":"open"}`)
				wantEqual(t, client.OK("act", c.arguments), f.lastSpan().SpanContext().SpanID().String()) // from the handler

				r := log.Load()
				wantEqual(t, fmt.Sprintln(r.Phase, r.Rejected, r.Shadowed), fmt.Sprintf("end false [{%s %s}]\n", c.code, c.name))
				labels := fmt.Sprintf("mcpguard.code=%s,mcpguard.guard=%s,mcpguard.shadow=true", c.code, c.name)
				f.wantSeries("mcpguard.refusals", fmt.Sprint("gen_ai.tool.name=act,", labels, " ", c.refusals))
				f.wantSeries("mcpguard.calls", "gen_ai.tool.name=act,mcpguard.outcome=ok 2")
				wantEqual(t, questions.Load(), 0)
			})
		}
	}
}

type lastRecord struct{ atomic.Pointer[audit.Record] }

func (l *lastRecord) Write(_ context.Context, record audit.Record) error {
	l.Store(&record)
	return nil
}

func TestShadowedConfirmationAsksNobody(t *testing.T) {
	for _, link := range []mcptest.Link{mcptest.Old, mcptest.New} {
		f := newFixture(t)
		_, err := guard.Install(f.server, guard.Configure(guard.Options{Logger: slog.New(slog.DiscardHandler)}),
			guard.UnsafeShadow(guard.RequireConfirm(confirm.AskToTick(), confirm.ShowArguments, nil)))
		wantEqual(t, err != nil, true)
		client, questions := f.askable(link)
		wantEqual(t, guard.RefusalOf(client.Call("act", `{}`)).Code, guard.CodeGuardError)
		wantEqual(t, questions.Load(), 0)
	}
}
