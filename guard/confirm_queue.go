package guard

import (
	"context"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
)

// CodeConfirmPending refuses a call that waits in a [confirm.Queue].
const CodeConfirmPending Code = "confirmation_pending"

// consultQueue returns neither a result nor an error if the call is approved. A
// call that is undecided waits once, between two rounds, and is then refused.
func (a *attempt) consultQueue(ctx context.Context, hasWaited bool) (mcp.Result, error) {
	key, err := a.queueKey()
	if err != nil {
		return nil, err
	}
	decision, err := a.who.Queue().Submit(ctx, key, a.request())
	if err != nil {
		a.note(ctx, answerError)
		return nil, err
	}
	if decision.Verdict == confirm.Approved {
		a.note(ctx, answerAccept)
		a.spendBeforeHandler()
		return nil, nil
	}
	refusal := a.noteDecision(ctx, decision)
	if hasWaited || decision.Verdict == confirm.Denied {
		return nil, refusal
	}
	state, err := a.issue(ctx, ticket{})
	if err != nil {
		return nil, err
	}
	a.await(func(ctx context.Context) (_ mcp.InputResponseMap, err error) {
		defer catchPanic(&err)
		a.who.Queue().Wait(ctx, key, a.request())
		return nil, nil
	})
	return &mcp.CallToolResult{RequestState: state}, nil
}

// spendBeforeHandler uses the approval up as late as it can, so that a later
// guard's refusal, such as "busy", leaves it for the next attempt.
func (a *attempt) spendBeforeHandler() {
	a.call.BeforeHandler(func(ctx context.Context) error {
		key, err := a.queueKey()
		if err != nil {
			return err
		}
		decision, err := a.who.Queue().Spend(ctx, key, a.request())
		if err != nil {
			a.note(ctx, answerError)
			return err
		}
		a.spent = &decision
		return a.noteDecision(ctx, decision)
	})
}

// resumeQueued takes up an approved call that needed another round.
func (a *attempt) resumeQueued(ctx context.Context, t *ticket) error {
	if a.method != approver.Queue || a.approval.preview.Skip {
		return nil
	}
	if a.spent = t.Spent; a.spent == nil {
		a.spendBeforeHandler()
		return nil
	}
	return a.noteDecision(ctx, *a.spent)
}

func (a *attempt) queueKey() (string, error) {
	key, err := a.key("queue")
	return digest("%s %s", key, a.previewDigest()), err
}

// noteDecision records a decision, and returns its refusal unless it is an approval.
func (a *attempt) noteDecision(ctx context.Context, d confirm.Decision) error {
	Note(ctx, "approval_id", d.ID)
	switch d.Verdict {
	case confirm.Approved:
		a.note(ctx, answerAccept)
		Note(ctx, "approved_by", d.By)
		return nil
	case confirm.Denied:
		a.note(ctx, answerDecline)
		Note(ctx, "denied_by", d.By)
		return &Refusal{Code: CodeConfirmDeclined, Message: "A person denied this call and nothing was done; do not repeat it unless the user asks you to."}
	}
	a.note(ctx, answerPending)
	return &Refusal{
		Code:       CodeConfirmPending,
		RetryAfter: 30 * time.Second,
		Message: fmt.Sprintf("Nothing was done yet: this call waits for a person's approval, with the id %s. "+
			"Tell the user, and repeat it later with exactly the same arguments.", d.ID),
	}
}
