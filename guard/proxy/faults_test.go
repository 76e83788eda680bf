package proxy_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/proxy"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// besideGoodServer starts a faulty server, and checks at the end that another still works.
func besideGoodServer(t *testing.T, faulty proxy.Upstream) (running, *mcptest.Client) {
	good := process("good")
	good.Prefix = "good_"
	p := start(t, []proxy.Upstream{faulty, good})
	c := mcptest.Connect(t, mcptest.Old, p.Server(), nil)
	t.Cleanup(func() {
		result, err := c.CallTool(context.Background(), &mcp.CallToolParams{Name: "good_lists"})
		if err != nil || result.IsError {
			t.Errorf("the good server answers %v, %v", asJSON(result), err)
		}
	})
	return p, c
}

func failsWith(t *testing.T, result *mcp.CallToolResult, code guard.Code) {
	t.Helper()
	if f := guard.FailureOf(result); f == nil || f.Code != code {
		t.Errorf("want the failure %s, got %.300s", code, asJSON(result))
	}
}

func TestOddServersStillWork(t *testing.T) {
	t.Parallel()
	for fault, logged := range map[string]string{"junk": `not JSON-RPC" server=junk text="Listening \\x1b`, "deaf": "server is up", "strict": "server is up"} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			p, c := besideGoodServer(t, process(fault))
			contains(t, c.OK("say", saying(hello)), "hello")
			p.logged(t, logged)
		})
	}
}

func TestServerThatCannotStartLosesOnlyItsTools(t *testing.T) {
	t.Parallel()
	for logged, faulty := range map[string]proxy.Upstream{
		"more than 1000 pages": process("pages"),
		"not found":            {Name: "missing", Command: []string{"no-such-mcp-server"}},
	} {
		t.Run(faulty.Name, func(t *testing.T) {
			t.Parallel()
			p, c := besideGoodServer(t, faulty)
			if got := c.Names(); got != "good_say good_die good_lists" {
				t.Errorf("listed %s", got)
			}
			p.logged(t, logged)
		})
	}
}

func TestDeathInMidCallIsAFailureAndNotRepeated(t *testing.T) {
	t.Parallel()
	p, c := besideGoodServer(t, process("raw"))
	note := filepath.Join(t.TempDir(), "calls")
	failsWith(t, c.Call("die", asJSON(map[string]string{"note": note})), proxy.CodeFailed)
	p.logged(t, "exit status 3")
	p.logged(t, "out of cheese")
	eventually(t, "the server is back", func() bool {
		result, err := c.Try("say", saying(hello))
		return err == nil && !result.IsError
	})
	if calls, _ := os.ReadFile(note); string(calls) != "called\n" {
		t.Errorf("the server noted %q", calls)
	}
}

func TestUnusableReplyFailsOnlyItsCall(t *testing.T) {
	t.Parallel()
	p, c := besideGoodServer(t, process("raw"))
	const big = `{"content":[{"type":"text","text":"$FILL"}]}`
	for _, line := range []string{`{"jsonrpc":"2.0","id":$ID,"result":` + big + `}`, `{"result":` + big + `,"jsonrpc":"2.0","id":$ID}`, `{"a":"$FILL","id":$ID,"b":1}`} {
		failsWith(t, c.Call("say", asJSON(map[string]any{"line": line, "fill": 17 << 20})), guard.CodeOutputTooLarge)
	}
	p.logged(t, "more than 16 MiB")
	for _, result := range []string{
		`NaN`, `7`, `null`, `{"content":7}`, `{"content":[null]}`, `{"content":[],"isError":"yes"}`, `{"resultType":"task"}`, `{"inputRequests":{"a":null}}`,
		`{"content":[` + strings.Repeat(`{},`, 10_000) + `{}]}`,
	} {
		failsWith(t, c.Call("say", saying(result)), proxy.CodeFailed)
	}
	var members []string
	for i := range 1000 {
		members = append(members, fmt.Sprintf(`"%d":0`, i))
	}
	block := `{"type":"text","text":"a",` + strings.Join(members, ",") + `}`
	failsWith(t, c.Call("say", saying(`{"content":[`+strings.Repeat(block+",", 200)+block+`]}`)), proxy.CodeFailed)
	p.logged(t, "more than 200000 members")
	failsWith(t, c.Call("say", asJSON(map[string]any{"line": `{"jsonrpc":"2.0","id":$ID,"error":{"code":1,"message":"$FILL"}}`, "fill": 1 << 20})), proxy.CodeFailed)
	if got := c.OK("say", asJSON(map[string]any{"line": `{"jsonrpc":"2.0","id":$ID,"result":` + big + `}`, "fill": 1 << 20})); len(got) != 1<<20 {
		t.Errorf("got %d bytes", len(got))
	}
}

func TestInvalidDefinitionCostsOnlyItself(t *testing.T) {
	t.Parallel()
	raw := process("raw")
	raw.Env["TEST_TOOLS"] = `,null,{"inputSchema":{"type":"object"}},{"name":"none"},{"name":"text","inputSchema":"x"},{"name":"list","inputSchema":{"type":"array"}}` +
		`,{"name":"loop","inputSchema":{"type":"object","$ref":"#"}},{"name":"props","inputSchema":{"type":"object","properties":{"a":7}}}` +
		`,{"name":"hints","inputSchema":{"type":"object"},"annotations":7},{"name":"title","inputSchema":{"type":"object"},"title":7}` +
		`,{"name":"header","inputSchema":{"type":"object","properties":{"a":{"type":"string","x-mcp-header":"a\r\nb"}}}}` +
		`,{"name":"output","inputSchema":{"type":"object"},"outputSchema":{"type":"object","properties":{"a":{"type":"word"}}}}`
	p, c := besideGoodServer(t, raw)
	if got := c.Names(); got != "say die lists output good_say good_die good_lists" {
		t.Errorf("listed %s", got)
	}
	c.Unknown("loop")
	p.logged(t, "refers to itself")
	p.logged(t, "without its output schema")
}

func TestFloodOfListChangesIsMerged(t *testing.T) {
	t.Parallel()
	began := time.Now()
	p, c := besideGoodServer(t, process("flood"))
	p.logged(t, "keeps announcing")
	lists, _ := strconv.Atoi(c.OK("lists", `{}`))
	if most := 2 + int(time.Since(began)/(250*time.Millisecond)); lists < 2 || lists > most {
		t.Errorf("the tools were listed %d times; want at most %d", lists, most)
	}
}

// faultyHTTP serves sdkServer, but lets fault answer its calls while it is set.
func faultyHTTP(t *testing.T, link mcptest.Link) (proxy.Upstream, *atomic.Pointer[http.HandlerFunc]) {
	server, fault := sdkServer(), &atomic.Pointer[http.HandlerFunc]{}
	honest := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: link == mcptest.HTTP})
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if f := fault.Load(); f != nil && (link != mcptest.HTTP || r.Header.Get("Mcp-Method") == "tools/call") {
			(*f)(w, r)
		} else {
			honest.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(s.Close)
	return proxy.Upstream{Name: "web", URL: s.URL + "/?key=hunter2"}, fault
}

func TestFaultsOverHTTP(t *testing.T) {
	t.Parallel()
	web, fault := faultyHTTP(t, mcptest.HTTP)
	p, c := besideGoodServer(t, web)
	body := func(kind, start string, megabytes int) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", kind)
			fmt.Fprint(w, start)
			for chunk := strings.Repeat("x", 1<<20); megabytes > 0; megabytes-- {
				fmt.Fprint(w, chunk)
			}
		}
	}
	for _, test := range []struct {
		answer http.HandlerFunc
		code   guard.Code
		logged string
	}{
		{body("application/json", `{"result":"`, 100), guard.CodeOutputTooLarge, "more than 16 MiB"},
		{body("text/event-stream", `data: "`, 100), guard.CodeOutputTooLarge, "more than 16 MiB"},
		{body("text/event-stream", ": nothing\n\n", 0), proxy.CodeFailed, "ended before the reply"},
		{body("text/html", "<html>", 0), proxy.CodeFailed, "holds no reply"},
		{func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, proxy.CodeFailed, "tools/call failed"},
	} {
		var calls atomic.Int64
		fault.Store(new(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { calls.Add(1); test.answer(w, r) })))
		failsWith(t, c.Call("write", `{}`), test.code)
		if p.logged(t, test.logged); calls.Load() != 1 {
			t.Errorf("%s: the call was sent %d times", test.logged, calls.Load())
		}
	}
	fault.Store(nil)
	contains(t, c.OK("counts", `{}`), "writes 0")
	lacks(t, p.log.String(), "hunter2")
}

func TestClosedStreamIsResumed(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	server := mcptest.NewServer(nil)
	mcp.AddTool(server, &mcp.Tool{Name: "slow"}, func(_ context.Context, req *mcp.CallToolRequest, _ any) (*mcp.CallToolResult, any, error) {
		req.Extra.CloseSSEStream(mcp.CloseSSEStreamArgs{RetryAfter: time.Millisecond})
		return textResult("call %d", calls.Add(1)), nil, nil
	})
	s := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{EventStore: mcp.NewMemoryEventStore(nil)}))
	t.Cleanup(s.Close)
	_, c := besideGoodServer(t, proxy.Upstream{Name: "web", URL: s.URL})
	contains(t, c.OK("slow", `{}`), "call 1")
}
