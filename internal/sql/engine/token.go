package engine

import "strings"

// A Token is a piece of SQL text. White space and comments make no tokens.
type Token struct {
	Kind TokenKind
	// Start and End are byte offsets.
	Start, End int
}

// TokenKind is as much of a token's class as all dialects share.
type TokenKind int

// The kinds of token.
const (
	// Literal is a string, number or blob, or text that makes no token, such as
	// an unclosed string. It is kept out of the audit log.
	Literal TokenKind = iota
	// Word is a keyword, a name (quoted or not), an operator or punctuation.
	Word
	// NameOrText is a quoted name that the engine reads as a string if nothing
	// has that name.
	NameOrText
	// Open is an opening parenthesis or square bracket, and Close its partner.
	Open
	Close
)

// WordSet returns the set of the words in a text.
func WordSet(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}
