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
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// ErrBusy is the error of a request that did not get its share in time.
var ErrBusy = errors.New("too many large requests are running")

// An Allowance is memory that is handed out in shares, in the order of asking.
type Allowance struct {
	size int64
	free *semaphore.Weighted
}

// NewAllowance returns an allowance of that many bytes.
func NewAllowance(bytes int64) *Allowance {
	return &Allowance{size: bytes, free: semaphore.NewWeighted(bytes)}
}

// Reserve waits for a share until ctx or its patience ends, and then returns
// [ErrBusy]. Whoever asks for more than there is gets all of it, and so runs alone.
func (a *Allowance) Reserve(ctx context.Context, bytes int64, patience time.Duration) (*Share, error) {
	bytes = min(bytes, a.size)
	if a.free.TryAcquire(bytes) {
		return &Share{of: a, bytes: bytes}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := a.free.Acquire(ctx, bytes); err != nil {
		return nil, ErrBusy
	}
	return &Share{of: a, bytes: bytes}, nil
}

// A Share is a reserved part of an [Allowance].
type Share struct {
	of *Allowance

	mu    sync.Mutex
	bytes int64
}

// ShrinkTo gives back what the share has beyond that many bytes.
func (s *Share) ShrinkTo(bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bytes > bytes {
		s.of.free.Release(s.bytes - bytes)
		s.bytes = bytes
	}
}

// Release gives all of it back. A second call does nothing.
func (s *Share) Release() { s.ShrinkTo(0) }
