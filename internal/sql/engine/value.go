package engine

import (
	"cmp"
	"crypto/rand"
	"strconv"
	"strings"
	"sync/atomic"
)

// A Value is a literal, a claim or an argument.
type Value struct {
	Kind ValueKind
	// Text is the string itself, a number in decimal, or "true" or "false".
	Text string
}

// ValueKind is the type of a Value.
type ValueKind int

// The kinds of value. An Integer fits an int64; any other number is a Decimal.
const (
	Null ValueKind = iota
	Text
	Integer
	Decimal
	Boolean
)

// Number returns the value of a numeric literal.
func Number(text string) Value {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return Value{Integer, strconv.FormatInt(n, 10)}
	}
	return Value{Decimal, text}
}

// A Placeholder stands for values in SQL text until it is sent. It is a string
// literal, quotes included, so that every parser and rewrite lets it through.
type Placeholder string

var (
	// placeholderPrefix cannot be guessed, so no query holds a placeholder of its own.
	placeholderPrefix = "'" + rand.Text() + "_"
	placeholders      atomic.Uint64
)

// NewPlaceholder returns one that differs from all others.
func NewPlaceholder() Placeholder {
	return Placeholder(placeholderPrefix + strconv.FormatUint(placeholders.Add(1), 10) + "'")
}

// Placeholder returns the placeholder that v was parsed from, if it was.
func (v Value) Placeholder() (Placeholder, bool) {
	if v.Kind != Text || !strings.HasPrefix(v.Text, placeholderPrefix[1:]) {
		return "", false
	}
	return Placeholder("'" + v.Text + "'"), true
}

// Bind replaces each placeholder by what parameter returns for its values, which
// it calls in the order of the text. Several values get commas between them, and
// none become NULL.
func (r *Request) Bind(text string, tokenize func(string) []Token, parameter func(Value) string) string {
	if len(r.Values) == 0 {
		return text
	}
	var edits []Edit
	// Only whole tokens count: a rewrite may repeat a literal inside a quoted name.
	for _, t := range tokenize(text) {
		values, ok := r.Values[Placeholder(text[t.Start:t.End])]
		if !ok {
			continue
		}
		parameters := make([]string, len(values))
		for i, v := range values {
			parameters[i] = parameter(v)
		}
		edits = append(edits, Edit{t.Start, t.End, " " + cmp.Or(strings.Join(parameters, ", "), "NULL") + " "})
	}
	return Apply(text, edits)
}

// MaxExactInt is the last integer that no other shares a float64 with. A reply has
// larger ones as strings.
const MaxExactInt = 1<<53 - 1
