package policyfile_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/pin"
	"github.com/mcpguard/mcpguard/guard/policyfile"
	"github.com/mcpguard/mcpguard/internal/test/benchpair"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// The tool and the call are those of BenchmarkCall in package guard.
const (
	benchSchema = `{"type":"object","required":["id"],"additionalProperties":false,"properties":{
	"id":{"type":"integer","minimum":1},"status":{"enum":["paid","shipped"]},"note":{"type":"string"},
	"items":{"type":"array","items":{"type":"object","properties":{"sku":{"type":"string"},"count":{"type":"integer"}}}}}}`
	benchArguments = `{"id":42,"status":"paid","note":"leave it at the door"}`
)

type benchSetup struct {
	tools, callers int
	state          string // "" for no guards
	typed, fixed   bool
}

func (s benchSetup) save(b *testing.B) string {
	var policy strings.Builder
	fmt.Fprintf(&policy, "state: %s\npins: tools.lock\nredact: {secrets: true}\ndefaults: {rate: 1000000000/minute}\ncallers:\n  tokens:\n", s.state)
	for i := range s.callers {
		fmt.Fprintf(&policy, "    caller_%d: token-of-caller-%05[1]d\n", i)
	}
	policy.WriteString("tools:\n")
	for i := range s.tools {
		fmt.Fprintf(&policy, "  tool_%d: {when: args.id < %d && args.status == 'paid'}\n", i, 1000+i)
	}
	return saved(b, policy.String())
}

// caller returns a function that calls the middle tool over the in-memory transport.
func (s benchSetup) caller(b *testing.B) func() {
	server := mcptest.NewServer(nil)
	for i := range s.tools {
		tool := &mcp.Tool{Name: fmt.Sprint("tool_", i), InputSchema: json.RawMessage(benchSchema)}
		if s.typed {
			mcp.AddTool(server, tool, func(context.Context, *mcp.CallToolRequest, struct{ ID int }) (*mcp.CallToolResult, any, error) {
				return say("done"), nil, nil
			})
		} else {
			server.AddTool(tool, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) { return say("done"), nil })
		}
	}
	if s.state != "" {
		path := s.save(b)
		if err := must(pin.Of(b.Context(), server)).Write(filepath.Join(filepath.Dir(path), "tools.lock")); err != nil {
			b.Fatal(err)
		}
		file := must(policyfile.Load(path, nil))
		guards := must(guard.Protect(b.Context(), server, guard.Configure(guard.Options{FixedTools: s.fixed}), file.Guard()))
		b.Cleanup(func() { guards.Close(); file.Close() })
	}
	serverEnd, clientEnd := mcp.NewInMemoryTransports()
	must(server.Connect(b.Context(), serverEnd, nil))
	client, tool := mcptest.Dial(b, mcptest.New, clientEnd, nil), fmt.Sprint("tool_", s.tools/2)
	return func() {
		if result, err := client.Try(tool, benchArguments); err != nil || result.IsError {
			b.Fatal(result, err)
		}
	}
}

// BenchmarkCall compares an allowlist, a rate limit, validation, a condition,
// pins and redaction on 100 tools with no guards.
func BenchmarkCall(b *testing.B) {
	for _, typed := range []bool{true, false} {
		for _, s := range []benchSetup{{state: "memory"}, {state: "memory", fixed: true}, {state: "state.db"}} {
			s.tools, s.typed = 100, typed
			b.Run(fmt.Sprintf("typed=%t/state=%s/fixed=%t", typed, s.state, s.fixed), func(b *testing.B) {
				benchpair.Compare(b, s.caller(b), benchSetup{tools: 100, typed: typed}.caller(b))
			})
		}
	}
}

// BenchmarkTenfold compares a file of 1,000 rules or callers with one of 100.
func BenchmarkTenfold(b *testing.B) {
	usual := benchSetup{tools: 100, callers: 100, state: "memory", fixed: true}
	rules, callers := usual, usual
	rules.tools, callers.callers = 1000, 1000
	load := func(b *testing.B, s benchSetup) func() {
		path, quiet := s.save(b), &policyfile.Options{Logger: new(mcptest.Log).Logger()}
		return func() {
			file := must(policyfile.Load(path, quiet))
			must(guard.Install(mcptest.NewServer(nil), file.Guard()))
			file.Close()
		}
	}
	signIn := func(b *testing.B, s benchSetup) func() {
		file := must(policyfile.Load(s.save(b), &policyfile.Options{Logger: new(mcptest.Log).Logger()}))
		handler := must(file.Authenticate(&net.TCPAddr{}, http.NotFoundHandler()))
		request := httptest.NewRequest(http.MethodPost, "/", nil)
		request.Header.Set("Authorization", "Bearer token-of-caller-00050")
		return func() {
			response := httptest.NewRecorder()
			if handler.ServeHTTP(response, request); response.Code != http.StatusNotFound {
				b.Fatal(response.Code)
			}
		}
	}
	b.Run("call/rules", func(b *testing.B) { benchpair.Compare(b, rules.caller(b), usual.caller(b)) })
	b.Run("call/callers", func(b *testing.B) { benchpair.Compare(b, callers.caller(b), usual.caller(b)) })
	b.Run("sign-in/callers", func(b *testing.B) { benchpair.Compare(b, signIn(b, callers), signIn(b, usual)) })
	b.Run("load/rules", func(b *testing.B) { benchpair.Compare(b, load(b, rules), load(b, usual)) })
}
