package guard_test

import (
	"context"
	"encoding/json"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func TestValuesAreCounted(t *testing.T) {
	f := newFixture(t, "act")
	_, err := guard.Install(f.server, guard.Configure(guard.Options{MaxArgumentValues: 6}))
	wantEqual(t, err, nil)
	client := f.connect(mcptest.New)
	wantRefusal(t, client.Call("act", `{"a":[[],{ },[0],"x,y"],"b":1}`), guard.CodeArgumentsTooLarge, "at most 6")
	wantRefusal(t, client.Call("act", `{"a":{"b":{"c":{"d":{"e":0}}}}}`), guard.CodeArgumentsTooLarge, "objects")
	f.wantRuns(0)
	client.OK("act", `{"a":{"b":0},"c":{"d":0},"e":{"f":0}}`)
	client.OK("act", `{"a":[[],{ },[0],"x,y"]}`)
}

func tinyObjects(count int) *mcp.CallToolRequest {
	arguments := `{"a":[` + strings.Repeat(`{"":{"":{}}},`, count/3) + `0]}`
	return &mcp.CallToolRequest{Params: &mcp.CallToolParamsRaw{Name: "act", Arguments: json.RawMessage(arguments)}}
}

func TestTooManyValuesAreRefusedBeforeTheyAreDecoded(t *testing.T) {
	f, log := newFixture(t), newAuditFile(t)
	_, handler := guard.Tool(rawTool("act", `{"type":"object"}`), f.echo, guard.Audit(log, nil))
	req := tinyObjects(900_000)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	result, _ := handler(t.Context(), req)
	runtime.ReadMemStats(&after)
	wantRefusal(t, result, guard.CodeArgumentsTooLarge, "250000")
	if taken := after.TotalAlloc - before.TotalAlloc; taken > uint64(len(req.Params.Arguments)) {
		t.Errorf("the refusal allocated %d bytes", taken)
	}
}

func TestLargeArgumentsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var running, most, busy atomic.Int64
		_, handler := guard.Tool(rawTool("act", `{"type":"object"}`), func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			most.Store(max(most.Load(), running.Add(1)))
			defer running.Add(-1)
			time.Sleep(6 * time.Second)
			return textResult("done"), nil
		})
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() {
				result, _ := handler(t.Context(), tinyObjects(120_000))
				refusal := guard.RefusalOf(result)
				if refusal != nil && refusal.Code == guard.CodeBusy {
					busy.Add(1)
				}
			})
		}
		wg.Wait()
		wantEqual(t, most.Load(), 1)
		wantEqual(t, busy.Load(), 1)

		// A long text is held back only while it is decoded.
		text := &mcp.CallToolRequest{Params: &mcp.CallToolParamsRaw{Name: "act", Arguments: json.RawMessage(`{"a":"` + strings.Repeat("x", 4e6) + `"}`)}}
		began := time.Now()
		for range 6 {
			wg.Go(func() { _, _ = handler(t.Context(), text) })
		}
		wg.Wait()
		wantEqual(t, time.Since(began), 6*time.Second)
	})
}

func TestArraysThatAreSentAsStringsTakeTurnsToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tool := rawTool("act", `{"type":"object","properties":{"a":{"type":"array"}}}`)
		_, handler := guard.Tool(tool, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			time.Sleep(3 * time.Second)
			return textResult("done"), nil
		}, guard.ValidateInput(&guard.ValidateOptions{Normalize: true}))
		arguments, _ := json.Marshal(map[string]string{"a": "[" + strings.Repeat(`{"":0},`, 60_000) + "0]"})
		began := time.Now()
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() {
				result, _ := handler(t.Context(), &mcp.CallToolRequest{Params: &mcp.CallToolParamsRaw{Name: "act", Arguments: arguments}})
				wantEqual(t, mcptest.Text(result), "done")
			})
		}
		wg.Wait()
		wantEqual(t, time.Since(began), 9*time.Second)
	})
}
