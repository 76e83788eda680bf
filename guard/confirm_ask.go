package guard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/approver"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

const (
	// questionID is the id of the guard's own input request.
	questionID = "mcpguard-confirm"
	// maxQuestions ends a call whose preview differs every time.
	maxQuestions = 3

	emptyForm = `{"type":"object","properties":{}}`
	// The box has no default, which a client could fill in unseen.
	tickBox  = "approve"
	tickForm = `{"type":"object","properties":{"approve":{"type":"boolean","title":"I have read this and approve"}},"required":["approve"]}`
)

func (a *attempt) question() string {
	return fmt.Sprintf("%s needs confirmation.\n%s", a.call.Tool.Name, a.approval.preview)
}

// ask returns the question as an input request. earlier is the ticket of an
// earlier question of this call, or nil.
func (a *attempt) ask(ctx context.Context, req *mcp.CallToolRequest, earlier *ticket) (mcp.Result, error) {
	if a.method == approver.None {
		return nil, &Refusal{Code: CodeConfirmUnavailable, Message: "This tool needs a person's confirmation, which this client cannot ask for; tell the user that nothing was done."}
	}
	var t ticket
	if earlier != nil {
		if t.Changes = earlier.Changes; earlier.Preview != a.previewDigest() {
			t.Changes++
		}
	}
	if t.Changes == maxQuestions {
		return nil, &Refusal{
			Code:    CodeConfirmUnavailable,
			Message: "What this call would do keeps changing before it can be approved; tell the user that nothing was done.",
			Err:     errors.New("the preview differed after each answer; it must not hold a clock or a random value"),
		}
	}
	state, err := a.issue(ctx, t)
	if err != nil {
		return nil, err
	}
	a.note(ctx, answerPending)
	form := &mcp.ElicitParams{Message: a.question(), RequestedSchema: json.RawMessage(emptyForm)}
	if a.method == approver.AskToTick {
		form.RequestedSchema = json.RawMessage(tickForm)
	}
	questions := mcp.InputRequestMap{questionID: form}
	if a.method == approver.Function {
		a.await(a.askFunction)
	} else if !wire.IsNew(req) {
		a.await(func(ctx context.Context) (mcp.InputResponseMap, error) { return a.call.client.Ask(ctx, req, questions) })
	}
	return &mcp.CallToolResult{InputRequests: questions, RequestState: state}, nil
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
	a.call.progress.await = func(ctx context.Context) mcp.InputResponseMap {
		ctx, cancel := context.WithTimeout(ctx, a.Timeout)
		defer cancel()
		responses, err := wait(ctx)
		switch {
		case ctx.Err() != nil:
			return answered(answerTimeout)
		case err != nil:
			a.call.log(ctx, slog.LevelWarn, "no answer to a confirmation", confirmName, err)
			return answered(answerError)
		}
		return responses
	}
}

// readAnswer refuses unless the answer is a yes, or is missing. t is the ticket
// that came back with it, or nil if that was not good.
func (a *attempt) readAnswer(ctx context.Context, t *ticket, responses mcp.InputResponseMap) (yes bool, _ error) {
	response, present := responses[questionID]
	if !present && t != nil {
		return false, nil // the specification says to ask again
	}
	reply, _ := response.(*mcp.ElicitResult)
	if reply == nil {
		reply = &mcp.ElicitResult{}
	}
	switch action := reply.Action; {
	case action == answerDecline || action == answerCancel:
		a.note(ctx, action)
		return false, &Refusal{Code: CodeConfirmDeclined, Message: "The call was not approved and nothing was done; do not repeat it unless the user asks you to."}
	case action == answerTimeout || action == answerError:
		a.note(ctx, action)
		return false, &Refusal{Code: CodeConfirmUnavailable, Message: "No answer to the confirmation arrived and nothing was done; ask the user before you try again."}
	case t == nil || action != answerAccept:
		a.note(ctx, answerInvalid)
		return false, &Refusal{Code: CodeConfirmInvalid, Message: "The confirmation has expired, was used already or is not for this call, and nothing was done; make a new call to ask again."}
	case a.method == approver.AskToTick && reply.Content[tickBox] != true:
		a.note(ctx, answerDecline)
		return false, &Refusal{Code: CodeConfirmDeclined, Message: "The box in the confirmation was not ticked and nothing was done; do not repeat the call unless the user asks you to."}
	}
	return true, nil
}
