package redisstore_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/redisstore"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
)

// A fleet is three replicas on stateless HTTP behind a round-robin proxy. They
// share nothing but Redis and the record of what their tools did.
type fleet struct {
	url string

	mu       sync.Mutex
	runs     map[string]int // by tool
	payments map[int]int    // by id
}

var quiet = slog.New(slog.DiscardHandler)

// startFleet puts RequireConfirm on the tool "pay", after each replica's guards.
func startFleet(t *testing.T, redisServer *testdb.Server, opts *redisstore.Options, guards func(*redisstore.Store) guard.Guard) *fleet {
	f := &fleet{runs: map[string]int{}, payments: map[int]int{}}
	var replicas []*url.URL
	for range 3 {
		server, store := mcptest.NewServer(nil), newStore(t, dial(t, redisServer), opts)
		for _, name := range []string{"read", "pay", "sometimes", "never"} {
			server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`)}, f.handle)
		}
		installed, err := guard.Install(server, guard.Configure(guard.Options{Logger: quiet}), guards(store),
			guard.For("pay", guard.RequireConfirm(confirm.AskToTick(), confirm.ShowArguments, &guard.ConfirmOptions{Store: store})))
		must(t, err)
		t.Cleanup(func() { installed.Close() })
		address, err := url.Parse(mcptest.Serve(t, mcptest.HTTP, func() *mcp.Server { return server }))
		must(t, err)
		replicas = append(replicas, address)
	}
	var next atomic.Int64
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(replicas[next.Add(1)%3]) }})
	t.Cleanup(proxy.Close)
	f.url = proxy.URL
	return f
}

func (f *fleet) handle(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	var in struct{ ID int }
	err := json.Unmarshal(req.Params.Arguments, &in)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.runs[req.Params.Name]++
	if req.Params.Name == "pay" {
		f.payments[in.ID]++
	}
	return &mcp.CallToolResult{}, err
}

func (f *fleet) ran(tool string) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.runs[tool]
}

// connect returns a client that hands questions back unanswered.
func (f *fleet) connect(t *testing.T, caller string) *mcptest.Client {
	opts := &mcptest.Options{Token: caller}
	opts.MultiRoundTrip = &mcp.MultiRoundTripOptions{Disabled: true}
	opts.Capabilities = &mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapabilities{}}
	return mcptest.Dial(t, mcptest.HTTP, mcptest.HTTPTransport(f.url, opts), opts)
}

func payment(id int) string { return fmt.Sprintf(`{"id":%d}`, id) }

func answer(ctx context.Context, c *mcptest.Client, id int, question *mcp.CallToolResult, action string) (*mcp.CallToolResult, error) {
	answers := mcp.InputResponseMap{}
	for name := range question.InputRequests {
		answers[name] = &mcp.ElicitResult{Action: action, Content: map[string]any{"approve": true}}
	}
	return c.CallTool(ctx, &mcp.CallToolParams{Name: "pay", Arguments: json.RawMessage(payment(id)), RequestState: question.RequestState, InputResponses: answers})
}

func codeOf(result *mcp.CallToolResult) guard.Code {
	if refusal := guard.RefusalOf(result); refusal != nil {
		return refusal.Code
	}
	return ""
}

func hourly(calls int) func(*redisstore.Store) guard.Guard {
	return func(store *redisstore.Store) guard.Guard {
		return guard.RateLimit(store.Per("calls", calls, time.Duration(calls)*time.Hour), nil)
	}
}

func TestReplicasKeepOneLimit(t *testing.T) {
	f := startFleet(t, testdb.Redis(t), patient, hourly(5))
	client := f.connect(t, "a")
	wantEqual(t, "refused", atOnce(t, 30, func(context.Context) (bool, error) {
		result, err := client.Try("read", `{}`)
		return codeOf(result) == guard.CodeRateLimited, err
	}), 25)
	wantEqual(t, "runs", f.ran("read"), 5)
	f.connect(t, "b").OK("read", `{}`)
}

func TestReplicasAcceptAConfirmationOnce(t *testing.T) {
	server := testdb.Redis(t)
	f := startFleet(t, server, patient, hourly(1000))
	client := f.connect(t, "a")
	accept := func(id int, question *mcp.CallToolResult) guard.Code {
		result, err := answer(t.Context(), client, id, question, "accept")
		must(t, err)
		return codeOf(result)
	}

	// Each request goes to the next replica.
	first := client.Call("pay", payment(1))
	must(t, dial(t, server).Save(t.Context()).Err())
	wantEqual(t, "on another replica", accept(1, first), "")
	for range 3 {
		wantEqual(t, "again", accept(1, first), guard.CodeConfirmInvalid)
	}
	server.Restart(t)
	ticketWasRestored := len(dial(t, server).Keys(t.Context(), "*:tickets:*").Val()) == 1
	wantEqual(t, "restored", ticketWasRestored, true)
	wantEqual(t, "after a restore", accept(1, first), guard.CodeConfirmInvalid)
	wantEqual(t, "runs", f.ran("pay"), 1)

	second := client.Call("pay", payment(2))
	wantEqual(t, "accepted", atOnce(t, 50, func(ctx context.Context) (bool, error) {
		result, err := answer(ctx, client, 2, second, "accept")
		return err == nil && !result.IsError, err
	}), 1)
	wantEqual(t, "runs", f.ran("pay"), 2)
}

func TestReplicasRefuseWithoutRedis(t *testing.T) {
	server := testdb.Redis(t)
	f := startFleet(t, server, nil, func(store *redisstore.Store) guard.Guard { return guard.For("read", hourly(1000)(store)) })
	client := f.connect(t, "a")
	server.Stop()
	for _, tool := range []string{"read", "pay"} {
		wantEqual(t, tool, codeOf(client.Call(tool, `{}`)), guard.CodeGuardError)
		wantEqual(t, "runs", f.ran(tool), 0)
	}
	must(t, server.Start())
	eventually(t, "calls work again", func() bool { return !client.Call("read", `{}`).IsError && client.Call("pay", `{}`).NeedsInput() })
}
