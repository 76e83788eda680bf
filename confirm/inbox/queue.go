package inbox

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
	"github.com/mcpguard/mcpguard/internal/mcp/inboxops"
	"github.com/mcpguard/mcpguard/internal/mcp/remembered"
	"github.com/mcpguard/mcpguard/internal/text"
)

const (
	// These keep one caller from burying the others' calls.
	maxPending      = 50
	maxPendingBytes = 32 << 20
	// maxContentBytes is what a store has for one caller, less what it adds to a record.
	maxContentBytes = 4<<20 - 4<<10
	pollInterval    = 200 * time.Millisecond
)

var (
	errFull     = &guard.Refusal{Code: guard.CodeBusy, Message: "Too many calls, or too large ones, already wait for approval, so this one was not queued and nothing was done; tell the user."}
	errTooLarge = &guard.Refusal{Code: guard.CodeArgumentsTooLarge, Message: "Nothing was done, because the call or its preview is too large for the inbox, at over 4 MiB compressed or 32 MiB in all; send less."}
)

// A queue is the side of an inbox that faces the guard.
type queue struct{ *Inbox }

var _ inboxops.Queue = queue{}

func (q queue) Submit(ctx context.Context, key string, request confirm.Request) (confirm.Decision, error) {
	e, err := q.findOrAdd(ctx, key, request)
	if err != nil {
		return confirm.Decision{}, err
	}
	return e.decision(), nil
}

func (q queue) Wait(ctx context.Context, key string, request confirm.Request) {
	ctx, cancel := context.WithTimeout(ctx, q.opts.Wait)
	defer cancel()
	for poll := time.Tick(pollInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-poll:
		}
		e, _ := q.get(ctx, q.policy.OwnerOf(ctx).Key(key), request.Caller)
		if e == nil || e.Verdict != confirm.Pending {
			return // the next Submit reports an error that lasts
		}
	}
}

// Spend needs both the entry and its ticket. Removing the entry settles a race
// with other calls and with Deny. The ticket does not survive a restore of Redis,
// which may bring back the entry of an approval that was used.
func (q queue) Spend(ctx context.Context, key string, request confirm.Request) (confirm.Decision, error) {
	for {
		e, err := q.findOrAdd(ctx, key, request)
		if err != nil {
			return confirm.Decision{}, err
		}
		if e.Verdict != confirm.Approved {
			return e.decision(), nil
		}
		won, err := q.store.Swap(ctx, e.key(), e.stored, nil, 0)
		if err != nil {
			return confirm.Decision{}, err
		}
		if !won {
			continue
		}
		_, hasTicket, err := q.store.Take(ctx, e.ticketOwner(), e.ID)
		if err == nil && hasTicket {
			q.note(ctx, e, event{What: started})
			return e.decision(), nil
		}
		q.note(ctx, e, event{What: voided})
		if err != nil {
			return confirm.Decision{}, err
		}
	}
}

func (q queue) Book() remembered.Book { return q.book() }

func (q queue) Excuse(ctx context.Context, key string, request confirm.Request, id string) (bool, error) {
	owner := q.policy.OwnerOf(ctx)
	hasOwnAnswer := func(e *entry) bool {
		return e.Verdict == confirm.Denied || e.Verdict == confirm.Approved && e.Key == owner.Key(key)
	}
	for {
		repeats, err := q.repeatsOf(ctx, owner.Key(inboxops.QuestionOf(ctx).Call), request)
		if err != nil || slices.ContainsFunc(repeats, hasOwnAnswer) {
			return false, err
		}
		if len(repeats) == 0 {
			return true, nil
		}
		if err := q.end(ctx, repeats[0], event{What: excused, Other: id}); err != nil {
			return false, err
		}
	}
}

// repeatsOf returns the entries of one call, whatever their previews.
func (q queue) repeatsOf(ctx context.Context, call string, request confirm.Request) ([]*entry, error) {
	entries, err := q.entriesOf(ctx, request.Caller)
	for _, e := range entries {
		if e.Call == "" && e.Tool == request.Tool && bytes.Equal(e.Arguments, request.Arguments) {
			e.Call = call // version 1 did not record it
		}
	}
	return slices.DeleteFunc(entries, func(e *entry) bool { return e.Call != call }), err
}

// end takes an entry out, unless it has changed since it was read.
func (q queue) end(ctx context.Context, e *entry, why event) error {
	removed, err := q.store.Swap(ctx, e.key(), e.stored, nil, 0)
	if removed {
		q.note(ctx, e, why)
	}
	return err
}

func (q queue) Ended(ctx context.Context, caller, id string, how inboxops.Ending, code string) {
	q.note(ctx, &entry{ID: id, Caller: caller}, event{What: happening(how), Text: code})
}

// get returns nil if the call is not in the inbox.
func (b *Inbox) get(ctx context.Context, key, caller string) (*entry, error) {
	stored, err := b.store.Get(ctx, state.Key{Kind: openKind, Caller: caller, Name: key})
	if err != nil || stored == nil {
		return nil, err
	}
	return decodeEntry(caller, stored)
}

// lookUp returns nil if the call has no entry, neither its owner's nor an unowned one.
func (q queue) lookUp(ctx context.Context, owner approver.Owner, key, caller string) (*entry, error) {
	for {
		e, err := q.get(ctx, owner.Key(key), caller)
		if e != nil || err != nil {
			return e, err
		}
		e, err = q.unowned(ctx, key, caller)
		// A denial stays where it is, and so holds for every policy that it may have been for.
		if e == nil || e.Verdict == confirm.Denied {
			return e, err
		}
		if err := q.adopt(ctx, e, owner); err != nil {
			return nil, err
		}
	}
}

func (q queue) findOrAdd(ctx context.Context, key string, request confirm.Request) (*entry, error) {
	owner := q.policy.OwnerOf(ctx)
	for {
		e, err := q.lookUp(ctx, owner, key, request.Caller)
		if e != nil || err != nil {
			return e, err
		}
		e = newEntry(owner, key, request, inboxops.QuestionOf(ctx))
		added, err := q.add(context.WithoutCancel(ctx), e, request)
		switch {
		case errors.Is(err, state.ErrFull):
			return nil, errFull
		case err != nil:
			return nil, err
		case added:
			return e, nil
		}
	}
}

func newEntry(owner approver.Owner, key string, request confirm.Request, question inboxops.Question) *entry {
	return &entry{
		ID: approver.NewID(), Owner: &owner, Key: owner.Key(key), Call: owner.Key(cmp.Or(question.Call, key)), Offer: question.Offer,
		Caller: request.Caller, Tool: request.Tool, Asked: time.Now().UTC(), Verdict: confirm.Pending,
		Summary: text.Clip(request.Preview.Summary, maxGist), Gist: gistOf(request.Preview.Details),
	}
}

// add reports false if a repeat of the call was quicker.
func (q queue) add(ctx context.Context, e *entry, request confirm.Request) (added bool, err error) {
	content := contentOf(request)
	e.Size = len(content[0]) + len(content[1])
	if e.Size > maxPendingBytes {
		return false, errTooLarge
	}
	e.stored = e.encode()
	// An earlier question of this call gives way first, so that its room is free.
	err = q.supersede(ctx, e, request)
	if err == nil {
		err = q.saveContent(ctx, e, content)
	}
	if err == nil {
		added, err = q.store.Swap(ctx, e.key(), nil, e.stored, pendingLifetime)
	}
	if added {
		err = q.keep(ctx, e)
	}
	if !added || err != nil {
		q.dropContent(ctx, e)
	}
	return added, err
}

func (q queue) entriesOf(ctx context.Context, caller string) ([]*entry, error) {
	entries, err := decodeEntries(q.store.List(ctx, openKind, caller))
	return q.own(entries), err
}

// supersede ends the call's questions and approvals that have another preview. They could
// no longer be used, and would go on to look as if they could.
func (q queue) supersede(ctx context.Context, e *entry, request confirm.Request) error {
	repeats, err := q.repeatsOf(ctx, e.Call, request)
	for _, old := range repeats {
		if err == nil && old.Key != e.Key && old.Verdict != confirm.Denied {
			err = q.end(ctx, old, event{What: superseded})
		}
	}
	return err
}

// keep announces a new entry, or takes it out again if its caller has too many.
// Counting before adding would let concurrent calls pass the limit together.
func (q queue) keep(ctx context.Context, e *entry) error {
	entries, err := q.entriesOf(ctx, e.Caller)
	entries = waiting(entries)
	size := 0
	for _, other := range entries {
		size += other.Size
	}
	if len(entries) > maxPending || size > maxPendingBytes {
		err = errFull
	}
	if err != nil {
		_, _ = q.store.Swap(ctx, e.key(), e.stored, nil, 0) // or else it expires
		return err
	}
	if q.opts.Webhook != "" {
		go q.announce(ctx, e)
	}
	return nil
}
