package postgres

import (
	"strings"

	"github.com/sqlc-dev/oliphant/ast"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// The parser says where each node starts, but not where it ends. This file finds
// the tokens that an operand covers.

// A nesting pairs the parentheses, square brackets and CASE … END of a source.
type nesting struct {
	// inside gives the innermost opener around each token, or -1, and closer the
	// partner of each opener. A pair does not lie inside itself.
	inside, closer []int
}

func newNesting(src *source, cases map[int]bool) nesting {
	n := nesting{inside: make([]int, len(src.tokens)), closer: make([]int, len(src.tokens))}
	open := -1
	for i, t := range src.tokens {
		endsCase := t.Token == ast.Token_END_P && cases[open] && src.kind(i-1) != dot
		if open >= 0 && (t.Token == closeParen || t.Token == closeBracket || endsCase) {
			n.closer[open], open = i, n.inside[open]
		}
		n.inside[i] = open
		if t.Token == openParen || t.Token == openBracket || cases[i] {
			open = i
		}
	}
	return n
}

// startOfOperand takes the first token that has a node in an operator's left operand.
func (p *pinner) startOfOperand(first, operator int) int {
	for p.inside[first] > p.inside[operator] {
		first = p.inside[first]
	}
	return first
}

// typeWords can continue the name of a type or the fields of an interval. For
// that reason none can be an alias without AS.
var typeWords = engine.WordSet("array char character day hour minute month precision second to varying year")

// endOfOperand takes the last token that has a node in an operator's right operand.
func (p *pinner) endOfOperand(last, operator int) int {
	for p.inside[last] > p.inside[operator] {
		last = p.closer[p.inside[last]]
	}
	for last < len(p.tokens)-1 {
		this, next := p.kind(last), p.kind(last+1)
		switch {
		case this == openParen, this == openBracket:
			last = p.closer[last]
		case this == minus, this == ast.Token_COLLATE, // a negative number is one node
			next == openParen, next == openBracket, next == ast.Token_FILTER,
			typeWords[strings.ToLower(p.text[p.tokens[last+1].Start:p.tokens[last+1].End])]:
			last++
		case next == ast.Token_OVER && p.kind(last+2) == openParen:
			last = p.closer[last+2]
		case next == dot, next == ast.Token_UESCAPE, next == ast.Token_OVER, next == ast.Token_WITHIN,
			next == ast.Token_AT && p.kind(last+2) == ast.Token_LOCAL:
			last += 2
		case (next == ast.Token_WITH || next == ast.Token_WITHOUT) && p.kind(last+2) == ast.Token_TIME:
			last += 3
		default:
			return last
		}
	}
	return last
}
