package guard

import (
	"context"
	"errors"
	"slices"
	"strings"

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
	r := roundFrom(ctx)
	raised, shadow := &raisedConcern{Concern: concern}, r.acting.shadow
	if open := openConcerns(ctx); open != nil && !shadow {
		*open = append(*open, raised)
	}
	insist := func(ctx context.Context) error {
		switch {
		case shadow:
			return &Refusal{Code: CodeConfirmRequired, Message: confirm.Preview{Summary: "A person would be asked.", Details: concern.Details}.String()}
		case !raised.approved:
			return &Refusal{
				Code:    CodeConfirmUnavailable,
				Message: "This call needs a person's approval, which this server cannot ask for; tell the user that nothing was done.",
				Err:     errors.New("no RequireConfirm or ConfirmConcerns follows the guard that wants an approval"),
			}
		case raised.byPerson && r.dryRun == nil && concern.Approved != nil:
			return concern.Approved(ctx)
		}
		return nil
	}
	r.beforeHandler = append(r.beforeHandler, &deferred{by: r.acting, do: insist, onlyDecides: true})
}

type raisedConcern struct {
	Concern
	approved, byPerson bool
}

type concerns []*raisedConcern

// concernsKey leads to the concerns of a round that no confirmation has taken up yet.
type concernsKey struct{ *round }

func openConcerns(ctx context.Context) *concerns {
	open, _ := ctx.Value(concernsKey{roundFrom(ctx)}).(*concerns)
	return open
}

func takeConcerns(ctx context.Context) concerns {
	open := openConcerns(ctx)
	if open == nil {
		return nil // an observer has dropped the context, so each concern refuses the call
	}
	taken := *open
	*open = nil
	return taken
}

// addTo returns the preview with the concerns in it, or refuses if a person would not see them whole.
func (all concerns) addTo(preview confirm.Preview) (confirm.Preview, error) {
	if len(all) == 0 {
		return preview, nil
	}
	var details []confirm.Detail
	reasons := []string{preview.Reason}
	for _, concern := range all {
		for _, d := range concern.Details {
			// As plain values they do not share a prompt's room with the arguments.
			details = append(details, confirm.Detail{Label: d.Label, Value: d.Value})
			reasons = append(reasons, d.Label)
		}
	}
	preview.Reason = strings.TrimPrefix(strings.Join(slices.Compact(reasons), "; "), "; ")
	preview.Skip, preview.Details = false, slices.Concat(details, preview.Details)
	wouldBeCut := func(d confirm.Detail) bool { return len(d.Value) > approver.MaxLineLength }
	if len(details) > approver.MaxDetails || slices.ContainsFunc(details, wouldBeCut) {
		return preview, &Refusal{Code: CodeArgumentsTooLarge, Message: "Nothing was done, because the call needs more approvals than one question can show; split it."}
	}
	return preview, nil
}

func (all concerns) approve(byPerson bool) {
	for _, concern := range all {
		concern.approved, concern.byPerson = true, byPerson
	}
}
