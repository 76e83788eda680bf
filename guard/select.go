package guard

import (
	"fmt"
	"slices"
)

// For applies guards to one tool only. A name that matches no tool leaves the
// intended one unguarded, so it is a set-up error, as is giving no guard.
func For(tool string, guards ...Guard) Guard { return forTools("For", []string{tool}, guards) }

// ForTools is [For] with several names. The tools share each guard's state.
func ForTools(names []string, guards ...Guard) Guard { return forTools("ForTools", names, guards) }

const notForSingleTools = "it does not apply to single tools, so it cannot stand inside %s"

func forTools(selector string, names []string, guards []Guard) Guard {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) == 0 || names[0] == "" {
		return misconfigured(selector, "the tool name is empty")
	}
	selected := Chain(guards...).editSteps(func(s *step) bool {
		if s.covers&tools == 0 {
			s.fail(notForSingleTools, selector)
			return !s.optional
		}
		earlier := s.only
		s.covers, s.judges, s.only = tools, tools, names
		if earlier != nil {
			s.only = slices.DeleteFunc(slices.Clone(earlier), func(name string) bool { return !slices.Contains(names, name) })
		}
		if len(s.only) == 0 {
			s.fail("the selection of %q inside %s(%q) applies to no tool", earlier, selector, names)
		}
		return true
	})
	if !selected.actsOnAny(names) {
		return faulty(selector, fmt.Errorf("it has no guard for %q", names))
	}
	return Chain(selected, namesTools(selector, &toolNames{required: true, list: func() []string { return names }}))
}

// actsOnAny reports whether some step does more for one of the tools than name it.
func (g Guard) actsOnAny(names []string) bool {
	return slices.ContainsFunc(g.steps(), func(s step) bool {
		return s.fault != nil || s.declare == nil && slices.ContainsFunc(names, s.appliesTo)
	})
}

// Except applies guards to everything but the named tools, also to tools that
// are added later. "Confirm all but these reads" leaves no write forgotten. A
// name that matches no tool leaves nothing unguarded, so it is only logged.
func Except(names []string, guards ...Guard) Guard {
	const selector = "Except"
	names = slices.Clone(names)
	all := Chain(guards...)
	if len(all.steps()) == 0 {
		return misconfigured(selector, "it has no guard")
	}
	selected := all.editSteps(func(s *step) bool {
		if s.covers == 0 {
			s.fail(notForSingleTools, selector)
		}
		if s.covers&tools != 0 {
			s.except = slices.Concat(s.except, names)
		}
		return true
	})
	return Chain(selected, namesTools(selector, &toolNames{list: func() []string { return names }}))
}

// Resources opens the server's resources, which otherwise do not exist, and adds
// guards for them alone. It needs none: each guard outside it that can judge a
// resource does so anyway. Those that go by tools' names or definitions, which are
// [Allowlist] and [View], judge resources only here.
//
// The guards see a read as a call of a tool that is named by the URI and takes
// no arguments. A resource that a view hides is not listed, cannot be subscribed
// to and is not found; a template is judged by its text. A refusal reaches the
// client as a protocol error.
//
// [Func], [RequireConfirm], [ValidateInput] and [For] work on tools only, and are
// a set-up error here.
func Resources(guards ...Guard) Guard { return open("Resources", resources, guards) }

// Prompts is [Resources] for prompts. The guards see the prompt's name and its
// arguments. [Authorize] knows no prompts, and is not enough here.
func Prompts(guards ...Guard) Guard { return open("Prompts", prompts, guards) }

func open(selector string, about subject, guards []Guard) Guard {
	given := Chain(guards...)
	selected := given.editSteps(func(s *step) bool {
		if s.optional {
			return s.judges&about != 0
		}
		if s.judges&about == 0 || s.except != nil {
			s.fail("it cannot stand inside %s", selector)
		}
		s.covers, s.judges = about, about
		return true
	})
	if len(selected.steps()) == 0 && len(given.steps()) > 0 {
		return misconfigured(selector, "none of its guards can judge those, so all would be open; to have that, give it none")
	}
	opening := step{scope: scope{covers: about, judges: about}, traits: opens | keptInShadow}
	return Chain(newGuard(selector, opening), selected)
}
