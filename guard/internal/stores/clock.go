package stores

import (
	"sync"
	"time"
)

// ClockSlack is how far a clock may go back unnoticed.
const ClockSlack = time.Second

// A ClockWitness knows what a store's clock must read at least. It goes by this process's
// monotonic clock, which nobody can set. The zero value has seen nothing.
type ClockWitness struct {
	mu   sync.Mutex
	read int64     // in Unix microseconds, by the store's clock
	at   time.Time // by this process's
}

// Saw notes what the store's clock has just read, in Unix microseconds.
func (w *ClockWitness) Saw(now int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.read, w.at = now, time.Now()
}

// Earliest returns the least that the store's clock reads now, unless it went back.
func (w *ClockWitness) Earliest() int64 { return w.EarliestAt(time.Now()) }

// EarliestAt is [ClockWitness.Earliest] for a moment of this process, such as when it sent a request.
func (w *ClockWitness) EarliestAt(moment time.Time) int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.at.IsZero() {
		return 0
	}
	elapsed := moment.Sub(w.at)
	drift := elapsed.Abs() / 1000 // between the clocks of two machines
	return w.read + (elapsed - drift).Microseconds()
}
