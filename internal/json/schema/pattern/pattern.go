// Package pattern matches the regular expressions of JSON Schema, which are
// ECMAScript's, with a bound on the work.
//
// Go's regexp matches all that it can, in linear time. The rest (lookaround,
// backreferences and counts past 1,000) needs backtracking, which is done here in
// counted steps. regexp2 could do it too, but its only bound is a clock: a verdict
// would depend on the machine's load, and the clock's goroutine outlives the call.
package pattern

import (
	"errors"
	"regexp"
	"regexp/syntax"
)

// A Pattern is safe for concurrent use.
type Pattern struct {
	linear *regexp.Regexp // nil if the pattern needs backtracking
	root   *term
	groups int
}

// Compile reads an ECMAScript pattern as under the u flag. It also takes what
// other languages write and ECMAScript gives no useful meaning: (?i), (?P<name>…),
// (?P=name), [[:alpha:]], \A, \z, \Z and \Q…\E.
func Compile(source string) (*Pattern, error) {
	spelled, err := respell(source, false)
	if err != nil {
		return nil, err
	}
	if !spelled.backtracks {
		if linear, err := regexp.Compile(spelled.text); err == nil {
			return &Pattern{linear: linear}, nil
		}
	}
	spelled, err = respell(source, true)
	if err != nil {
		return nil, err
	}
	tree, err := syntax.Parse(spelled.text, syntax.Perl)
	if cause, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, errors.New(cause.Code.String()) // the rest quotes our spelling, not the author's
	}
	if err != nil {
		return nil, err
	}
	root := spelled.term(tree, false)
	if spelled.repeatedCount {
		return nil, errors.New(syntax.ErrInvalidRepeatOp.String())
	}
	return &Pattern{root: root, groups: spelled.groups}, nil
}

// Linear returns the same pattern for Go's regexp, or nil if there is none.
func (p *Pattern) Linear() *regexp.Regexp { return p.linear }

// A Budget is the steps of backtracking that some matches may take between them.
type Budget int

// Spent reports whether a match was given up. Its answer then means nothing.
func (b Budget) Spent() bool { return b < 0 }

// Match reports whether text holds a match. Ask the budget before you believe it.
func (p *Pattern) Match(text string, budget *Budget) bool {
	if p.linear != nil {
		return p.linear.MatchString(text)
	}
	s := search{text: text, budget: budget, captured: make([]string, p.groups+1)}
	for start := range text {
		if s.match(p.root, start, accept) {
			return true
		}
		if p.root.anchored() || budget.Spent() {
			return false
		}
	}
	return s.match(p.root, len(text), accept)
}
