package wire_test

import (
	"errors"
	"reflect"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/wire"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func TestNotFoundIsTheSDKsOwnError(t *testing.T) {
	const name = `db:"é"`
	client := mcptest.Connect(t, mcptest.Old, mcptest.NewServer(nil), nil)
	_, tool := client.CallTool(t.Context(), &mcp.CallToolParams{Name: name})
	_, prompt := client.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: name})
	_, resource := client.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: name})
	for ours, received := range map[error]error{wire.UnknownTool(name): tool, wire.UnknownPrompt(name): prompt, wire.UnknownResource(name): resource} {
		want, _ := errors.AsType[*jsonrpc.Error](received)
		if got := wire.ForSDK(ours); !reflect.DeepEqual(got, want) {
			t.Errorf("got %#v, want %#v", got, want)
		}
	}
}
