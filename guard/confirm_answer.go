package guard

// This file gets an answer by asking, or from an argument.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/mcp/trail"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
	"github.com/mcpguard/mcpguard/internal/text"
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
	// answerRemembered stands for the answer to an earlier question.
	answerRemembered = "remembered"
)

func (a *attempt) note(ctx context.Context, answer string) {
	trail.Note(ctx, func(f *trail.Facts) { f.Approver, f.Answer = string(a.method), answer })
}

// question starts with who wants what, and where.
func (a *attempt) question(ctx context.Context) string {
	head := text.OneLine(a.round.call.Name()) + " needs confirmation"
	caller, server := a.round.call.Caller, a.server(ctx)
	switch {
	case caller != Anonymous && server != "":
		head += fmt.Sprintf(": %s wants to run it on the server %s", text.Name(caller), text.Name(server))
	case caller != Anonymous:
		head += fmt.Sprintf(": %s wants to run it", text.Name(caller))
	case server != "":
		head += ": the agent wants to run it on the server " + text.Name(server)
	}
	return head + ".\n" + a.shown.String()
}

// server returns "" unless a proxy or the policy's program has named it.
func (a *attempt) server(ctx context.Context) string {
	if owned, ok := a.Store.(approver.Owned); ok {
		return owned.Policy().OwnerOf(ctx).Server
	}
	return host.ServerOf(ctx)
}

func (a *attempt) request() confirm.Request {
	return confirm.Request{Caller: a.round.call.Caller, Tool: a.round.call.Name(), Arguments: a.raw, Preview: a.shown}
}

const (
	// questionID is the id of the guard's own input request.
	questionID = "mcpguard-confirm"
	// maxQuestions ends a call whose preview differs every time.
	maxQuestions = 3

	tickBox, rememberBox = "approve", "remember"
)

// form has a required box and no default: some clients accept a form without fields
// unseen, and could fill in a default unseen.
func (a *attempt) form() json.RawMessage {
	boxes := `"approve":{"type":"boolean","title":"I have read this and approve"}`
	if a.offer != nil {
		boxes += fmt.Sprintf(`,"remember":{"type":"boolean","title":%s,"description":%s}`, rawjson.Quote(a.offer.Title()), rawjson.Quote(a.offer.Scope()))
	}
	return json.RawMessage(`{"type":"object","properties":{` + boxes + `},"required":["approve"]}`)
}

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
	id, err := a.issue(ctx, ticket{Changes: changes, Offer: a.offerKey()})
	if err != nil {
		return nil, err
	}
	a.note(ctx, answerPending)
	questions := mcp.InputRequestMap{questionID: &mcp.ElicitParams{Message: a.question(ctx), RequestedSchema: a.form()}}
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
		a.preview.declined(ctx, a.method)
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
	message := a.question(ctx) + "\n\nNothing was done. Show this to the user, and only if they agree, repeat the call with \"confirm\": true."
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
