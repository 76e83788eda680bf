package guard

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
	"github.com/mcpguard/mcpguard/internal/text"
	"github.com/mcpguard/mcpguard/readonly"
)

// An Outcome is how one round of a call ended.
type Outcome struct {
	// Result is what the client gets; nil for a protocol error, a resource and a
	// prompt. Its InputRequests or RequestState are set if the call needs another round.
	Result *mcp.CallToolResult
	// ProtocolError is set if the client gets that in place of a result.
	ProtocolError *jsonrpc.Error
	// Refusal is set if the call was refused, also as an unknown tool.
	Refusal *Refusal
	// Failure is set if the call failed after the handler started, other than with
	// the handler's own error.
	Failure *Failure
	// Code is the refusal's or the failure's code, [CodeToolError] for the
	// handler's own error, and empty for a success or a question.
	Code Code
	// Guard is the name of the guard that gave the code, if one did.
	Guard string
	// Shadowed is what guards inside [UnsafeShadow] would have refused.
	Shadowed []*Refusal
	// Duration is the time that guards and handler took.
	Duration time.Duration

	// What goes to the client: one of the two.
	reply mcp.Result
	err   error
}

// core stands for the guard in what is always on, and byHandler in the handler's own refusals.
var core = actor{name: "core"}

const byHandler = "handler"

// classify turns what a guard returned into a *Refusal, a *Failure or a protocol
// error. Nothing else is fit to send. Whether it is a refusal or a failure follows
// from whether the handler acted, whatever the guard called it.
func (c *Call) classify(guard string, err error) error {
	known := recognize(guard, err)
	if known != nil && !isOurs(known) {
		return known
	}
	refusal, _ := errors.AsType[*Refusal](known)
	failure, _ := errors.AsType[*Failure](known)
	if c.progress.handler.acted() {
		switch {
		case failure != nil:
			return failure
		case refusal == nil || refusal.Code == CodeUnknownTool:
			return internalFailure(guard, err)
		}
		return &Failure{Code: refusal.Code, Guard: refusal.Guard, Err: refusal.Err, Message: refusal.Error() + mayHaveHappened, origin: refusal.origin}
	}
	switch handlers := c.progress.handler.lastRefusal(); {
	case refusal != nil:
		return refusal
	case handlers != nil:
		kept := *handlers
		kept.Err = cmp.Or(kept.Err, err)
		return &kept
	case failure != nil && failure.Message != "":
		return &Refusal{Code: failure.Code, Guard: failure.Guard, Err: failure.Err, Message: strings.TrimSuffix(failure.Message, mayHaveHappened), origin: failure.origin}
	case failure != nil:
		return &Refusal{Code: failure.Code, Guard: failure.Guard, Err: failure.Err}
	}
	if c.subject() != tools {
		return &Refusal{Code: CodeGuardError, Guard: guard, Err: err, Message: cannotCheck[c.subject()]}
	}
	return &Refusal{Code: CodeGuardError, Guard: guard, Err: err, Message: "The server could not check this call, so it did not run; try again later or tell the user."}
}

// wouldRefuse is the record of a classified error that shadow mode does not enforce.
func wouldRefuse(guard string, err error) *Refusal {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal
	}
	if failure, ok := errors.AsType[*Failure](err); ok {
		return &Refusal{Code: failure.Code, Guard: failure.Guard, Message: failure.Message, Err: failure.Err}
	}
	return &Refusal{Code: CodeRefused, Guard: guard, Message: err.Error()}
}

// recognize returns nil for an error that was not written to be sent. What it
// returns is a copy, since the original may be shared between calls.
func recognize(guard string, err error) error {
	if own, ok := err.(*host.ServerError); ok { //nolint:errorlint // a guard that wraps it speaks for itself
		return own
	}
	if r, ok := errors.AsType[*Refusal](err); ok {
		named := *r
		named.Code, named.Guard = cmp.Or(r.Code, CodeRefused), cmp.Or(r.Guard, guard)
		return &named
	}
	if f, ok := errors.AsType[*Failure](err); ok {
		named := *f
		named.Code, named.Guard = cmp.Or(f.Code, CodeInternalError), cmp.Or(f.Guard, guard)
		return &named
	}
	if e, ok := errors.AsType[*readonly.Error](err); ok {
		if e.Code == readonly.CodeDatabase {
			return &Failure{Code: Code(e.Code), Guard: guard, Message: e.Message, origin: origin{sql: true}}
		}
		return &Refusal{Code: Code(e.Code), Guard: guard, Message: e.Message, origin: origin{sql: true}}
	}
	if protocol, ok := err.(*jsonrpc.Error); ok { //nolint:errorlint // as in the SDK, a wrapped one is not meant for the wire
		return protocol
	}
	return nil
}

func isOurs(err error) bool {
	_, refused := errors.AsType[*Refusal](err)
	_, failed := errors.AsType[*Failure](err)
	return refused || failed
}

// handlerReply gives all handlers one shape: a refusal or a failure is a Go
// error, and a tool's own error is an isError result.
func (c *Call) handlerReply(result mcp.Result, err error) (mcp.Result, error) {
	if inner, ok := errors.AsType[*innerResult](err); ok {
		return inner.result, nil
	}
	if err == nil && result == nil {
		return nil, internalFailure(core.name, errors.New("the handler returned neither a result nor an error"))
	}
	if err == nil {
		if toolResult, ok := result.(*mcp.CallToolResult); ok && toolResult.GetError() != nil {
			if known := recognize(byHandler, toolResult.GetError()); isOurs(known) {
				return nil, withHandlersWords(known, allText(toolResult))
			}
		}
		return result, nil
	}
	if known := recognize(byHandler, err); known != nil {
		return nil, withHandlersWords(known, err.Error())
	}
	if c.subject() != tools {
		return nil, &host.ServerError{Err: err}
	}
	toolError := &mcp.CallToolResult{}
	toolError.SetError(err)
	return toolError, nil
}

// withHandlersWords keeps what a handler said around a refusal or a failure, such
// as how far it had come.
func withHandlersWords(known error, words string) error {
	const maxWords = 4096
	if o := originOf(known); o != nil && words != known.Error() {
		o.words = text.Clip(words, maxWords)
	}
	return known
}

// outcomeOf turns the end of a chain into what observers see and the client gets.
func (c *Call) outcomeOf(result mcp.Result, err error) Outcome {
	var o Outcome
	switch e := err.(type) { //nolint:errorlint // classify has unwrapped it
	case nil:
		o.reply = result
	case *Refusal:
		o.Refusal, o.Code, o.Guard = e, e.Code, e.Guard
		o.reply, o.err = c.render(wire.RefusalKey, wire.Reason{Code: string(e.Code), Guard: e.Guard, RetryAfterMS: wire.Milliseconds(e.RetryAfter)}, e)
	case *Failure:
		o.Failure, o.Code, o.Guard = e, e.Code, e.Guard
		o.reply, o.err = c.render(wire.FailureKey, wire.Reason{Code: string(e.Code), Guard: e.Guard}, e)
	case *host.ServerError:
		o.err = e.Err
	default:
		o.err = err
	}
	o.Result, _ = o.reply.(*mcp.CallToolResult)
	o.ProtocolError = onTheWire(o.err)
	if o.Code != "" || o.err == nil && !isError(result) {
		return o
	}
	if c.progress.handler.acted() {
		o.Code = CodeToolError
		return o
	}
	// A guard or other middleware answered with an error of its own making.
	o.Refusal = cmp.Or(c.progress.handler.lastRefusal(), &Refusal{Code: CodeRefused, Guard: c.progress.actor.name})
	o.Code, o.Guard = o.Refusal.Code, o.Refusal.Guard
	return o
}

// render gives a refusal or a failure the form that the call's method has for it.
func (c *Call) render(key string, reason wire.Reason, ending error) (mcp.Result, error) {
	if Code(reason.Code) == CodeUnknownTool {
		return nil, notFound(c.subject(), c.Name())
	}
	words := originOf(ending).words
	if c.subject() == tools {
		result := wire.ErrorResult(key, reason, ending.Error(), ending)
		if words != "" {
			result.Content = append(result.Content, &mcp.TextContent{Text: words})
		}
		return result, nil
	}
	protocol := &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: cmp.Or(words, ending.Error())}
	if key == wire.FailureKey || Code(reason.Code) == CodeGuardError {
		protocol.Code = jsonrpc.CodeInternalError
	}
	protocol.Data, _ = json.Marshal(map[string]wire.Reason{key: reason}) // strings and a number
	return nil, protocol
}

// onTheWire returns err as the SDK will send it.
func onTheWire(err error) *jsonrpc.Error {
	if err == nil {
		return nil
	}
	protocol, ok := errors.AsType[*jsonrpc.Error](err)
	switch {
	case !ok:
		return &jsonrpc.Error{Message: err.Error()}
	case protocol.Message != err.Error():
		return &jsonrpc.Error{Code: protocol.Code, Message: err.Error()}
	}
	return protocol
}

// send logs what the client must not hear, and returns what it gets.
func (c *Call) send(ctx context.Context, o Outcome) (mcp.Result, error) {
	if o.Refusal != nil && o.Refusal.Err != nil {
		c.log(ctx, slog.LevelError, "tool call refused", o.Guard, o.Refusal.Err)
	} else if o.Failure != nil && o.Failure.Err != nil {
		c.log(ctx, slog.LevelError, "tool call failed", o.Guard, o.Failure.Err)
	}
	return o.reply, o.err
}

func isError(result mcp.Result) bool {
	toolResult, ok := result.(*mcp.CallToolResult)
	return ok && toolResult.IsError
}

// asResult keeps a nil pointer from becoming a Result that is not nil.
func asResult(result *mcp.CallToolResult, err error) (mcp.Result, error) {
	if result == nil || err != nil {
		return nil, err
	}
	return result, nil
}
