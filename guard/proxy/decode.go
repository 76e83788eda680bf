package proxy

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

// withoutEnvelope removes what belongs to the connection and not to the result.
func withoutEnvelope(data json.RawMessage) (rawjson.Object, error) {
	result, err := rawjson.Parse(data)
	if err != nil {
		return nil, err
	}
	if kind := result.Text("resultType"); kind != "" && kind != "complete" && kind != "input_required" {
		return nil, fmt.Errorf("the result type %.100q is not supported", kind)
	}
	if meta, _ := rawjson.Parse(result.Get("_meta")); meta.Get(mcp.MetaKeyServerInfo) != nil {
		result = result.With("_meta", meta.Without(mcp.MetaKeyServerInfo).JSON())
		if len(meta) == 1 {
			result = result.Without("_meta")
		}
	}
	return result.Without("resultType", "ttlMs", "cacheScope"), nil
}

// decodeResult returns a result as the guards see it. exact says that the
// original holds nothing else, and so may go out in its place.
func (b *backend) decodeResult(method string, object rawjson.Object) (result mcp.Result, exact bool, err error) {
	d := &decoder{}
	f := &fields{decoder: d, rest: object, known: []string{"resultType"}}
	questions, state := b.decodeQuestions(f), f.text("requestState")
	switch method {
	case host.CallTool:
		r := &mcp.CallToolResult{InputRequests: questions, RequestState: state, Content: []mcp.Content{}}
		// Strict clients need the array, so the original cannot go out without it.
		d.dropped = d.dropped || f.peek("content") == nil
		for _, block := range f.array("content") {
			r.Content = append(r.Content, d.block(block, nil))
		}
		if structured := f.take("structuredContent"); structured != nil {
			r.StructuredContent = structured
		}
		if flag := f.take("isError"); flag != nil {
			d.note(json.Unmarshal(flag, &r.IsError))
		}
		result = r
	case host.ReadResource:
		r := &mcp.ReadResourceResult{InputRequests: questions, RequestState: state, Contents: []*mcp.ResourceContents{}, Cacheable: host.Private}
		for _, contents := range f.array("contents") {
			r.Contents = append(r.Contents, d.resourceContents(contents))
		}
		result = r
	case host.GetPrompt:
		r := &mcp.GetPromptResult{InputRequests: questions, RequestState: state, Description: f.text("description"), Messages: []*mcp.PromptMessage{}}
		for _, data := range f.array("messages") {
			message := d.object(data)
			role, content := mcp.Role(message.text("role")), message.take("content")
			if role != "user" && role != "assistant" {
				d.note(errors.New("a message has an unknown role"))
			}
			r.Messages = append(r.Messages, &mcp.PromptMessage{Role: role, Content: d.block(content, message.unknown())})
		}
		result = r
	default:
		r := &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{}}}
		value(f, "completion", &r.Completion)
		if other := f.take("completion"); other != nil {
			// It has fields that the guards would not see.
			d.note(json.Unmarshal(other, &r.Completion))
			d.dropped = true
		}
		d.dropped = d.dropped || len(object.Get("completion")) == 0
		result = r
	}
	result.SetMeta(f.meta())
	return result, !d.dropped && !wire.Unfinished(result), d.err
}

// block decodes one content block. ofMessage is the unknown fields of the
// prompt's message that holds it.
func (d *decoder) block(data json.RawMessage, ofMessage rawjson.Object) mcp.Content {
	f := d.object(data)
	var block mcp.Content
	var meta *mcp.Meta
	switch f.text("type") {
	case "text":
		c := &mcp.TextContent{Text: f.text("text")}
		block, meta = c, &c.Meta
	case "image":
		c := &mcp.ImageContent{Data: f.binary("data"), MIMEType: f.text("mimeType")}
		block, meta = c, &c.Meta
	case "audio":
		c := &mcp.AudioContent{Data: f.binary("data"), MIMEType: f.text("mimeType")}
		block, meta = c, &c.Meta
	case "resource":
		c := &mcp.EmbeddedResource{Resource: d.resourceContents(f.take("resource"))}
		block, meta = c, &c.Meta
	case "resource_link":
		c := &mcp.ResourceLink{URI: f.text("uri"), Name: f.text("name"), Title: f.text("title"), Description: f.text("description"), MIMEType: f.text("mimeType")}
		block, meta = c, &c.Meta
	default:
		c := &mcp.TextContent{Meta: mcp.Meta{unknownBlockKey: d.withoutReserved(data)}}
		block, meta = c, &c.Meta
	}
	if *meta == nil {
		*meta = f.meta()
	}
	if len(ofMessage) > 0 {
		if *meta == nil {
			*meta = mcp.Meta{}
		}
		(*meta)[unknownMessageKey] = ofMessage.JSON()
	}
	return block
}

func (d *decoder) resourceContents(data json.RawMessage) *mcp.ResourceContents {
	f := d.object(data)
	return &mcp.ResourceContents{URI: f.text("uri"), MIMEType: f.text("mimeType"), Text: f.text("text"), Blob: f.binary("blob"), Meta: f.meta()}
}

// withoutReserved returns an object without the guards' keys in its _meta.
func (d *decoder) withoutReserved(data json.RawMessage) json.RawMessage {
	var e encoder
	object := e.restore(e.marshal(mcp.ResultBase{Meta: d.object(data).meta()}))
	d.note(e.err)
	return object.JSON()
}
