package pattern

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// A spelling is a pattern in Go's syntax. What that syntax lacks is written as a
// capture group, and a mark says what the group stands for.
type spelling struct {
	text       string
	marks      []mark // in the order of the groups
	backtracks bool
	// repeatedCount is set by term for a{2}{3}, which its marks hide from Go's parser.
	repeatedCount bool

	groups     int // the author's own
	named      map[string]int
	referenced map[int]bool
}

type markKind int

const (
	groupMark     markKind = iota
	lookMark               // holds what is looked for
	referenceMark          // empty
	countMark              // empty, after a * that it gives bounds to
)

type mark struct {
	kind            markKind
	group           int
	name            string // of the group that a reference means
	behind, negated bool
	least, most     int
}

const escapeToken = `\\u[dD][89abAB][[:xdigit:]]{2}\\u[dD][c-fC-F][[:xdigit:]]{2}|\\u[[:xdigit:]]{4}|` +
	`\\[uxpP]\{[^}]*\}|\\[pP][A-Z]|\\c[A-Za-z]|\\Q.*?(?:\\E|$)|\\.`

var (
	// A ] that comes first closes the class in ECMAScript. It is a member, as in
	// Python and Go, only where a later ] would be left over.
	classToken = `\[\^?\](?:[^\\\[\]]|\\.)*\]|\[(?:\[:\^?[a-z]+:\]|[^\\\]]|\\.)*\]`
	tokens     = regexp.MustCompile(`(?s)\\[1-9]\d*|\\k<[^>]+>|` + escapeToken + `|` + classToken +
		`|\(\?<?[=!]|\(\?P?<[^>]+>|\(\?P=[^)]+\)|\(\??|\{\d+(?:,\d*)?\}\??|.`)
	classMembers = regexp.MustCompile(`(?s)-?\\[dDwWsS]|` + escapeToken + `|\[:\^?[a-z]+:\]|.`)
	dotAllFlag   = regexp.MustCompile(`(?:^|[^\\])\(\?[imU]*s`)
)

// maxSpelling bounds what a pattern may grow to, since one \p{…} can become kilobytes.
const maxSpelling = 1 << 20

// respell turns counts such as {2,5} into marks too if markCounts is set.
func respell(source string, markCounts bool) (*spelling, error) {
	s := &spelling{named: map[string]int{}, referenced: map[int]bool{}}
	dotAll := dotAllFlag.MatchString(source)
	var out strings.Builder
	for _, token := range tokens.FindAllString(source, -1) {
		var err error
		switch {
		case token == "." && !dotAll:
			token = `[^\n\r\x{2028}\x{2029}]`
		case token == "[":
			err = errors.New("missing closing ]")
		case token[0] == '[':
			token, err = respellClass(token)
		case len(token) > 1 && token[0] == '{' && markCounts:
			token, err = s.count(token)
		case isReference(token):
			token = s.reference(token)
		case token[0] == '(' && token != "(?":
			s.markGroup(token)
			token = "("
		case token[0] == '\\':
			token, err = respellEscape(token)
		}
		if err != nil {
			return nil, err
		}
		out.WriteString(token)
		if out.Len() > maxSpelling {
			return nil, errTooLarge
		}
	}
	s.text = out.String()
	return s, s.resolveReferences()
}

var errTooLarge = errors.New("expression too large")

func (s *spelling) markGroup(token string) {
	if strings.HasSuffix(token, "=") || strings.HasSuffix(token, "!") {
		s.marks = append(s.marks, mark{kind: lookMark, behind: token[2] == '<', negated: strings.HasSuffix(token, "!")})
		s.backtracks = true
		return
	}
	s.groups++
	if _, name, isNamed := strings.Cut(token, "<"); isNamed {
		s.named[strings.TrimSuffix(name, ">")] = s.groups
	}
	s.marks = append(s.marks, mark{kind: groupMark, group: s.groups})
}

func isReference(token string) bool {
	numbered := len(token) > 1 && token[0] == '\\' && '1' <= token[1] && token[1] <= '9'
	return numbered || strings.HasPrefix(token, `\k<`) || strings.HasPrefix(token, "(?P=")
}

func (s *spelling) reference(token string) string {
	name := token[1:]
	if i := strings.IndexAny(token, "<="); i >= 0 {
		name = token[i+1 : len(token)-1]
	}
	s.marks = append(s.marks, mark{kind: referenceMark, name: name})
	s.backtracks = true
	return "()"
}

// resolveReferences runs last, because a reference may come before its group.
func (s *spelling) resolveReferences() error {
	for i, m := range s.marks {
		if m.kind != referenceMark {
			continue
		}
		number, _ := strconv.Atoi(m.name) // 0 for a name
		group := cmp.Or(s.named[m.name], number)
		if group < 1 || group > s.groups {
			return fmt.Errorf("there is no group %q to refer to", m.name)
		}
		s.marks[i].group, s.referenced[group] = group, true
	}
	return nil
}

func (s *spelling) count(token string) (string, error) {
	bounds, lazy, _ := strings.Cut(token[1:], "}")
	from, to, isRange := strings.Cut(bounds, ",")
	m := mark{kind: countMark, most: math.MaxInt}
	m.least, _ = strconv.Atoi(from) // digits only, and too many give the largest int
	if !isRange {
		m.most = m.least
	} else if to != "" {
		m.most, _ = strconv.Atoi(to)
	}
	if m.least > m.most {
		return "", fmt.Errorf("invalid repeat count %s", token)
	}
	s.marks = append(s.marks, m)
	return "*" + lazy + "()", nil
}

func respellClass(class string) (string, error) {
	switch class {
	case "[]":
		return `[^\x00-\x{10FFFF}]`, nil
	case "[^]":
		return `[\x00-\x{10FFFF}]`, nil
	}
	var out strings.Builder
	for _, member := range classMembers.FindAllString(class[1:len(class)-1], -1) {
		if len(member) > 1 && member[0] == '-' {
			out.WriteString(`\-`) // no range ends in \w
			member = member[1:]
		}
		switch {
		case member == "[":
			member = `\[`
		case member == `\b`:
			member = `\x08`
		case isSet(member):
			var err error
			member, err = setMembers(member)
			if err != nil {
				return "", err
			}
		case member[0] == '\\':
			member = respellCharacter(member)
		}
		out.WriteString(member)
		if out.Len() > maxSpelling {
			return "", errTooLarge
		}
	}
	return "[" + out.String() + "]", nil
}

// respellEscape is for an escape outside a class.
func respellEscape(escape string) (string, error) {
	if escape == `\Z` {
		return `\z`, nil
	}
	if isSet(escape) {
		members, err := setMembers(escape)
		return "[" + members + "]", err
	}
	return respellCharacter(escape), nil
}

// respellCharacter leaves alone any escape that Go reads as ECMAScript does, or refuses.
func respellCharacter(escape string) string {
	hex := func(digits string) rune {
		n, _ := strconv.ParseUint(digits, 16, 16) // the token's pattern checked them
		return rune(n)
	}
	switch {
	case len(escape) < len(`\cA`):
		return escape
	case escape[1] >= utf8.RuneSelf:
		return escape[1:]
	case escape[1] == 'c':
		return codePoint(rune(escape[2] % 32))
	case escape[1] != 'u':
		return escape
	case escape[2] == '{':
		return `\x` + escape[2:]
	case len(escape) == len(`\uD83D\uDE00`):
		return codePoint(utf16.DecodeRune(hex(escape[2:6]), hex(escape[8:])))
	}
	return codePoint(hex(escape[2:]))
}

func codePoint(r rune) string { return fmt.Sprintf(`\x{%x}`, r) }
