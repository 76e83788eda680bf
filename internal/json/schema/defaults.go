package schema

import (
	"maps"
	"slices"

	"github.com/mcpguard/mcpguard/internal/json/argpath"
)

// WithDefaults returns arguments with the defaults of optional properties filled in.
// An absent object is not made up from its members' defaults, and a default of null
// only says that the property is optional. It leaves arguments itself unchanged.
func (s *Schema) WithDefaults(arguments map[string]any) map[string]any {
	if len(s.root.defaulted) == 0 {
		return arguments
	}
	filled, _ := s.WithListedDefaults(arguments, s)
	return filled
}

// WithListedDefaults fills in only the properties that listed declares too.
func (s *Schema) WithListedDefaults(arguments map[string]any, listed *Schema) (_ map[string]any, added bool) {
	return s.withDefaults(s.root, arguments, applicable(listed.root))
}

// withDefaults follows "properties" only, not references, because the SDK does so.
func (s *Schema) withDefaults(n *node, object map[string]any, listed shape) (_ map[string]any, added bool) {
	for name, property := range n.defaulted {
		if !listed.declares(name) {
			continue
		}
		value, given := object[name]
		if !given {
			value = Copy(property.keywords["default"])
		}
		addedBelow := false
		if nested, ok := value.(map[string]any); ok {
			value, addedBelow = s.withDefaults(property, nested, listed.property(name))
		}
		// A default need not be valid, and no handler can be using one that is not.
		usable := !given && value != nil && !n.requires(name) && !s.rejects(property, value)
		if usable || given && addedBelow {
			if !added {
				object, added = maps.Clone(object), true
			}
			object[name] = value
		}
	}
	return object, added
}

func (n *node) requires(name string) bool {
	required, _ := n.keywords["required"].([]any)
	return slices.Contains(required, any(name))
}

// indexDefaults needs the properties of n to be indexed already.
func (n *node) indexDefaults() {
	n.hasDefaults, n.defaulted = n.has("default"), map[string]*node{}
	for name, property := range n.named["properties"] {
		if property.hasDefaults {
			n.hasDefaults, n.defaulted[name] = true, property
		}
	}
}

// CopyDefaults returns given with those defaults of withDefaults that lie on one of
// the paths. It leaves given itself unchanged, and reports whether it added any.
func CopyDefaults(given, withDefaults map[string]any, paths []argpath.Path) (_ map[string]any, added bool) {
	for _, path := range paths {
		if completed := copyDefault(given, withDefaults, path); completed != nil {
			given, added = completed, true
		}
	}
	return given, added
}

// copyDefault returns nil if there is nothing to add.
func copyDefault(given, withDefaults map[string]any, path argpath.Path) map[string]any {
	if len(path) == 0 || withDefaults[path[0]] == nil {
		return nil
	}
	key := path[0]
	value := withDefaults[key]
	if sent, ok := given[key]; ok {
		sentObject, _ := sent.(map[string]any)
		filledObject, _ := value.(map[string]any)
		nested := copyDefault(sentObject, filledObject, path[1:])
		if nested == nil {
			return nil
		}
		value = nested
	}
	completed := maps.Clone(given)
	completed[key] = value
	return completed
}

// Copy returns a JSON value that shares no map or slice with value.
func Copy(value any) any { return mapLeaves(value, func(leaf any) any { return leaf }) }

// mapLeaves copies a JSON value, passing each scalar through convert.
func mapLeaves(value any, convert func(any) any) any {
	switch v := value.(type) {
	case map[string]any:
		object := make(map[string]any, len(v))
		for key, member := range v {
			object[key] = mapLeaves(member, convert)
		}
		return object
	case []any:
		array := make([]any, len(v))
		for i, item := range v {
			array[i] = mapLeaves(item, convert)
		}
		return array
	}
	return convert(value)
}
