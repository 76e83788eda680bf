package guard

import (
	"context"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/mcp/memory"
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

// serve answers one request. Questions that the client cannot take as a result
// are put here, between two rounds: no time-out or slot covers the wait, and
// every guard decides afresh after it, by the plan that is then in force.
func (pl *planner) serve(ctx context.Context, from request, t target) (mcp.Result, error) {
	req := from.asCall
	if call := CallFrom(ctx); call != nil && call.Request.Session == req.Session && call.Method == from.method && call.Name() == req.Params.Name {
		defer call.progress.handler.handOver()()
		return toEnclosingRound(pl.newRound(call, t).run(ctx, req).forEnclosingRound())
	}
	var abandoned *abandonment
	handlerRan := false
	for rounds := 1; ; rounds++ {
		call := &Call{Request: req, Method: from.method, original: from.original, client: from.client}
		outcome := pl.runRound(ctx, call, t, abandoned)
		questions, state := wire.Pending(outcome.reply)
		if questions == nil && state == "" {
			return call.send(ctx, outcome)
		}
		handlerRan = handlerRan || call.progress.handler.acted()
		var responses mcp.InputResponseMap
		var err error
		switch await := call.progress.await; {
		case await == nil && wire.IsNew(req) && (!needsForm(questions) || from.client.CanAsk(ctx, req)):
			return call.send(ctx, outcome)
		case await == nil && wire.IsNew(req):
			err = errors.New("the tool asked for a form, which this client cannot show")
		case rounds >= maxRounds:
			err = errors.New("the call still asks for input after ten rounds")
		case await != nil:
			responses = await(ctx)
		case questions != nil:
			responses, err = from.client.Ask(ctx, req, questions)
		}
		if err != nil {
			abandoned = &abandonment{lackOfInput(err, handlerRan), call.progress.observers}
		}
		req = withParams(req, func(params *mcp.CallToolParamsRaw) { params.InputResponses, params.RequestState = responses, state })
		if from.method == host.CallTool {
			from.original = req
		}
	}
}

// An abandonment ends a call that cannot get the input which it asked for. It takes
// one more round, so that the observers of the last one learn of it.
type abandonment struct {
	ending    error
	observers []named[observeFunc]
}

// lackOfInput is a refusal if only guards have asked.
func lackOfInput(cause error, handlerRan bool) error {
	const lack = "The call needs input that could not be had from this client; tell the user"
	if handlerRan {
		return &Failure{Code: CodeInternalError, Guard: core.name, Err: cause, Message: lack + "." + mayHaveHappened}
	}
	return &Refusal{Code: CodeConfirmUnavailable, Guard: core.name, Err: cause, Message: lack + " that nothing was done."}
}

func (pl *planner) runRound(ctx context.Context, call *Call, t target, abandoned *abandonment) Outcome {
	ctx, release := memory.Begin(ctx, call.original)
	defer release()
	r := pl.newRound(call, t)
	r.limits = r.plan.settings()
	if abandoned != nil {
		r.route, r.abandoned = &route{observers: abandoned.observers}, abandoned.ending
	}
	call.planner, call.plan, call.options = pl, r.plan, r.limits
	if len(r.route.results) > 0 {
		ctx = host.WithOutgoingJudged(ctx)
	}
	return r.run(call.attach(ctx), call.Request)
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
