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

// AskToTickOr is to [AskToTick] what [AskOr] is to [Ask].
func AskToTickOr(fallback Approver) Approver {
	return Approver(approver.Spec[Request, Queue](fallback).AskFirst(approver.AskToTick))
}

// Ask is [AskToTick] with a form that has no fields. Prefer AskToTick: some
// clients accept an empty form without showing it.
func Ask() Approver { return AskOr(Approver{}) }

// AskOr is [Ask] for clients that can elicit, and fallback for the others. The
// client declares what it can do, so against a hostile client this is only as
// strong as fallback.
func AskOr(fallback Approver) Approver {
	return Approver(approver.Spec[Request, Queue](fallback).AskFirst(approver.Ask))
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
