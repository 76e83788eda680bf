package schema

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/mcpguard/mcpguard/internal/json/schema/pattern"
)

// The steps of backtracking that text may take. A step is about 20 ns.
const (
	stepsPerByte  = 32
	stepsPerCall  = 5_000_000
	stepsPerValue = 128
)

func stepsFor(of size) pattern.Budget {
	return pattern.Budget(stepsPerCall + stepsPerValue*of.values + stepsPerByte*of.bytes)
}

// matchKey is for a value's shape, which has no budget for the whole call. Each
// key gets steps by its own length, so that they too add up to a bound.
func matchKey(p *pattern.Pattern, key string) (matches, sure bool) {
	budget := pattern.Budget(stepsPerValue + stepsPerByte*len(key))
	matches = p.Match(key, &budget)
	return matches && !budget.Spent(), !budget.Spent()
}

func (n *node) compilePatterns() {
	if source, ok := n.keywords["pattern"].(string); ok {
		n.pattern = n.compilePattern("pattern", source)
	}
	n.patterns = map[*pattern.Pattern]*node{}
	for source, child := range n.named["patternProperties"] {
		if p := n.compilePattern("patternProperties", source); p != nil {
			n.patterns[p] = child
		} else {
			n.lostKeyPattern = true
			delete(n.named["patternProperties"], source)
		}
	}
}

func (n *node) compilePattern(keyword, source string) *pattern.Pattern {
	p, err := pattern.Compile(source)
	if err != nil {
		n.patternFlaw = fmt.Errorf("#%s/%s has the invalid regular expression %q: %w", n.pointer, keyword, source, err)
	}
	return p
}

func (n *node) backtracks() bool {
	for p := range n.patterns {
		if p.Linear() == nil {
			return true
		}
	}
	return n.pattern != nil && n.pattern.Linear() == nil
}

// WithoutUnsupportedPatterns returns s without the patterns that are no valid regular
// expression, and without the keywords that would refuse more once those are gone.
func (s *Schema) WithoutUnsupportedPatterns() (*Schema, error) {
	if !slices.ContainsFunc(s.nodes, hasLostPattern) {
		return s, nil
	}
	edited, err := Parse(json.RawMessage(s.Text))
	if err != nil {
		return nil, err
	}
	// All edits are chosen before any is made, since one can hide a pattern from the next.
	var edits []func()
	for _, n := range edited.nodes {
		for _, keyword := range []string{"not", "if", "contains", "oneOf"} {
			if slices.ContainsFunc(reachable(n.under(keyword)...), hasLostPattern) {
				edits = append(edits, func() { n.loosen(keyword) })
			}
		}
	}
	for _, edit := range edits {
		edit()
	}
	for _, n := range edited.nodes {
		if n.lostKeyPattern {
			// Any undeclared key may be one that the pattern covers.
			anything := &node{index: len(edited.nodes), raw: true, resource: n.resource}
			edited.nodes = append(edited.nodes, anything)
			n.single["additionalProperties"] = anything
		}
		n.patternFlaw = nil
		n.indexInPlace()
	}
	return edited, nil
}

func hasLostPattern(n *node) bool { return n.patternFlaw != nil }

// loosen is for a keyword over a subschema that lost a pattern. That subschema now
// matches more, which the keyword would turn into a miss.
func (n *node) loosen(keyword string) {
	switch keyword {
	case "contains":
		delete(n.keywords, "maxContains")
	case "oneOf":
		if n.lists["anyOf"] == nil {
			n.lists["anyOf"] = n.lists["oneOf"]
		}
		delete(n.lists, "oneOf")
	default:
		delete(n.single, keyword)
	}
}
