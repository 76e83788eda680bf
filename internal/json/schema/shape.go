package schema

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/mcpguard/mcpguard/internal/json/strictjson"
	"github.com/mcpguard/mcpguard/internal/text"
)

// A shape is every subschema that may apply to one value.
type shape []*node

func applicable(nodes ...*node) shape {
	var s shape
	var add func([]*node)
	add = func(nodes []*node) {
		for _, n := range nodes {
			if !slices.Contains(s, n) {
				s = append(s, n)
				add(n.inPlace)
			}
		}
	}
	add(nodes)
	return s
}

// forMember appends the subschemas that n may apply to the member named key.
func (n *node) forMember(found []*node, key string) []*node {
	child, covered := n.named["properties"][key]
	if covered {
		found = append(found, child)
	}
	for p, child := range n.patterns {
		matches, sure := matchKey(p, key)
		if matches || !sure {
			found = append(found, child)
		}
		covered = covered || matches
	}
	if covered {
		return found
	}
	return append(found, n.under("additionalProperties", "unevaluatedProperties")...)
}

// forItem appends the subschemas that n may apply to an array's item i.
func (n *node) forItem(found []*node, i int) []*node {
	found = append(found, n.under("contains")...)
	if tuple := n.lists["prefixItems"]; i < len(tuple) {
		return append(found, tuple[i])
	}
	if each := n.single["items"]; each != nil {
		return append(found, each)
	}
	return append(found, n.under("unevaluatedItems")...)
}

// forMemberSurely is forMember without the patterns that could not be matched in time.
func (n *node) forMemberSurely(key string) []*node {
	found := n.forMember(nil, key)
	for p, child := range n.patterns {
		if p.Linear() != nil {
			continue
		}
		if _, sure := matchKey(p, key); !sure {
			found = slices.DeleteFunc(found, func(other *node) bool { return other == child })
		}
	}
	return found
}

// forMember returns the subschemas that s may apply to the member named key.
func (s shape) forMember(key string) (found []*node) {
	for _, n := range s {
		found = n.forMember(found, key)
	}
	return found
}

// forItem returns the subschemas that s may apply to an array's item i.
func (s shape) forItem(i int) (found []*node) {
	for _, n := range s {
		found = n.forItem(found, i)
	}
	return found
}

func (s shape) declares(key string) bool {
	return slices.ContainsFunc(s, func(n *node) bool { return n.named["properties"][key] != nil })
}

// property returns the shape of a declared property, or nil.
func (s shape) property(key string) shape {
	var found []*node
	for _, n := range s {
		if child := n.named["properties"][key]; child != nil {
			found = append(found, child)
		}
	}
	return applicable(found...)
}

// mentions reports whether the schema says anything about a member named key.
func (s shape) mentions(key string) bool {
	return slices.ContainsFunc(s, func(n *node) bool { return len(n.forMemberSurely(key)) > 0 })
}

// constrains reports whether the schema says more of a member than that it may be there.
func (s shape) constrains(key string) bool {
	return slices.ContainsFunc(s, func(n *node) bool {
		return slices.ContainsFunc(n.forMemberSurely(key), func(member *node) bool { return len(member.keywords) > 0 })
	})
}

// objects calls visit for each object in value, with what the schema says of it.
func (s shape) objects(value any, path []string, visit func(shape, map[string]any, []string) error) error {
	switch v := value.(type) {
	case map[string]any:
		if err := visit(s, v, path); err != nil {
			return err
		}
		for key, member := range v {
			if !isContainer(member) {
				continue
			}
			if err := applicable(s.forMember(key)...).objects(member, append(path, key), visit); err != nil {
				return err
			}
		}
	case []any:
		for i, item := range v {
			if !isContainer(item) {
				continue
			}
			if err := applicable(s.forItem(i)...).objects(item, append(path, strconv.Itoa(i)), visit); err != nil {
				return err
			}
		}
	}
	return nil
}

func isContainer(value any) bool {
	switch value.(type) {
	case map[string]any, []any:
		return true
	}
	return false
}

// typeOf returns a value's JSON Schema type. Every number is a "number".
func typeOf(value any) string {
	switch value.(type) {
	case map[string]any:
		return "object"
	case []any:
		return "array"
	case string:
		return "string"
	case bool:
		return "boolean"
	case nil:
		return "null"
	}
	return "number"
}

// namesType reports whether n's "type" has a type that typeOf returns.
func (n *node) namesType(name string) bool {
	named, _ := n.keywords["type"].([]any)
	return slices.Contains(named, any(name)) || name == "number" && slices.Contains(named, "integer")
}

// Twins refuses a key that differs from a declared property only by letter
// case, which encoding/json would take for that property and a guard would not.
// It also refuses two such keys that the schema says nothing of: at the top
// level, or at any depth.
func (s *Schema) Twins(arguments map[string]any, anyDepth bool) error {
	return applicable(s.root).objects(arguments, nil, func(here shape, object map[string]any, path []string) error {
		unmentioned := map[string]string{}
		for key := range object {
			if here.declares(key) {
				continue
			}
			folded := strictjson.Fold(key)
			twin, found := unmentioned[folded]
			for _, n := range here {
				if declared, ok := n.folded[folded]; ok {
					twin, found = declared, true
				}
			}
			if found {
				return fmt.Errorf("the key %s differs from %s only by letter case", text.Name(key), text.Name(twin))
			}
			if (anyDepth || len(path) == 0) && !here.constrains(key) {
				unmentioned[folded] = key
			}
		}
		return nil
	})
}

// Undeclared lists up to limit members that the schema does not mention, in
// every object that it describes as one.
func (s *Schema) Undeclared(arguments map[string]any, limit int) []Problem {
	var problems []Problem
	_ = applicable(s.root).objects(arguments, nil, func(here shape, object map[string]any, path []string) error {
		if !slices.ContainsFunc(here, describesObject) {
			return nil
		}
		for key := range object {
			if len(problems) < limit && !here.mentions(key) {
				problems = append(problems, unknown(path, key))
			}
		}
		return nil
	})
	return problems
}

func describesObject(n *node) bool {
	return n.has("properties") || n.has("patternProperties") || n.namesType("object")
}
