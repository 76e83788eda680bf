package confirm

import (
	"context"

	"github.com/mcpguard/mcpguard/internal/mcp/approver"
)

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
