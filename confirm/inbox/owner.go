package inbox

// This file keeps the calls of policies and servers that share a store apart.

import (
	"context"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
)

// A policyStore is what a policy file gives to [New].
type policyStore interface {
	approver.Owned
	ForInbox() Store
}

// ofPolicy is false for an inbox that was made from a store alone, and has all its calls.
func (b *Inbox) ofPolicy() bool { return b.policy.Name != "" }

// own returns the entries that this inbox shows and decides.
func (b *Inbox) own(entries []*entry) []*entry {
	if !b.ofPolicy() {
		return entries
	}
	return slices.DeleteFunc(slices.Clone(entries), func(e *entry) bool { return e.Owner != nil && !b.policy.Has(*e.Owner) })
}

// open returns this inbox's calls that are pending, or whose decision still counts.
func (b *Inbox) open(all []*entry) []*entry {
	entries := b.own(all)
	for _, e := range entries {
		// It may have been given for another policy.
		if b.ofPolicy() && e.Owner == nil && e.Verdict == confirm.Approved {
			e.reopen()
		}
	}
	return entries
}

func (e *entry) reopen() { e.Verdict, e.By, e.Decided, e.Reason = confirm.Pending, "", time.Time{}, "" }

// claim makes a decision on a call that has no owner a decision of this policy.
func (b *Inbox) claim(e *entry) {
	if b.ofPolicy() && e.Owner == nil {
		e.Owner = new(b.policy.AnyServer())
	}
}

// unowned returns the entry that the call got before calls had owners, unless
// another policy has claimed it.
func (q queue) unowned(ctx context.Context, key, caller string) (*entry, error) {
	if !q.ofPolicy() {
		return nil, nil
	}
	e, err := q.get(ctx, key, caller)
	if e == nil || err != nil || e.Owner != nil && !q.policy.Has(*e.Owner) {
		return nil, err
	}
	return e, nil
}

// adopt moves an entry that [queue.unowned] found to its owner's key, with the id
// that the agent was told. The caller must look again, since another may have been quicker.
func (q queue) adopt(ctx context.Context, e *entry, owner approver.Owner) error {
	removed, err := q.store.Swap(ctx, e.key(), e.stored, nil, 0)
	if !removed {
		return err
	}
	lifetime := decisionLifetime // of the entry; an approval ends with its ticket
	if claimed := e.Owner != nil && *e.Owner == q.policy.AnyServer(); !claimed {
		e.reopen()
		lifetime = pendingLifetime
	}
	e.Owner, e.Key = &owner, owner.Key(e.Key)
	_, err = q.store.Swap(ctx, e.key(), nil, e.encode(), lifetime)
	return err
}
