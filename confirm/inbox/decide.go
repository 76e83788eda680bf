package inbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/internal/text"
)

// ErrNotPending is the error for an id that no waiting call has.
var ErrNotPending = errors.New("no such call is pending; it may have been decided, or have expired")

const maxReason = 1000

var (
	errNotDenied     = errors.New("no such call is denied; its denial may have ended")
	errNobody        = errors.New("inbox: a decision needs the name of who made it")
	errReasonTooLong = fmt.Errorf("inbox: a reason has at most %d characters", maxReason)
)

// Approve lets the call run once, within an hour. by names the person, for the audit log.
func (b *Inbox) Approve(ctx context.Context, id, by string) error {
	return b.decide(ctx, answer{id: id, by: by, verdict: confirm.Approved}, confirm.Pending)
}

// Deny refuses the call, and the same call again, for an hour. It also takes back
// an approval that has not been used.
func (b *Inbox) Deny(ctx context.Context, id, by string) error {
	return b.DenyWithReason(ctx, id, by, "")
}

// DenyWithReason is [Inbox.Deny] with up to 1,000 characters that the agent is told.
func (b *Inbox) DenyWithReason(ctx context.Context, id, by, reason string) error {
	return b.decide(ctx, answer{id: id, by: by, verdict: confirm.Denied, reason: reason}, confirm.Pending, confirm.Approved)
}

// Lift takes a denial back, so that the call waits for a decision again.
func (b *Inbox) Lift(ctx context.Context, id, by string) error {
	err := b.decide(ctx, answer{id: id, by: by, verdict: confirm.Pending}, confirm.Denied)
	if errors.Is(err, ErrNotPending) {
		return fmt.Errorf("inbox: %s: %w", text.Name(id), errNotDenied)
	}
	return err
}

// An answer is what a person says to one call.
type answer struct {
	id, by, reason string
	verdict        confirm.Verdict
	remember       bool
}

// decide gives the answer's verdict to the call, if it has one of those in from.
func (b *Inbox) decide(ctx context.Context, a answer, from ...confirm.Verdict) error {
	a.reason = strings.ToValidUTF8(strings.TrimSpace(a.reason), string(utf8.RuneError))
	switch {
	case strings.TrimSpace(a.by) == "":
		return errNobody
	case utf8.RuneCountInString(a.reason) > maxReason:
		return errReasonTooLong
	}
	for {
		entries, err := b.entries(ctx, openKind)
		if err != nil {
			return err
		}
		e := find(b.open(entries), a.id)
		if e == nil && find(entries, a.id) != nil {
			return fmt.Errorf("inbox: %s is a call of another policy or server, so here %w", text.Name(a.id), ErrNotPending)
		}
		if e != nil && e.Verdict == confirm.Denied && a.verdict == confirm.Approved {
			return fmt.Errorf("inbox: %s is denied until someone lifts that, so %w", text.Name(a.id), ErrNotPending)
		}
		if e == nil || !slices.Contains(from, e.Verdict) {
			return fmt.Errorf("inbox: %s: %w", text.Name(a.id), ErrNotPending)
		}
		b.claim(e)
		var done bool
		switch a.verdict {
		case confirm.Approved:
			done, err = b.approve(ctx, e, a)
		case confirm.Denied:
			done, err = b.deny(ctx, e, a)
		default:
			done, err = b.lift(ctx, e, a)
		}
		if done || err != nil {
			return err
		}
	}
}

// settle reports false if the entry has changed since it was read.
func (b *Inbox) settle(ctx context.Context, e *entry, a answer) (bool, error) {
	e.Verdict, e.By, e.Decided, e.Reason = a.verdict, a.by, time.Now().UTC(), a.reason
	swapped, err := b.store.Swap(ctx, e.key(), e.stored, e.encode(), decisionLifetime)
	if swapped {
		happened := e.decisionEvent()[0]
		happened.Remembered = a.remember
		b.note(ctx, e, happened)
	}
	return swapped, err
}

func (b *Inbox) approve(ctx context.Context, e *entry, a answer) (bool, error) {
	// What cannot be shown is not approved.
	if err := b.renewContent(ctx, e); err != nil {
		return false, err
	}
	if err := b.store.Put(ctx, e.ticketOwner(), e.ID, nil, decisionLifetime); err != nil {
		return false, err
	}
	a.reason, a.remember = "", a.remember && e.Offer != nil
	done, err := b.settle(ctx, e, a)
	if done && a.remember {
		err = b.remember(context.WithoutCancel(ctx), e)
	}
	return done, err
}

func (b *Inbox) deny(ctx context.Context, e *entry, a answer) (bool, error) {
	if err := b.renewContent(ctx, e); err != nil && !errors.Is(err, errContentGone) {
		return false, err
	}
	wasApproved := e.Verdict == confirm.Approved
	a.remember = false
	done, err := b.settle(ctx, e, a)
	if done && wasApproved && e.Offer != nil {
		_, err = b.book().End(context.WithoutCancel(ctx), e.ID)
	}
	return done, err
}

func (b *Inbox) lift(ctx context.Context, e *entry, a answer) (bool, error) {
	e.reopen()
	next := e.encode()
	if err := b.renewContent(ctx, e); errors.Is(err, errContentGone) {
		next = nil // the agent's next try queues it anew
	} else if err != nil {
		return false, err
	}
	swapped, err := b.store.Swap(ctx, e.key(), e.stored, next, pendingLifetime)
	if swapped {
		b.note(ctx, e, event{What: lifted, By: a.by})
	}
	return swapped, err
}
