package schema

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Problem is one way in which a value misses its schema.
type Problem struct {
	Field string // dotted path; empty for the value as a whole
	Want  string
}

func fieldName(path []string) string { return strings.Join(path, ".") }

// A Validator lists the problems of a value decoded with json.Number. A costly
// value waits for its turn; the only error is that the turn did not come.
type Validator func(ctx context.Context, value any) ([]Problem, error)

// A check is one library's validation, with no bound on its cost.
type check func(value any) []Problem

// Compile returns the schema's validator, whose time and memory are bounded for any value.
func (s *Schema) Compile() (Validator, error) {
	allMisses, firstMiss, err := s.validators()
	if err != nil {
		return nil, err
	}
	quick := plainOf(s.root)
	return func(ctx context.Context, value any) ([]Problem, error) {
		if quick.passes(value) {
			return nil, nil
		}
		run, memory := s.choose(allMisses, firstMiss, value)
		if run == nil {
			return []Problem{{Want: "are too costly to check against this schema: nest them less deeply, and use shorter keys and fewer items"}}, nil
		}
		done, err := takeTurn(ctx, memory+copiesOfValue*int64(sizeOf(value)))
		if err != nil {
			return nil, err
		}
		defer done()
		return run(value), nil
	}, nil
}

// choose returns the most helpful check whose messages fit in memory, and the
// most that they can take. It returns nil if there is none.
func (s *Schema) choose(allMisses, firstMiss check, value any) (_ check, memory int64) {
	switch cost, ok := s.costOf([]*node{s.root}, value, place{}); {
	case !ok:
	case allMisses != nil && cost.allMisses <= maxMessageBytes:
		return allMisses, cost.allMisses
	case firstMiss != nil && cost.firstMiss <= maxMessageBytes:
		return firstMiss, cost.firstMiss + cost.values*bytesPerCopiedValue
	case allMisses != nil && cost.longPaths <= maxMessageBytes:
		return s.piecesFirst(allMisses), maxMessageBytes
	}
	return nil, 0
}

// validators returns those of the two that read the schema as its dialect means
// it, and nil for the other: gojsonschema, which names every wrong field, and
// jsonschema-go, which stops at the first and knows all of 2020-12.
func (s *Schema) validators() (allMisses, firstMiss check, err error) {
	if s.flaw != nil {
		return nil, nil, s.flaw
	}
	if s.draft == draft2020 && slices.ContainsFunc(s.nodes, func(n *node) bool { return n.lists["items"] != nil }) {
		return nil, nil, errors.New(`"items" is an array, which 2020-12 does not allow; use "prefixItems" or declare draft 7`)
	}
	// Always compiled, since jsonschema-go lets some flaws pass, such as an unknown type.
	if allMisses, err = s.compileDraft7(s.root); err != nil {
		return nil, nil, s.locate(err)
	}
	if s.needs2020() {
		firstMiss, err = s.compileFailFast(s.root.raw, "https://json-schema.org/draft/2020-12/schema")
		return nil, firstMiss, err
	}
	if s.draft >= draft7 && !slices.ContainsFunc(s.nodes, hasFractionalStep) {
		// It stays nil for a bound that jsonschema-go cannot read, such as a maxLength past 2^31.
		firstMiss, _ = s.compileFailFast(flatten(s.root), "http://json-schema.org/draft-07/schema#")
	}
	return allMisses, firstMiss, nil
}

// hasFractionalStep finds a multipleOf that jsonschema-go would get wrong in float64.
func hasFractionalStep(n *node) bool {
	step, _ := n.keywords["multipleOf"].(json.Number)
	return strings.ContainsAny(string(step), ".-")
}

// locate names the innermost subschema that does not compile, which gojsonschema does not.
func (s *Schema) locate(cause error) error {
	for _, n := range slices.Backward(s.nodes) {
		if _, err := s.compileDraft7(n); err != nil && n.ref == nil {
			return fmt.Errorf("#%s: %w", n.pointer, err)
		}
	}
	return cause
}

// problemsWith lists the ways in which value surely fails the subschema n.
func (s *Schema) problemsWith(n *node, value any) []Problem {
	if n.raw == false {
		return []Problem{{Want: "is not allowed"}} // draft 4 has no such schema by itself
	}
	n.compiled.Do(func() {
		// Draft 7 can be the stricter only where subschemas are combined.
		if !s.needs2020() || len(n.subschemas()) == 0 {
			n.validate, _ = s.compileDraft7(n) // Compile reports the flaw
		}
	})
	if n.validate == nil {
		return nil
	}
	return n.validate(value)
}

func (s *Schema) rejects(n *node, value any) bool { return len(s.problemsWith(n, value)) > 0 }

// Rejects reports whether value surely fails the top-level property's schema.
func (s *Schema) Rejects(property string, value any) bool {
	n := s.root.named["properties"][property]
	return n != nil && s.rejects(n, value)
}

// changedIn2020 are the keywords that draft 7 lacks or reads differently.
var changedIn2020 = []string{
	"$anchor", "$dynamicAnchor", "$dynamicRef", "$vocabulary", "additionalItems", "dependencies",
	"dependentRequired", "dependentSchemas", "maxContains", "minContains", "prefixItems",
	"unevaluatedItems", "unevaluatedProperties",
}

func (s *Schema) needs2020() bool {
	return s.draft == draft2020 && slices.ContainsFunc(s.nodes, func(n *node) bool {
		// Draft 7 ignores what stands beside a $ref; 2020-12 does not.
		return slices.ContainsFunc(changedIn2020, n.has) || n.has("$ref") && slices.ContainsFunc(draft7Assertions, n.has)
	})
}

func (n *node) subschemas() []*node {
	return slices.Concat(n.inPlace, n.under(singleKeywords...), n.under("prefixItems", "properties", "patternProperties"))
}
