package guard

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
	"github.com/mcpguard/mcpguard/internal/mcp/remembered"
	"github.com/mcpguard/mcpguard/internal/mcp/setup"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

// ConfirmOptions configures [RequireConfirm].
type ConfirmOptions struct {
	// Store keeps the tickets. The default is in memory; replicas must share one.
	Store confirm.Store
	// Timeout is how long an answer may take. The default is five minutes.
	Timeout time.Duration
	// PreviewFirst makes "confirm": true count only once, and only after this
	// caller was shown this preview.
	PreviewFirst bool
	// Remember, if set, lets the person approve later calls with the same tick.
	Remember *Remember
}

// RequireConfirm runs a tool only after who has approved a preview of the call.
//
// preview gets the arguments decoded into In, and must change nothing. It runs
// again when the answer arrives, and if it then says something else the question
// is asked again. To tell the model why there is no preview, return a
// [*Refusal]. [confirm.ShowArguments] suits any tool.
//
// A field of In that the tool's schema lacks is a set-up error. An argument that In
// has no field for is shown beside the preview, which then cannot skip the question.
//
// A "confirm" argument is removed unless the tool declares one, and is added to
// the listed schema if who may use it. opts may be nil.
func RequireConfirm[In any](who confirm.Approver, preview func(context.Context, In) (confirm.Preview, error), opts *ConfirmOptions) Guard {
	if preview == nil {
		return misconfigured(confirmName, "the preview function is nil")
	}
	return newConfirmation(confirmName, who, typedPreview(preview), opts, asks)
}

// ConfirmConcerns asks who about a call only if a guard has called [NeedApproval]
// and no [RequireConfirm] has asked since. List it after all of those; it is a
// set-up error where no guard can raise a concern. The preview is the concerns and
// the call's arguments, as [confirm.ShowLongArguments] shows them. opts may be nil.
func ConfirmConcerns(who confirm.Approver, opts *ConfirmOptions) Guard {
	return newConfirmation("ConfirmConcerns", who, typedPreview(confirm.ShowLongArguments), opts, asks|awaitsConcerns)
}

const confirmName = "RequireConfirm"

// A confirmation is the one step that asks.
type confirmation struct {
	ConfirmOptions
	who     approver.Spec[confirm.Request, confirm.Queue]
	preview previewer
	// onlyConcerns lets a call pass unasked unless another guard wants an approval.
	onlyConcerns bool
	recall       *recall // nil without Remember
}

func newConfirmation(name string, who confirm.Approver, preview previewer, opts *ConfirmOptions, traits trait) Guard {
	c := &confirmation{
		ConfirmOptions: *cmp.Or(opts, &ConfirmOptions{}),
		who:            approver.Spec[confirm.Request, confirm.Queue](who),
		preview:        preview,
		onlyConcerns:   traits&awaitsConcerns != 0,
	}
	switch {
	case c.who.Method(true) == approver.None:
		return misconfigured(name, "there is no approver")
	case c.Timeout < 0:
		return misconfigured(name, "the time-out is negative")
	}
	c.Timeout = cmp.Or(c.Timeout, approver.DefaultTimeout)
	if c.Store == nil {
		c.Store = &state.Memory{}
	}
	if c.Remember != nil {
		var err error
		c.recall, err = c.newRecall()
		if err != nil {
			return misconfigured(name, err.Error())
		}
	}
	return newGuard(name, step{scope: toolsOnly, traits: traits, hooks: hooks{
		check: c.checkTool, observe: c.begin, parse: c.argument(), wrap: c.wrap,
	}})
}

// begin tells the guards before this one that it is there: it makes the place for their
// concerns, and lets a limit count a call of several rounds once.
func (c *confirmation) begin(ctx context.Context, r *round) (context.Context, observation, error) {
	fallback := c.who.Method(false)
	ctx = setup.WithQuestions(ctx, fallback == approver.Argument || fallback == approver.Queue)
	return context.WithValue(ctx, concernsKey{r}, &concerns{}), observation{}, nil
}

// An approval is what a passed confirmation leaves in the context.
type approval struct {
	preview confirm.Preview
	// depth tells stacked guards apart, the same way on every replica.
	depth int
}

type approvalKey struct{}

// ApprovedFrom returns the preview under which the running call passed
// [RequireConfirm]. A handler makes its write conditional on the Version.
func ApprovedFrom(ctx context.Context) (preview confirm.Preview, ok bool) {
	a, ok := ctx.Value(approvalKey{}).(approval)
	return a.preview, ok
}

// An attempt is one round of a call at one confirmation.
type attempt struct {
	*confirmation
	round *round
	req   *mcp.CallToolRequest
	// arguments are the call's as they reach this guard; later ones may rewrite them.
	arguments map[string]any
	method    approver.Method
	depth     int
	concerns  concerns

	redeemed *ticket // that came back with the call, if it was good
	raw      json.RawMessage
	shown    confirm.Preview
	spent    *confirm.Decision // the queue's approval, once it is used up
	offer    *remembered.Offer // nil unless an approval of this call may be remembered
	covered  bool              // by a remembered approval
}

// wrap is the whole of a confirmation: read the answer if there is one, preview,
// and then either ask or go on.
func (c *confirmation) wrap(ctx context.Context, r *round, req *mcp.CallToolRequest, next handler) (mcp.Result, error) {
	outer, _ := ctx.Value(approvalKey{}).(approval)
	a := &attempt{
		confirmation: c, round: r, req: req, arguments: r.call.Arguments, depth: outer.depth + 1,
		method: c.who.Method(r.from.client.CanAsk(ctx, req)), concerns: takeConcerns(ctx),
	}
	// Any retry spends its ticket, before anything else can fail.
	if err := a.redeem(ctx); err != nil {
		return nil, err
	}
	if a.unconcerned() && a.redeemed == nil {
		return next(ctx, req) // any state belongs to something further in
	}
	if a.bringsAnswer() {
		r.owed = nil
	}
	agreed, err := a.readAnswer(ctx)
	if err != nil {
		return nil, err
	}
	if err := a.makePreview(ctx); err != nil {
		return nil, err
	}
	// An answer holds only for the preview that it was given to.
	agreed = agreed && (a.unconcerned() || a.redeemed.Preview == a.previewDigest())
	if agreed && a.redeemed.Remembered {
		agreed, err = a.passIfRemembered(ctx)
		if err != nil {
			return nil, err
		}
	}
	if agreed && a.redeemed.Approved {
		return a.resume(ctx, next)
	}
	question, err := a.seekApproval(ctx, agreed)
	if question != nil || err != nil {
		return question, err
	}
	return a.goOn(ctx, next, "", nil)
}

func (a *attempt) unconcerned() bool { return a.onlyConcerns && len(a.concerns) == 0 }

// bringsAnswer reports whether the round goes on with a question that this guard asked.
func (a *attempt) bringsAnswer() bool {
	_, answered := a.req.Params.InputResponses[questionID]
	return a.redeemed != nil && (answered || a.redeemed.Approved || a.method == approver.Queue)
}

// seekApproval returns neither a question nor an error if the call may run.
func (a *attempt) seekApproval(ctx context.Context, agreed bool) (question mcp.Result, _ error) {
	if a.shown.Skip {
		a.note(ctx, answerSkipped)
		return nil, nil
	}
	// A client has no say in what a queue decides.
	if agreed && a.method != approver.Queue {
		a.note(ctx, answerAccept)
		a.rememberIfTicked(ctx)
		return nil, nil
	}
	if covered, err := a.passIfRemembered(ctx); covered || err != nil {
		return nil, err
	}
	switch {
	case a.round.dryRun != nil:
		a.round.dryRun.Question = &a.shown
		return nil, nil
	case a.method == approver.Queue:
		return a.consultQueue(ctx)
	case a.method == approver.Argument:
		return nil, a.checkArgument(ctx)
	}
	return a.ask(ctx)
}

// resume goes on with a call that had passed, and was waiting for another party's answer.
func (a *attempt) resume(ctx context.Context, next handler) (mcp.Result, error) {
	if a.shown.Skip {
		a.note(ctx, answerSkipped)
	} else if !a.covered {
		if err := a.resumeApproved(ctx); err != nil {
			return nil, err
		}
	}
	return a.goOn(ctx, next, a.redeemed.InnerState, a.req.Params.InputResponses)
}

// goOn runs the rest of an approved call, with the state and the answers that are meant for it.
func (a *attempt) goOn(ctx context.Context, next handler, state string, answers mcp.InputResponseMap) (mcp.Result, error) {
	a.concerns.approve(a.method != approver.Argument)
	req := withParams(a.req, func(params *mcp.CallToolParamsRaw) { params.RequestState, params.InputResponses = state, answers })
	result, err := next(context.WithValue(ctx, approvalKey{}, approval{a.shown, a.depth}), req)
	a.reportEnding(ctx, result, err)
	if err != nil || !wire.Unfinished(result) {
		return result, err
	}
	// Something further in needs another round. A fresh ticket carries the approval,
	// and that party's state, to that round.
	_, innerState := wire.Pending(result)
	id, err := a.issue(ctx, ticket{Approved: true, InnerState: innerState, Remembered: a.covered, Spent: a.spent})
	return wire.WithState(result, id), err
}
