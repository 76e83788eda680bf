// Package rawjson takes JSON objects and arrays apart without decoding their
// values, so that what passes through keeps its order, digits and escapes.
package rawjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// MaxItems bounds the members of one object and the elements of one array. Each
// costs far more memory than the two bytes that it can take to write.
const MaxItems = 10_000

var errTooMany = fmt.Errorf("more than %d items in one object or array", MaxItems)

// A Member is a key and its undecoded value.
type Member struct {
	Key   string
	Value json.RawMessage
}

// An Object is members in order, with no key twice. Its methods never change it.
type Object []Member

// Parse splits an object, which must be valid JSON. The values share data's
// memory. A repeated key is an error, since decoders disagree on which counts.
func Parse(data []byte) (Object, error) {
	parts, err := split(data, '{', 2*MaxItems)
	if err != nil {
		return nil, err
	}
	object, seen := make(Object, 0, len(parts)/2), make(map[string]bool, len(parts)/2)
	for ; len(parts) >= 2; parts = parts[2:] {
		key, _ := String(parts[0])
		if seen[key] {
			return nil, fmt.Errorf("the key %.100q appears twice", key)
		}
		seen[key] = true
		object = append(object, Member{key, parts[1]})
	}
	return object, nil
}

// Elements splits an array, which must be valid JSON.
func Elements(data []byte) ([]json.RawMessage, error) { return split(data, '[', MaxItems) }

// split returns the top-level values of an array, or keys and values of an object.
func split(data []byte, open byte, limit int) (parts []json.RawMessage, err error) {
	data = bytes.TrimSpace(data)
	if len(data) == 0 || data[0] != open {
		if open == '[' {
			return nil, errors.New("not an array")
		}
		return nil, errors.New("not an object")
	}
	parts = make([]json.RawMessage, 0, 8)
	depth, start := 0, 1
	for i := 1; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			i = endOfString(data, i)
		case c == '{' || c == '[':
			depth++
		case depth > 0 && (c == '}' || c == ']'):
			depth--
		case depth == 0 && (c == ',' || c == ':' || c == '}' || c == ']'):
			if part := bytes.TrimSpace(data[start:i]); len(part) > 0 {
				parts = append(parts, slices.Clip(part))
			}
			start = i + 1
			if len(parts) > limit {
				return nil, errTooMany
			}
		}
	}
	return parts, nil
}

// endOfString returns the index of the quote that closes the one at start.
func endOfString(data []byte, start int) int {
	i := start + 1
	for ; i < len(data) && data[i] != '"'; i++ {
		if data[i] == '\\' {
			i++
		}
	}
	return i
}

// String decodes a value that must be valid JSON. ok is false if it is no string.
func String(data json.RawMessage) (s string, ok bool) {
	if len(data) < 2 || data[0] != '"' {
		return "", false
	}
	if inner := data[1 : len(data)-1]; bytes.IndexByte(inner, '\\') < 0 && utf8.Valid(inner) {
		return string(inner), true
	}
	var decoded string
	err := json.Unmarshal(data, &decoded)
	return decoded, err == nil
}

// Quote encodes a string.
func Quote(s string) json.RawMessage { return appendQuoted(make([]byte, 0, len(s)+2), s) }

func appendQuoted(out []byte, s string) []byte {
	if !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		return append(append(append(out, '"'), s...), '"')
	}
	data, _ := Marshal(s) // any string can be encoded
	return append(out, data...)
}

// Marshal is json.Marshal without the escapes for HTML, which make markup up to six times as long.
func Marshal(v any) (json.RawMessage, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}

// Array joins elements.
func Array(elements []json.RawMessage) json.RawMessage {
	out := []byte{'['}
	for i, element := range elements {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, element...)
	}
	return append(out, ']')
}

func (o Object) index(key string) int {
	return slices.IndexFunc(o, func(m Member) bool { return m.Key == key })
}

// Get returns the value under key, or nil if it is absent or null.
func (o Object) Get(key string) json.RawMessage {
	if i := o.index(key); i >= 0 && string(o[i].Value) != "null" {
		return o[i].Value
	}
	return nil
}

// Text returns the string under key, or "" for anything else.
func (o Object) Text(key string) string {
	s, _ := String(o.Get(key))
	return s
}

// With returns a copy in which key has the value.
func (o Object) With(key string, value json.RawMessage) Object {
	i := o.index(key)
	if i < 0 {
		return append(slices.Clip(o), Member{key, value})
	}
	o = slices.Clone(o)
	o[i].Value = value
	return o
}

// Without returns a copy that lacks the keys.
func (o Object) Without(keys ...string) Object {
	return slices.DeleteFunc(slices.Clone(o), func(m Member) bool { return slices.Contains(keys, m.Key) })
}

// JSON joins the members.
func (o Object) JSON() json.RawMessage {
	size := 2
	for _, m := range o {
		size += len(m.Key) + len(m.Value) + 4
	}
	out := append(make([]byte, 0, size), '{')
	for i, m := range o {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(append(appendQuoted(out, m.Key), ':'), m.Value...)
	}
	return append(out, '}')
}
