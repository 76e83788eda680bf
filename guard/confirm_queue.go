package guard

// This file gets an answer from a queue.

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
	"github.com/mcpguard/mcpguard/internal/mcp/inboxops"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

// forQueue returns the context and the key for the queue's methods.
func (a *attempt) forQueue(ctx context.Context) (_ context.Context, key string, _ error) {
	call, err := a.key("queue", approver.Queue)
	return inboxops.WithQuestion(ctx, inboxops.Question{Call: call, Offer: a.offer}), digest("%s %s", call, a.previewDigest()), err
}

// consultQueue returns neither a result nor an error if the call is approved. A
// call that is undecided waits once, between two rounds, and is then refused.
func (a *attempt) consultQueue(ctx context.Context) (mcp.Result, error) {
	ctx, key, err := a.forQueue(ctx)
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
		a.round.call.BeforeHandler(a.spendDecision)
		return nil, nil
	}
	refusal := a.noteDecision(ctx, decision)
	hasWaited := a.redeemed != nil
	if hasWaited || decision.Verdict == confirm.Denied {
		return nil, refusal
	}
	id, err := a.issue(ctx, ticket{})
	if err != nil {
		return nil, err
	}
	a.await(func(ctx context.Context) (_ mcp.InputResponseMap, err error) {
		defer catchPanic(&err)
		a.who.Queue().Wait(ctx, key, a.request())
		return nil, nil
	})
	return &mcp.CallToolResult{RequestState: id}, nil
}

// spendDecision uses the queue's approval up. It runs as late as it can, so that a
// later guard's refusal, such as "busy", leaves the approval for the next attempt.
func (a *attempt) spendDecision(ctx context.Context) error {
	ctx, key, err := a.forQueue(ctx)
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
}

// resumeApproved takes up the approval that an earlier round of this call got.
func (a *attempt) resumeApproved(ctx context.Context) error {
	a.note(ctx, answerAccept)
	a.spent = a.redeemed.Spent
	if a.spent != nil {
		return a.noteDecision(ctx, *a.spent)
	}
	if a.method == approver.Queue {
		a.round.call.BeforeHandler(a.spendDecision)
	}
	return nil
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
		Note(ctx, "denied_by", d.By)
		message := "A person denied this call and nothing was done; do not repeat it unless the user asks you to."
		if d.Reason != "" {
			Note(ctx, "denial_reason", d.Reason)
			message += " Their reason: " + d.Reason
		}
		return a.declined(ctx, answerDecline, message)
	}
	a.note(ctx, answerPending)
	return &Refusal{
		Code:       CodeConfirmPending,
		RetryAfter: 30 * time.Second,
		Message: fmt.Sprintf("Nothing was done yet: this call waits for a person's approval, with the id %s. "+
			"Tell the user, and repeat it later with exactly the same arguments.", d.ID),
	}
}

// reportEnding tells an inbox what became of the call that it approved.
func (a *attempt) reportEnding(ctx context.Context, result mcp.Result, err error) {
	box, isInbox := a.who.Queue().(inboxops.Queue)
	if !isInbox || a.spent == nil || a.spent.Verdict != confirm.Approved || err == nil && wire.Unfinished(result) {
		return
	}
	how, code := inboxops.Ran, Code("")
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		how, code = inboxops.Refused, refusal.Code
	} else if failure, ok := errors.AsType[*Failure](err); ok {
		how, code = inboxops.Failed, failure.Code
	} else if err != nil || isError(result) {
		how, code = inboxops.Failed, CodeToolError
	}
	// The code is all that it gets: the result has not been redacted yet.
	box.Ended(context.WithoutCancel(ctx), a.round.call.Caller, a.spent.ID, how, string(code))
}
