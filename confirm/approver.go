// Package confirm holds the parts of guard.RequireConfirm: the [Preview] that
// says what a call would destroy, the [Approver] who answers, and the [Store]
// that makes each answer count once.
package confirm

import (
	"context"
	"encoding/json"

	"github.com/mcpguard/mcpguard/internal/mcp/approver"
)

// An Approver says who must agree before a tool runs. The zero Approver is a
// set-up error.
type Approver approver.Spec[Request, Queue]

// AskToTick puts the preview before the person, through elicitation, with a box
// that they must tick. It holds against the model, but not against a client that
// fills in forms for its user. Calls from a client that cannot elicit are refused.
func AskToTick() Approver { return AskToTickOr(Approver{}) }

// AskToTickOr is [AskToTick] for clients that can elicit, and fallback for the
// others. The client declares what it can do, so against a hostile client this is
// only as strong as fallback.
func AskToTickOr(fallback Approver) Approver {
	return Approver(approver.Spec[Request, Queue](fallback).AskFirst())
}

// Argument answers a call with the preview, and runs the tool when the call is
// repeated with "confirm": true. The model can set that itself, so this holds
// against accidents only.
func Argument() Approver { return Approver(approver.New[Request, Queue](approver.Argument, nil)) }

// Func leaves the decision to something outside the client, such as a chat
// channel or a ticket queue, and so holds against the model and the client.
// decide may block until ctx is done; an error refuses the call.
func Func(decide func(ctx context.Context, request Request) (approved bool, err error)) Approver {
	if decide == nil {
		return Approver{}
	}
	return Approver(approver.New[Request, Queue](approver.Function, decide))
}

// A Request is a call that waits for the approver given to [Func], or in a [Queue].
type Request struct {
	Caller    string
	Tool      string
	Arguments json.RawMessage // chosen by the model: show Preview instead, or escape them
	Preview   Preview
}

// A Queue holds calls until someone outside the client decides on them, which
// may be long after the request has ended. Package inbox is one.
//
// key stands for one caller, tool, set of arguments and preview, and is the same
// in every process. An error refuses the call.
type Queue interface {
	// Submit returns the decision on a call, and queues the call if it is new.
	Submit(ctx context.Context, key string, request Request) (Decision, error)
	// Wait returns when the call is decided, or after a few seconds.
	Wait(ctx context.Context, key string, request Request)
	// Spend is Submit, but uses up an approval: of any number of concurrent
	// calls, at most one gets it. It is called just before the tool runs.
	Spend(ctx context.Context, key string, request Request) (Decision, error)
}

// A Decision is where a call stands in a [Queue].
type Decision struct {
	// ID names the call to those who decide. The model is told it.
	ID      string
	Verdict Verdict
	// By is who decided, for the audit log.
	By string
	// Reason is what they said with a denial. The model is told it.
	Reason string
}

// A Verdict is the answer to a queued call.
type Verdict string

// The verdicts. Any other counts as Pending.
const (
	Pending  Verdict = "pending"
	Approved Verdict = "approved"
	Denied   Verdict = "denied"
)

// Queued leaves the decision to a queue, and so holds against the model and the
// client. A call that is not decided in time is refused with the code
// "confirmation_pending", and runs when it is repeated after an approval.
func Queued(queue Queue) Approver {
	if queue == nil {
		return Approver{}
	}
	return Approver(approver.NewQueued[Request](queue))
}
