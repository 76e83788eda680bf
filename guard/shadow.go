package guard

// UnsafeShadow runs policy guards without enforcing them, to try a policy on
// live traffic. The call goes through, hidden tools stay listed, replies stay as
// they are, and what would have been refused reaches observers as
// [Outcome.Shadowed]. It takes [Allowlist], [Authorize], [RateLimit],
// [ValidateInput], [View], [Admit] and [Results]; any other guard is a set-up
// error, so it never prompts a person.
func UnsafeShadow(guards ...Guard) Guard {
	return Chain(guards...).editSteps(func(s *step) bool {
		switch {
		case s.is(keptInShadow):
		case s.is(droppedInShadow):
			return false
		case s.declare != nil || s.observe != nil || s.parse != nil || s.wrap != nil:
			s.fail("only a policy guard can run inside UnsafeShadow")
		default:
			s.shadow = true
		}
		return true
	})
}
