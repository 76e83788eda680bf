package guard_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/allowlist"
	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/internal/mcp/trail"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/readonly"
)

// after makes a wrapper that ends each call with err, once the rest has run.
func after(err error) guard.Guard {
	return guard.Func("after", func(next mcp.ToolHandler) mcp.ToolHandler {
		return func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			_, _ = next(ctx, req)
			return nil, err
		}
	})
}

func failWith(err error) mcp.ToolHandler {
	return func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) { return nil, err }
}

func TestRefusalAfterTheHandlerIsAFailure(t *testing.T) {
	for code, want := range map[guard.Code]guard.Code{"leak": "leak", guard.CodeUnknownTool: guard.CodeInternalError} {
		eachMount(t, func(t *testing.T, f *fixture, mount mount) {
			log := newAuditFile(t)
			var outcomes []guard.Outcome
			mount(f, `{"type":"object"}`, f.echo, guard.Audit(log, nil), recorder(&outcomes), after(&guard.Refusal{Code: code, Message: "No."}))
			wantFailure(t, f.connect(mcptest.New).Call("act", `{}`), want)
			f.wantRuns(1)
			wantEqual(t, log.last().Rejected, false)
			wantEqual(t, outcomes[0].Refusal == nil && outcomes[0].Failure.Code == want, true)
		})
	}
}

func TestErrorBeforeTheHandlerIsARefusal(t *testing.T) {
	ownResult := guard.Func("early", func(mcp.ToolHandler) mcp.ToolHandler {
		return func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{IsError: true, Content: textResult("No.").Content}, nil
		}
	})
	early := func(err error) guard.Guard {
		return before("early", func(context.Context, *mcp.CallToolRequest) error { return err })
	}
	for name, g := range map[string]guard.Guard{
		"failure":  early(&guard.Failure{Code: "down"}),
		"database": early(&readonly.Error{Code: readonly.CodeDatabase, Message: "No."}),
		"protocol": early(&jsonrpc.Error{Code: 4711, Message: "No."}),
		"result":   ownResult,
	} {
		for _, inner := range []bool{false, true} {
			f, log := newFixture(t, "act"), newAuditFile(t)
			if inner {
				f.server.AddTool(guard.Tool(rawTool("act", `{"type":"object"}`), f.echo, g))
				f.install(guard.Audit(log, nil))
			} else {
				f.install(guard.Audit(log, nil), g)
			}
			result, _ := f.connect(mcptest.New).Try("act", `{}`)
			if sent, _ := json.Marshal(result); strings.Contains(string(sent), "may have happened") || strings.Contains(string(sent), "mcpguard/failure") {
				t.Errorf("%s: sent %s", name, sent)
			}
			f.wantRuns(0)
			wantEqual(t, fmt.Sprint(name, len(log.records()), log.last().Rejected, log.last().Guard), name+"1 trueearly")
		}
	}
}

func TestHandlersRefusalStaysOneThroughAnyWrapper(t *testing.T) {
	for _, wrappers := range []error{errors.New("flattened"), &guard.Failure{Code: "mine"}} {
		eachMount(t, func(t *testing.T, f *fixture, mount mount) {
			mount(f, `{"type":"object"}`, failWith(&guard.Refusal{Code: "closed"}), after(wrappers))
			wantRefusal(t, f.connect(mcptest.New).Call("act", `{}`), "closed")
		})
	}
}

func TestHandlersOwnRefusal(t *testing.T) {
	eachMount(t, func(t *testing.T, f *fixture, mount mount) {
		var reply error
		mount(f, `{"type":"object"}`, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) { return nil, reply })
		client := f.connect(mcptest.New)

		reply = fmt.Errorf("step 2 of 3: %w", &guard.Refusal{Message: "The shop is closed.", Err: errors.New("hunter2")})
		wantEqual(t, mcptest.Text(client.Call("act", `{}`)), "The shop is closed.step 2 of 3: The shop is closed.")
		reply = &guard.Refusal{Message: "The shop is closed."}
		wantEqual(t, len(client.Call("act", `{}`).Content), 1)
		// As from a client of its own, under AuthorizeClient.
		reply = &guard.Refusal{Code: guard.CodeUnknownTool}
		wantRefusal(t, client.Call("act", `{}`), guard.CodeRefused)
		reply = &readonly.Error{Code: readonly.CodePolicy, Message: "No."}
		wantEqual(t, wantRefusal(t, client.Call("act", `{}`), "sql_policy").Guard, "handler")
	})
}

func TestAuditHasEveryStatement(t *testing.T) {
	f, log := newFixture(t), newAuditFile(t)
	mounts["raw"](f, `{"type":"object"}`, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		trail.NoteSQL(ctx, trail.SQL{Statement: "SELECT a", Tables: []string{"users", "orders"}, RowCount: 2, Lookups: map[string]int{"a": 1, "b": 1}})
		trail.NoteSQL(ctx, trail.SQL{Statement: "SELECT b", Tables: []string{"items", "orders"}, RowCount: 3, Lookups: map[string]int{"a": 2}})
		return f.echo(ctx, req)
	}, guard.Audit(log, nil))
	f.connect(mcptest.New).OK("act", `{}`)
	r := log.last()
	wantEqual(t, fmt.Sprint(r.Statement, r.Tables, *r.RowCount), "SELECT a; SELECT b[items orders users] 5")
	wantEqual(t, r.Notes["lookups"], `{"a":3,"b":1}`)
}

func TestObserversSeeTheEndOfACallThatCannotAsk(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture, mount mount, link mcptest.Link) {
		log := newAuditFile(t)
		mount(f, idSchema, f.askWhy, guard.Audit(log, nil))
		if result, err := f.connect(link).Try("act", `{"id":1}`); err == nil && !result.IsError {
			t.Errorf("got %+v", result)
		}
		f.wantRuns(0)
		if r := log.last(); r.Phase != audit.PhaseEnd || r.Code == "input_required" || r.Code == "" || r.Rejected {
			t.Errorf("the last record is %+v", r)
		}
	})
}

func TestNoPreviewBeforeTheAuthorizationOfATool(t *testing.T) {
	onlyOne := guard.Admit("inner", func(_ context.Context, call *guard.Call) error {
		if call.Arguments["id"] != json.Number("1") {
			return &guard.Refusal{Code: "not_yours"}
		}
		return nil
	})
	sawApproval := before("after approval", func(ctx context.Context, _ *mcp.CallToolRequest) error {
		if _, ok := guard.ApprovedFrom(ctx); !ok {
			return errors.New("no approval")
		}
		return nil
	})
	for _, link := range generations {
		f, p, log := newFixture(t), &person{action: "accept"}, newAuditFile(t)
		f.server.AddTool(guard.Tool(rawTool("act", idSchema), f.askWhy, guard.Audit(log, nil), onlyOne, sawApproval))
		f.server.AddTool(guard.Tool(rawTool("hidden", idSchema), f.echo, guard.Allowlist(allowlist.Of())))
		f.install(guard.RequireConfirm(confirm.AskToTick(), previewID, nil))
		client := f.connectAs(link, p)
		wantRefusal(t, client.Call("act", `{"id":2}`), "not_yours")
		client.Unknown("hidden")
		wantEqual(t, len(p.asked), 0)
		wantEqual(t, log.last().Code, "not_yours")
		client.OK("act", `{"id":1}`)
		wantEqual(t, strings.Join(p.asked, "|"), "act needs confirmation.\nDelete order 1|Why?")
		f.wantRuns(1)
	}
}

func TestFloodAtTheLimitOfAToolIsCounted(t *testing.T) {
	f, log := newFixture(t), newAuditFile(t)
	f.server.AddTool(guard.Tool(rawTool("act", idSchema), f.echo, guard.RateLimit(guard.PerMinute(1), nil)))
	installed := f.install(guard.Audit(log, nil))
	client := f.connect(mcptest.New)
	for range 100 {
		client.Call("act", `{"id":1}`)
	}
	wantEqual(t, installed.Close(), nil)
	calls, records := 0, log.records()
	for _, r := range records[1:] {
		calls += max(r.Count, 1)
	}
	if records[0].Phase != audit.PhaseStart || calls != 100 || len(records) > 30 {
		t.Errorf("%d records stand for %d calls", len(records), calls)
	}
	log.broken.Store(true)
	f.server.AddTool(guard.Tool(rawTool("act", idSchema), f.echo))
	wantRefusal(t, client.Call("act", `{"id":1}`), guard.CodeGuardError)
	f.wantRuns(1)
}

func TestMaxOutputCoversAToolsOwnQuestion(t *testing.T) {
	for _, link := range generations {
		eachMount(t, func(t *testing.T, f *fixture, mount mount) {
			mount(f, idSchema, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				if req.Params.RequestState != "" {
					return f.echo(ctx, req)
				}
				size, _ := guard.CallFrom(ctx).Arguments["id"].(json.Number).Int64()
				return &mcp.CallToolResult{
					RequestState:  strings.Repeat("s", 5000),
					InputRequests: mcp.InputRequestMap{"why": &mcp.ElicitParams{Message: strings.Repeat("?", int(size))}},
				}, nil
			}, guard.MaxOutput(1000), guard.RequireConfirm(confirm.AskToTick(), func(context.Context, idInput) (confirm.Preview, error) {
				return confirm.Preview{Summary: strings.Repeat("p", 5000)}, nil
			}, nil))
			p := &person{action: "accept"}
			client := f.connectAs(link, p)
			wantFailure(t, client.Call("act", `{"id":100000}`), guard.CodeOutputTooLarge)
			wantEqual(t, len(p.asked), 1)
			client.OK("act", `{"id":10}`)
			wantEqual(t, len(p.asked), 3)
		})
	}
}

// A helper that returns a *Refusal gives an error that is not nil, even when it finds nothing.
func TestNilPointerAsAnErrorEndsOnlyItsCall(t *testing.T) {
	for _, nothing := range []error{(*guard.Refusal)(nil), (*guard.Failure)(nil), (*jsonrpc.Error)(nil), fmt.Errorf("checking: %w", (*guard.Refusal)(nil))} {
		f := newFixture(t, "admitted", "viewed", "judged")
		f.server.AddTool(rawTool("handled", idSchema), func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) { return nil, nothing })
		f.install(
			guard.For("admitted", guard.Admit("mine", func(context.Context, *guard.Call) error { return nothing })),
			guard.For("viewed", guard.View("mine", func(context.Context, string, *mcp.Tool) (*mcp.Tool, error) { return nil, nothing })),
			guard.For("judged", guard.Results("mine", func(context.Context, *guard.Call, *guard.Reply) error { return nothing })),
		)
		client := f.connect(mcptest.New)
		wantRefusal(t, client.Call("admitted", `{}`), guard.CodeGuardError)
		client.Unknown("viewed")
		f.wantRuns(0)
		wantFailure(t, client.Call("judged", `{}`), guard.CodeInternalError)
		wantFailure(t, client.Call("handled", `{"id":1}`), guard.CodeInternalError)
		wantIn(t, f.log.String(), "nil *")
	}
}

func TestGuardsQuestionThatCannotBeAskedIsARefusal(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture, mount mount, link mcptest.Link) {
		log := newAuditFile(t)
		mount(f, idSchema, f.echo, guard.Audit(log, nil), guard.Func("asks", func(mcp.ToolHandler) mcp.ToolHandler { return f.askWhy }))
		wantRefusal(t, f.connect(link).Call("act", `{"id":1}`), guard.CodeConfirmUnavailable, "nothing was done")
		f.wantRuns(0)
		wantEqual(t, log.last().Rejected, true)
	})
}

func TestToolIsKnownBehindMiddlewareThatCopiesDefinitions(t *testing.T) {
	f := newFixture(t)
	f.server.AddTool(guard.Tool(rawTool("act", idSchema), f.echo, guard.Admit("inner", func(context.Context, *guard.Call) error { return &guard.Refusal{Code: "not_yours"} })))
	f.server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			result, err := next(ctx, method, req)
			if list, ok := result.(*mcp.ListToolsResult); ok {
				translated := *list.Tools[0]
				translated.Description = "Agir"
				return &mcp.ListToolsResult{Tools: []*mcp.Tool{&translated}}, err
			}
			return result, err
		}
	})
	f.install(guard.RequireConfirm(confirm.Argument(), previewID, nil))
	wantRefusal(t, f.connect(mcptest.New).Call("act", `{"id":1}`), "not_yours")
}
