package guard

import (
	"context"
	"errors"
	"slices"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
)

// A Concern is a guard's reason to want a person's approval of a call.
type Concern struct {
	// Details join those of the preview, ahead of them.
	Details []confirm.Detail
	// Approved, if set, runs just before the handler if a person approved; not if
	// the model did, with "confirm": true. An error refuses the call.
	Approved func(context.Context) error
}

// NeedApproval has the running call wait for an approval. Call it from an [Admit]
// guard. The next [RequireConfirm] or [ConfirmConcerns] puts all the concerns into
// its one question, even if its preview would skip. If there is none, the call is
// refused. Inside [UnsafeShadow] nobody is asked, and that refusal is recorded.
func NeedApproval(ctx context.Context, concern Concern) {
	call := CallFrom(ctx)
	raised := &raisedConcern{Concern: concern}
	if !call.progress.actor.shadow {
		open := stateOf[openConcerns](call)
		*open = append(*open, raised)
	}
	call.BeforeHandler(func(ctx context.Context) error {
		switch {
		case !raised.approved && call.progress.actor.shadow:
			return &Refusal{Code: CodeConfirmRequired, Message: confirm.Preview{Summary: "A person would be asked.", Details: concern.Details}.String()}
		case !raised.approved:
			return &Refusal{
				Code:    CodeConfirmUnavailable,
				Message: "This call needs a person's approval, which this server cannot ask for; tell the user that nothing was done.",
				Err:     errors.New("no RequireConfirm or ConfirmConcerns follows the guard that wants an approval"),
			}
		case raised.byPerson && concern.Approved != nil:
			return concern.Approved(ctx)
		}
		return nil
	})
}

// ConfirmConcerns asks who about a call only if a guard has called [NeedApproval]
// and no [RequireConfirm] has asked since. List it after all of those. The preview
// is the concerns and the call's arguments, as [confirm.ShowLongArguments] shows
// them. opts may be nil.
func ConfirmConcerns(who confirm.Approver, opts *ConfirmOptions) Guard {
	return newConfirmation(who, confirm.ShowLongArguments, opts, true)
}

type raisedConcern struct {
	Concern
	approved, byPerson bool
}

// openConcerns are those of a round that no confirmation has taken up yet.
type openConcerns []*raisedConcern

func takeConcerns(call *Call) (taken openConcerns) {
	open := stateOf[openConcerns](call)
	taken, *open = *open, nil
	return taken
}

// addTo returns the preview with the concerns in it, or refuses if a person would not see them whole.
func (concerns openConcerns) addTo(preview confirm.Preview) (confirm.Preview, error) {
	if len(concerns) == 0 {
		return preview, nil
	}
	var details []confirm.Detail
	for _, concern := range concerns {
		details = append(details, concern.Details...)
	}
	preview.Skip, preview.Details = false, slices.Concat(details, preview.Details)
	if len(preview.Details) > approver.MaxDetails || slices.ContainsFunc(details, func(d confirm.Detail) bool { return len(d.Value) > approver.MaxLineLength }) {
		return preview, &Refusal{Code: CodeArgumentsTooLarge, Message: "Nothing was done, because the call needs more approvals than one question can show; split it."}
	}
	return preview, nil
}

func (concerns openConcerns) approve(byPerson bool) {
	for _, concern := range concerns {
		concern.approved, concern.byPerson = true, byPerson
	}
}
