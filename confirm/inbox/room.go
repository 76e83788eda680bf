package inbox

// This file has the records of calls that are over give way when the store is full.

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard/state"
)

// update is state.Update for what is kept by a call's id. It makes room among the caller's
// own records, and among those of others only if it is not the caller's share that is full.
func (b *Inbox) update(ctx context.Context, key state.Key, ttl time.Duration, change func(old []byte) ([]byte, error)) error {
	var size int
	write := func() error {
		return state.Update(ctx, b.store, key, ttl, func(old []byte) ([]byte, error) {
			next, err := change(old)
			size = len(next)
			return next, err
		})
	}
	if err := write(); !errors.Is(err, state.ErrFull) {
		return err
	}
	own, err := b.store.List(ctx, key.Kind, key.Caller)
	if err != nil {
		return err
	}
	kept, err := b.makeRoom(ctx, own, key, size)
	if err != nil {
		return err
	}
	if err := write(); !errors.Is(err, state.ErrFull) || kept+size > maxContentBytes {
		return err
	}
	all, err := b.store.ListAll(ctx, key.Kind)
	if err != nil {
		return err
	}
	if _, err := b.makeRoom(ctx, all, key, size); err != nil {
		return err
	}
	return write()
}

// makeRoom drops the oldest records that no call needs, until size bytes are free and some
// more, so that the next few writes need no list. It returns at most how much the rest take.
func (b *Inbox) makeRoom(ctx context.Context, records []state.Record, keep state.Key, size int) (kept int, _ error) {
	const spare, overhead = 64 << 10, 1 << 10
	isOver, err := b.callsThatAreOver(ctx)
	if err != nil {
		return 0, err
	}
	slices.SortFunc(records, func(a, b state.Record) int { return a.Expires.Compare(b.Expires) })
	freed := 0
	for _, record := range records {
		if freed >= size+spare || record.Key == keep || !isOver(record) {
			kept += len(record.Value) + overhead
			continue
		}
		if _, err := b.store.Swap(ctx, record.Key, record.Value, nil, 0); err != nil {
			return 0, err
		}
		freed += len(record.Value)
	}
	return kept, nil
}

// callsThatAreOver returns a test for the records of calls that neither wait nor may still run.
func (b *Inbox) callsThatAreOver(ctx context.Context) (func(state.Record) bool, error) {
	history, err := b.entries(ctx, historyKind)
	if err != nil {
		return nil, err
	}
	open, err := b.entries(ctx, openKind)
	if err != nil {
		return nil, err
	}
	over := map[string]bool{}
	for _, e := range history {
		over[e.ID] = true
	}
	for _, e := range open {
		over[e.ID] = e.Verdict == confirm.Denied
	}
	return func(record state.Record) bool {
		if isOver, known := over[record.Name]; known {
			return isOver
		}
		// A call's content is written a moment before its entry.
		return time.Until(record.Expires) < contentLifetime-time.Minute
	}, nil
}
