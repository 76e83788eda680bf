package guard

import (
	"cmp"
	"errors"
)

// A Guard is one protection, or several joined by [Chain] or [For]. Its state,
// such as a rate limit's buckets, lives in the value: give the same Guard to
// every server that should share it. The zero Guard is a set-up error.
type Guard struct{ steps []step }

// newGuard returns a guard whose steps apply to all tools, until a selector says otherwise.
func newGuard(name string, actions ...action) Guard {
	steps := make([]step, len(actions))
	for i, a := range actions {
		steps[i] = step{name: name, action: a}
	}
	return Guard{steps}
}

// Chain joins guards into one, in order.
func Chain(guards ...Guard) Guard {
	steps := []step{}
	for _, g := range guards {
		if g.steps == nil {
			g = misconfigured("Guard", "the zero value guards nothing")
		}
		steps = append(steps, g.steps...)
	}
	return Guard{steps}
}

// Faulty returns a guard that fails the set-up with the given cause. Return it
// from a constructor of your own that was given something it cannot work with.
func Faulty(name string, cause error) Guard {
	return newGuard(name, setupFault{cmp.Or(cause, errors.New("the set-up is faulty"))})
}

func misconfigured(name, cause string) Guard { return Faulty(name, errors.New(cause)) }

// Live makes a guard that stands for whatever current returns, so that a policy
// can change while the server runs. current is called for every request: it must
// be quick, and return the same value until there is a change. Each round of a
// call is judged by one value, and clients are told to list the tools again.
//
// While that value is a faulty set-up, every call is refused. To have a change
// checked first, and keep the old guards if it fails, use [Installation.Replace].
func Live(current func() Guard) Guard {
	if current == nil {
		return misconfigured("Live", "the function is nil")
	}
	return newGuard("Live", live{current: current, adapt: func(g Guard) Guard { return Chain(g) }})
}

// is reports whether g and other are copies of one value.
func (g Guard) is(other Guard) bool {
	if len(g.steps) == 0 || len(other.steps) == 0 {
		return len(g.steps) == len(other.steps) && (g.steps == nil) == (other.steps == nil)
	}
	return &g.steps[0] == &other.steps[0]
}

// editSteps returns a copy of g with each step edited, or left out if edit
// returns false. The steps of a [Live] guard are edited whenever they change.
func (g Guard) editSteps(edit func(*step) (keep bool)) Guard {
	steps := make([]step, 0, len(g.steps))
	for _, s := range g.steps {
		switch a := s.action.(type) {
		case live:
			s.action = live{a.current, func(g Guard) Guard { return a.adapt(g).editSteps(edit) }}
		case setupFault:
		default:
			if !edit(&s) {
				continue
			}
		}
		steps = append(steps, s)
	}
	return Guard{steps}
}
