package guard_test

import (
	"context"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func TestShadowedGuardThatFailsStopsNoCall(t *testing.T) {
	for name, broken := range map[string]guard.Guard{
		"RateLimit":     guard.RateLimit(failingLimiter{}, nil),
		"ValidateInput": guard.ValidateInput(nil), // cannot compile the schema
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.server.AddTool(rawTool("act", `{"type":"object","$schema":"urn:unknown"}`), f.echo)
			var outcomes []guard.Outcome
			if err := f.install(recorder(&outcomes), guard.UnsafeShadow(broken)).Check(t.Context()); err != nil {
				t.Fatal(err)
			}
			f.connect(mcptest.New).OK("act", `{}`)
			f.wantRuns(1)
			wantEqual(t, outcomes[0].Shadowed[0].Code, guard.CodeGuardError)
			wantIn(t, f.log.String(), "guard failed", "guard="+name)
		})
	}
}

func TestShadowedViewEditsNothing(t *testing.T) {
	f := newFixture(t, "act")
	f.install(guard.ValidateInput(nil), guard.UnsafeShadow(guard.View("narrow", func(context.Context, string, *mcp.Tool) (*mcp.Tool, error) {
		return rawTool("act", idSchema), nil
	})))
	f.connect(mcptest.New).OK("act", `{"other":1}`)
	f.wantRuns(1)
}
