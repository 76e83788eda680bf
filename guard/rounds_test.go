package guard_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// resumeLater ends its first round with state and no question.
func (f *fixture) resumeLater(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	if req.Params.RequestState != "halfway" {
		return &mcp.CallToolResult{RequestState: "halfway"}, nil
	}
	return f.echo(ctx, req)
}

func TestApprovalLastsThroughARoundWithoutAQuestion(t *testing.T) {
	const arguments = `{"id":1}`
	eachMount(t, func(t *testing.T, f *fixture, mount mount) {
		mount(f, idSchema, f.resumeLater, guard.RequireConfirm(confirm.AskToTick(), previewID, nil))
		m := f.manual(mcptest.New, "")
		paused := m.answer("act", arguments, m.ticket(arguments), "accept")
		resume := &mcp.CallToolParams{Name: "act", Arguments: json.RawMessage(arguments), RequestState: paused.RequestState}
		for _, spent := range []bool{false, true} {
			result, err := m.CallTool(t.Context(), resume)
			if err != nil || result.IsError != spent {
				t.Fatalf("with the ticket spent: %t, got %+v and %v", spent, result, err)
			}
			f.wantRuns(1)
		}

		user := &person{action: "accept"}
		mcptest.Connect(t, mcptest.Old, f.server, user.options()).OK("act", arguments)
		f.wantRuns(2)
		wantEqual(t, len(user.asked), 1)
	})
}

func TestAuditRecordsARoundWithoutAQuestionAsUnfinished(t *testing.T) {
	f, log := newFixture(t), newAuditFile(t)
	mounts["raw"](f, idSchema, f.resumeLater, guard.Audit(log, nil))
	wantEqual(t, f.manual(mcptest.New, "").Call("act", `{"id":1}`).NeedsInput(), true)
	log.want("start act", "end act input_required")
}

func TestStateDoesNotCarryContentPastMaxOutput(t *testing.T) {
	for _, result := range []*mcp.CallToolResult{
		{RequestState: "halfway", Content: textResult("SECRET").Content},
		{RequestState: "halfway", StructuredContent: map[string]string{"a": "SECRET"}},
	} {
		f := newFixture(t)
		mounts["Tool"](f, idSchema, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) { return result, nil }, guard.MaxOutput(10))
		wantFailure(t, f.manual(mcptest.New, "").Call("act", `{"id":1}`), guard.CodeOutputTooLarge)
	}
}

func TestMaxOutputLetsAnUnfinishedRoundPass(t *testing.T) {
	f := newFixture(t)
	mounts["raw"](f, idSchema, f.resumeLater, guard.MaxOutput(10))
	wantEqual(t, f.manual(mcptest.New, "").Call("act", `{"id":1}`).RequestState, "halfway")
}

// From v1.9 the SDK would run the second round itself, inside the outer chain.
func TestOuterGuardsSeeEachRoundOfAToolUnderInstall(t *testing.T) {
	f, log := newFixture(t), newAuditFile(t)
	f.server.AddTool(guard.Tool(rawTool("act", idSchema), f.resumeLater))
	f.install(guard.Audit(log, nil))
	f.connect(mcptest.Old).OK("act", `{"id":1}`)
	log.want("start act", "end act input_required", "start act", "end act")
}

func TestCallThatNeverFinishesEndsAfterTenRounds(t *testing.T) {
	f := newFixture(t)
	mounts["Tool"](f, idSchema, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		f.runs.Add(1)
		return &mcp.CallToolResult{RequestState: "again"}, nil
	})
	wantFailure(t, f.connect(mcptest.Old).Call("act", `{"id":1}`), guard.CodeInternalError)
	f.wantRuns(10)
}
