// Package approver is the inside of confirm.Approver, which package guard reads
// and users do not.
package approver

import (
	"context"
	"errors"
)

// ErrTooLong is what a preview wraps if it would have to leave out what matters.
var ErrTooLong = errors.New("the arguments are too long to show for confirmation")

// What a preview shows without a cut.
const (
	MaxDetails    = 50
	MaxLineLength = 10_000
)

// A Method is a way to get an approval, named as the audit log names it.
type Method string

// The methods. None refuses.
const (
	None      Method = ""
	Ask       Method = "ask"
	AskToTick Method = "ask_to_tick"
	Argument  Method = "argument"
	Function  Method = "function"
)

// A Spec says who approves requests of type R.
type Spec[R any] struct {
	ask       Method
	otherwise Method
	decide    func(context.Context, R) (bool, error)
}

// New returns a Spec that uses the method without asking the client's user.
func New[R any](method Method, decide func(context.Context, R) (bool, error)) Spec[R] {
	return Spec[R]{otherwise: method, decide: decide}
}

// AskFirst returns a Spec that asks in the given way where it can, and otherwise does as s does.
func (s Spec[R]) AskFirst(how Method) Spec[R] {
	s.ask = how
	return s
}

// Method returns the method for a client that can or cannot be asked.
func (s Spec[R]) Method(canAsk bool) Method {
	if s.ask != None && canAsk {
		return s.ask
	}
	return s.otherwise
}

// Decide calls the team's function.
func (s Spec[R]) Decide(ctx context.Context, request R) (bool, error) { return s.decide(ctx, request) }
