package guard_test

import (
	"context"
	"encoding/json"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

const idSchema = `{"type":"object","properties":{"id":{"type":"integer"}},"required":["id"],"additionalProperties":false}`

type idInput struct {
	ID int `json:"id"`
}

func rawTool(name, schema string) *mcp.Tool {
	return &mcp.Tool{Name: name, InputSchema: json.RawMessage(schema)}
}

func textResult(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

// A fixture is a server whose tools count their runs and echo their arguments.
type fixture struct {
	t      *testing.T
	server *mcp.Server
	runs   atomic.Int64
	log    mcptest.Log
}

func newFixture(t *testing.T, tools ...string) *fixture {
	f := &fixture{t: t, server: mcptest.NewServer(nil)}
	for _, name := range tools {
		f.server.AddTool(rawTool(name, `{"type":"object"}`), f.echo)
	}
	return f
}

func (f *fixture) echo(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	f.runs.Add(1)
	return textResult(string(req.Params.Arguments)), nil
}

func (f *fixture) logged(guards []guard.Guard) guard.Guard {
	return guard.Chain(guard.Configure(guard.Options{Logger: f.log.Logger()}), guard.Chain(guards...))
}

func (f *fixture) install(guards ...guard.Guard) *guard.Installation {
	f.t.Helper()
	installed, err := guard.Install(f.server, f.logged(guards))
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { _ = installed.Close() })
	return installed
}

func (f *fixture) connect(link mcptest.Link) *mcptest.Client {
	return mcptest.Connect(f.t, link, f.server, nil)
}

func (f *fixture) wantRuns(want int64) {
	f.t.Helper()
	if got := f.runs.Load(); got != want {
		f.t.Fatalf("the handler ran %d times, want %d", got, want)
	}
}

// A mount adds the tool "act", with a schema, a handler and guards, in one of
// the ways that the library supports.
type mount func(f *fixture, schema string, handler mcp.ToolHandler, guards ...guard.Guard)

var mounts = map[string]mount{
	"raw": func(f *fixture, schema string, handler mcp.ToolHandler, guards ...guard.Guard) {
		f.server.AddTool(rawTool("act", schema), handler)
		f.install(guards...)
	},
	"typed, added later": func(f *fixture, schema string, handler mcp.ToolHandler, guards ...guard.Guard) {
		f.install(guards...)
		mcp.AddTool(f.server, rawTool("act", schema), func(ctx context.Context, req *mcp.CallToolRequest, _ map[string]any) (*mcp.CallToolResult, any, error) {
			result, err := handler(ctx, req)
			return result, nil, err
		})
	},
	"Tool": func(f *fixture, schema string, handler mcp.ToolHandler, guards ...guard.Guard) {
		f.server.AddTool(guard.Tool(rawTool("act", schema), handler, f.logged(guards)))
	},
	"Tool under Install": func(f *fixture, schema string, handler mcp.ToolHandler, guards ...guard.Guard) {
		f.server.AddTool(guard.Tool(rawTool("act", schema), handler, guards...))
		f.install()
	},
}

func eachMount(t *testing.T, test func(*testing.T, *fixture, mount)) {
	for name, m := range mounts {
		t.Run(name, func(t *testing.T) { test(t, newFixture(t), m) })
	}
}

// everywhere runs test for each mount on each transport and protocol.
func everywhere(t *testing.T, test func(*testing.T, *fixture, mount, mcptest.Link)) {
	mcptest.Each(t, func(t *testing.T, link mcptest.Link) {
		eachMount(t, func(t *testing.T, f *fixture, m mount) { test(t, f, m, link) })
	})
}

func wantRefusal(t *testing.T, result *mcp.CallToolResult, code guard.Code, inText ...string) guard.Refusal {
	t.Helper()
	r := guard.RefusalOf(result)
	if r == nil || r.Code != code {
		t.Fatalf("got %q with _meta %v, want a refusal with code %s", mcptest.Text(result), result.Meta, code)
	}
	wantIn(t, r.Message, inText...)
	return *r
}

func wantFailure(t *testing.T, result *mcp.CallToolResult, code guard.Code) {
	t.Helper()
	if f := guard.FailureOf(result); f == nil || f.Code != code || guard.RefusalOf(result) != nil {
		t.Fatalf("got %q with _meta %v, want a failure with code %s", mcptest.Text(result), result.Meta, code)
	}
	wantIn(t, guard.FailureOf(result).Message, "may have happened")
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from: %s", part, text)
		}
	}
}

func wantEqual[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
