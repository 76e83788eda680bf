package schema

import (
	"encoding/json"
	"regexp"
	"slices"
)

// escapes matches each escape of a pattern, so that \\u is not taken for \u.
var escapes = regexp.MustCompile(`\\u[0-9a-fA-F]{4}|\\.`)

// goPattern respells JavaScript's \u00e9, which Go's regexp lacks.
func goPattern(pattern string) string {
	return escapes.ReplaceAllStringFunc(pattern, func(escape string) string {
		if len(escape) == len(`\u00e9`) {
			return `\x{` + escape[2:] + `}`
		}
		return escape
	})
}

// respellPatterns leaves in n only patterns that Go compiles. Any other is a flaw.
func (b *builder) respellPatterns(n *node) {
	if pattern, ok := n.keywords["pattern"].(string); ok {
		n.keywords["pattern"] = goPattern(pattern)
		if n.pattern = b.compilePattern(goPattern(pattern), n.pointer+"/pattern"); n.pattern == nil {
			n.lostPattern = true
			delete(n.keywords, "pattern")
		}
	}
	members, ok := n.keywords["patternProperties"].(map[string]any)
	if !ok {
		return
	}
	respelled := map[string]any{}
	for pattern, member := range members {
		if pattern = goPattern(pattern); respelled[pattern] != nil {
			b.flawed("#%s/patternProperties has two spellings of one pattern", n.pointer)
			b.ambiguous = true
		}
		if b.compilePattern(pattern, n.pointer+"/patternProperties") == nil {
			n.lostKeyPattern = true
			continue
		}
		respelled[pattern] = member
	}
	n.keywords["patternProperties"] = respelled
}

func (b *builder) compilePattern(pattern, pointer string) *regexp.Regexp {
	compiled, err := regexp.Compile(pattern)
	if err != nil {
		b.flawed("#%s: %w", pointer, err)
	}
	return compiled
}

// WithoutUnsupportedPatterns returns s without the patterns that Go cannot
// compile, and without the keywords that would refuse more once those are gone.
func (s *Schema) WithoutUnsupportedPatterns() (*Schema, error) {
	if s.flaw == nil || s.ambiguous {
		return s, nil
	}
	edited, err := Parse(json.RawMessage(s.Text))
	if err != nil {
		return nil, err
	}
	for _, n := range edited.nodes {
		if n.lostKeyPattern {
			n.keywords["additionalProperties"] = true // any undeclared key may be one that the pattern covers
		}
		// A subschema that lost a pattern matches more, which these keywords turn into a miss.
		for keyword, dropped := range map[string]string{"not": "not", "if": "if", "contains": "maxContains", "oneOf": "oneOf"} {
			if !reachesLostPattern(n.under(keyword)) {
				continue
			}
			if keyword == "oneOf" && !n.has("anyOf") {
				n.keywords["anyOf"] = n.keywords["oneOf"]
			}
			delete(n.keywords, dropped)
		}
	}
	return Parse(edited.root.raw)
}

func reachesLostPattern(nodes []*node) bool {
	for i := 0; i < len(nodes); i++ {
		if nodes[i].lostPattern || nodes[i].lostKeyPattern {
			return true
		}
		for _, below := range nodes[i].subschemas() {
			if !slices.Contains(nodes, below) {
				nodes = append(nodes, below)
			}
		}
	}
	return false
}
