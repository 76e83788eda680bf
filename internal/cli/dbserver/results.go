package dbserver

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/mcp/delivery"
	"github.com/mcpguard/mcpguard/internal/mcp/memory"
	"github.com/mcpguard/mcpguard/internal/upstream"
	"github.com/mcpguard/mcpguard/readonly"
)

// boundUnread gives each call that reads a place for its result, until that is written.
// The place is taken before the query runs, since a result that waited for one would
// be in memory already. Install it last, so that no call holds one while a person is asked.
func boundUnread(policy func() readonly.Policy) guard.Guard {
	room := upstream.NewRoom()
	return guard.Func("UnreadResults", func(next mcp.ToolHandler) mcp.ToolHandler {
		return func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			reply := delivery.Of(req)
			if reply == nil || !onlyReads(guard.CallFrom(ctx).Tool) {
				return next(ctx, req)
			}
			caller, p := memory.CallerOf(ctx, req), policy()
			leave, err := room.EnterWithin(ctx, caller, placeFor(p), p.Timeout)
			if err != nil {
				return nil, &guard.Refusal{Code: guard.CodeBusy, Err: err,
					Message: "Too many queries are running, or their results have not been read; retry when one has finished."}
			}
			result, err := next(ctx, req)
			if isLarge(result) {
				reply.Hold(caller, leave)
			} else {
				leave()
			}
			return result, err
		}
	})
}

// onlyReads leaves out the writes, whose results are small and whose own guards ask later.
func onlyReads(tool *mcp.Tool) bool { return tool.Annotations != nil && tool.Annotations.ReadOnlyHint }

// placeFor counts the rows as text and as structured content. Raised limits get smaller
// places than that, so that a caller's half of the room still lets all queries run.
func placeFor(p readonly.Policy) int {
	return min(2*p.MaxBytes, upstream.RoomBytes/2/p.MaxConcurrent)
}

func isLarge(result *mcp.CallToolResult) bool {
	if result == nil {
		return false
	}
	bytes := 0
	for _, content := range result.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			bytes += len(text.Text)
		}
	}
	return bytes > delivery.SmallBytes
}
