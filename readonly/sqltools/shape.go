package sqltools

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
)

// Lists returns the names of the parameters whose schema says array.
func (t Tool) Lists() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(t.Params)), func(name string) bool { return !shapeOf(t.Params[name]).array })
}

// A shape is what a parameter's schema says it may be, other than a plain value.
// A schema that names no type says nothing, so its calls are checked one by one.
type shape struct {
	array, object bool
	// nested says that an item may be an array or an object.
	nested bool
}

func (s shape) check() error {
	switch {
	case s.object:
		return errors.New("an object cannot be bound; declare a parameter for each of its fields, or a string that holds JSON")
	case s.nested:
		return errors.New("a list of arrays or objects cannot be bound; declare a list of strings, numbers or booleans, or a string that holds JSON")
	}
	return nil
}

func shapeOf(source json.RawMessage) (s shape) {
	var schema any
	_ = json.Unmarshal(source, &schema) // what is no schema says nothing
	s.addSchema(schema)
	return s
}

func (s *shape) addSchema(schema any) {
	keywords, _ := schema.(map[string]any)
	types := oneOrMany(keywords["type"])
	// Without a type, the keywords of one show what is meant.
	says := func(name string, itsKeywords ...string) bool {
		isImplied := types == nil && slices.ContainsFunc(itsKeywords, func(keyword string) bool { return keywords[keyword] != nil })
		return isImplied || slices.Contains(types, any(name))
	}
	s.object = s.object || says("object", "properties")
	if says("array", "items", "prefixItems") {
		var item shape
		for _, schema := range slices.Concat(oneOrMany(keywords["items"]), oneOrMany(keywords["prefixItems"])) {
			item.addSchema(schema)
		}
		s.addArrayOf(item)
	}
	for _, branch := range slices.Concat(oneOrMany(keywords["anyOf"]), oneOrMany(keywords["oneOf"]), oneOrMany(keywords["allOf"])) {
		s.addSchema(branch)
	}
	for _, value := range append(oneOrMany(keywords["enum"]), keywords["const"], keywords["default"]) {
		s.addValue(value)
	}
}

func (s *shape) addValue(value any) {
	switch value := value.(type) {
	case map[string]any:
		s.object = true
	case []any:
		var item shape
		for _, v := range value {
			item.addValue(v)
		}
		s.addArrayOf(item)
	}
}

func (s *shape) addArrayOf(item shape) {
	s.array, s.nested = true, s.nested || item.array || item.object
}

func oneOrMany(value any) []any {
	if many, ok := value.([]any); ok || value == nil {
		return many
	}
	return []any{value}
}
