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
	return filler{Schema: s}.fill(s.root, arguments, applicable(listed.root))
}

// WithMadeUpObjects also makes up an absent object from its members' defaults, as the
// go-sdk does for a typed handler.
func (s *Schema) WithMadeUpObjects(arguments map[string]any) (_ map[string]any, added bool) {
	return filler{Schema: s, makesUpObjects: true}.fill(s.root, arguments, applicable(s.root))
}

// WithRequiredDefaults fills in only the required properties that have a default. zod
// lists an optional argument that way when it describes what its parser returns.
func (s *Schema) WithRequiredDefaults(arguments map[string]any) map[string]any {
	if len(s.root.defaulted) == 0 {
		return arguments
	}
	filled, _ := filler{Schema: s, ofRequired: true}.fill(s.root, arguments, applicable(s.root))
	return filled
}

type filler struct {
	*Schema
	makesUpObjects, ofRequired bool
}

// fill follows "properties" only, not references, because the SDK does so.
func (f filler) fill(n *node, object map[string]any, listed shape) (_ map[string]any, added bool) {
	for name, property := range n.defaulted {
		if !listed.declares(name) {
			continue
		}
		value, given := object[name]
		if !given {
			value = f.defaultOf(property)
		}
		addedBelow := false
		if nested, ok := value.(map[string]any); ok {
			value, addedBelow = f.fill(property, nested, listed.property(name))
		}
		// A default need not be valid, and no handler can be using one that is not.
		usable := !given && value != nil && n.requires(name) == f.ofRequired && !f.rejects(property, value)
		if usable || given && addedBelow {
			if !added {
				object, added = maps.Clone(object), true
			}
			object[name] = value
		}
	}
	return object, added
}

func (f filler) defaultOf(property *node) any {
	if f.makesUpObjects && !property.has("default") {
		return map[string]any{}
	}
	return Copy(property.keywords["default"])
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

// CopyDefaults returns given with those defaults of withDefaults that lie at the end
// of the paths. It leaves given itself unchanged, and reports whether it added any.
func (s *Schema) CopyDefaults(given, withDefaults map[string]any, paths []argpath.Path) (_ map[string]any, added bool) {
	for _, path := range paths {
		if completed := copyDefault(s.root, given, withDefaults, path); completed != nil {
			given, added = completed, true
		}
	}
	return given, added
}

// copyDefault returns nil if there is nothing to add. n may be nil.
func copyDefault(n *node, given, withDefaults map[string]any, path argpath.Path) map[string]any {
	if len(path) == 0 || withDefaults[path[0]] == nil {
		return nil
	}
	key := path[0]
	value := withDefaults[key]
	sent, wasSent := given[key]
	filledObject, isObject := value.(map[string]any)
	if wasSent && !isObject {
		return nil
	}
	if isObject {
		var property *node
		if n != nil {
			property = n.named["properties"][key]
		}
		// An absent object on the way starts as its own default, without those of its other members.
		if !wasSent && property != nil {
			sent = property.keywords["default"]
		}
		start, _ := sent.(map[string]any)
		completed := copyDefault(property, start, filledObject, path[1:])
		switch {
		case completed != nil:
			value = completed
		case wasSent || !reaches(start, path[1:]):
			return nil
		default:
			value = start
		}
	}
	completed := map[string]any{key: value}
	for name, member := range given {
		if name != key {
			completed[name] = member
		}
	}
	return completed
}

func reaches(object map[string]any, path argpath.Path) bool {
	values, _, _ := path.Select(object)
	return len(values) > 0
}

// WithoutTrueDefaults returns withDefaults with false for each true that given lacks,
// or nil if there is none.
func WithoutTrueDefaults(given, withDefaults map[string]any) (edited map[string]any) {
	for name, value := range withDefaults {
		sent, wasSent := given[name]
		var other any
		switch value := value.(type) {
		case bool:
			if value && !wasSent {
				other = false
			}
		case map[string]any:
			sentObject, _ := sent.(map[string]any)
			if nested := WithoutTrueDefaults(sentObject, value); nested != nil {
				other = nested
			}
		}
		if other == nil {
			continue
		}
		if edited == nil {
			edited = maps.Clone(withDefaults)
		}
		edited[name] = other
	}
	return edited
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
