package guard

import (
	"context"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/textedit"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

// A Reply is one message on its way to the client, for a [Results] guard. One of
// the first four fields is set. Its value may be shared with other calls, so to
// edit it use [Reply.EditText], or put a copy of the same type in its place.
type Reply struct {
	// Result is a *mcp.CallToolResult, a *mcp.ReadResourceResult or a *mcp.GetPromptResult.
	Result mcp.Result
	// Error is a protocol error.
	Error *jsonrpc.Error
	// Notification is a *mcp.ProgressNotificationParams or a *mcp.LoggingMessageParams.
	Notification mcp.Params
	// Question is an elicitation or a sampling request that a running handler sends,
	// as on the old protocol. Other questions are the InputRequests of a Result.
	Question mcp.Params

	// Refused says that this is a refusal, so that the tool did nothing.
	Refused bool
	// Shadow says that the guard runs inside [UnsafeShadow], so that its edits are dropped.
	Shadow bool
}

// EditText calls edit with every piece of text in the reply, and puts what it
// returns in that place: content, resources and their URIs, blobs that are UTF-8,
// questions, error messages, and each key, string and number of structured
// content, _meta and other free-form JSON. To read only, return the text.
//
// Whatever it changes is copied first. Free-form JSON that changes becomes a
// json.RawMessage, and a number that changes becomes a string. It fails, and
// changes nothing, for a value that is not JSON or an edit that makes two keys equal.
func (r *Reply) EditText(edit func(text string) string) (err error) {
	if r.Error == nil && r.Notification == nil && r.Question == nil { // the usual case, with less stack
		r.Result, err = textedit.Message(r.Result, edit)
		return err
	}
	*r, err = textedit.Message(*r, edit)
	return err
}

// judge shows the reply to one result guard. The guard's error is not classified.
func (r *Reply) judge(ctx context.Context, call *Call, guard named[resultFunc]) error {
	edited := *r
	edited.Shadow = guard.shadow
	if err := safely(func() error { return guard.do(ctx, call, &edited) }); err != nil || guard.shadow {
		return err
	}
	if edited.Result == nil && edited.Error == nil && (r.Result != nil || r.Error != nil) ||
		edited.Notification == nil && r.Notification != nil || edited.Question == nil && r.Question != nil {
		return errors.New("the guard left the reply empty; return an error to withhold it")
	}
	*r = edited
	return nil
}

// judgeReply runs the result guards on the end of a round. If one withholds the
// reply, the others see what takes its place.
func (r *round) judgeReply(ctx context.Context, o Outcome) Outcome {
	call := r.call
	if len(r.route.results) == 0 || call.Tool == nil || o.Code == CodeUnknownTool || call.isGuardsQuestion(o.reply) {
		return o
	}
	call.progress.handler.forgetRefusal()
	for _, guard := range r.route.results {
		reply := Reply{Result: o.reply, Error: o.ProtocolError, Refused: o.Refusal != nil}
		switch err := call.decide(ctx, guard.actor, func() error { return reply.judge(ctx, call, guard) }); {
		case err != nil:
			o = call.outcomeOf(nil, err)
		case reply.Error != nil && reply.Error != o.ProtocolError:
			o.reply, o.Result, o.err, o.ProtocolError = nil, nil, reply.Error, reply.Error
		case reply.Error == nil:
			o.reply, o.err, o.ProtocolError = reply.Result, nil, nil
			o.Result, _ = reply.Result.(*mcp.CallToolResult)
		}
		if o.Code == "" && (o.err != nil || isError(o.reply)) {
			o.Code = CodeToolError
		}
	}
	return o
}

// isGuardsQuestion tells a question that the handler did not ask.
func (c *Call) isGuardsQuestion(result mcp.Result) bool {
	return wire.Unfinished(result) && !c.progress.handler.acted()
}

// judgeOutgoing runs the result guards on what a server sends ahead of a result.
// It may run in any goroutine, so it leaves the round's progress alone.
func (in *Installation) judgeOutgoing(ctx context.Context, message mcp.Params) (mcp.Params, error) {
	p, call := in.planner.current(), CallFrom(ctx)
	if call != nil && call.planner == &in.planner {
		p = call.plan // a round ends under the guards that it began under
	}
	reply := Reply{Notification: message}
	switch message.(type) {
	case *mcp.ProgressNotificationParams, *mcp.LoggingMessageParams: //nolint:staticcheck // deprecated, but servers still log
	default:
		if call != nil && !call.progress.handler.acted() {
			return message, nil // a guard's question
		}
		reply = Reply{Question: message}
	}
	if p.err != nil {
		return nil, errors.New("the guards' set-up is faulty")
	}
	if call == nil {
		call = &Call{Method: "notifications", options: p.settings()}
	}
	for _, guard := range p.routeFor(call.subject(), call.Name()).results {
		if err := reply.judge(ctx, call, guard); err != nil {
			call.report(ctx, guard.name, causeOf(err))
			if !guard.shadow {
				return nil, call.classify(guard.name, err)
			}
		}
	}
	if reply.Question != nil {
		return reply.Question, nil
	}
	return reply.Notification, nil
}
