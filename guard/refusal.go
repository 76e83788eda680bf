package guard

import (
	"cmp"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

// A Code says why a call did not succeed. Codes keep their meaning in every
// release. Your own guards and handlers may add more.
type Code string

// Refusals: the tool did not act. Package readonly adds codes of its own.
const (
	CodeRefused            Code = "refused" // the default for a Refusal of your own
	CodeUnknownTool        Code = "unknown_tool"
	CodeUnidentified       Code = "unidentified_caller"
	CodeMalformedArguments Code = "malformed_arguments"
	CodeArgumentsTooLarge  Code = "arguments_too_large"
	CodeInvalidArguments   Code = "invalid_arguments"
	CodeRateLimited        Code = "rate_limited"
	CodeBusy               Code = "busy"
	CodeReadOnly           Code = "read_only"
	CodeConfirmRequired    Code = "confirmation_required"
	CodeConfirmPending     Code = "confirmation_pending" // the call waits in a confirm.Queue
	CodeConfirmDeclined    Code = "confirmation_declined"
	CodeConfirmInvalid     Code = "confirmation_invalid"
	CodeConfirmUnavailable Code = "confirmation_unavailable"
	CodeCanceled           Code = "canceled"
	CodeGuardError         Code = "guard_error"
)

// Failures: the handler started, so the action may have happened.
const (
	CodeTimeout        Code = "timeout"
	CodeOutputTooLarge Code = "output_too_large"
	CodeInternalError  Code = "internal_error"
	CodeToolError      Code = "tool_error" // the handler's own error; seen by observers only
)

// A Refusal says that a call was stopped and nothing happened. Guards, previews
// and handlers refuse by returning one. The client gets an isError result with
// Message as its text and the rest under "mcpguard/refusal" in _meta. If a handler
// wraps it in words of its own, those follow as a second text.
//
// Once the handler has run, a guard's Refusal is sent as a [Failure]. Before
// that, a guard's Failure is sent as a Refusal.
type Refusal struct {
	Code Code
	// Message tells the model what to do next.
	Message string
	// Guard is the name of the guard that refused. It is filled in for you.
	Guard string
	// RetryAfter is how long to wait, if waiting helps.
	RetryAfter time.Duration
	// Err is the cause. It is logged and never sent.
	Err error

	origin
}

// An origin is what is known of the error that a refusal or a failure was made from.
type origin struct {
	what   string // a failure's message without the warning that the action may have happened
	words  string // the handler's own text around it
	source error  // that error, if it was of another type
	label         // of the step that gave it
	given  bool   // a step has; those further out only pass it on
}

func (o origin) givenBy(s *step) origin {
	if !o.given {
		o.label, o.given = s.label, true
	}
	return o
}

// originOf returns nil unless err is itself a refusal or a failure.
func originOf(err error) *origin {
	switch e := err.(type) { //nolint:errorlint // a wrapped one may be shared between calls
	case *Refusal:
		return &e.origin
	case *Failure:
		return &e.origin
	}
	return nil
}

// Error returns the message.
func (r *Refusal) Error() string { return cmp.Or(r.Message, "The call was refused.") }

// Unwrap returns the cause.
func (r *Refusal) Unwrap() error { return r.Err }

// RefusalOf returns the refusal that a client received as a result, or nil.
func RefusalOf(result *mcp.CallToolResult) *Refusal {
	reason, ok := wire.ReasonOf(result, wire.RefusalKey)
	if !ok {
		return nil
	}
	retryAfter := time.Duration(reason.RetryAfterMS) * time.Millisecond
	return &Refusal{Code: Code(reason.Code), Guard: reason.Guard, Message: firstText(result), RetryAfter: retryAfter}
}

func firstText(result *mcp.CallToolResult) string {
	if len(result.Content) > 0 {
		if text, ok := result.Content[0].(*mcp.TextContent); ok {
			return text.Text
		}
	}
	return ""
}

func allText(result *mcp.CallToolResult) string {
	var texts []string
	for _, content := range result.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			texts = append(texts, text.Text)
		}
	}
	return strings.Join(texts, "\n")
}

// A Failure says that a call went wrong after the handler started, so the action
// may have happened. A wrapper that rejects a result returns one. The client
// gets it as it does a [Refusal], but under "mcpguard/failure".
type Failure struct {
	// Code defaults to [CodeInternalError].
	Code Code
	// Message tells the model what went wrong, and that it must check before repeating the call.
	Message string
	// Guard is the name of the guard that gave the failure. It is filled in for you.
	Guard string
	// Err is the cause. It is logged and never sent.
	Err error

	origin
}

const mayHaveHappened = " The action may have happened; check before you repeat it."

// Error returns the message.
func (f *Failure) Error() string { return cmp.Or(f.Message, "The tool failed."+mayHaveHappened) }

// FailureOf returns the failure that a client received as a result, or nil.
func FailureOf(result *mcp.CallToolResult) *Failure {
	reason, ok := wire.ReasonOf(result, wire.FailureKey)
	if !ok {
		return nil
	}
	return &Failure{Code: Code(reason.Code), Guard: reason.Guard, Message: firstText(result)}
}

func newFailure(code Code, what string) *Failure {
	return &Failure{Code: code, Message: what + mayHaveHappened, origin: origin{what: what}}
}

func internalFailure(by *step, cause error) *Failure {
	failure := newFailure(CodeInternalError, "The tool failed with an internal error.")
	failure.Guard, failure.Err, failure.origin = by.name, cause, failure.givenBy(by)
	return failure
}
