package schema

import (
	"regexp"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/json/strictjson"
)

// Normalize edits what lenient clients send into what the schema asks for. A
// string becomes the number or boolean that it spells, and a declared property
// that is null is dropped, but only where the schema rules out what was sent.
// The top-level argument named except, in any letter case, is left as it is.
func (s *Schema) Normalize(arguments map[string]any, except string) (changed bool) {
	return normalizeMembers(asserted(s.root), arguments, func(key string) bool { return strings.EqualFold(key, except) })
}

func normalizeMembers(here shape, object map[string]any, keep func(key string) bool) (changed bool) {
	for key, member := range object {
		if keep != nil && keep(key) {
			continue
		}
		nodes := here.forMember(key)
		if member == nil && here.declares(key) && ruleOut(nodes, "null") {
			delete(object, key)
			changed = true
		} else if meant, edited := normalized(nodes, member); edited {
			object[key], changed = meant, true
		}
	}
	return changed
}

func normalized(nodes []*node, value any) (_ any, changed bool) {
	if len(nodes) == 0 {
		return value, false
	}
	switch v := value.(type) {
	case map[string]any:
		changed = normalizeMembers(asserted(nodes...), v, nil)
	case []any:
		here := asserted(nodes...)
		for i, item := range v {
			if meant, edited := normalized(here.forItem(i), item); edited {
				v[i], changed = meant, true
			}
		}
	case string:
		if !jsonScalar.MatchString(v) || !ruleOut(nodes, "string") {
			break
		}
		// Read as any argument is, so that quotes cannot bring in a number that decoders disagree on.
		read, _, err := strictjson.Object([]byte(`{"v":`+v+`}`), strictjson.Options{MaxDepth: 2})
		if err == nil && asserted(nodes...).expects(typeOf(read["v"])) {
			return read["v"], true
		}
	}
	return value, changed
}

var jsonScalar = regexp.MustCompile(`^(true|false|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?)$`)

// asserted is applicable without "not" and "if", which do not say what a value should be.
func asserted(nodes ...*node) (s shape) {
	for queue := slices.Clip(nodes); len(queue) > 0; queue = queue[1:] {
		if n := queue[0]; !slices.Contains(s, n) {
			s = append(s, n)
			for _, next := range n.inPlace {
				if next != n.single["not"] && next != n.single["if"] {
					queue = append(queue, next)
				}
			}
		}
	}
	return s
}

// ruleOut reports whether one of nodes bars a type. They may be alternatives to
// each other, so none of them must ask for it.
func ruleOut(nodes []*node, typeName string) bool {
	return slices.ContainsFunc(nodes, func(n *node) bool { return n.bars(typeName) }) && !asserted(nodes...).expects(typeName)
}

// bars reports whether no value of a type can satisfy n.
func (n *node) bars(typeName string) bool {
	barring := func(n *node) bool { return n.bars(typeName) }
	all := func(alternatives []*node) bool {
		return len(alternatives) > 0 && !slices.ContainsFunc(alternatives, func(n *node) bool { return !barring(n) })
	}
	return (n.has("type") || n.has("enum") || n.has("const")) && !n.expects(typeName) ||
		n.ref != nil && barring(n.ref) || slices.ContainsFunc(n.lists["allOf"], barring) || all(n.lists["anyOf"]) || all(n.lists["oneOf"])
}

// expects reports whether n names a type, or lists a value of it.
func (n *node) expects(typeName string) bool {
	listed, _ := n.keywords["enum"].([]any)
	return n.namesType(typeName) || n.has("const") && typeOf(n.keywords["const"]) == typeName ||
		slices.ContainsFunc(listed, func(value any) bool { return typeOf(value) == typeName })
}

func (s shape) expects(typeName string) bool {
	return slices.ContainsFunc(s, func(n *node) bool { return n.expects(typeName) })
}
