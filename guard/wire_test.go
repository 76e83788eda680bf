package guard_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
)

// The SDK's client accepts malformed results, so these tests read the bytes.

// rawSession returns a function that sends a request and returns the reply's line.
func rawSession(t *testing.T, server *mcp.Server) func(method, params string) string {
	serverIn, requests := io.Pipe()
	replies, serverOut := io.Pipe()
	session, err := server.Connect(t.Context(), &mcp.IOTransport{Reader: serverIn, Writer: serverOut}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = session.Close() })
	lines, id := bufio.NewReader(replies), 0
	return func(method, params string) string {
		id++
		_, _ = fmt.Fprintf(requests, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":{%s}}`+"\n", id, method, params)
		line, _ := lines.ReadString('\n')
		return line
	}
}

func wireFixture(t *testing.T) *fixture {
	f := newFixture(t, "asks", "empty", "refused")
	f.install(
		guard.For("asks", guard.RequireConfirm(confirm.AskToTick(), confirm.ShowArguments, nil)),
		guard.For("refused", before("mine", func(context.Context, *mcp.CallToolRequest) error { return &guard.Refusal{Message: "No."} })),
		guard.For("empty", guard.Func("blank", func(mcp.ToolHandler) mcp.ToolHandler {
			return func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return &mcp.CallToolResult{}, nil
			}
		})),
	)
	return f
}

func TestResultsOnTheNewProtocol(t *testing.T) {
	send := rawSession(t, wireFixture(t).server)
	const meta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{"elicitation":{}}}`
	wantIn(t, send("tools/call", meta+`,"name":"refused"`), `"resultType":"complete"`, `"isError":true`, `"mcpguard/refusal":{"code":"refused","guard":"mine"}`)
	wantIn(t, send("tools/call", meta+`,"name":"empty"`), `"resultType":"complete"`, `"content":[]`)
	wantIn(t, send("tools/call", meta+`,"name":"asks"`), `"resultType":"input_required"`, `"method":"elicitation/create"`, `"requestState":"`)
	wantIn(t, send("tools/list", meta), `"resultType":"complete"`)
}

func TestResultsWhenInitializeAskedForTheNewProtocol(t *testing.T) {
	f := wireFixture(t)
	send := rawSession(t, f.server)
	wantIn(t, send("initialize", `"protocolVersion":"2026-07-28","capabilities":{"elicitation":{}},"clientInfo":{"name":"c","version":"1"}`), `"protocolVersion":"2025-11-25"`)
	replies := send("tools/call", `"name":"empty"`) + send("tools/call", `"name":"asks"`)
	wantIn(t, replies, `"content":[]`, `"code":"confirmation_unavailable"`)
	wantEqual(t, strings.Contains(replies, "resultType"), false)
	f.wantRuns(0)
}
