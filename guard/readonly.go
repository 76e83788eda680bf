package guard

import (
	"context"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly"
)

const readOnlyName = "ReadOnlyConn"

// ReadOnlyConn gives handlers db through [DBFrom], and turns a statement that db
// refuses into a tool error: a refusal if the handler fails, and a [Failure] if
// it ran the statement with the call's context and still reports success. The
// protection is in the handle: a handler that keeps a writable one is not protected.
func ReadOnlyConn(db *readonly.DB) Guard {
	if !(*engine.Handle)(db).Genuine() {
		return misconfigured(readOnlyName, "the handle must come from sqlite.Open, postgres.Open or mysql.Open")
	}
	wrap := func(ctx context.Context, r *round, req *mcp.CallToolRequest, next handler) (mcp.Result, error) {
		result, err := next(context.WithValue(ctx, dbKey{}, db), req)
		if isOurs(err) {
			return nil, claimSQLError(err)
		}
		refused, ok := errors.AsType[*readonly.Error](r.trail.Facts().DBRefusal)
		if !ok {
			return result, err
		}
		if err == nil && !isError(result) {
			return nil, newFailure(Code(refused.Code), fmt.Sprintf("The tool went on after one statement was refused: %q.", refused.Message))
		}
		// The handler flattened the refusal into an error of its own.
		ending := claimSQLError(recognize(byHandler, refused))
		if toolResult, ok := result.(*mcp.CallToolResult); ok {
			ending = withHandlersWords(ending, allText(toolResult))
		}
		if refusal, ok := errors.AsType[*Refusal](ending); ok {
			r.handler.countAsRefusal(refusal)
		}
		return nil, ending
	}
	return newGuard(readOnlyName, step{scope: allRequests, hooks: hooks{wrap: wrap}})
}

// claimSQLError names this guard in a refusal or a failure that came from a statement.
func claimSQLError(err error) error {
	if refusal, ok := errors.AsType[*Refusal](err); ok && isSQLError(refusal.source) {
		refusal.Guard = readOnlyName
	} else if failure, ok := errors.AsType[*Failure](err); ok && isSQLError(failure.source) {
		failure.Guard = readOnlyName
	}
	return err
}

func isSQLError(err error) bool {
	_, ok := errors.AsType[*readonly.Error](err)
	return ok
}

type dbKey struct{}

// DBFrom returns the handle of the [ReadOnlyConn] that guards the running call, or nil.
func DBFrom(ctx context.Context) *readonly.DB {
	db, _ := ctx.Value(dbKey{}).(*readonly.DB)
	return db
}
