package schema

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/xeipuuv/gojsonschema"
)

// draft7Assertions are the keywords of drafts 4 to 7 that can fail a value.
// "format" is absent: it is an annotation, though gojsonschema would assert it.
var draft7Assertions = []string{
	"additionalItems", "additionalProperties", "allOf", "anyOf", "const", "contains", "dependencies", "else",
	"enum", "exclusiveMaximum", "exclusiveMinimum", "if", "items", "maxItems", "maxLength", "maxProperties",
	"maximum", "minItems", "minLength", "minProperties", "minimum", "multipleOf", "not", "oneOf", "pattern",
	"patternProperties", "properties", "propertyNames", "required", "then", "type", "uniqueItems",
}

func (s *Schema) compileDraft7(root *node) (_ check, err error) {
	defer catchMalformed(&err)
	loader := gojsonschema.NewSchemaLoader()
	loader.AutoDetect = false
	loader.Draft = gojsonschema.Draft(min(s.draft, draft7))
	compiled, err := loader.Compile(gojsonschema.NewRawLoader(flatten(root)))
	if err != nil {
		return nil, err
	}
	return func(value any) []Problem {
		result, err := compiled.Validate(gojsonschema.NewRawLoader(value))
		if err != nil {
			return []Problem{{Want: err.Error()}}
		}
		var problems []Problem
		for _, e := range result.Errors() {
			problems = append(problems, draft7Problem(e))
		}
		return problems
	}, nil
}

func draft7Problem(e gojsonschema.ResultError) Problem {
	path := strings.Split(e.Context().String("\x00"), "\x00")[1:]
	switch details := e.Details(); e.(type) {
	case *gojsonschema.RequiredError:
		return Problem{fieldName(append(path, fmt.Sprint(details["property"]))), "is required"}
	case *gojsonschema.AdditionalPropertyNotAllowedError:
		return Problem{fieldName(append(path, fmt.Sprint(details["property"]))), "is not a known property"}
	case *gojsonschema.InvalidTypeError:
		return Problem{fieldName(path), fmt.Sprintf("must be of type %v, not %v", details["expected"], details["given"])}
	}
	want := strings.TrimPrefix(e.Description(), e.Field()+" ")
	return Problem{fieldName(path), strings.ToLower(want[:1]) + want[1:]}
}

// flatten rewrites the schema with assertions only, and with every reference
// pointing into one list of definitions. gojsonschema resolves references
// wrongly at times and would fetch foreign ones; this way it meets neither.
func flatten(root *node) any {
	definitions := map[string]any{}
	var rewrite func(*node) any
	refer := func(n *node) map[string]any {
		name := strconv.Itoa(n.index)
		if _, done := definitions[name]; !done {
			definitions[name] = nil
			definitions[name] = rewrite(n)
		}
		return map[string]any{"$ref": "#/definitions/" + name}
	}
	rewrite = func(n *node) any {
		if n.keywords == nil {
			return n.raw
		}
		if n.ref != nil {
			return refer(n.ref)
		}
		out := map[string]any{}
		for _, keyword := range draft7Assertions {
			switch value := n.keywords[keyword]; {
			case n.single[keyword] != nil:
				out[keyword] = rewrite(n.single[keyword])
			case n.lists[keyword] != nil:
				var list []any
				for _, child := range n.lists[keyword] {
					list = append(list, rewrite(child))
				}
				out[keyword] = list
			case n.named[keyword] != nil:
				members := maps.Clone(value.(map[string]any))
				for name, child := range n.named[keyword] {
					members[name] = rewrite(child)
				}
				out[keyword] = members
			case n.has(keyword):
				out[keyword] = mapLeaves(value, plainInteger)
			}
		}
		if values, ok := out["enum"].([]any); ok {
			if len(values) == 0 {
				return false // gojsonschema takes an empty enum for none
			}
			out["enum"] = distinct(values)
		}
		return out
	}
	doc := refer(root)
	doc["definitions"] = definitions
	return doc
}

// distinct drops repeats, which gojsonschema takes for a flaw in an enum.
func distinct(values []any) []any {
	seen := map[string]bool{}
	return slices.DeleteFunc(values, func(value any) bool {
		data, _ := json.Marshal(value) // it was decoded from JSON
		repeated := seen[string(data)]
		seen[string(data)] = true
		return repeated
	})
}

// plainInteger spells 2.0 as 2 and 1e3 as 1000, which gojsonschema needs for a length or a count.
func plainInteger(leaf any) any {
	if n, ok := leaf.(json.Number); ok && strings.ContainsAny(string(n), ".eE") {
		if f, err := n.Float64(); err == nil && f == math.Trunc(f) && math.Abs(f) <= 1<<53 {
			return json.Number(strconv.FormatInt(int64(f), 10))
		}
	}
	return leaf
}

// catchMalformed, deferred, turns a compiler's panic into an error.
func catchMalformed(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("the schema is malformed: %v", p)
	}
}
