package guard

import (
	"context"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A progress is how far one round of a call has come. A Tool under Install
// shares it with the enclosing round.
type progress struct {
	// actor is the guard that was entered last.
	actor     actor
	observers []named[observeFunc]
	shadowed  []*Refusal

	beforeHandler []named[hook]
	// onStart records that the handler starts. It runs after beforeHandler, and
	// after the guards of a Tool under Install.
	onStart []named[hook]
	// await, if a guard sets it, answers that guard's question in place of the client.
	await func(context.Context) mcp.InputResponseMap

	// states holds what guards keep for the round, one value for each type.
	states []any

	handler handlerRuns
}

type hook func(context.Context) error

// stateOf returns the round's value of type T, which a guard declares for itself.
func stateOf[T any](call *Call) *T {
	for _, state := range call.progress.states {
		if found, ok := state.(*T); ok {
			return found
		}
	}
	state := new(T)
	call.progress.states = append(call.progress.states, state)
	return state
}

// handlerRuns knows whether the handler may have done anything. A wrapper may
// call it more than once, or from another goroutine.
type handlerRuns struct {
	mu sync.Mutex
	// acts counts the runs that have begun and have not ended in a refusal.
	acts int
	// handOvers counts the runs that led to the guards of a Tool under Install.
	handOvers  int
	refusal    *Refusal // the handler's latest
	lastFailed bool
}

func (h *handlerRuns) acted() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.acts > 0
}

func (h *handlerRuns) lastRefusal() *Refusal {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.refusal
}

// forgetRefusal keeps the handler's own text from coming back once result guards
// may have edited or withheld it.
func (h *handlerRuns) forgetRefusal() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.refusal = nil
}

// begin counts a run. end takes the handler's reply, and reports whether it came
// from the guards of a Tool, whose own round has counted the real handler.
func (h *handlerRuns) begin() (end func(refusal *Refusal, failed, succeeded bool) (handedOver bool)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.acts++
	before := h.handOvers
	return func(refusal *Refusal, failed, succeeded bool) bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		handedOver := h.handOvers != before
		if refusal != nil || handedOver && !succeeded {
			h.acts--
		}
		if !handedOver {
			h.refusal, h.lastFailed = refusal, failed && refusal == nil
		}
		return handedOver
	}
}

// handOver says that what the enclosing round took for the handler is more
// guards. Call the result when they return.
func (h *handlerRuns) handOver() (done func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.acts--
	h.handOvers++
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.acts++
	}
}

// countAsRefusal is for a guard that knows that the handler's last error only
// passes on a refusal.
func (h *handlerRuns) countAsRefusal(refusal *Refusal) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.lastFailed {
		h.acts--
		h.refusal, h.lastFailed = refusal, false
	}
}
