package proxy

// On the new protocol a tool's output may be any JSON value, and on the old one it must
// be an object. So a client of the old gets it as {"result": value}, which is also what
// a server on the TypeScript SDK gives it.

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
)

const wrapperKey = "result"

func (x *exchange) listForOldClient(list *mcp.ListToolsResult) *mcp.ListToolsResult {
	edited := *list
	edited.Tools = slices.Clone(list.Tools)
	for i, tool := range list.Tools {
		it := x.listedItem(tool.Name)
		if it == nil || !it.wrapped || tool.OutputSchema == nil {
			continue
		}
		// A guard may have edited the schema. If it is no JSON, encoding the list says so.
		if schema, err := rawjson.Marshal(tool.OutputSchema); err == nil {
			wrapped := *tool
			wrapped.OutputSchema = wrapSchema(schema)
			edited.Tools[i] = &wrapped
		}
	}
	return &edited
}

func (it *item) resultForOldClient(result rawjson.Object) rawjson.Object {
	i := slices.IndexFunc(result, func(m rawjson.Member) bool { return m.Key == "structuredContent" })
	if i < 0 {
		return result
	}
	output := result[i].Value
	isObject := bytes.HasPrefix(output, []byte("{"))
	switch {
	case string(output) == "null" && !it.wrapped:
		return result.Without("structuredContent") // how some SDKs say that there is none
	case isObject && !it.wrapped:
		return result
	case !isObject:
		result = withTextOf(output, result)
	}
	return result.With("structuredContent", rawjson.Object{{Key: wrapperKey, Value: output}}.JSON())
}

// withTextOf repeats the output as text in a result that has none.
func withTextOf(output json.RawMessage, result rawjson.Object) rawjson.Object {
	blocks, _ := rawjson.Elements(result.Get("content"))
	for _, block := range blocks {
		if fields, _ := rawjson.Parse(block); fields.Text("type") == "text" {
			return result
		}
	}
	text := rawjson.Object{}.With("type", rawjson.Quote("text")).With("text", rawjson.Quote(string(output)))
	return result.With("content", rawjson.Array(append(blocks, text.JSON())))
}

func wrapSchema(schema json.RawMessage) json.RawMessage {
	var wrapper rawjson.Object
	if keywords, _ := rawjson.Parse(schema); keywords.Get("$schema") != nil {
		wrapper = wrapper.With("$schema", keywords.Get("$schema"))
	}
	var decoded any
	decoder := json.NewDecoder(bytes.NewReader(schema))
	decoder.UseNumber()
	// A schema with no reference keeps its bytes.
	if decoder.Decode(&decoded) == nil && moveReferences(decoded) {
		schema, _ = rawjson.Marshal(decoded) // it was decoded from JSON
	}
	return wrapper.With("type", rawjson.Quote("object")).
		With("properties", rawjson.Object{{Key: wrapperKey, Value: schema}}.JSON()).
		With("required", rawjson.Array([]json.RawMessage{rawjson.Quote(wrapperKey)})).JSON()
}

// moveReferences makes the pointers into a schema's own document lead through the
// wrapper, and reports whether there were any.
func moveReferences(schema any) (moved bool) {
	switch schema := schema.(type) {
	case []any:
		for _, element := range schema {
			moved = moveReferences(element) || moved
		}
	case map[string]any:
		if id, _ := schema["$id"].(string); id != "" && id[0] != '#' {
			return false // a document of its own, wherever it stands
		}
		for keyword := range schema {
			moved = moveInKeyword(schema, keyword) || moved
		}
	}
	return moved
}

func moveInKeyword(schema map[string]any, keyword string) (moved bool) {
	switch keyword {
	case "const", "default", "enum", "examples": // data
		return false
	case "$ref", "$dynamicRef":
		pointer, _ := schema[keyword].(string)
		if pointer != "#" && !strings.HasPrefix(pointer, "#/") {
			return false
		}
		schema[keyword] = "#/properties/" + wrapperKey + pointer[1:]
		return true
	case "properties", "patternProperties", "$defs", "definitions", "dependencies", "dependentSchemas":
		byName, _ := schema[keyword].(map[string]any)
		for _, named := range byName {
			moved = moveReferences(named) || moved
		}
		return moved
	}
	return moveReferences(schema[keyword])
}
