// Package state describes what guards keep from one request to the next, and
// keeps it in memory. Package sqlitestore keeps the same in a file, for one
// machine, and redisstore in Redis, for replicas.
//
// Everything expires and is bounded. What is safe to lose (tickets and the
// [Cache]) is evicted to make room. [Records] never are: a full store refuses.
package state

import (
	"context"
	"errors"
	"time"

	"github.com/mcpguard/mcpguard/confirm"
)

// A Store keeps every kind of state. A guard asks only for the part that it uses.
type Store interface {
	confirm.Store
	Limits
	Records
	Cache
}

// Limits makes rate limiters.
type Limits interface {
	// Per is guard.Per with its buckets in the store. Limiters share their
	// buckets if their name, calls and period are the same.
	Per(name string, calls int, period time.Duration) Limiter
}

// A Limiter counts calls by key.
type Limiter interface {
	// Take counts one call and returns 0, or counts nothing and returns how
	// long the key must wait. An error refuses the call.
	Take(ctx context.Context, key string) (retryAfter time.Duration, err error)
}

// Records keeps what must not be forgotten before it expires, such as budgets,
// private marks and pending approvals. An empty value stands for no record.
type Records interface {
	// Get returns the value under key, or nil.
	Get(ctx context.Context, key Key) ([]byte, error)
	// Swap keeps next under key for ttl if the value there is old, in one
	// step, and reports whether it was. It fails with [ErrFull] if the record
	// would grow past the store's room. The three stores here have 4 MiB for
	// each caller's records of a kind, and 64 MiB for each kind.
	Swap(ctx context.Context, key Key, old, next []byte, ttl time.Duration) (swapped bool, err error)
	// List returns one caller's records of a kind, sorted by name.
	List(ctx context.Context, kind, caller string) ([]Record, error)
	// ListAll returns all records of a kind, sorted by caller and name.
	ListAll(ctx context.Context, kind string) ([]Record, error)
}

// A Key names a record.
type Key struct {
	// Kind is a constant of the guard, such as "budget". Each kind has its own
	// room, so it must not come from a request.
	Kind   string
	Caller string
	Name   string
}

// A Record is a value that has not expired.
type Record struct {
	Key
	Value   []byte
	Expires time.Time
}

// ErrFull is the error of a store that has no room for a record.
var ErrFull = errors.New("state: the store is full")

// A Cache keeps sets whose members are safe to forget, such as the destinations
// that a person has approved. Members may be of any length.
type Cache interface {
	// Remember adds members to a caller's set of a kind, for ttl from now. Past
	// 10,000 in a set it drops those that expire first.
	Remember(ctx context.Context, kind, caller string, members []string, ttl time.Duration) error
	// Recall reports for each of members whether it is in the set.
	Recall(ctx context.Context, kind, caller string, members []string) (known []bool, err error)
}
