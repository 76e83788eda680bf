package schema

import "strings"

// WrapperKey holds a tool's output where the old protocol needs an object around it.
const WrapperKey = "result"

// AsObject returns a decoded output schema as the TypeScript SDK gives it to a client of
// the old protocol: unless its root is an object, as the one property of one.
func AsObject(schema any) any {
	keywords, ok := schema.(map[string]any)
	if !ok || keywords["type"] == "object" {
		return schema
	}
	inner := Copy(schema)
	moveReferences(inner)
	wrapper := map[string]any{"type": "object", "properties": map[string]any{WrapperKey: inner}, "required": []any{WrapperKey}}
	if dialect, ok := keywords["$schema"].(string); ok {
		wrapper["$schema"] = dialect
	}
	return wrapper
}

// moveReferences makes the pointers into a schema's own document lead through the
// wrapper.
func moveReferences(schema any) {
	switch schema := schema.(type) {
	case []any:
		for _, element := range schema {
			moveReferences(element)
		}
	case map[string]any:
		if id, _ := schema["$id"].(string); id != "" && id[0] != '#' {
			return // a document of its own, wherever it stands
		}
		for keyword := range schema {
			moveInKeyword(schema, keyword)
		}
	}
}

func moveInKeyword(schema map[string]any, keyword string) {
	switch keyword {
	case "const", "default", "enum", "examples": // data
	case "$ref", "$dynamicRef":
		pointer, _ := schema[keyword].(string)
		if pointer != "#" && !strings.HasPrefix(pointer, "#/") {
			return
		}
		schema[keyword] = "#/properties/" + WrapperKey + pointer[1:]
	case "properties", "patternProperties", "$defs", "definitions", "dependencies", "dependentSchemas":
		byName, _ := schema[keyword].(map[string]any)
		for _, named := range byName {
			moveReferences(named)
		}
	default:
		moveReferences(schema[keyword])
	}
}
