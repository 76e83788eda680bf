package schema

import (
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/mcpguard/mcpguard/internal/text"
)

// compileFailFast compiles a form of the schema with jsonschema-go.
func (s *Schema) compileFailFast(source any, dialect string) (_ check, err error) {
	defer catchMalformed(&err)
	data, err := json.Marshal(source)
	if err != nil {
		return nil, err
	}
	var doc jsonschema.Schema
	if err := json.Unmarshal(data, &doc); err != nil {
		return nil, err
	}
	doc.Schema = dialect
	// Without a Loader, jsonschema-go reads no other document.
	resolved, err := doc.Resolve(nil)
	if err != nil {
		return nil, err
	}
	return func(value any) []Problem {
		if err := resolved.Validate(forFailFast(value)); err != nil {
			return s.failFastProblems(value, err)
		}
		return nil
	}, nil
}

// jsonschema-go prints a value that misses, at every level and for every
// alternative. These types print as two words, however much they hold.
type (
	terseObject map[string]any
	terseArray  []any
	terseString string
)

// maxQuotedString is the length past which a string becomes a terseString.
const maxQuotedString = 256

func (terseObject) String() string { return "the object" }
func (terseArray) String() string  { return "the array" }
func (terseString) String() string { return "the string" }

// forFailFast copies a value into the types that jsonschema-go should see.
func forFailFast(value any) any {
	switch v := value.(type) {
	case map[string]any:
		object := make(terseObject, len(v))
		for key, member := range v {
			object[key] = forFailFast(member)
		}
		return object
	case []any:
		array := make(terseArray, len(v))
		for i, item := range v {
			array[i] = forFailFast(item)
		}
		return array
	case string:
		if len(v) > maxQuotedString {
			return terseString(v)
		}
	}
	return nativeNumber(value)
}

// nativeNumber converts a json.Number, which jsonschema-go takes for a string.
// Integers stay exact.
func nativeNumber(leaf any) any {
	n, ok := leaf.(json.Number)
	if !ok {
		return leaf
	}
	if i, err := n.Int64(); err == nil {
		return i
	}
	if u, err := strconv.ParseUint(string(n), 10, 64); err == nil {
		return u
	}
	f, _ := n.Float64() // the range was checked when the arguments were parsed
	return f
}

// failFastProblems recovers the field from jsonschema-go's error, which wraps
// the cause in one "validating <place in the schema>: " per subschema.
func (s *Schema) failFastProblems(value any, err error) []Problem {
	var path []string
	for cause := errors.Unwrap(err); cause != nil; err, cause = cause, errors.Unwrap(cause) {
		place := strings.TrimSuffix(err.Error(), ": "+cause.Error())
		steps := strings.Split(place, "/")
		if last := len(steps) - 1; last >= 2 && (steps[last-1] == "properties" || steps[last-1] == "prefixItems") {
			path = append(path, unescapeToken.Replace(steps[last]))
		} else if steps[last] == "items" || steps[last] == "additionalProperties" {
			path = append(path, "*") // the error does not say which
		} else if strings.HasSuffix(place, "/unevaluatedProperties") {
			// The error does not say which property it was.
			return []Problem{{fieldName(path), "may hold only the properties that the schema describes" + s.unevaluatedHint(value)}}
		}
	}
	return []Problem{{fieldName(path), "fails " + err.Error()}}
}

func (s *Schema) unevaluatedHint(value any) (hint string) {
	_ = applicable(s.root).objects(value, nil, func(here shape, object map[string]any, path []string) error {
		if slices.ContainsFunc(here, func(n *node) bool { return n.has("unevaluatedProperties") }) {
			for key := range object {
				if !here.declares(key) && len(hint) < 200 {
					hint += "; check " + text.Name(fieldName(append(path, key)))
				}
			}
		}
		return nil
	})
	return hint
}
