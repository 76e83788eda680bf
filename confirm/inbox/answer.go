package inbox

// This file takes the page's forms.

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/mcpguard/mcpguard/confirm"
)

func (v visit) answer() error {
	ctx, form := v.r.Context(), v.r.PostForm
	a := answer{id: form.Get("id"), by: v.approver, reason: form.Get("reason"), remember: form.Get("remember") == "true"}
	var err error
	switch decision := form.Get("decision"); {
	case decision == "deny-selected":
		err = v.denySelected(a, form["id"])
	case len(form["id"]) != 1 || a.id == "":
		err = errBadForm
	case decision == "approve":
		a.verdict = confirm.Approved
		err = v.decideOne(a, confirm.Pending)
	case decision == "deny" && form.Get("seen") == string(confirm.Pending):
		// Whoever has not seen an approval is told of it before they can take it back.
		a.verdict = confirm.Denied
		err = v.decideOne(a, confirm.Pending)
	case decision == "deny":
		a.verdict = confirm.Denied
		err = v.decideOne(a, confirm.Pending, confirm.Approved)
	case decision == "lift":
		err = v.goTo(v.Lift(ctx, a.id, a.by), "id", a.id)
	case decision == "revoke":
		err = v.goTo(v.Revoke(ctx, a.id, a.by), "view", string(rememberedView))
	default:
		err = errBadForm
	}
	if errors.Is(err, errBadForm) || errors.Is(err, errReasonTooLong) {
		http.Error(v.w, err.Error(), http.StatusBadRequest)
		return nil
	}
	return err
}

var errBadForm = errors.New(`send a form with one "id", and a "decision" of "approve", "deny", "lift" or "revoke"`)

// goTo ends an undoing. If there was nothing left to undo, the page that it leads to shows that.
func (v visit) goTo(err error, name, value string) error {
	if err != nil && !errors.Is(err, errNotDenied) && !errors.Is(err, errNotRemembered) {
		return err
	}
	redirect(v.w, v.filter().with(name, value, "settle", ""))
	return nil
}

func (v visit) decideOne(a answer, from ...confirm.Verdict) error {
	ctx := v.r.Context()
	err := v.decide(ctx, a, from...)
	isLate := errors.Is(err, ErrNotPending) || errors.Is(err, errContentGone)
	if err != nil && !isLate {
		return err
	}
	p, all, err := v.load(callView)
	if err != nil {
		return err
	}
	s := all.find(a.id)
	// A second tap finds the first one's decision.
	if isLate && (s == nil || s.Decision.What != happening(a.verdict) || s.Decision.By != a.by) {
		return v.tellTooLate(s, a)
	}
	redirect(v.w, v.following(s, p.Waiting))
	return nil
}

// following leads to the next call that waits, or else to the list.
func (v visit) following(decided *story, waiting []*entry) url.Values {
	if decided == nil {
		return v.filter().with("settle", "")
	}
	query := v.filter().with("after", decided.ID, "settle", "")
	if len(waiting) > 0 {
		next := slices.IndexFunc(waiting, func(e *entry) bool { return compareAge(e, decided.entry) > 0 })
		query.Set("id", waiting[max(next, 0)].ID)
	}
	return query
}

// tellTooLate shows the call as it stands, with the answer that changed nothing in its history.
func (v visit) tellTooLate(s *story, a answer) error {
	late := event{What: lateApproval, By: a.by}
	if a.verdict == confirm.Denied {
		late = event{What: lateDenial, By: a.by, Text: a.reason}
	}
	if s != nil && s.Decision.What != "" {
		v.note(v.r.Context(), s.entry, late)
	}
	p, all, err := v.load(callView)
	if err == nil {
		p.Late = &late
		err = v.addCall(p, all, a.id)
	}
	if err != nil {
		return err
	}
	return render(v.w, http.StatusConflict, p)
}

// denySelected leaves alone what someone has decided meanwhile.
func (v visit) denySelected(a answer, ids []string) error {
	if len(ids) > maxRows {
		return errBadForm
	}
	a.verdict = confirm.Denied
	done := 0
	for _, a.id = range ids {
		err := v.decide(v.r.Context(), a, confirm.Pending)
		if err == nil {
			done++
		} else if !errors.Is(err, ErrNotPending) {
			return err
		}
	}
	redirect(v.w, v.filter().with("denied", strconv.Itoa(done), "of", strconv.Itoa(len(ids)), "settle", ""))
	return nil
}
