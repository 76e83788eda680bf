package guard

// UnsafeShadow runs policy guards without enforcing them, to try a policy on
// live traffic. The call goes through, hidden tools stay listed, replies stay as
// they are, and what would have been refused reaches observers as
// [Outcome.Shadowed]. It takes [Allowlist], [Authorize], [RateLimit],
// [ValidateInput], [View], [Admit] and [Results]; any other guard is a set-up
// error, so it never prompts a person.
func UnsafeShadow(guards ...Guard) Guard {
	return Chain(guards...).editSteps(func(s *step) bool {
		if s.enforcesNothing {
			return true
		}
		if s.shadow = true; s.inShadow != nil {
			s.action = s.inShadow
		}
		switch s.action.(type) {
		case rewriteFunc, instructionsFunc:
			return false // they would change what the handler or the client gets
		case prepareFunc, viewFunc, admitFunc, authorizeFunc, resultFunc, toolCheck, *toolNames:
		default:
			s.fail("only a policy guard can run inside UnsafeShadow")
		}
		return true
	})
}
