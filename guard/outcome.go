package guard

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/mcp/trail"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
	"github.com/mcpguard/mcpguard/internal/text"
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
	// Acted says that the handler may have done something in this round.
	Acted bool
	// Shadowed is what guards inside [UnsafeShadow] would have refused.
	Shadowed []*Refusal
	// Duration is the time that guards and handler took.
	Duration time.Duration

	// What goes to the client: one of the two.
	reply mcp.Result
	err   error
	label
}

// core stands for the guard in what is always on, and byHandler in the handler's own refusals.
var (
	core      = &step{name: "core"}
	byHandler = &step{name: "handler"}
)

// classify turns what a step returned into a *Refusal, a *Failure or a protocol
// error. Nothing else is fit to send. Whether it is a refusal or a failure follows
// from whether the handler acted, whatever the step called it.
func (r *round) classify(by *step, err error) error {
	known := recognize(by, err)
	switch {
	case known != nil && !isOurs(known):
		return known
	case r.handler.acted():
		return asFailure(by, known, err)
	default:
		return r.asRefusal(by, known, err)
	}
}

// asFailure takes a step's error, and what recognize made of it.
func asFailure(by *step, known, err error) *Failure {
	if failure, ok := errors.AsType[*Failure](known); ok {
		return failure
	}
	refusal, ok := errors.AsType[*Refusal](known)
	if !ok || refusal.Code == CodeUnknownTool {
		return internalFailure(by, err)
	}
	return &Failure{Code: refusal.Code, Guard: refusal.Guard, Err: refusal.Err, Message: refusal.Error() + mayHaveHappened, origin: refusal.origin}
}

func (r *round) asRefusal(by *step, known, err error) *Refusal {
	if refusal, ok := errors.AsType[*Refusal](known); ok {
		return refusal
	}
	if handlers := r.handler.lastRefusal(); handlers != nil {
		kept := *handlers // a wrapper has lost it
		kept.Err = cmp.Or(kept.Err, err)
		return &kept
	}
	if failure, ok := errors.AsType[*Failure](known); ok {
		message := cmp.Or(failure.what, failure.Message)
		return &Refusal{Code: failure.Code, Guard: failure.Guard, Err: failure.Err, Message: message, origin: failure.origin}
	}
	message := "The server could not check this call, so it did not run; try again later or tell the user."
	if about := r.call.subject(); about != tools {
		message = cannotCheck[about]
	}
	return &Refusal{Code: CodeGuardError, Guard: by.name, Err: err, Message: message, origin: origin{}.givenBy(by)}
}

// wouldRefuse is the record of a classified error that shadow mode does not enforce.
func wouldRefuse(by *step, err error) *Refusal {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal
	}
	if failure, ok := errors.AsType[*Failure](err); ok {
		return &Refusal{Code: failure.Code, Guard: failure.Guard, Message: failure.Message, Err: failure.Err, origin: failure.origin}
	}
	return &Refusal{Code: CodeRefused, Guard: by.name, Message: err.Error(), origin: origin{}.givenBy(by)}
}

// recognize returns nil for an error that was not written to be sent. What it
// returns is a copy, since the original may be shared between calls.
func recognize(by *step, err error) error {
	if own, ok := err.(*host.ServerError); ok { //nolint:errorlint // a guard that wraps it speaks for itself
		return own
	}
	if r, ok := errors.AsType[*Refusal](err); ok {
		named := *r
		named.Code, named.Guard, named.origin = cmp.Or(r.Code, CodeRefused), cmp.Or(r.Guard, by.name), r.givenBy(by)
		return &named
	}
	if f, ok := errors.AsType[*Failure](err); ok {
		named := *f
		named.Code, named.Guard, named.origin = cmp.Or(f.Code, CodeInternalError), cmp.Or(f.Guard, by.name), f.givenBy(by)
		return &named
	}
	if e, ok := errors.AsType[*trail.Ending](err); ok {
		from := origin{source: err}.givenBy(by)
		if e.Failed {
			return &Failure{Code: Code(e.Code), Guard: by.name, Message: e.Message, origin: from}
		}
		return &Refusal{Code: Code(e.Code), Guard: by.name, Message: e.Message, origin: from}
	}
	if protocol, ok := wire.ForSDK(err).(*jsonrpc.Error); ok { //nolint:errorlint // as in the SDK, a wrapped one is not meant for the wire
		return protocol
	}
	return nil
}

func isOurs(err error) bool {
	_, refused := errors.AsType[*Refusal](err)
	_, failed := errors.AsType[*Failure](err)
	return refused || failed
}

// causeOf returns the part of an error that is meant for the log.
func causeOf(err error) error {
	if r, ok := errors.AsType[*Refusal](err); ok {
		return r.Err
	}
	if f, ok := errors.AsType[*Failure](err); ok {
		return f.Err
	}
	return err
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

// outcomeOf turns the end of a route into what observers see and the client gets.
func (r *round) outcomeOf(result mcp.Result, err error) Outcome {
	var o Outcome
	switch e := err.(type) { //nolint:errorlint // classify has unwrapped it
	case nil:
		o.reply = result
	case *Refusal:
		o.Refusal, o.Code, o.Guard, o.label = e, e.Code, e.Guard, e.label
		o.reply, o.err = r.call.render(wire.RefusalKey, wire.Reason{Code: string(e.Code), Guard: e.Guard, RetryAfterMS: wire.Milliseconds(e.RetryAfter)}, e)
	case *Failure:
		o.Failure, o.Code, o.Guard, o.label = e, e.Code, e.Guard, e.label
		o.reply, o.err = r.call.render(wire.FailureKey, wire.Reason{Code: string(e.Code), Guard: e.Guard}, e)
	case *host.ServerError:
		o.err = e.Err
	default:
		o.err = err
	}
	o.Result, _ = o.reply.(*mcp.CallToolResult)
	o.ProtocolError = onTheWire(o.err)

	someonesOwnError := o.Code == "" && o.isError()
	switch {
	case r.isGuardsQuestion(result):
		o.label = r.acting.label
	case someonesOwnError && r.handler.acted():
		o.Code = CodeToolError
	case someonesOwnError:
		// A guard or other middleware answered in the handler's place.
		o.Refusal = cmp.Or(r.handler.lastRefusal(), &Refusal{Code: CodeRefused, Guard: r.acting.name})
		o.Code, o.Guard = o.Refusal.Code, o.Refusal.Guard
	}
	return o
}

func (o Outcome) isError() bool { return o.err != nil || isError(o.reply) }

// isGuardsQuestion tells a question that the handler did not ask.
func (r *round) isGuardsQuestion(result mcp.Result) bool {
	return wire.Unfinished(result) && !r.handler.acted()
}

// send logs what the client must not hear, and returns what it gets.
func (r *round) send(ctx context.Context, o Outcome) (mcp.Result, error) {
	if o.Refusal != nil && o.Refusal.Err != nil {
		r.log(ctx, slog.LevelError, "tool call refused", o.Guard, o.Refusal.Err)
	} else if o.Failure != nil && o.Failure.Err != nil {
		r.log(ctx, slog.LevelError, "tool call failed", o.Guard, o.Failure.Err)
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
