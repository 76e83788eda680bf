package guard

// This file gets an answer in each of the ways that an approver has: by asking,
// from an argument, or from a queue.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
	"github.com/mcpguard/mcpguard/internal/mcp/trail"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

// How an approver answered, as the audit log records it. The first three are
// also the actions of an elicitation.
const (
	answerAccept  = "accept"
	answerDecline = "decline"
	answerCancel  = "cancel"
	answerTimeout = "timeout"
	answerError   = "error"
	answerInvalid = "invalid"
	answerPending = "pending"
	answerSkipped = "skipped"
)

func (a *attempt) note(ctx context.Context, answer string) {
	trail.Note(ctx, func(f *trail.Facts) { f.Approver, f.Answer = string(a.method), answer })
}

func (a *attempt) question() string {
	return fmt.Sprintf("%s needs confirmation.\n%s", a.round.call.Name(), a.shown)
}

func (a *attempt) request() confirm.Request {
	return confirm.Request{Caller: a.round.call.Caller, Tool: a.round.call.Name(), Arguments: a.raw, Preview: a.shown}
}

const (
	// questionID is the id of the guard's own input request.
	questionID = "mcpguard-confirm"
	// maxQuestions ends a call whose preview differs every time.
	maxQuestions = 3

	// Some clients accept a form without fields unseen, and could fill in a default unseen.
	tickBox  = "approve"
	tickForm = `{"type":"object","properties":{"approve":{"type":"boolean","title":"I have read this and approve"}},"required":["approve"]}`
)

// ask returns the question as an input request.
func (a *attempt) ask(ctx context.Context) (mcp.Result, error) {
	if a.method == approver.None {
		return nil, &Refusal{Code: CodeConfirmUnavailable, Message: "This tool needs a person's confirmation, which this client cannot ask for; tell the user that nothing was done."}
	}
	changes := a.previewChanges()
	if changes == maxQuestions {
		return nil, &Refusal{
			Code:    CodeConfirmUnavailable,
			Message: "What this call would do keeps changing before it can be approved; tell the user that nothing was done.",
			Err:     errors.New("the preview differed after each answer; it must not hold a clock or a random value"),
		}
	}
	id, err := a.issue(ctx, ticket{Changes: changes})
	if err != nil {
		return nil, err
	}
	a.note(ctx, answerPending)
	questions := mcp.InputRequestMap{questionID: &mcp.ElicitParams{Message: a.question(), RequestedSchema: json.RawMessage(tickForm)}}
	if a.method == approver.Function {
		a.await(a.askFunction)
	} else if !wire.IsNew(a.req) {
		a.await(func(ctx context.Context) (mcp.InputResponseMap, error) {
			return a.round.from.client.Ask(ctx, a.req, questions)
		})
	}
	return &mcp.CallToolResult{InputRequests: questions, RequestState: id}, nil
}

// previewChanges counts the earlier questions of this call whose previews did not last.
func (a *attempt) previewChanges() int {
	switch {
	case a.redeemed == nil:
		return 0
	case a.redeemed.Preview == a.previewDigest():
		return a.redeemed.Changes
	}
	return a.redeemed.Changes + 1
}

func (a *attempt) askFunction(ctx context.Context) (_ mcp.InputResponseMap, err error) {
	defer catchPanic(&err)
	approved, err := a.who.Decide(ctx, a.request())
	if approved {
		return answered(answerAccept), err
	}
	return answered(answerDecline), err
}

func answered(action string) mcp.InputResponseMap {
	return mcp.InputResponseMap{questionID: &mcp.ElicitResult{Action: action}}
}

// await has the core wait for the answer between two rounds. The ticket then
// never leaves the server.
func (a *attempt) await(wait func(context.Context) (mcp.InputResponseMap, error)) {
	a.round.await = func(ctx context.Context) mcp.InputResponseMap {
		ctx, cancel := context.WithTimeout(ctx, a.Timeout)
		defer cancel()
		responses, err := wait(ctx)
		switch {
		case ctx.Err() != nil:
			return answered(answerTimeout)
		case err != nil:
			a.round.log(ctx, slog.LevelWarn, "no answer to a confirmation", confirmName, err)
			return answered(answerError)
		}
		return responses
	}
}

// readAnswer refuses unless the answer that came with the call is a yes, or there is none.
func (a *attempt) readAnswer(ctx context.Context) (yes bool, _ error) {
	response, present := a.req.Params.InputResponses[questionID]
	switch {
	case a.req.Params.RequestState == "":
		return false, nil // nothing was asked, whatever answers the client has made up
	case a.redeemed != nil && a.redeemed.Approved:
		return true, nil
	case a.redeemed != nil && !present:
		return false, nil // the specification says to ask again
	}
	reply, _ := response.(*mcp.ElicitResult)
	if reply == nil {
		reply = &mcp.ElicitResult{}
	}
	err := a.refuseUnlessYes(ctx, reply)
	return err == nil, err
}

func (a *attempt) refuseUnlessYes(ctx context.Context, reply *mcp.ElicitResult) error {
	switch action := reply.Action; {
	case action == answerDecline || action == answerCancel:
		return a.declined(ctx, action, "The call was not approved and nothing was done; do not repeat it unless the user asks you to.")
	case action == answerTimeout || action == answerError:
		a.note(ctx, action)
		return &Refusal{Code: CodeConfirmUnavailable, Message: "No answer to the confirmation arrived and nothing was done; ask the user before you try again."}
	case a.redeemed == nil || action != answerAccept:
		a.note(ctx, answerInvalid)
		return &Refusal{Code: CodeConfirmInvalid, Message: "The confirmation has expired, was used already or is not for this call, and nothing was done; make a new call to ask again."}
	case a.method == approver.AskToTick && reply.Content[tickBox] != true:
		return a.declined(ctx, answerDecline, "The box in the confirmation was not ticked and nothing was done; do not repeat the call unless the user asks you to.")
	}
	return nil
}

func (a *attempt) declined(ctx context.Context, answer, message string) error {
	a.note(ctx, answer)
	if a.preview.declined != nil {
		a.preview.declined(ctx)
	}
	return &Refusal{Code: CodeConfirmDeclined, Message: message}
}

const (
	confirmArgument = "confirm"
	confirmProperty = `{"type":"boolean","description":"Leave this out to get a preview. Set it to true only after the user has seen that preview and agreed."}`
)

// argument lists "confirm" if the approver may use it. A list cannot vary by
// connection, so that includes a fallback.
func (c *confirmation) argument() *parsing {
	p := &parsing{own: confirmArgument}
	if c.who.Method(false) == approver.Argument {
		p.ownSchema = json.RawMessage(confirmProperty)
	}
	return p
}

// sentConfirm returns the caller's own "confirm": not a default, and not what a
// guard wrote. Another spelling that the tool does not declare voids it, since the
// two may disagree.
func (a *attempt) sentConfirm() any {
	arguments := a.round.arguments
	for key := range arguments.sent {
		if key != confirmArgument && strings.EqualFold(key, confirmArgument) && !arguments.schema.Declares(key) {
			return nil
		}
	}
	return arguments.sent[confirmArgument]
}

// checkArgument refuses with the preview unless "confirm": true counts.
func (a *attempt) checkArgument(ctx context.Context) (err error) {
	sent := a.sentConfirm()
	// With a ticket, the call is under way and its preview has changed.
	confirmed := sent == true && a.redeemed == nil
	if a.PreviewFirst {
		confirmed, err = a.wasShownFirst(ctx, confirmed)
		if err != nil {
			return err
		}
	}
	if confirmed {
		a.note(ctx, answerAccept)
		return nil
	}
	a.note(ctx, answerPending)
	message := a.question() + "\n\nNothing was done. Show this to the user, and only if they agree, repeat the call with \"confirm\": true."
	if _, isBoolean := sent.(bool); sent != nil && !isBoolean {
		message += ` "confirm" must be a JSON boolean: true, without quotes.`
	}
	return &Refusal{Code: CodeConfirmRequired, Message: message}
}

// wasShownFirst reports whether a call that confirms follows one that was shown this
// preview. If not, it records that the preview is about to be shown.
func (a *attempt) wasShownFirst(ctx context.Context, confirms bool) (bool, error) {
	if confirms {
		shown, err := a.take(ctx, previewShown)
		if err != nil {
			return false, err
		}
		if shown != nil && shown.Preview == a.previewDigest() {
			return true, nil
		}
	}
	return false, a.put(ctx, previewShown, ticket{})
}

// consultQueue returns neither a result nor an error if the call is approved. A
// call that is undecided waits once, between two rounds, and is then refused.
func (a *attempt) consultQueue(ctx context.Context) (mcp.Result, error) {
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
		return a.declined(ctx, answerDecline, "A person denied this call and nothing was done; do not repeat it unless the user asks you to.")
	}
	a.note(ctx, answerPending)
	return &Refusal{
		Code:       CodeConfirmPending,
		RetryAfter: 30 * time.Second,
		Message: fmt.Sprintf("Nothing was done yet: this call waits for a person's approval, with the id %s. "+
			"Tell the user, and repeat it later with exactly the same arguments.", d.ID),
	}
}
