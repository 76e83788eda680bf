package postgres

import (
	"errors"
	"sort"
	"strings"
	"unicode/utf8"

	"github.com/sqlc-dev/oliphant"
	"github.com/sqlc-dev/oliphant/ast"
	"github.com/sqlc-dev/oliphant/parser"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/internal/sqlconn"
)

const (
	openParen    = ast.Token('(')
	closeParen   = ast.Token(')')
	openBracket  = ast.Token('[')
	closeBracket = ast.Token(']')
	asterisk     = ast.Token('*')
	dot          = ast.Token('.')
	minus        = ast.Token('-')
	semicolon    = ast.Token(';')
)

// A source is a text and its tokens, without the comments.
type source struct {
	text    string
	tokens  []*ast.ScanToken
	hasHint bool
}

func scan(text string) (*source, error) {
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return nil, errors.New("the text is not UTF-8, or holds a NUL character")
	}
	if err := checkScanWork(text); err != nil {
		return nil, err
	}
	scanned, err := oliphant.Scan(text)
	if err != nil {
		return nil, err
	}
	src := &source{text: text, tokens: scanned.Tokens[:0]}
	for _, t := range scanned.Tokens {
		if t.Token != ast.Token_SQL_COMMENT && t.Token != ast.Token_C_COMMENT {
			src.tokens = append(src.tokens, t)
		} else if strings.HasPrefix(text[t.Start:], "/*+") {
			src.hasHint = true
		}
	}
	return src, nil
}

const operatorCharacters = "+-*/<>=~!@#%^&|`?"

// maxScanWork is counted in characters read again, and allows a run of 2,000 signs.
const maxScanWork = 64 * engine.MaxSQLBytes

// checkScanWork refuses text on which the scanner could take quadratic time. It
// reads to the end of a run of operator characters for each sign or comment in it.
func checkScanWork(text string) error {
	work, budget, restarts := 0, engine.ParseBudget(maxScanWork, len(text)), 0
	for i := range len(text) {
		switch {
		case strings.IndexByte(operatorCharacters, text[i]) < 0:
			restarts = 0
		case text[i] == '+', strings.HasPrefix(text[i:], "/*"):
			restarts++
		}
		work += restarts
		if work > budget {
			return sqlconn.Errorf(readonly.CodeLimit, "The query has too long a run of operator characters. Shorten it.")
		}
	}
	return nil
}

// kind returns the kind of token i, which may lie outside the text.
func (s *source) kind(i int) ast.Token {
	if i < 0 || i >= len(s.tokens) {
		return ast.Token_NUL
	}
	return s.tokens[i].Token
}

// at returns the index of the token at a node's location.
func (s *source) at(location int32) int {
	return sort.Search(len(s.tokens), func(i int) bool { return s.tokens[i].Start >= location })
}

// nameEnd returns the index of the last token of a dotted name that starts at first.
func (s *source) nameEnd(first, parts int) int {
	last := first - 2
	for range parts {
		last += 2
		if s.kind(last) == ast.Token_UIDENT && s.kind(last+1) == ast.Token_UESCAPE {
			last += 2
		}
	}
	return last
}

// tokenize gives whatever does not scan as one literal at the end.
func tokenize(text string) []engine.Token {
	src, err := scan(text)
	if err == nil {
		return src.neutralTokens()
	}
	var tokens []engine.Token
	rest := 0
	if failure, ok := errors.AsType[*parser.Error](err); ok && failure.Cursorpos > 0 {
		runes := []rune(text)
		before := string(runes[:min(failure.Cursorpos-1, len(runes))])
		if src, err := scan(before); err == nil {
			tokens, rest = src.neutralTokens(), len(before)
		}
	}
	return append(tokens, engine.Token{Kind: engine.Literal, Start: rest, End: len(text)})
}

func (s *source) neutralTokens() []engine.Token {
	tokens := make([]engine.Token, len(s.tokens))
	for i, t := range s.tokens {
		kind := engine.Word
		switch t.Token {
		case ast.Token_SCONST, ast.Token_USCONST, ast.Token_BCONST, ast.Token_XCONST, ast.Token_ICONST, ast.Token_FCONST:
			kind = engine.Literal
		case openParen, openBracket:
			kind = engine.Open
		case closeParen, closeBracket:
			kind = engine.Close
		}
		tokens[i] = engine.Token{Kind: kind, Start: int(t.Start), End: int(t.End)}
	}
	return tokens
}

// maxParseWork is counted in tokens read, and is ten times what the longest
// text needs if the parser never backs up.
const maxParseWork = 10 * engine.MaxSQLBytes

// checkParseWork refuses text on which the parser could take exponential time.
// The parser tries "((SELECT" first as a subquery and then as an expression, and
// does the same for the two syntaxes of a few functions. So what stands inside
// is read once more for each such parenthesis, and nesting multiplies that.
func (s *source) checkParseWork() error {
	const bytesPerToken = 32 // a failed attempt also counts the characters before it
	reads := []int{1}        // how often the content of each open parenthesis is read
	work, budget := 0, engine.ParseBudget(maxParseWork, len(s.text))
	for i := 0; i < len(s.tokens); i++ {
		outer := reads[len(reads)-1]
		work += outer
		switch s.kind(i) {
		case closeParen:
			reads = reads[:max(len(reads)-1, 1)]
		case openParen:
			first := i
			for s.kind(i+1) == openParen {
				i++
			}
			switch s.kind(first - 1) {
			case ast.Token_SUBSTRING, ast.Token_OVERLAY, ast.Token_JSON_OBJECT:
				work += outer * int(s.tokens[i].End) / bytesPerToken
				outer *= 2
			}
			for n := range i - first + 1 {
				attempts := 1
				switch s.kind(i + 1) {
				case ast.Token_SELECT, ast.Token_TABLE, ast.Token_WITH:
					attempts = n + 1
				case ast.Token_VALUES: // not reserved, so also tried as a name
					attempts = n + 2
				}
				if attempts > 1 {
					work += outer * attempts * int(s.tokens[i].End) / bytesPerToken
				}
				reads = append(reads, outer*attempts)
			}
		}
		if work > budget || reads[len(reads)-1] > budget {
			return sqlconn.Errorf(readonly.CodeLimit, "The query nests too many parenthesized subqueries or SUBSTRING calls. Flatten it, for example with CTEs.")
		}
	}
	return nil
}
