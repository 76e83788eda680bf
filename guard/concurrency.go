package guard

import (
	"context"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// ConcurrencyOptions configures [MaxConcurrent].
type ConcurrencyOptions struct {
	// Key gives each key a cap of its own. By default all calls share one.
	Key KeyFunc
}

// MaxConcurrent refuses a call while limit others are running. It does not
// queue them. Behind a proxy, a call that was canceled or timed out counts for as
// long as its server may still run it. opts may be nil.
func MaxConcurrent(limit int, opts *ConcurrencyOptions) Guard {
	const name = "MaxConcurrent"
	if limit <= 0 {
		return misconfigured(name, "the limit must be positive")
	}
	keyOf := func(*Call) string { return "" }
	if opts != nil && opts.Key != nil {
		keyOf = opts.Key
	}
	s := &slots{limit: limit, running: map[string]int{}}
	wrap := func(ctx context.Context, r *round, req *mcp.CallToolRequest, next handler) (mcp.Result, error) {
		key := keyOf(&r.call)
		if !s.acquire(key) {
			return nil, &Refusal{Code: CodeBusy, Message: "Too many calls are running; retry when one has finished."}
		}
		defer func() { s.releaseAfter(r.trail.Facts().Running, key) }()
		return next(ctx, req)
	}
	return newGuard(name, step{scope: allRequests, hooks: hooks{wrap: wrap}})
}

type slots struct {
	limit   int
	mu      sync.Mutex
	running map[string]int
}

func (s *slots) acquire(key string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running[key] >= s.limit {
		return false
	}
	s.running[key]++
	return true
}

// releaseAfter waits for the end of running, which may be nil.
func (s *slots) releaseAfter(running context.Context, key string) {
	if running == nil {
		s.release(key)
		return
	}
	context.AfterFunc(running, func() { s.release(key) })
}

func (s *slots) release(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running[key]--
	if s.running[key] == 0 {
		delete(s.running, key)
	}
}
