package guard

import (
	"slices"
)

// For applies guards to one tool only. A name that matches no tool leaves the
// intended one unguarded, so it is logged and fails [Installation.Check].
func For(tool string, guards ...Guard) Guard { return forTools("For", []string{tool}, guards) }

// ForTools is [For] with several names. The tools share each guard's state.
func ForTools(names []string, guards ...Guard) Guard { return forTools("ForTools", names, guards) }

func forTools(selector string, names []string, guards []Guard) Guard {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) == 0 || names[0] == "" {
		return misconfigured(selector, "the tool name is empty")
	}
	selected := Chain(guards...).editSteps(func(s *step) bool {
		switch {
		case s.subject != tools && s.reach == ownSubject:
			return false
		case s.subject != tools || appliesToServer(s.action):
			s.fail("it does not apply to single tools, so it cannot stand inside %s", selector)
		case s.only == nil:
			s.only = names
		default:
			shared := slices.DeleteFunc(slices.Clone(s.only), func(name string) bool { return !slices.Contains(names, name) })
			if len(shared) == 0 {
				s.fail("the selection of %q inside %s(%q) applies to no tool", s.only, selector, names)
			}
			s.only = shared
		}
		return true
	})
	return Chain(selected, namesTools(selector, &toolNames{required: true, list: func() []string { return names }}))
}

// Except applies guards to every tool but the named ones, also to tools that
// are added later. "Confirm all but these reads" leaves no write forgotten. A
// name that matches no tool leaves nothing unguarded, so it is only logged.
func Except(names []string, guards ...Guard) Guard {
	names = slices.Clone(names)
	selected := Chain(guards...).editSteps(func(s *step) bool {
		if appliesToServer(s.action) {
			s.fail("it does not apply to single tools, so it cannot stand inside Except")
		} else if s.subject == tools {
			s.except = slices.Concat(s.except, names)
		}
		return true
	})
	return Chain(selected, namesTools("Except", &toolNames{list: func() []string { return names }}))
}

// Resources applies guards to resources/read in place of tools/call. To cover
// both, list a guard here and outside: it is then one limit, or one log.
//
// The guards see a read as a call of a tool that is named by the URI and takes
// no arguments. A resource that a view hides is not listed, cannot be subscribed
// to and is not found; a template is judged by its text. A refusal reaches the
// client as a protocol error.
//
// [Func], [RequireConfirm], [ValidateInput] and [For] work on tools only, and are
// a set-up error here. [Authorize] guards resources wherever it stands, and here
// nothing else.
func Resources(guards ...Guard) Guard { return onSubject("Resources", resources, guards) }

// Prompts is [Resources] for prompts/get. The guards see the prompt's name and
// its arguments. [Authorize] knows no prompts, and does nothing here.
func Prompts(guards ...Guard) Guard { return onSubject("Prompts", prompts, guards) }

func onSubject(selector string, to subject, guards []Guard) Guard {
	return Chain(guards...).editSteps(func(s *step) bool {
		switch {
		case s.reach == ownSubject:
			return s.subject == to
		case s.reach == toolsOnly || s.only != nil || s.except != nil || s.subject != tools && s.subject != to || appliesToServer(s.action):
			s.fail("it cannot stand inside %s", selector)
		default:
			s.subject = to
		}
		return true
	})
}

func appliesToServer(a action) bool {
	switch a.(type) {
	case *settings, waiver, instructionsFunc:
		return true
	}
	return false
}
