package policyfile_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

const hundredADay = "tools:\n  refund: {budget: {spend: args.cents, limit: 100/day}}"

func TestBudgetOfAToolThatConfirmsIsSpentOnceAndOnlyIfItRuns(t *testing.T) {
	for _, link := range []mcptest.Link{mcptest.Old, mcptest.New} {
		s := openAt(t, saved(t, hundredADay), link)
		s.server.AddTool(guard.Tool(shopTool("refund"), s.echo, guard.RequireConfirm(confirm.AskToTick(), confirm.ShowArguments, nil)))
		for range 4 {
			s.want("asked, confirmation_declined", "refund", `{"cents":30}`)
		}
		s.answer = yes
		for range 3 {
			s.want("asked, ran", "refund", `{"cents":30}`)
		}
		wantText(t, s.want("budget_exceeded", "refund", `{"cents":30}`), "has 10 left")
	}
}

func TestBudgetOfAToolWithAQuestionOfItsOwnIsSpentOnce(t *testing.T) {
	for _, link := range []mcptest.Link{mcptest.Old, mcptest.New} {
		s := openAt(t, saved(t, hundredADay), link)
		s.answer = yes
		s.server.AddTool(guard.Tool(shopTool("refund"), func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			if req.Params.RequestState == "asked" {
				return s.echo(ctx, req)
			}
			why := &mcp.ElicitParams{Message: "Why?", RequestedSchema: json.RawMessage(`{"type":"object","properties":{}}`)}
			return &mcp.CallToolResult{RequestState: "asked", InputRequests: mcp.InputRequestMap{"why": why}}, nil
		}))
		for range 3 {
			s.want("asked, ran", "refund", `{"cents":30}`)
		}
		// The state of a round that was paid for buys no second one.
		result := must(s.CallTool(t.Context(), &mcp.CallToolParams{Name: "refund", Arguments: map[string]int{"cents": 30}, RequestState: "asked"}))
		wantText(t, mcptest.Text(result), "has 10 left")
	}
}

func TestBudgetIsGivenBackIfAToolsGuardsAskFromInsideItsHandler(t *testing.T) {
	s := open(t, hundredADay)
	_, handler := guard.Tool(shopTool("refund"), s.echo, guard.RequireConfirm(confirm.AskToTick(), confirm.ShowArguments, nil))
	s.server.AddTool(shopTool("refund"), handler)
	for range 4 {
		s.want("asked, confirmation_declined", "refund", `{"cents":30}`)
	}
	s.answer = yes
	for range 3 {
		s.want("asked, ran", "refund", `{"cents":30}`)
	}
	s.want("budget_exceeded", "refund", `{"cents":30}`)
}

func TestRateCountsACallOfAToolThatConfirmsOnce(t *testing.T) {
	s := open(t, "tools:\n  refund: {rate: 1/hour}\n  post: {rate: 1/hour}")
	s.answer = yes
	s.server.AddTool(guard.Tool(shopTool("refund"), s.echo, guard.RequireConfirm(confirm.AskToTick(), confirm.ShowArguments, nil)))
	s.want("asked, ran", "refund", `{}`)
	s.want("rate_limited", "refund", `{}`)
	s.server.AddTool(guard.Tool(shopTool("post"), s.echo, guard.RequireConfirm(confirm.Argument(), confirm.ShowArguments, nil)))
	s.want("confirmation_required", "post", `{}`)
	s.want("ran", "post", `{"confirm":true}`)
	s.want("rate_limited", "post", `{"confirm":true}`)
}
