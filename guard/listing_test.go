package guard_test

import (
	"context"
	"slices"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func TestToolsAreFoundInAListThatOtherMiddlewareReordered(t *testing.T) {
	names := []string{"a", "b", "c", "d", "e"}
	f := newFixture(t, names...)
	f.server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
			result, err := next(ctx, method, req)
			if list, ok := result.(*mcp.ListToolsResult); ok {
				slices.Reverse(list.Tools)
			}
			return result, err
		}
	})
	f.install()
	client := f.connect(mcptest.New)
	for _, name := range names {
		client.OK(name, `{}`)
	}
	client.Unknown("f")
	f.wantRuns(5)
}

// The server holds a tool of this name for a moment, to announce a change.
func TestPlaceholderIsNeitherListedNorCalled(t *testing.T) {
	const placeholder = "mcpguard.list-changed"
	f := newFixture(t, "act", placeholder)
	f.install()
	client := f.connect(mcptest.New)
	wantEqual(t, client.Names(), "act")
	client.Unknown(placeholder)
	f.wantRuns(0)
	client.OK("act", `{}`)
}
