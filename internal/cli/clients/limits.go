// Package clients is the side of a program that faces its clients, on HTTP and on
// stdio. It bounds what they can make the process hold, and keeps their streams alive.
package clients

import (
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// What all callers together may have. One caller may have a quarter.
const (
	maxCalls         = 2048
	maxSubscriptions = 2048
	maxSessionBytes  = 2048 * sessionBytes
	// These count HTTP requests from their first byte. Calls and subscriptions cannot
	// fill the first, which leaves room for answers and cancellations.
	maxSmallRequests = maxCalls + maxSubscriptions + 512
	maxLargeRequests = maxCalls + 512
	// Past maxUnreadBytes of replies that are being written, a client gets less patience.
	maxUnreadBytes = 80 << 20
)

// A quota counts something that callers hold. One caller may have a quarter of it.
// Clients without a token are the caller "". A program that admits them has no
// other, so they may have half.
type quota struct {
	what string // in the plural
	size int64
	throttle

	mu   sync.Mutex
	used int64
	held map[string]int64
}

func newQuota(what string, size int64) *quota {
	return &quota{what: what, size: size, held: map[string]int64{}}
}

// A fullError says which limit was reached.
type fullError struct {
	what string
	// own is false if it was the limit for all callers together.
	own bool
}

func (e *fullError) Error() string {
	who := "The server"
	if e.own {
		who = "This caller"
	}
	return fmt.Sprintf("%s has too many %s, and nothing was done; try again when one has ended.", who, e.what)
}

func (e *fullError) forSDK() *jsonrpc.Error {
	return &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: e.Error()}
}

func (q *quota) partOf(caller string) int64 {
	if caller == "" {
		return q.size / 2
	}
	return q.size / 4
}

// take returns nil if the caller got that much.
func (q *quota) take(caller string, amount int64) *fullError {
	q.mu.Lock()
	defer q.mu.Unlock()
	own := q.held[caller]+amount > q.partOf(caller)
	if own || q.used+amount > q.size {
		return &fullError{q.what, own}
	}
	q.used += amount
	q.held[caller] += amount
	return nil
}

func (q *quota) give(caller string, amount int64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.used -= amount
	q.held[caller] -= amount
	if q.held[caller] == 0 {
		delete(q.held, caller)
	}
}

func (q *quota) heldBy(caller string) int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.held[caller]
}

// A throttle tells the operator of refusals, which no guard sees. They come in
// floods, so one line stands for ten seconds.
type throttle struct {
	mu     sync.Mutex
	logged time.Time
}

func (t *throttle) report(caller string, full *fullError) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Since(t.logged) >= 10*time.Second {
		t.logged = time.Now()
		slog.Warn("refusing requests: too many "+full.what, "caller", caller, "own_limit", full.own)
	}
}
