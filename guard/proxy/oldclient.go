package proxy

// On the new protocol a tool's output may be any JSON value, and on the old one it must
// be an object. So a client of the old gets it as {"result": value}, which is also what
// a server on the TypeScript SDK gives it.

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/json/schema"
)

func (x *exchange) listForOldClient(list *mcp.ListToolsResult) *mcp.ListToolsResult {
	edited := *list
	edited.Tools = slices.Clone(list.Tools)
	for i, tool := range list.Tools {
		it := x.listedItem(tool.Name)
		if it == nil || !it.wrapped || tool.OutputSchema == nil {
			continue
		}
		// A guard may have edited the schema. If it is no JSON, encoding the list says so.
		if output, err := wrapSchema(tool.OutputSchema); err == nil {
			wrapped := *tool
			wrapped.OutputSchema = output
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
	return result.With("structuredContent", rawjson.Object{{Key: schema.WrapperKey, Value: output}}.JSON())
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

func wrapSchema(output any) (json.RawMessage, error) {
	data, err := rawjson.Marshal(output)
	if err != nil {
		return nil, err
	}
	var decoded any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&decoded); err != nil {
		return nil, err
	}
	return rawjson.Marshal(schema.AsObject(decoded))
}
