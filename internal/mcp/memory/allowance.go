// Package memory bounds what the requests of one process take while they run.
//
// A large request reserves one share of the process's allowance: in front of the
// HTTP handler ([Admit]), or else when its arguments are decoded. For work whose
// cost shows only later, it can [Borrow] more.
//
// Bytes that wait for a peer are counted in an [Allowance] of their own, since
// the peer decides how long they stay.
package memory

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// ErrBusy is the error of a request that did not get its share in time.
var ErrBusy = errors.New("too many large requests are running")

// An Allowance is memory that is handed out in shares, to callers in turn.
//
// A caller that holds a share gets further ones only up to half of the whole, and
// one share counts as four fifths at most. So something is always left for others.
// Clients without a name count as the caller "", who may have everything until a
// caller with a name has asked.
type Allowance struct {
	size int64

	mu      sync.Mutex
	used    int64
	held    map[string]int64 // by caller
	waiting []*waiter
	shared  bool // a caller with a name has asked
}

type waiter struct {
	caller  string
	bytes   int64
	granted chan struct{}
}

// NewAllowance returns an allowance of that many bytes.
func NewAllowance(bytes int64) *Allowance {
	return &Allowance{size: bytes, held: map[string]int64{}}
}

// Reserve waits for a share until ctx or its patience ends, and then returns
// [ErrBusy]. Whoever asks for more than one share can be gets the largest.
func (a *Allowance) Reserve(ctx context.Context, caller string, bytes int64, patience time.Duration) (*Share, error) {
	w := a.ask(caller, bytes)
	share := &Share{of: a, caller: caller, bytes: w.bytes}
	select {
	case <-w.granted:
		return share, nil
	default:
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	select {
	case <-w.granted:
	case <-ctx.Done():
		if a.withdraw(w) {
			return nil, ErrBusy
		}
	}
	return share, nil
}

// Holds reports whether the caller has a share.
func (a *Allowance) Holds(caller string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.held[caller] > 0
}

func (a *Allowance) ask(caller string, bytes int64) *waiter {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.shared = a.shared || caller != ""
	largest := a.size
	if a.shared {
		largest = a.size * 4 / 5
	}
	w := &waiter{caller: caller, bytes: min(bytes, largest), granted: make(chan struct{})}
	a.waiting = append(a.waiting, w)
	a.grant()
	return w
}

// withdraw reports false if the share has been granted meanwhile.
func (a *Allowance) withdraw(w *waiter) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	i := slices.Index(a.waiting, w)
	if i < 0 {
		return false
	}
	a.waiting = slices.Delete(a.waiting, i, i+1)
	a.grant()
	return true
}

// grant serves each caller in the order of its asking. Callers that have nothing
// come first, and while one of them waits, nobody gets a second share.
func (a *Allowance) grant() {
	if refused := a.grantTo(func(held int64) bool { return held == 0 }); refused == 0 {
		a.grantTo(func(held int64) bool { return held > 0 })
	}
}

// grantTo serves the callers whose holdings qualify, and counts those that must wait on.
func (a *Allowance) grantTo(qualifies func(held int64) bool) (refused int) {
	blocked := map[string]bool{}
	a.waiting = slices.DeleteFunc(a.waiting, func(w *waiter) bool {
		held := a.held[w.caller]
		if blocked[w.caller] || !qualifies(held) {
			return false
		}
		pastItsPart := a.shared && held > 0 && held+w.bytes > a.size/2
		if pastItsPart || a.used+w.bytes > a.size {
			blocked[w.caller] = true
			return false
		}
		a.used += w.bytes
		a.held[w.caller] += w.bytes
		close(w.granted)
		return true
	})
	return len(blocked)
}

// giveBack also sends the caller's other requests to the end of the queue.
func (a *Allowance) giveBack(caller string, bytes int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.used -= bytes
	a.held[caller] -= bytes
	if a.held[caller] == 0 {
		delete(a.held, caller)
	}
	var own, others []*waiter
	for _, w := range a.waiting {
		if w.caller == caller {
			own = append(own, w)
		} else {
			others = append(others, w)
		}
	}
	a.waiting = slices.Concat(others, own)
	a.grant()
}

// lend takes bytes out of turn if they are free, for work that waits for nothing.
func (a *Allowance) lend(bytes int64) (done func(), ok bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.waiting) > 0 || a.used+bytes > a.size {
		return nil, false
	}
	a.used += bytes
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.used -= bytes
		a.grant()
	}, true
}

// A Share is a reserved part of an [Allowance].
type Share struct {
	of     *Allowance
	caller string

	mu    sync.Mutex
	bytes int64
}

// ShrinkTo gives back what the share has beyond that many bytes.
func (s *Share) ShrinkTo(bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bytes > bytes {
		s.of.giveBack(s.caller, s.bytes-bytes)
		s.bytes = bytes
	}
}

// Release gives all of it back. A second call does nothing.
func (s *Share) Release() { s.ShrinkTo(0) }
