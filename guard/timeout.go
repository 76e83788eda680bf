package guard

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Timeout sets a deadline on the context of the later wrappers and the handler.
// It waits for the handler, so no work goes on unseen, and a handler that
// succeeds late still has its result delivered. One that fails after the
// deadline is reported as timed out.
func Timeout(limit time.Duration) Guard {
	const name = "Timeout"
	if limit <= 0 {
		return misconfigured(name, "the limit must be positive")
	}
	timedOut := newFailure(CodeTimeout, fmt.Sprintf("The tool did not finish within %v.", limit))
	wrap := func(ctx context.Context, _ *round, req *mcp.CallToolRequest, next handler) (mcp.Result, error) {
		deadline := time.Now().Add(limit)
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		result, err := next(ctx, req)
		_, refused := errors.AsType[*Refusal](err)
		succeeded := err == nil && !isError(result)
		if refused || succeeded || time.Now().Before(deadline) {
			return result, err
		}
		late := *timedOut
		if f, ok := errors.AsType[*Failure](err); ok {
			late.Err = f.Err
		}
		return nil, &late
	}
	return newGuard(name, step{scope: allRequests, hooks: hooks{wrap: wrap}})
}
