package guard

import (
	"context"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

// ConcurrencyOptions configures [MaxConcurrent].
type ConcurrencyOptions struct {
	// Key gives each key a cap of its own. By default all calls share one.
	Key KeyFunc
}

// MaxConcurrent refuses a call while limit others are running. It does not
// queue them. Behind a proxy, a call counts for as long as its server may be in it:
// also while that waits for an answer, and after a time-out. opts may be nil.
func MaxConcurrent(limit int, opts *ConcurrencyOptions) Guard {
	const name = "MaxConcurrent"
	if limit <= 0 {
		return misconfigured(name, "the limit must be positive")
	}
	keyOf := func(*Call) string { return "" }
	if opts != nil && opts.Key != nil {
		keyOf = opts.Key
	}
	s := &slots{limit: limit, running: map[string]int{}, kept: map[keptSlot]func() bool{}}
	wrap := func(ctx context.Context, r *round, req *mcp.CallToolRequest, next handler) (result mcp.Result, _ error) {
		key := keyOf(&r.call)
		acquired := s.takeOver(keptSlot{key, req.Params.RequestState}) || s.acquire(key)
		if !acquired {
			return nil, &Refusal{Code: CodeBusy, Message: "Too many calls are running; retry when one has finished."}
		}
		defer func() {
			_, state := wire.Pending(result)
			s.releaseAfter(r.trail.Facts().Running, keptSlot{key, state})
		}()
		return next(ctx, req)
	}
	return newGuard(name, step{scope: allRequests, hooks: hooks{wrap: wrap}})
}

type slots struct {
	limit   int
	mu      sync.Mutex
	running map[string]int
	kept    map[keptSlot]func() bool
}

// A keptSlot outlasts a round. The round that brings its state takes it over.
type keptSlot struct{ key, state string }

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
func (s *slots) releaseAfter(running context.Context, slot keptSlot) {
	if running == nil {
		s.release(slot.key)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	stop := context.AfterFunc(running, func() {
		s.forget(slot)
		s.release(slot.key)
	})
	if slot.state != "" {
		s.kept[slot] = stop
	}
}

func (s *slots) takeOver(slot keptSlot) bool {
	if slot.state == "" {
		return false
	}
	stop := s.forget(slot)
	return stop != nil && stop()
}

// forget returns the function that keeps a slot from being released, or nil.
func (s *slots) forget(slot keptSlot) (stop func() bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	stop = s.kept[slot]
	delete(s.kept, slot)
	return stop
}

func (s *slots) release(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running[key]--
	if s.running[key] == 0 {
		delete(s.running, key)
	}
}
