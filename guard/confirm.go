package guard

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
	"github.com/mcpguard/mcpguard/internal/mcp/trail"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
	"github.com/mcpguard/mcpguard/internal/text"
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
}

// RequireConfirm runs a tool only after who has approved a preview of the call.
//
// preview gets the arguments decoded into In, and must change nothing. It runs
// again when the answer arrives, and if it then says something else the question
// is asked again. To tell the model why there is no preview, return a
// [*Refusal]. [confirm.ShowArguments] suits any tool.
//
// A "confirm" argument is removed unless the tool declares one, and is added to
// the listed schema if who may use it. opts may be nil.
func RequireConfirm[In any](who confirm.Approver, preview func(context.Context, In) (confirm.Preview, error), opts *ConfirmOptions) Guard {
	return newConfirmation(who, preview, opts, false)
}

func newConfirmation[In any](who confirm.Approver, preview func(context.Context, In) (confirm.Preview, error), opts *ConfirmOptions, onlyConcerns bool) Guard {
	c := &confirmation{who: approver.Spec[confirm.Request, confirm.Queue](who), onlyConcerns: onlyConcerns, ConfirmOptions: *cmp.Or(opts, &ConfirmOptions{})}
	switch {
	case c.who.Method(true) == approver.None:
		return misconfigured(confirmName, "there is no approver")
	case preview == nil:
		return misconfigured(confirmName, "the preview function is nil")
	case c.Timeout < 0:
		return misconfigured(confirmName, "the time-out is negative")
	}
	c.Timeout = cmp.Or(c.Timeout, 5*time.Minute)
	if c.Store == nil {
		c.Store = &confirm.MemoryStore{}
	}
	c.preview = func(ctx context.Context, arguments json.RawMessage) (confirm.Preview, error) {
		var in In
		if err := json.Unmarshal(arguments, &in); err != nil {
			return confirm.Preview{}, undecodable(err)
		}
		p, err := preview(ctx, in)
		if errors.Is(err, approver.ErrTooLong) {
			err = &Refusal{Code: CodeArgumentsTooLarge, Message: "Nothing was done, because " + err.Error() + "; send less."}
		}
		return p, err
	}
	return newGuard(confirmName, c.argument(), toolCheck{run: c.checkTool}, previewFunc(c.wrap)).reaching(toolsOnly)
}

const confirmName = "RequireConfirm"

// undecodable is the refusal of arguments that do not fit a preview's input type.
func undecodable(cause error) *Refusal {
	message := "The arguments do not fit the tool's schema; correct them and call again."
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](cause); ok {
		message = fmt.Sprintf("Correct the arguments and call again: %s cannot be this %s.", text.Name(mismatch.Field), text.Clip(mismatch.Value, 40))
	}
	return &Refusal{Code: CodeInvalidArguments, Message: message}
}

type confirmation struct {
	ConfirmOptions
	who     approver.Spec[confirm.Request, confirm.Queue]
	preview func(context.Context, json.RawMessage) (confirm.Preview, error)
	// onlyConcerns lets a call pass unasked unless another guard wants an approval.
	onlyConcerns bool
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

// An attempt is one round of a call at one RequireConfirm.
type attempt struct {
	*confirmation
	call *Call
	// The call's arguments as they reach this guard; later ones may rewrite them.
	arguments map[string]any
	raw       json.RawMessage
	method    approver.Method
	spent     *confirm.Decision // the queue's approval, once it is used up
	approval
}

// wrap is the whole of a confirmation: read the answer if there is one, preview,
// and then either ask or go on.
func (c *confirmation) wrap(ctx context.Context, call *Call, req *mcp.CallToolRequest, next handler) (_ mcp.Result, err error) {
	outer, _ := ctx.Value(approvalKey{}).(approval)
	a := &attempt{
		confirmation: c, call: call, arguments: call.Arguments, raw: call.parsed.raw,
		method: c.who.Method(call.client.CanAsk(ctx, req)), approval: approval{depth: outer.depth + 1},
	}
	concerns := takeConcerns(call)

	// Any retry spends its ticket, before anything else can fail.
	var redeemed *ticket
	state := req.Params.RequestState
	if state != "" {
		if redeemed, err = a.take(ctx, state); err != nil {
			return nil, err
		}
	}
	unconcerned := c.onlyConcerns && len(concerns) == 0
	if unconcerned && redeemed == nil {
		return next(ctx, req) // any state belongs to something further in
	}
	agreed := redeemed != nil && redeemed.Approved
	if state != "" && !agreed {
		if agreed, err = a.readAnswer(ctx, redeemed, req.Params.InputResponses); err != nil {
			return nil, err
		}
	}
	if err := a.makePreview(ctx, concerns); err != nil {
		return nil, err
	}
	inner := func(params *mcp.CallToolParamsRaw) { params.RequestState, params.InputResponses = "", nil }
	switch current := agreed && (unconcerned || redeemed.Preview == a.previewDigest()); {
	case current && redeemed.Approved:
		a.note(ctx, a.answerGiven())
		inner = func(params *mcp.CallToolParamsRaw) { params.RequestState = redeemed.InnerState }
		if err := a.resumeQueued(ctx, redeemed); err != nil {
			return nil, err
		}
	case a.method == approver.Queue && !a.approval.preview.Skip:
		if waiting, err := a.consultQueue(ctx, redeemed != nil); waiting != nil || err != nil {
			return waiting, err
		}
	case current:
		a.note(ctx, answerAccept)
	case a.approval.preview.Skip:
		a.note(ctx, answerSkipped)
	case a.method == approver.Argument:
		if err := a.checkArgument(ctx, redeemed != nil); err != nil {
			return nil, err
		}
	default:
		return a.ask(ctx, req, redeemed)
	}
	concerns.approve(a.method != approver.Argument)
	result, err := next(context.WithValue(ctx, approvalKey{}, a.approval), withParams(req, inner))
	if err != nil || !wire.Unfinished(result) {
		return result, err
	}
	// Something further in needs another round. A fresh ticket carries
	// the approval, and that party's state, to that round.
	_, innerState := wire.Pending(result)
	state, err = a.issue(ctx, ticket{Approved: true, InnerState: innerState, Spent: a.spent})
	return wire.WithState(result, state), err
}

func (a *attempt) request() confirm.Request {
	return confirm.Request{Caller: a.call.Caller, Tool: a.call.Tool.Name, Arguments: a.raw, Preview: a.approval.preview}
}

func (a *attempt) makePreview(ctx context.Context, concerns openConcerns) error {
	preview, err := a.confirmation.preview(ctx, a.raw)
	if err == nil {
		a.approval.preview, err = concerns.addTo(preview)
	}
	return err
}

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

func (a *attempt) answerGiven() string {
	if a.approval.preview.Skip {
		return answerSkipped
	}
	return answerAccept
}
