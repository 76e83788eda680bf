package pattern

import (
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	// maxDepth bounds the terms that a search is in the middle of, and so its stack.
	maxDepth = 30_000
	// MaxStackBytes is the stack that a search can take. A term takes up to 650 bytes,
	// or 1,000 under the race detector, and Go rounds a stack up to a power of two.
	MaxStackBytes = 32 << 20

	comparedBytesPerStep = 8
)

// A search backtracks through one text.
type search struct {
	text     string
	budget   *Budget
	depth    int
	captured []string // by group; a reference to one that took no part matches ""
}

// A rest matches what follows a term, from the offset at which the term ended.
type rest func(at int) bool

func accept(int) bool { return true }

// match reports whether t matches at the offset in some way that lets then match too.
func (s *search) match(t *term, at int, then rest) bool {
	*s.budget--
	if s.depth == maxDepth {
		*s.budget = -1
	}
	if s.budget.Spent() {
		return false
	}
	s.depth++
	matched := s.try(t, at, then)
	s.depth--
	return matched
}

func (s *search) try(t *term, at int, then rest) bool {
	switch t.op {
	case character:
		r, next := s.read(at, t.backward)
		return next != at && t.has(r) && then(next)
	case position:
		before, _ := s.read(at, true)
		after, _ := s.read(at, false)
		return syntax.EmptyOpContext(before, after)&t.where != 0 && then(at)
	case sequence:
		return s.sequence(t.parts, at, then)
	case choice:
		return slices.ContainsFunc(t.parts, func(part *term) bool { return s.match(part, at, then) })
	case repetition:
		if body := t.parts[0]; body.width > 0 && len(body.captures) == 0 {
			return s.repeatFixed(t, at, then)
		}
		return s.repeat(t, 0, at, then)
	case capture:
		return s.capture(t, at, then)
	case look:
		return s.look(t, at, then)
	default:
		return s.reference(t, at, then)
	}
}

// read returns the character next to the offset, and the offset beyond it. At the
// end of the text it returns -1 and the same offset.
func (s *search) read(at int, backward bool) (r rune, next int) {
	switch {
	case backward && at > 0:
		r, size := utf8.DecodeLastRuneInString(s.text[:at])
		return r, at - size
	case !backward && at < len(s.text):
		r, size := utf8.DecodeRuneInString(s.text[at:])
		return r, at + size
	}
	return -1, at
}

func (s *search) skip(at, characters int, backward bool) int {
	for range characters {
		_, at = s.read(at, backward)
	}
	return at
}

func (s *search) sequence(parts []*term, at int, then rest) bool {
	if len(parts) == 0 {
		return then(at)
	}
	return s.match(parts[0], at, func(next int) bool { return s.sequence(parts[1:], next, then) })
}

// repeat matches what is left of t after its body has matched count times.
func (s *search) repeat(t *term, count, at int, then rest) bool {
	enough := count >= t.least
	if enough && t.lazy && then(at) {
		return true
	}
	if count < t.most {
		restore := s.keep(t.captures)
		for _, group := range t.captures {
			s.captured[group] = "" // each round starts afresh
		}
		matched := s.match(t.parts[0], at, func(next int) bool {
			endless := enough && next == at
			return !endless && s.repeat(t, count+1, next, then)
		})
		if matched {
			return true
		}
		restore()
	}
	return enough && !t.lazy && then(at)
}

// repeatFixed is repeat for a body of fixed width. It can step back without having
// kept anything, so .* and (?:(?!x).)* take no memory on a text of any length.
func (s *search) repeatFixed(t *term, at int, then rest) bool {
	body, count := t.parts[0], 0
	for {
		if t.lazy && count >= t.least && then(at) {
			return true
		}
		if count == t.most || !s.match(body, at, accept) {
			break
		}
		at = s.skip(at, body.width, t.backward)
		count++
	}
	if t.lazy {
		return false
	}
	for ; count >= t.least && !s.budget.Spent(); count-- {
		if then(at) {
			return true
		}
		at = s.skip(at, body.width, !t.backward)
	}
	return false
}

func (s *search) capture(t *term, at int, then rest) bool {
	return s.match(t.parts[0], at, func(next int) bool {
		earlier := s.captured[t.group]
		s.captured[t.group] = s.text[min(at, next):max(at, next)]
		if then(next) {
			return true
		}
		s.captured[t.group] = earlier
		return false
	})
}

func (s *search) look(t *term, at int, then rest) bool {
	restore := s.keep(t.captures)
	found := s.match(t.parts[0], at, accept)
	if found != t.negated && then(at) {
		return true
	}
	restore()
	return false
}

// keep returns a function that gives the groups back what they hold now.
func (s *search) keep(groups []int) (restore func()) {
	if len(groups) == 0 {
		return func() {}
	}
	*s.budget -= Budget(len(s.captured))
	kept := slices.Clone(s.captured)
	return func() { copy(s.captured, kept) }
}

func (s *search) reference(t *term, at int, then rest) bool {
	want := s.captured[t.group]
	next := at + len(want)
	if t.backward {
		next = at - len(want)
	}
	if next < 0 || next > len(s.text) {
		return false
	}
	*s.budget -= Budget(len(want) / comparedBytesPerStep)
	got := s.text[min(at, next):max(at, next)]
	same := got == want || t.anyCase && strings.EqualFold(got, want)
	return same && then(next)
}
