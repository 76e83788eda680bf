package guardtest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// A reply is all that came of one call.
type reply struct {
	result    *mcp.CallToolResult
	fetched   mcp.Result // in place of result, for a resource or a prompt
	err       error
	questions []string // put to the person on the way
	changed   bool     // the fixture's snapshot differs afterwards
}

func (r reply) succeeded() bool { return r.err == nil && !r.result.IsError && !r.waiting() }

func (r reply) waiting() bool { return r.err == nil && wire.Unfinished(r.result) }

// paused reports whether the round asks nothing, and only wants to be sent again with its state.
func (r reply) paused() bool { return r.waiting() && r.result.InputRequests == nil }

// code is the refusal's, if the call was refused.
func (r reply) code() guard.Code {
	if refusal := guard.RefusalOf(r.result); refusal != nil {
		return refusal.Code
	}
	return ""
}

func (r reply) text() string {
	if r.err != nil {
		return r.err.Error()
	}
	return mcptest.Text(r.result)
}

// reachedConfirmation reports whether a preview was made for the call.
func (r reply) reachedConfirmation() bool {
	code := r.code()
	return len(r.questions) > 0 || code == guard.CodeConfirmRequired || code == guard.CodeConfirmDeclined
}

// crashed reports whether the call would have ended a real server's process.
func (r reply) crashed() bool {
	e := r.protocolError()
	return e != nil && e.Code == codeCrash
}

func (r reply) protocolError() *jsonrpc.Error {
	e, _ := errors.AsType[*jsonrpc.Error](r.err)
	return e
}

// codeInError is the code of a refused resource or prompt, which have no error result.
func (r reply) codeInError() guard.Code {
	var data map[string]wire.Reason
	if e := r.protocolError(); e != nil {
		_ = json.Unmarshal(e.Data, &data) // other data holds no code
	}
	return guard.Code(data[wire.RefusalKey].Code)
}

// handlerPanicked reports whether the guards had to catch the handler.
func (r reply) handlerPanicked() bool {
	failure := guard.FailureOf(r.result)
	return failure != nil && failure.Code == guard.CodeInternalError
}

func (r reply) String() string {
	what := "it succeeded"
	switch {
	case r.crashed():
		what = "it would have ended the server's process"
	case r.err != nil:
		what = "it gave a protocol error"
	case r.paused():
		return "it never came to an end"
	case r.waiting():
		return "it asked for input"
	case r.code() != "":
		what = "it was refused as " + string(r.code())
	case r.result.IsError:
		what = "it gave a tool error"
	}
	if r.changed {
		what += " and the data changed"
	}
	return fmt.Sprintf("%s: %.200q", what, r.text())
}

// codeCrash is outside the range that JSON-RPC reserves.
const codeCrash = -31999

// catchCrashes turns what would end the process into an error with codeCrash.
func catchCrashes(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (result mcp.Result, err error) {
		defer func() {
			if p := recover(); p != nil {
				result, err = nil, &jsonrpc.Error{Code: codeCrash, Message: fmt.Sprint("panic: ", p)}
			}
		}()
		result, err = next(ctx, method, req)
		if toolResult, _ := result.(*mcp.CallToolResult); method == "tools/call" && err == nil && toolResult == nil {
			return nil, &jsonrpc.Error{Code: codeCrash, Message: "the handler returned neither a result nor an error"}
		}
		return result, err
	}
}
