package guard

import (
	"fmt"
	"slices"
)

// A route is the steps that one tool, the resources or the prompts pass, in the
// order written. Each phase of a round goes through it for the hook that it needs.
type route []*step

func (r route) has(found func(*step) bool) bool { return slices.ContainsFunc(r, found) }

func (r route) hasTrait(t trait) bool { return r.has(func(s *step) bool { return s.is(t) }) }

func (r route) hides() bool { return r.has(func(s *step) bool { return s.view != nil && !s.shadow }) }

func (r route) judgesResults() bool { return r.has(func(s *step) bool { return s.result != nil }) }

// add appends a step. One that is listed twice counts once.
func (r route) add(s *step) route {
	for i, earlier := range slices.Backward(r) {
		switch {
		case earlier.id == s.id && s.displaces(earlier):
			return append(slices.Delete(r, i, i+1), s)
		case earlier.id == s.id:
			return r
		case earlier.is(editsArguments) && s.is(vets|asks):
			return r.addAfterEdit(s)
		}
	}
	return append(r, s)
}

// displaces reports whether the second listing of a step is the one to keep. A result
// guard, such as redaction, must see what the guards between the two have added.
func (s *step) displaces(first *step) bool {
	if s.shadow != first.shadow {
		return first.shadow
	}
	return s.result != nil && s.wrap == nil
}

// addAfterEdit appends a step even if the route has it, since what it judged further
// up may not be what the handler gets.
func (r route) addAfterEdit(s *step) route {
	if !r.has(func(earlier *step) bool { return earlier.id == s.id && earlier.shadow == s.shadow }) {
		return append(r, s)
	}
	again := *s
	again.traits |= repeats
	again.hooks = hooks{admit: s.admit, wrap: s.wrap}
	return append(r, &again)
}

func (r route) firstQuestion() int {
	if i := slices.IndexFunc(r, func(s *step) bool { return s.is(asks) }); i >= 0 {
		return i
	}
	return len(r)
}

// checkOrder fails if a preview would be made of a call that is yet to be vetted.
func (r route) checkOrder() error {
	rest := r[r.firstQuestion():]
	for _, s := range rest {
		if s.is(vets) {
			return fmt.Errorf("guard: list %s before %s, or the preview would run on an unchecked call", s.name, rest[0].name)
		}
	}
	return nil
}

// join returns the server's route followed by that of a Tool. The Tool's steps up
// to the last one that vets the call go ahead of the server's first question.
func (r route) join(own route) route {
	vetting := 0
	for i, s := range own {
		if s.is(vets) {
			vetting = i + 1
		}
	}
	question := r.firstQuestion()
	var joined route
	for _, s := range slices.Concat(r[:question], own[:vetting], r[question:], own[vetting:]) {
		joined = joined.add(s)
	}
	return joined
}

// idle returns the steps that wait for a concern which no earlier step can raise.
func (r route) idle() (idle route) {
	for _, s := range r {
		if s.is(raisesConcerns) {
			break
		}
		if s.is(awaitsConcerns) {
			idle = append(idle, s)
		}
	}
	return idle
}
