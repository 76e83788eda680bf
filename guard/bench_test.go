package guard_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/allowlist"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/benchpair"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

const benchSchema = `{"type":"object","required":["id"],"additionalProperties":false,"properties":{
	"id":{"type":"integer","minimum":1},"status":{"enum":["paid","shipped"]},"note":{"type":"string"},
	"items":{"type":"array","items":{"type":"object","properties":{"sku":{"type":"string"},"count":{"type":"integer"}}}}}}`

const benchArguments = `{"id":42,"status":"paid","note":"leave it at the door"}`

func benchGuards(tools ...string) guard.Guard {
	return guard.Chain(guard.Allowlist(allowlist.Of(tools...)), guard.RateLimit(guard.PerMinute(1e9), nil), guard.ValidateInput(nil))
}

func done(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	return textResult("done"), nil
}

// The tools do nothing, so nothing hides the guards' cost.
func addRaw(server *mcp.Server, tool *mcp.Tool) { server.AddTool(tool, done) }

// The SDK decodes and validates a typed tool's arguments, guarded or not.
func addTyped(server *mcp.Server, tool *mcp.Tool) {
	mcp.AddTool(server, tool, func(ctx context.Context, req *mcp.CallToolRequest, _ idInput) (*mcp.CallToolResult, any, error) {
		result, err := done(ctx, req)
		return result, nil, err
	})
}

type addTool func(*mcp.Server, *mcp.Tool)

func eachKindOfTool(b *testing.B, run func(*testing.B, addTool)) {
	b.Run("typed", func(b *testing.B) { run(b, addTyped) })
	b.Run("raw", func(b *testing.B) { run(b, addRaw) })
}

func benchServer(b *testing.B, add addTool, tools int, guarded bool, more ...guard.Guard) *mcp.Server {
	server := mcptest.NewServer(nil)
	var names []string
	for i := range tools {
		names = append(names, fmt.Sprintf("tool_%05d", i))
		add(server, rawTool(names[i], benchSchema))
	}
	if guarded {
		if _, err := guard.Install(server, benchGuards(names...), guard.Chain(more...)); err != nil {
			b.Fatal(err)
		}
	}
	return server
}

// benchCaller returns a function that calls the middle tool over the in-memory transport.
func benchCaller(b *testing.B, server *mcp.Server, tools int) func() {
	serverEnd, clientEnd := mcp.NewInMemoryTransports()
	if _, err := server.Connect(b.Context(), serverEnd, nil); err != nil {
		b.Fatal(err)
	}
	return callMiddleTool(b, mcptest.Dial(b, mcptest.New, clientEnd, nil), tools)
}

func callMiddleTool(b *testing.B, client *mcptest.Client, tools int) func() {
	tool := fmt.Sprintf("tool_%05d", tools/2)
	return func() {
		if result, err := client.Try(tool, benchArguments); err != nil || result.IsError {
			b.Error(result, err)
		}
	}
}

func BenchmarkCall(b *testing.B) {
	eachKindOfTool(b, func(b *testing.B, add addTool) {
		for _, tools := range []int{100, 1000, 10000} {
			for _, fixed := range []bool{false, true} {
				b.Run(fmt.Sprintf("tools=%d/fixed=%t", tools, fixed), func(b *testing.B) {
					lookup := guard.Configure(guard.Options{FixedTools: fixed})
					caller := func(guarded bool) func() { return benchCaller(b, benchServer(b, add, tools, guarded, lookup), tools) }
					benchpair.Compare(b, caller(true), caller(false))
				})
			}
		}
	})
}

// BenchmarkServerPerRequest calls over stateless HTTP, where each request builds
// its own server and installs the same guards on it.
func BenchmarkServerPerRequest(b *testing.B) {
	for _, tools := range []int{1, 100} {
		b.Run(fmt.Sprintf("tools=%d", tools), func(b *testing.B) {
			var definitions []*mcp.Tool
			var names []string
			for i := range tools {
				names = append(names, fmt.Sprintf("tool_%05d", i))
				definitions = append(definitions, rawTool(names[i], benchSchema))
			}
			guards := benchGuards(names...)
			caller := func(guarded bool) func() {
				url := mcptest.Serve(b, mcptest.HTTP, func() *mcp.Server {
					server := mcptest.NewServer(nil)
					for _, tool := range definitions {
						addRaw(server, tool)
					}
					if guarded {
						if _, err := guard.Install(server, guards); err != nil {
							b.Error(err)
						}
					}
					return server
				})
				return callMiddleTool(b, mcptest.Dial(b, mcptest.HTTP, mcptest.HTTPTransport(url, nil), nil), tools)
			}
			benchpair.Compare(b, caller(true), caller(false))
		})
	}
}

// BenchmarkThroughput times batches of 400 calls from eight sessions. The
// throughput ratio is the inverse of the reported one.
func BenchmarkThroughput(b *testing.B) {
	batch := func(b *testing.B, add addTool, guarded bool) func() {
		server := benchServer(b, add, 100, guarded)
		var sessions []func()
		for range 8 {
			sessions = append(sessions, benchCaller(b, server, 100))
		}
		return func() {
			var wg sync.WaitGroup
			for _, call := range sessions {
				wg.Go(func() {
					for range 50 {
						call()
					}
				})
			}
			wg.Wait()
		}
	}
	eachKindOfTool(b, func(b *testing.B, add addTool) { benchpair.Compare(b, batch(b, add, true), batch(b, add, false)) })
}

// BenchmarkTenfold compares the guards alone, with no transport, on ten times the input.
func BenchmarkTenfold(b *testing.B) {
	direct := func(items, callers int) func() {
		turn := 0
		_, handler := guard.Tool(rawTool("act", benchSchema), done,
			guard.Allowlist(allowlist.Of("act")), guard.RateLimit(guard.Per(1e6, 1e15), nil), guard.ValidateInput(nil),
			guard.Configure(guard.Options{Caller: func(context.Context, mcp.Request) (string, error) {
				turn++
				return strconv.Itoa(turn % callers), nil
			}}))
		arguments := `{"id":1,"items":[` + strings.Repeat(`{"sku":"A-1","count":2},`, items) + `{}]}`
		req := &mcp.CallToolRequest{Params: &mcp.CallToolParamsRaw{Name: "act", Arguments: json.RawMessage(arguments)}}
		return func() {
			if result, err := handler(b.Context(), req); err != nil || result.IsError {
				b.Error(result, err)
			}
		}
	}
	b.Run("arguments", func(b *testing.B) { benchpair.Compare(b, direct(1000, 1), direct(100, 1)) })
	b.Run("callers", func(b *testing.B) { benchpair.Compare(b, direct(0, 100_000), direct(0, 10_000)) })
}
