package host

import (
	"encoding/json"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func richResult() *mcp.CallToolResult {
	return &mcp.CallToolResult{
		Meta: mcp.Meta{"raw": json.RawMessage(`"secret"`), "deep": []any{map[string]any{"k": "secret"}}, "null": nil},
		Content: []mcp.Content{
			&mcp.TextContent{Text: "secret", Annotations: &mcp.Annotations{Audience: []mcp.Role{"user"}}},
			&mcp.ImageContent{Data: []byte("secret")},
			&mcp.EmbeddedResource{Resource: &mcp.ResourceContents{Blob: []byte{}, Meta: mcp.Meta{}}},
		},
		StructuredContent: json.RawMessage(`{"a":"secret"}`),
		InputRequests:     mcp.InputRequestMap{"q": &mcp.ElicitParams{Message: "secret"}},
	}
}

func TestSnapshotSeesEveryEditInPlace(t *testing.T) {
	type result = *mcp.CallToolResult
	for name, edit := range map[string]func(result){
		"a flag":                 func(r result) { r.IsError = true },
		"a text":                 func(r result) { r.Content[0].(*mcp.TextContent).Text = "******" },
		"an annotation":          func(r result) { r.Content[0].(*mcp.TextContent).Annotations.Audience[0] = "assistant" },
		"a byte of an image":     func(r result) { r.Content[1].(*mcp.ImageContent).Data[5] = '*' },
		"an empty map":           func(r result) { r.Content[2].(*mcp.EmbeddedResource).Resource.Meta["k"] = 1 },
		"the order of blocks":    func(r result) { r.Content[0], r.Content[1] = r.Content[1], r.Content[0] },
		"the number of blocks":   func(r result) { r.Content = r.Content[:2] },
		"a byte of the JSON":     func(r result) { r.StructuredContent.(json.RawMessage)[6] = '*' },
		"a byte in _meta":        func(r result) { r.Meta["raw"].(json.RawMessage)[1] = '*' },
		"a key of _meta":         func(r result) { delete(r.Meta, "null") },
		"a value deep in _meta":  func(r result) { r.Meta["deep"].([]any)[0].(map[string]any)["k"] = "*" },
		"the text of a question": func(r result) { r.InputRequests["q"].(*mcp.ElicitParams).Message = "*" },
	} {
		r := richResult()
		snapshot := SnapshotOf(r)
		if !snapshot.Matches(r) || !snapshot.Matches(richResult()) {
			t.Fatal("an unedited result does not match")
		}
		edit(r)
		if snapshot.Matches(r) {
			t.Errorf("missed an edit of %s", name)
		}
	}
}
