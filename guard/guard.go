package guard

import (
	"cmp"
	"errors"

	"github.com/mcpguard/mcpguard/internal/mcp/setup"
)

// A Guard is one protection, or several joined by [Chain] or [For]. Its state,
// such as a rate limit's buckets, lives in the value: give the same Guard to
// every server that should share it. A value that is listed twice counts once.
// The zero Guard is a set-up error.
type Guard setup.Guard

func newGuard(name string, steps ...step) Guard {
	for i := range steps {
		steps[i].name, steps[i].id = name, new(int)
	}
	return guardOf(steps)
}

func guardOf(steps []step) Guard {
	parts := make([]setup.Part, len(steps))
	for i, s := range steps {
		parts[i] = s
	}
	return setup.Of[Guard](parts...)
}

func faulty(name string, cause error) Guard { return newGuard(name, step{fault: cause}) }

func misconfigured(name, cause string) Guard { return faulty(name, errors.New(cause)) }

// Chain joins guards into one, in order.
func Chain(guards ...Guard) Guard {
	var steps []step
	for _, g := range guards {
		steps = append(steps, g.steps()...)
	}
	return guardOf(steps)
}

// steps returns a copy of the guard's steps.
func (g Guard) steps() []step {
	parts := setup.Parts(g)
	if parts == nil {
		return misconfigured("Guard", "the zero value guards nothing").steps()
	}
	steps := make([]step, 0, len(parts))
	for _, part := range parts {
		switch part := part.(type) {
		case step:
			steps = append(steps, part)
		case setup.Fault:
			steps = append(steps, step{name: part.Name, fault: part.Cause})
		case setup.Marked:
			steps = append(steps, marked(part)...)
		default:
			steps = append(steps, step{id: new(int), scope: partFor(tools), traits: keptInShadow, part: part})
		}
	}
	return steps
}

func marked(m setup.Marked) []step {
	steps := Guard(m.Guard).editSteps(func(s *step) bool {
		s.label, s.name = cmp.Or(s.label, m.Label), cmp.Or(m.Name, s.name)
		if m.ForTools {
			s.covers &= tools
		}
		if m.OnlyWarns {
			s.traits |= onlyWarns
		}
		if m.ForPrompts {
			s.scope = partFor(prompts)
		}
		if m.ClosesNothing {
			s.traits |= closesNothing
		}
		if m.HidesAll {
			s.traits |= hidesAll
		}
		if m.YieldsToPreview {
			s.traits |= yieldsToPreview
		}
		return true
	}).steps()
	// This mark does not reach into a Live guard, whose steps speak for themselves.
	if m.RaisesNoConcern {
		for i := range steps {
			steps[i].traits &^= raisesConcerns
		}
	}
	return steps
}

// Live makes a guard that stands for whatever current returns, so that a policy
// can change while the server runs. current is called for every request: it must
// be quick, and return the same value until there is a change. Each round of a
// call is judged by one value, and clients are told to list the tools again.
//
// While that value is a faulty set-up, every call is refused. To have a change
// checked first, and keep the old guards if it fails, use [Installation.Replace].
func Live(current func() Guard) Guard {
	if current == nil {
		return misconfigured("Live", nilFunction)
	}
	return newGuard("Live",
		// A later value may raise concerns, even if this one does not.
		step{scope: partFor(tools), traits: raisesConcerns | keptInShadow},
		step{live: &live{current: current, adapt: func(g Guard) Guard { return g }}},
	)
}

// A live step stands for adapt(current()).
type live struct {
	current func() Guard
	adapt   func(Guard) Guard // what the selectors around it do
}

// is reports whether g and other are copies of one value.
func (g Guard) is(other Guard) bool {
	mine, others := setup.Parts(g), setup.Parts(other)
	if len(mine) == 0 || len(others) == 0 {
		return len(mine) == len(others) && (mine == nil) == (others == nil)
	}
	return &mine[0] == &others[0]
}

// editSteps returns a copy of g with each step edited, or left out if edit
// returns false. The steps of a [Live] guard are edited whenever they change.
func (g Guard) editSteps(edit func(*step) (keep bool)) Guard {
	var edited []step
	for _, s := range g.steps() {
		keep := true
		if inner := s.live; inner != nil {
			s.live = &live{inner.current, func(g Guard) Guard { return inner.adapt(g).editSteps(edit) }}
		} else if s.fault == nil {
			keep = edit(&s)
		}
		if keep {
			edited = append(edited, s)
		}
	}
	return guardOf(edited)
}
