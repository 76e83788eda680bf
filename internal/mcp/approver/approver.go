// Package approver is the inside of confirm.Approver, which package guard reads
// and users do not.
package approver

import (
	"context"
	"time"
)

// What a prompt shows of a preview's plain values.
const (
	MaxDetails    = 50
	MaxLineLength = 10_000
)

// Words that a preview gets from this module, and that the inbox's page knows it by.
const (
	// StockSummary is that of a preview which only lists the arguments.
	StockSummary = "Run with these arguments"
	// ArgumentMark starts the label of an argument that a preview function did not get.
	ArgumentMark = "argument "
	// NotSent is said of a default, and UnsentMark ends the label of one.
	NotSent    = "not sent; the tool may ignore the default"
	UnsentMark = " (" + NotSent + ")"
)

// MaxPending is the number of tickets that a store keeps for one caller.
const MaxPending = 128

// DefaultTimeout is how long an answer may take.
const DefaultTimeout = 5 * time.Minute

// A Method is a way to get an approval, named as the audit log names it.
type Method string

// The methods. None refuses.
const (
	None      Method = ""
	AskToTick Method = "ask_to_tick"
	Argument  Method = "argument"
	Function  Method = "function"
	Queue     Method = "queue"
)

// A Spec says who approves requests of type R. Q is the type of a queue.
type Spec[R, Q any] struct {
	asksFirst bool
	otherwise Method
	decide    func(context.Context, R) (bool, error)
	queue     Q
}

// New returns a Spec that uses the method without asking the client's user.
func New[R, Q any](method Method, decide func(context.Context, R) (bool, error)) Spec[R, Q] {
	return Spec[R, Q]{otherwise: method, decide: decide}
}

// NewQueued returns a Spec that leaves the decision to a queue.
func NewQueued[R, Q any](queue Q) Spec[R, Q] { return Spec[R, Q]{otherwise: Queue, queue: queue} }

// Queue returns the queue of a Spec whose method is Queue.
func (s Spec[R, Q]) Queue() Q { return s.queue }

// AskFirst returns a Spec that asks the client's user where it can, and otherwise does as s does.
func (s Spec[R, Q]) AskFirst() Spec[R, Q] {
	s.asksFirst = true
	return s
}

// Method returns the method for a client that can or cannot be asked.
func (s Spec[R, Q]) Method(canAsk bool) Method {
	if s.asksFirst && canAsk {
		return AskToTick
	}
	return s.otherwise
}

// Decide calls the team's function.
func (s Spec[R, Q]) Decide(ctx context.Context, request R) (bool, error) {
	return s.decide(ctx, request)
}
