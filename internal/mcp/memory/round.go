package memory

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sync/semaphore"
)

const (
	processBytes = 48 << 20
	// smallBytes is what a request may take without being counted.
	smallBytes = 256 << 10
	// Patience is how long a call that has not run yet waits for memory.
	Patience = 10 * time.Second
)

var (
	process = NewAllowance(processBytes)
	// overdraft lets one round at a time borrow past the allowance.
	overdraft = semaphore.NewWeighted(1)
)

// A round is one pass of a request through the guards.
type round struct {
	caller    string
	admitted  bool                  // its HTTP request holds the share
	own       atomic.Pointer[Share] // otherwise, once its arguments need one
	quoted    atomic.Pointer[Share]
	overdrawn atomic.Bool
}

type roundKey struct{}

// Begin starts one round of a request. release gives back all that it reserved.
func Begin(ctx context.Context, req mcp.Request) (_ context.Context, release func()) {
	r := &round{caller: CallerOf(ctx, req)}
	ctx = context.WithValue(ctx, roundKey{}, r)
	a := join(req)
	r.admitted = a != nil
	return ctx, sync.OnceFunc(func() {
		if r.admitted {
			a.leave()
		}
		replace(&r.own, nil)
		replace(&r.quoted, nil)
	})
}

// replace gives back the share that is held, and keeps this one instead.
func replace(held *atomic.Pointer[Share], share *Share) {
	if old := held.Swap(share); old != nil {
		old.Release()
	}
}

// IsSmall reports whether a request may take that much without being counted.
func IsSmall(bytes int64) bool { return bytes <= smallBytes }

// Borrow enlarges a round's share until done is called. It is for computation
// only: the caller must not wait for a handler, a store or a peer meanwhile.
//
// Waiting for the allowance would be wrong here. Rounds that hold a share would
// wait for each other, and results for other calls' handlers. So if it has no
// room, rounds take turns to overdraw it. The one whose turn it is waits for
// nothing, even if it borrows again. The only error is that ctx has ended.
func Borrow(ctx context.Context, bytes int64) (done func(), err error) {
	if IsSmall(bytes) {
		return func() {}, nil
	}
	r, ok := ctx.Value(roundKey{}).(*round)
	if !ok {
		r = &round{}
	}
	if r.overdrawn.Load() {
		return func() {}, nil
	}
	if done, ok := process.lend(bytes); ok {
		return done, nil
	}
	if err := overdraft.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	r.overdrawn.Store(true)
	return func() {
		r.overdrawn.Store(false)
		overdraft.Release(1)
	}, nil
}
