package schema

import (
	"maps"
	"slices"
)

// WithDefaults returns arguments as the SDK would hand them to a typed tool:
// with the defaults of optional properties filled in. If listed is not nil, it
// fills in only what listed declares. It leaves arguments itself unchanged, and
// reports whether anything was added.
func (s *Schema) WithDefaults(arguments map[string]any, listed *Schema) (map[string]any, bool) {
	var declared shape
	if listed != nil {
		declared = applicable(listed.root)
	}
	return s.withDefaults(s.root, arguments, declared)
}

// withDefaults follows "properties" only, not references, because the SDK does so.
func (s *Schema) withDefaults(n *node, object map[string]any, declared shape) (map[string]any, bool) {
	added := false
	for name, property := range n.defaulted {
		var declaredBelow shape
		if declared != nil {
			if declaredBelow = declared.property(name); declaredBelow == nil {
				continue
			}
		}
		value, given := object[name]
		if !given {
			value = map[string]any{}
			if property.has("default") {
				value = Copy(property.keywords["default"])
			}
		}
		deeper := false
		if nested, ok := value.(map[string]any); ok {
			value, deeper = s.withDefaults(property, nested, declaredBelow)
		}
		// A default need not be valid. The SDK then refuses to call a typed
		// tool, and a raw one is better off without it.
		if given && !deeper || !given && s.rejects(property, value) {
			continue
		}
		if !added {
			object, added = maps.Clone(object), true
		}
		object[name] = value
	}
	return object, added
}

// indexDefaults needs the properties of n to be indexed already.
func (n *node) indexDefaults() {
	required, _ := n.keywords["required"].([]any)
	n.hasDefaults, n.defaulted = n.has("default"), map[string]*node{}
	for name, property := range n.named["properties"] {
		n.hasDefaults = n.hasDefaults || property.hasDefaults
		if property.hasDefaults && !slices.Contains(required, any(name)) {
			n.defaulted[name] = property
		}
	}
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
