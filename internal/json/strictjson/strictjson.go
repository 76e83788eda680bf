// Package strictjson decodes JSON objects that every decoder reads the same way.
package strictjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/internal/text"
)

// ErrTooDeep reports nesting past Options.MaxDepth.
var ErrTooDeep = errors.New("nested too deeply")

// ErrTooMany reports more values than Options.MaxValues.
var ErrTooMany = errors.New("too many values")

// Options bound what Object accepts.
type Options struct {
	MaxDepth    int
	MaxValues   int  // at any depth, and at most half of them objects with members; 0 for no limit
	BigIntegers bool // accept integers past 2^53
}

// Object decodes a JSON object with its numbers as json.Number. Empty input and
// null count as {}, and a whole number written as 1.0 or 1e3 is respelled as an
// integer. When either happens rewritten is true: data no longer spells the object.
func Object(data []byte, opts Options) (object map[string]any, rewritten bool, err error) {
	data = bytes.Trim(data, " \t\r\n")
	if len(data) == 0 || string(data) == "null" {
		return map[string]any{}, true, nil
	}
	if data[0] != '{' {
		return nil, false, errors.New("the value is not a JSON object")
	}
	if !utf8.Valid(data) {
		return nil, false, errors.New("the text is not UTF-8")
	}
	size, err := Measure(data, opts)
	if err != nil {
		return nil, false, err
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	var decoded any // unlike a map, filled without reflection
	if err := dec.Decode(&decoded); err != nil {
		return nil, false, err
	}
	object, _ = decoded.(map[string]any)
	if dec.InputOffset() != int64(len(data)) {
		return nil, false, errors.New("more text follows the object")
	}
	w := walker{bigIntegers: opts.BigIntegers}
	if _, err := w.visit(object, ""); err != nil {
		return nil, false, err
	}
	if w.members != size.members {
		return nil, false, Duplicate(data, func(key string) string { return key })
	}
	return object, w.rewritten, nil
}

// A Size counts the parts of a JSON text, below its outermost value.
type Size struct {
	values, members int
	objects         int // with members; a map of even one takes seven times what another value does
}

// Memory estimates the bytes that the decoded maps and slices take, without their text.
func (s Size) Memory() int64 { return 340*int64(s.objects) + 64*int64(s.members) + 48*int64(s.values) }

// Measure refuses deep nesting, too many values and half surrogate pairs before
// a decoder spends anything on them.
func Measure(data []byte, opts Options) (size Size, err error) {
	depth, inString := 0, false
	var opened byte // the bracket just before this character
	for i := 0; i < len(data); i++ {
		c := data[i]
		if opened != 0 && c > ' ' {
			if c != '}' && c != ']' {
				size.values++ // the first of its container; commas count the others
			}
			if opened == '{' && c != '}' {
				size.objects++
			}
			opened = 0
		}
		switch {
		case c == '"':
			inString = !inString
		case c == '\\':
			if first := escapedRune(data[i:]); utf16.IsSurrogate(first) {
				i += len(`\uD800`)
				if utf16.DecodeRune(first, escapedRune(data[i:])) == unicode.ReplacementChar {
					return Size{}, errors.New("a string holds half of a surrogate pair")
				}
			}
			i++
		case inString:
		case c == ':':
			size.members++
		case c == ',':
			size.values++
		case c == '{' || c == '[':
			depth++
			if depth > opts.MaxDepth {
				return Size{}, ErrTooDeep
			}
			opened = c
		case c == '}' || c == ']':
			depth--
		}
	}
	if opts.MaxValues > 0 && max(size.values, 2*(size.objects-1)) > opts.MaxValues {
		return Size{}, ErrTooMany
	}
	return size, nil
}

// escapedRune returns the value of a leading \uXXXX, or 0.
func escapedRune(data []byte) rune {
	if len(data) < 6 || data[0] != '\\' || data[1] != 'u' {
		return 0
	}
	n, err := strconv.ParseUint(string(data[2:6]), 16, 16)
	if err != nil {
		return 0
	}
	return rune(n)
}

type walker struct {
	bigIntegers bool
	members     int
	rewritten   bool
}

// visit returns a number's new spelling, or "" to keep value as it is.
func (w *walker) visit(value any, key string) (json.Number, error) {
	switch v := value.(type) {
	case map[string]any:
		w.members += len(v)
		for key, member := range v {
			if respelled, err := w.visit(member, key); err != nil {
				return "", err
			} else if respelled != "" {
				v[key] = respelled
			}
		}
	case []any:
		for i, item := range v {
			if respelled, err := w.visit(item, key); err != nil {
				return "", err
			} else if respelled != "" {
				v[i] = respelled
			}
		}
	case json.Number:
		canonical, err := canonicalNumber(v, w.bigIntegers)
		if err != nil {
			return "", fmt.Errorf("%s holds %w", text.Name(key), err)
		}
		if canonical != v {
			w.rewritten = true
			return canonical, nil
		}
	}
	return "", nil
}

// Duplicate returns an error that names the first key to appear twice in one
// object of the valid JSON in data. Keys are compared by their identity.
func Duplicate(data []byte, identity func(string) string) error {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	return duplicateIn(dec, identity)
}

// A DuplicateError is a key that appears twice in one object.
type DuplicateError struct {
	Key    string
	Offset int64
}

func (e *DuplicateError) Error() string { return "the key " + text.Name(e.Key) + " appears twice" }

func duplicateIn(dec *json.Decoder, identity func(string) string) error {
	open, err := dec.Token()
	if _, nested := open.(json.Delim); err != nil || !nested {
		return err
	}
	seen := map[string]bool{}
	for dec.More() {
		if open == json.Delim('{') {
			token, err := dec.Token()
			if err != nil {
				return err
			}
			key, _ := token.(string)
			if seen[identity(key)] {
				return &DuplicateError{Key: key, Offset: dec.InputOffset()}
			}
			seen[identity(key)] = true
		}
		if err := duplicateIn(dec, identity); err != nil {
			return err
		}
	}
	_, err = dec.Token()
	return err
}

// Fold maps keys that encoding/json takes for the same struct field, such as
// "sql", "SQL" and "ſql", to one string.
func Fold(key string) string {
	return strings.Map(func(r rune) rune {
		for {
			next := unicode.SimpleFold(r)
			if next <= r {
				return next
			}
			r = next
		}
	}, key)
}
