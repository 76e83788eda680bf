package mysql

import (
	"iter"
	"regexp"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

type tokenKind uint8

const (
	tokEnd        tokenKind = iota // before the first token or after the last
	tokWord                        // a keyword or a bare name
	tokName                        // a name that cannot be a keyword: quoted, or joined to a dot
	tokString                      // 'a', "a", x'61'
	tokNumber                      // 1, 1.5e3, 0x61
	tokSymbol                      // an operator or punctuation
	tokVariable                    // @a, @@a
	tokExecutable                  // a comment that a server or the parser would read
	tokInvalid                     // no token, or text that the servers may split in different ways
)

type token struct {
	kind       tokenKind
	start, end int
	text       string
	// key is a word in upper case or a symbol, and empty for the other kinds.
	key string
	// parent is the index of the parenthesis around the token, or -1. For a
	// parenthesis, partner is the index of the other one, or -1.
	parent, partner int
}

// name returns a word or name without its quotes.
func (t *token) name() string {
	if !t.quoted() {
		return t.text
	}
	return strings.ReplaceAll(t.text[1:len(t.text)-1], "``", "`")
}

func (t *token) quoted() bool { return t.kind == tokName && t.text[0] == '`' }

func (t *token) isName() bool { return t.kind == tokWord || t.kind == tokName }

type tokens []token

var noToken = token{parent: -1, partner: -1}

// at returns a token of kind tokEnd for an index out of range.
func (ts tokens) at(i int) *token {
	if i < 0 || i >= len(ts) {
		return &noToken
	}
	return &ts[i]
}

// caller returns the word in front of the parenthesis around token i.
func (ts tokens) caller(i int) string { return ts.at(ts[i].parent - 1).key }

// lex splits any text as the servers do under the sql_mode and character set
// that every session is given.
func lex(sql string) tokens {
	ts := make(tokens, 0, len(sql)/4+1)
	parent := -1
	for t := range split(sql) {
		t.parent, t.partner = parent, -1
		if t.kind == tokWord {
			t.key = upperASCII(t.text)
		}
		switch {
		case t.key == "(":
			parent = len(ts)
		case t.key == ")" && parent >= 0:
			t.partner, ts[parent].partner = parent, len(ts)
			parent = ts[parent].parent
			t.parent = parent
		}
		ts = append(ts, t)
	}
	return ts
}

// split yields the tokens without their links, and words without their key.
func split(sql string) iter.Seq[token] {
	return func(yield func(token) bool) {
		var t token
		for pos := 0; pos < len(sql); {
			if n := blankLen(sql[pos:]); n > 0 {
				t, pos = token{}, pos+n
				continue
			}
			kind, n := scan(sql[pos:], &t)
			t = token{kind: kind, start: pos, end: pos + n, text: sql[pos : pos+n]}
			if kind == tokSymbol {
				t.key = t.text
			}
			pos += n
			if !yield(t) {
				return
			}
		}
	}
}

// blankLen measures the white space or plain comment that s starts with.
func blankLen(s string) int {
	switch {
	case isSpace(s[0]):
		return 1
	case s[0] == '#', strings.HasPrefix(s, "--") && (len(s) == 2 || s[2] <= ' ' || s[2] == 0x7f):
		if n := strings.IndexByte(s, '\n'); n >= 0 {
			return n
		}
		return len(s)
	case strings.HasPrefix(s, "/*") && !executableComment.MatchString(s[:min(len(s), 4)]):
		if n := strings.Index(s[2:], "*/"); n >= 0 {
			return n + 4
		}
	}
	return 0
}

var (
	executableComment = regexp.MustCompile(`^/\*([!+]|[MT]!)`)
	number            = regexp.MustCompile(`^(0x[0-9a-fA-F]+|0b[01]+|(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?)`)
	// digitName is a name such as 2024_sales that no server takes for a number.
	digitName = regexp.MustCompile(`^\d+([^\deE]|[eE]\D)`)
	operators = []string{"<=>", "->>", "->", "<=", ">=", "<>", "!=", "<<", ">>", "&&", "||", ":="}
)

// scan measures the token that s starts with. last is the token that touches it.
func scan(s string, last *token) (tokenKind, int) {
	c := s[0]
	switch {
	case c == '\'' || c == '"':
		return scanQuoted(s, 0, tokString)
	case c == '`':
		return scanQuoted(s, 0, tokName)
	case c == '$': // MySQL 9 starts a string with $tag$
		return tokInvalid, len(s)
	case last.key == "." && isNameByte(c):
		return tokName, nameLen(s)
	case len(s) > 1 && s[1] == '\'' && strings.IndexByte("xXbBnN", c) >= 0:
		return scanQuoted(s, 1, tokString)
	case isDigit(c), c == '.' && len(s) > 1 && isDigit(s[1]) && (last.kind != tokName || last.quoted()):
		return scanNumber(s)
	case isNameByte(c):
		return scanWord(s)
	case c == '@':
		n := len(s) - len(strings.TrimLeft(s, "@"))
		for n < len(s) && (isNameByte(s[n]) || s[n] == '.') {
			n++
		}
		return tokVariable, n
	case strings.HasPrefix(s, "/*"):
		if n := strings.Index(s[2:], "*/"); n >= 0 {
			return tokExecutable, n + 4
		}
		return tokInvalid, len(s)
	case strings.IndexByte("(),.;?*+/%^~=", c) >= 0:
		return tokSymbol, 1
	}
	for _, op := range operators {
		if strings.HasPrefix(s, op) {
			return tokSymbol, len(op)
		}
	}
	if strings.IndexByte("<>-!&|", c) >= 0 {
		return tokSymbol, 1
	}
	return tokInvalid, 1
}

func scanWord(s string) (tokenKind, int) {
	n := nameLen(s)
	if n+1 < len(s) && s[n] == '.' && isNameByte(s[n+1]) {
		return tokName, n
	}
	return tokWord, n
}

// scanNumber refuses a number that runs into a word, as in 1e0union or 1.e(,
// where the servers drop or split off letters by rules of their own.
func scanNumber(s string) (tokenKind, int) {
	n := nameLen(s)
	if !isDigits(s[:n]) || n < len(s) && s[n] == '.' {
		n = len(number.FindString(s))
	}
	tail := nameLen(s[n:])
	switch {
	case tail == 0:
		return tokNumber, n
	case isDigits(s[:n]) && digitName.MatchString(s[:n+tail]):
		return scanWord(s)
	}
	return tokInvalid, n + tail
}

func scanQuoted(s string, open int, kind tokenKind) (tokenKind, int) {
	quote := s[open]
	for i := open + 1; i < len(s); i++ {
		switch {
		case s[i] == '\\' && kind == tokString, s[i] == quote && i+1 < len(s) && s[i+1] == quote:
			i++
		case s[i] == quote:
			return kind, i + 1
		}
	}
	return tokInvalid, len(s)
}

func nameLen(s string) int {
	n := 0
	for n < len(s) && isNameByte(s[n]) {
		n++
	}
	return n
}

func isNameByte(c byte) bool {
	return c >= 0x80 || c == '_' || c == '$' || isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'z'
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isDigits(s string) bool { return s != "" && strings.TrimLeft(s, "0123456789") == "" }

func isSpace(c byte) bool { return c == ' ' || '\t' <= c && c <= '\r' }

// upperASCII leaves other letters alone: to the servers, ſum is not SUM.
func upperASCII(s string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' {
			return r - 'a' + 'A'
		}
		return r
	}, s)
}

func (*server) Tokens(sql string) []engine.Token {
	out := make([]engine.Token, 0, len(sql)/4+1)
	for t := range split(sql) {
		kind := engine.Literal
		switch {
		case t.key == "(":
			kind = engine.Open
		case t.key == ")":
			kind = engine.Close
		case t.isName() || t.kind == tokSymbol || t.kind == tokVariable:
			kind = engine.Word
		}
		out = append(out, engine.Token{Kind: kind, Start: t.start, End: t.end})
	}
	return out
}

func quoteName(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }

func quoteRelation(n engine.Name) string { return quoteName(n.Schema) + "." + quoteName(n.Table) }

func quoteString(s string) string {
	return "'" + strings.ReplaceAll(strings.ReplaceAll(s, `\`, `\\`), "'", "''") + "'"
}
