package guard

import (
	"context"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/mcp/memory"
	"github.com/mcpguard/mcpguard/internal/mcp/setup"
	"github.com/mcpguard/mcpguard/internal/mcp/trail"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

// maxRounds ends a call whose questions never do.
const maxRounds = 10

// A request is a call as it arrives.
type request struct {
	method string
	// asCall is the request itself, or for a resource or a prompt its stand-in.
	asCall   *mcp.CallToolRequest
	original mcp.Request
	client   host.Asker
}

// A target is what a call is for: a tool, a resource or a prompt.
type target struct {
	// find returns nil if there is no such thing.
	find   func(context.Context, *plan, *mcp.CallToolRequest) (*tool, error)
	handle handler
}

// serve answers one request. Questions that the client cannot take as a result
// are put here, between two rounds: no time-out or slot covers the wait, and
// every guard decides afresh after it, by the plan that is then in force.
func (pl *planner) serve(ctx context.Context, from request, t target) (mcp.Result, error) {
	r := pl.newRound(ctx, from, t)
	if r.enclosing == nil {
		defer memory.End(from.original)
	}
	handlerActed := false
	for rounds := 0; ; {
		outcome := r.run(ctx)
		questions, state := wire.Pending(outcome.reply)
		if !wire.Unfinished(outcome.reply) || r.canReturn(ctx, questions) {
			return r.send(ctx, outcome)
		}
		handlerActed = handlerActed || outcome.Acted
		if r.enclosing != nil && r.await == nil {
			return nil, &pastTheSDK{outcome.reply, handlerActed}
		}
		// A server that asks in the middle of its call may do so as often as it would directly.
		if r.trail.Facts().Running == nil {
			rounds++
		}
		answers, err := r.ask(ctx, questions, rounds)

		from = from.withAnswers(answers, state)
		next := pl.newRound(ctx, from, t)
		if err != nil {
			// The call ends in one more round, so that the observers of this one learn of it.
			next.route, next.abandoned = r.route, lackOfInput(err, handlerActed)
		}
		r = next
	}
}

func (pl *planner) newRound(ctx context.Context, from request, t target) *round {
	p := pl.current()
	r := &round{from: from, target: t, planner: pl, plan: p, acting: core, enclosing: enclosingRound(ctx, from), dryRun: setup.DryRunOf(ctx)}
	r.call = Call{Request: from.asCall, Method: from.method, round: r}
	r.route = p.routeFor(r.call.subject(), r.call.Name())
	if r.enclosing == nil {
		r.options, r.trail = p.settings(), &trail.Trail{}
	} else {
		r.options, r.trail = r.enclosing.options.within(p.options), r.enclosing.trail
	}
	return r
}

// enclosingRound returns the round that is already serving this request, or nil.
func enclosingRound(ctx context.Context, from request) *round {
	r := roundFrom(ctx)
	if r == nil || r.call.Method != from.method {
		return nil
	}
	if r.call.Request.Session != from.asCall.Session || r.call.Name() != from.asCall.Params.Name {
		return nil
	}
	return r
}

// canReturn reports whether the questions of this round can go back as its result.
func (r *round) canReturn(ctx context.Context, questions mcp.InputRequestMap) bool {
	if r.await != nil || r.enclosing != nil {
		return false
	}
	return wire.IsNew(r.call.Request) && (!needsForm(questions) || r.from.client.CanAsk(ctx, r.call.Request))
}

// ask waits for the answers that the next round needs.
func (r *round) ask(ctx context.Context, questions mcp.InputRequestMap, rounds int) (mcp.InputResponseMap, error) {
	switch {
	case rounds >= maxRounds:
		return nil, errors.New("the call still asks for input after ten rounds")
	case r.await != nil:
		return r.await(ctx), nil
	case wire.IsNew(r.call.Request):
		return nil, errors.New("the tool asked for a form, which this client cannot show")
	case questions == nil:
		return nil, nil
	}
	return r.from.client.Ask(ctx, r.call.Request, questions)
}

func (from request) withAnswers(answers mcp.InputResponseMap, state string) request {
	from.asCall = withParams(from.asCall, func(params *mcp.CallToolParamsRaw) {
		params.InputResponses, params.RequestState = answers, state
	})
	if from.method == host.CallTool {
		from.original = from.asCall
	}
	return from
}

// lackOfInput is a refusal if only guards have asked.
func lackOfInput(cause error, handlerActed bool) error {
	const lack = "The call needs input that could not be had from this client; tell the user"
	if handlerActed {
		failure := newFailure(CodeInternalError, lack+".")
		failure.Guard, failure.Err = core.name, cause
		return failure
	}
	return &Refusal{Code: CodeConfirmUnavailable, Guard: core.name, Err: cause, Message: lack + " that nothing was done."}
}

func needsForm(questions mcp.InputRequestMap) bool {
	for _, question := range questions {
		if form, ok := question.(*mcp.ElicitParams); ok && form != nil && form.Mode != "url" && form.URL == "" {
			return true
		}
	}
	return false
}

// withParams returns a copy of req with edited parameters.
func withParams(req *mcp.CallToolRequest, edit func(*mcp.CallToolParamsRaw)) *mcp.CallToolRequest {
	edited, params := *req, *req.Params
	edit(&params)
	edited.Params = &params
	return &edited
}
