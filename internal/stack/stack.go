// Package stack spares a new goroutine the cost of growing its stack in steps.
package stack

// Reserve makes room for a call through the guards or the SQL engine. Each time
// the runtime doubles a stack it rewrites every frame on it, which is cheap only
// while there are few, so call Reserve first.
func Reserve() { reserve(false) }

// The function's prologue grows the stack for a frame that is never written.
//
//go:noinline
func reserve(write bool) {
	if write {
		var frame [20 << 10]byte
		keep(frame[:])
	}
}

//go:noinline
func keep([]byte) {}
