package guard

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

// MaxOutput replaces a result that is longer than limit bytes of JSON with an
// error. It never cuts one short, which could break the tool's output schema or
// pass a part off as the whole. It covers the tool's own questions too, but not
// those of guards, nor the state that a tool carries to its next round.
func MaxOutput(limit int) Guard {
	const name = "MaxOutput"
	if limit <= 0 {
		return misconfigured(name, "the limit must be positive")
	}
	measure := func(output any) error {
		size, err := encodedSize(output)
		if err != nil || size <= limit {
			return err
		}
		message := fmt.Sprintf("The result is %d bytes, over the limit of %d, and was withheld; ask for less.", size, limit)
		return newFailure(CodeOutputTooLarge, message)
	}
	results := func(ctx context.Context, r *round, req *mcp.CallToolRequest, next handler) (mcp.Result, error) {
		result, err := next(ctx, req)
		if err != nil || r.isGuardsQuestion(result) {
			return result, err
		}
		if output := withoutState(result); output != nil {
			err = measure(output)
		}
		return result, err
	}
	// On the old protocol, a handler's questions go out while it runs.
	questions := func(_ context.Context, _ *Call, reply *Reply) error {
		if reply.Question == nil {
			return nil
		}
		return measure(reply.Question)
	}
	return newGuard(name, step{scope: allRequests, hooks: hooks{wrap: results, result: questions}})
}

// withoutState returns what counts of a result, or nil if nothing does.
func withoutState(result mcp.Result) any {
	if !wire.Unfinished(result) {
		return result
	}
	if questions, _ := wire.Pending(result); len(questions) == 0 && len(result.GetMeta()) == 0 && contentSize(result) == 0 {
		return nil
	}
	return wire.WithState(result, "")
}

func encodedSize(output any) (int, error) {
	if marshaler, ok := output.(json.Marshaler); ok {
		data, err := marshaler.MarshalJSON() // json.Marshal would read these bytes again
		return len(data), err
	}
	data, err := json.Marshal(output)
	return len(data), err
}
