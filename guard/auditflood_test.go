package guard_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// refusals returns how many refusals with a code have a line of their own, and
// how many are counted, in how many lines.
func (a *auditFile) refusals(code guard.Code) string {
	var own, counted, lines int
	for _, r := range a.records() {
		switch {
		case !r.Rejected || r.Code != string(code):
		case r.Phase == audit.PhaseCount:
			counted, lines = counted+r.Count, lines+1
		default:
			own++
		}
	}
	return fmt.Sprintf("%d + %d in %d", own, counted, lines)
}

// flooded returns a server that admits one call an hour, after a flood of 50.
func flooded(t *testing.T, sink audit.Sink) (*fixture, *guard.Installation, *mcptest.Client) {
	f := newFixture(t, "act")
	installed := f.install(guard.Audit(sink, nil), guard.RateLimit(guard.Per(1, time.Hour), nil))
	client := f.connect(mcptest.New)
	for range 51 {
		client.Call("act", `{}`)
	}
	f.wantRuns(1)
	return f, installed, client
}

func TestFloodIsCountedWithoutALaterCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log, began := newAuditFile(t), time.Now()
		_, _, client := flooded(t, log)
		time.Sleep(time.Second)
		client.Call("act", `{}`)
		wantEqual(t, log.refusals(guard.CodeRateLimited), "10 + 0 in 0")
		time.Sleep(10 * time.Second)
		wantEqual(t, log.refusals(guard.CodeRateLimited), "10 + 41 in 1")
		r := log.last()
		wantEqual(t, fmt.Sprintln(r.Caller, r.Tool, r.Guard, r.Timestamp.Equal(began), r.DurationMS), "(anonymous) act RateLimit true 1000\n")

		client.Unknown("absent") // still has a line of its own
		wantEqual(t, log.last().Tool, "absent")
		for range 5 {
			client.Call("act", `{}`)
		}
		time.Sleep(time.Hour)
		wantEqual(t, log.refusals(guard.CodeRateLimited), "11 + 45 in 2")
	})
}

func TestCountsAreWrittenAtShutdown(t *testing.T) {
	t.Run("of the file", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			log := newAuditFile(t)
			_, installed, _ := flooded(t, log.File)
			wantEqual(t, log.Close(), nil)
			wantEqual(t, log.refusals(guard.CodeRateLimited), "10 + 40 in 1")
			wantEqual(t, installed.Close(), nil)
		})
	})
	t.Run("of the installation", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			log := newAuditFile(t)
			_, installed, _ := flooded(t, struct{ audit.Sink }{log})
			wantEqual(t, installed.Close(), nil)
			wantEqual(t, log.refusals(guard.CodeRateLimited), "10 + 40 in 1")
		})
	})
}

func TestCountsOutlastAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, log := newFixture(t, "act"), newAuditFile(t)
		f.install(guard.Audit(log, nil))
		client := f.connect(mcptest.New)
		log.broken.Store(true)
		for range 3 {
			wantRefusal(t, client.Call("act", `{}`), guard.CodeGuardError)
			time.Sleep(time.Minute)
		}
		f.wantRuns(0)
		wantIn(t, f.log.String(), "audit counts not written")
		log.broken.Store(false)
		time.Sleep(time.Minute)
		client.OK("act", `{}`)
		log.want("count act rejected guard_error Audit", "start act", "end act")
		wantEqual(t, log.refusals(guard.CodeGuardError), "0 + 3 in 1")
	})
}

func TestCountsAreNotRetriedAfterClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := newAuditFile(t)
		f, installed, client := flooded(t, log)
		log.broken.Store(true)
		wantIn(t, fmt.Sprint(installed.Close()), "on fire")
		time.Sleep(time.Hour)
		wantEqual(t, strings.Count(f.log.String(), "audit counts not written"), 0)

		log.broken.Store(false)
		wantEqual(t, log.Close(), nil)
		wantEqual(t, log.refusals(guard.CodeRateLimited), "10 + 40 in 1")
		wantRefusal(t, client.Call("act", `{}`), guard.CodeGuardError)
		time.Sleep(time.Hour)
		wantEqual(t, strings.Count(f.log.String(), "audit counts not written"), 1)
	})
}

func TestFloodOfUnknownTools(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, log := newFixture(t), newAuditFile(t)
		f.install(guard.Audit(log, nil))
		client := f.connect(mcptest.New)
		for i := range 1100 {
			client.Unknown(fmt.Sprint("tool", i))
		}
		wantEqual(t, log.Close(), nil)
		wantEqual(t, log.refusals(guard.CodeUnknownTool), "1000 + 100 in 1")
		wantEqual(t, log.last().Tool, "")
	})
}

// refuser returns a function that makes a refused call, with no transport to slow it.
func refuser(t *testing.T, sink audit.Sink) func(caller string, code guard.Code) {
	_, handler := guard.Tool(rawTool("act", `{"type":"object"}`), newFixture(t).echo,
		guard.Configure(guard.Options{Caller: func(_ context.Context, req mcp.Request) (string, error) {
			return req.GetParams().GetMeta()["caller"].(string), nil
		}}),
		guard.Audit(sink, nil),
		guard.Func("Refuse", func(mcp.ToolHandler) mcp.ToolHandler {
			return func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return nil, &guard.Refusal{Code: req.Params.Meta["code"].(guard.Code)}
			}
		}))
	return func(caller string, code guard.Code) {
		_, _ = handler(t.Context(), &mcp.CallToolRequest{Params: &mcp.CallToolParamsRaw{Name: "act", Meta: mcp.Meta{"caller": caller, "code": code}}})
	}
}

func TestFloodFromManyCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := newAuditFile(t)
		refuse := refuser(t, log)
		var callers sync.WaitGroup
		for i := range 10 {
			callers.Go(func() {
				for j := range 1000 {
					refuse(fmt.Sprint(i, j), guard.CodeBusy)
				}
			})
		}
		callers.Wait()
		wantEqual(t, log.Close(), nil)
		wantEqual(t, log.refusals(guard.CodeBusy), "100 + 9900 in 257")
	})
}

func TestFloodOfEndlessCodes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		lines, calls := 0, 0
		refuse := refuser(t, sinkFunc(func(r audit.Record) error {
			mu.Lock()
			defer mu.Unlock()
			lines, calls = lines+1, calls+max(r.Count, 1)
			return nil
		}))
		for i := range 12_000 {
			refuse("alice", guard.Code(fmt.Sprint(i)))
		}
		time.Sleep(time.Minute)
		mu.Lock()
		defer mu.Unlock()
		wantEqual(t, lines, 10_000+513)
		wantEqual(t, calls, 12_000)
	})
}

func TestStartedCallsAreNeverCounted(t *testing.T) {
	f, log := newFixture(t), newAuditFile(t)
	mounts["raw"](f, idSchema, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return nil, &guard.Refusal{Code: guard.CodeRateLimited}
	}, guard.Audit(log, nil))
	client := f.connect(mcptest.New)
	for range 20 {
		client.Call("act", `{"id":1}`)
	}
	wantEqual(t, log.refusals(guard.CodeRateLimited), "20 + 0 in 0")
}
