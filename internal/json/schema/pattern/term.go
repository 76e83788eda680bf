package pattern

import (
	"math"
	"regexp/syntax"
	"slices"
	"unicode"
)

type operation int

const (
	character operation = iota
	position
	sequence
	choice
	repetition
	capture
	look
	reference
)

// A term is a part of a pattern that needs backtracking.
type term struct {
	op    operation
	parts []*term // in the order in which they are matched
	// backward is set inside a lookbehind, which is matched from right to left.
	backward bool

	ranges      []rune         // of a character: sorted pairs of first and last
	where       syntax.EmptyOp // of a position
	least, most int            // of a repetition
	lazy        bool           // of a repetition
	negated     bool           // of a look
	group       int            // of a capture or a reference
	anyCase     bool           // of a reference

	// width is the number of characters that every match has, or varies.
	width int
	// captures lists the groups inside that some reference means.
	captures []int
}

const (
	varies   = -1
	maxWidth = 1 << 15 // so that a product of two cannot overflow
)

var positions = map[syntax.Op]syntax.EmptyOp{
	syntax.OpBeginLine: syntax.EmptyBeginLine, syntax.OpEndLine: syntax.EmptyEndLine,
	syntax.OpBeginText: syntax.EmptyBeginText, syntax.OpEndText: syntax.EmptyEndText,
	syntax.OpWordBoundary: syntax.EmptyWordBoundary, syntax.OpNoWordBoundary: syntax.EmptyNoWordBoundary,
}

// term converts what Go's parser made of the spelling.
func (s *spelling) term(re *syntax.Regexp, backward bool) *term {
	t := &term{backward: backward}
	switch re.Op {
	case syntax.OpNoMatch, syntax.OpCharClass:
		t.op, t.ranges = character, re.Rune
	case syntax.OpAnyChar:
		t.op, t.ranges = character, []rune{0, unicode.MaxRune}
	case syntax.OpAnyCharNotNL:
		t.op, t.ranges = character, []rune{0, '\n' - 1, '\n' + 1, unicode.MaxRune}
	case syntax.OpLiteral:
		t.op = sequence
		for _, r := range re.Rune {
			t.parts = append(t.parts, &term{op: character, backward: backward, width: 1, ranges: letter(r, re.Flags)})
		}
	case syntax.OpEmptyMatch, syntax.OpConcat:
		t.op, t.parts = sequence, s.terms(re.Sub, backward)
	case syntax.OpAlternate:
		t.op, t.parts = choice, s.terms(re.Sub, backward)
	case syntax.OpStar, syntax.OpPlus, syntax.OpQuest:
		t.op, t.parts = repetition, s.terms(re.Sub, backward)
		t.least, t.most = boundsOf(re.Op)
		t.lazy = re.Flags&syntax.NonGreedy != 0
	case syntax.OpCapture:
		return s.marked(re, backward)
	default:
		t.op, t.where = position, positions[re.Op]
	}
	if t.op == sequence && len(t.parts) == 1 {
		return t.parts[0]
	}
	if t.op == sequence && backward {
		slices.Reverse(t.parts)
	}
	return t.measured()
}

func (s *spelling) terms(list []*syntax.Regexp, backward bool) (terms []*term) {
	for _, re := range list {
		isCount := re.Op == syntax.OpCapture && s.marks[re.Cap-1].kind == countMark
		if !isCount {
			terms = append(terms, s.term(re, backward))
			continue
		}
		if len(terms) == 0 {
			s.repeatedCount = true
			return []*term{{op: sequence}}
		}
		star, m := terms[len(terms)-1], s.marks[re.Cap-1]
		star.least, star.most = m.least, m.most
		star.measured()
	}
	return terms
}

// marked converts a group into what it stands for.
func (s *spelling) marked(re *syntax.Regexp, backward bool) *term {
	m := s.marks[re.Cap-1]
	t := &term{backward: backward, group: m.group}
	switch {
	case m.kind == lookMark:
		t.op, t.negated, t.parts = look, m.negated, s.terms(re.Sub, m.behind)
	case m.kind == referenceMark:
		t.op, t.anyCase = reference, re.Flags&syntax.FoldCase != 0
	case s.referenced[m.group]:
		t.op, t.parts = capture, s.terms(re.Sub, backward)
	default:
		return s.term(re.Sub[0], backward)
	}
	return t.measured()
}

func boundsOf(op syntax.Op) (least, most int) {
	switch op {
	case syntax.OpQuest:
		return 0, 1
	case syntax.OpPlus:
		return 1, math.MaxInt
	default:
		return 0, math.MaxInt
	}
}

// letter returns the ranges of r, with its other cases if the flags ask for them.
func letter(r rune, flags syntax.Flags) []rune {
	ranges := []rune{r, r}
	if flags&syntax.FoldCase != 0 {
		for other := unicode.SimpleFold(r); other != r; other = unicode.SimpleFold(other) {
			ranges = append(ranges, other, other)
		}
	}
	slices.Sort(ranges)
	return ranges
}

// measured works out width and captures from those of the parts.
func (t *term) measured() *term {
	t.captures = nil
	if t.op == capture {
		t.captures = []int{t.group}
	}
	for _, part := range t.parts {
		t.captures = append(t.captures, part.captures...)
	}
	t.width = t.commonWidth()
	if t.width > maxWidth {
		t.width = varies
	}
	return t
}

func (t *term) commonWidth() int {
	switch t.op {
	case character:
		return 1
	case position, look:
		return 0
	case reference:
		return varies
	default:
	}
	sum := 0
	for _, part := range t.parts {
		if part.width == varies || t.op == choice && part.width != t.parts[0].width {
			return varies
		}
		sum += part.width
	}
	switch {
	case t.op == choice:
		return t.parts[0].width
	case t.op != repetition:
		return sum
	case t.least == t.most && t.least <= maxWidth:
		return sum * t.least
	}
	return varies
}

// anchored reports whether t can match only at the start of the text.
func (t *term) anchored() bool {
	return t.op == sequence && len(t.parts) > 0 && t.parts[0].where == syntax.EmptyBeginText
}

func (t *term) has(r rune) bool {
	i, isEnd := slices.BinarySearch(t.ranges, r)
	return isEnd || i%2 == 1
}
