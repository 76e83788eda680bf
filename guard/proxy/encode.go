package proxy

import (
	"encoding/json"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

// A rawResult goes out as its fields, and whatever the SDK adds to its Meta.
type rawResult struct {
	mcp.ResultBase
	fields rawjson.Object
}

// newRawResult adds what the client's protocol generation requires of result.
func newRawResult(fields rawjson.Object, result mcp.Result, modern bool) *rawResult {
	fields = fields.Without("resultType", "ttlMs", "cacheScope")
	if !modern {
		return &rawResult{fields: fields}
	}
	if _, ok := result.(mcp.CacheableResult); ok {
		fields = fields.With("ttlMs", json.RawMessage("0")).With("cacheScope", rawjson.Quote(host.Private.CacheScope))
	}
	kind := "complete"
	if wire.Unfinished(result) {
		kind = "input_required"
	}
	return &rawResult{fields: fields.With("resultType", rawjson.Quote(kind))}
}

func (r *rawResult) MarshalJSON() ([]byte, error) {
	if len(r.Meta) == 0 {
		return r.fields.JSON(), nil
	}
	var e encoder
	meta := e.merge(e.marshal(r.Meta), r.fields.Get("_meta"))
	return r.fields.With("_meta", meta.JSON()).JSON(), e.err
}

// encodeResult returns a result with its unknown fields back in place, or nil
// for a kind of result that has none.
func (x *exchange) encodeResult(result mcp.Result) (rawjson.Object, error) {
	var e encoder
	var object rawjson.Object
	switch r := result.(type) {
	case *mcp.CallToolResult:
		shell := *r
		shell.Content, shell.StructuredContent = nil, nil
		object = e.marshal(&shell).With("content", each(r.Content, func(c mcp.Content) rawjson.Object { return e.block(e.content(c)) }))
		if r.StructuredContent != nil {
			structured, err := rawjson.Marshal(r.StructuredContent)
			e.note(err)
			object = object.With("structuredContent", structured)
		}
	case *mcp.ReadResourceResult:
		shell := *r
		shell.Contents = nil
		object = e.marshal(&shell).With("contents", each(r.Contents, func(c *mcp.ResourceContents) rawjson.Object { return e.resourceContents(e.contents(c)) }))
	case *mcp.GetPromptResult:
		shell := *r
		shell.Messages = nil
		object = e.marshal(&shell).With("messages", each(r.Messages, e.message))
	case *mcp.CompleteResult:
		object = e.marshal(r)
	default:
		object = e.encodeList(x, result)
		if object == nil {
			return nil, nil
		}
	}
	if asked := object.Get("inputRequests"); asked != nil {
		object = object.With("inputRequests", e.questions(asked))
	}
	return e.restore(object), e.err
}

// questions puts back the unknown fields of input requests.
func (e *encoder) questions(asked json.RawMessage) json.RawMessage {
	byID := e.parse(asked)
	for i, m := range byID {
		request := e.parse(m.Value)
		if params := request.Get("params"); params != nil {
			byID[i].Value = request.With("params", e.restore(e.parse(params)).JSON()).JSON()
		}
	}
	return byID.JSON()
}

func each[T comparable](items []T, encode func(T) rawjson.Object) json.RawMessage {
	var none T
	elements := make([]json.RawMessage, 0, len(items))
	for _, item := range items {
		if item != none {
			elements = append(elements, encode(item).JSON())
		}
	}
	return rawjson.Array(elements)
}

// content keeps a block's text away from the SDK's encoder, which escapes for HTML.
func (e *encoder) content(c mcp.Content) rawjson.Object {
	switch c := c.(type) {
	case *mcp.TextContent:
		shell := *c
		shell.Text = ""
		return e.marshal(&shell).With("text", rawjson.Quote(c.Text))
	case *mcp.EmbeddedResource:
		if c.Resource != nil {
			shell := *c
			shell.Resource = nil
			return e.marshal(&shell).With("resource", e.contents(c.Resource).JSON())
		}
	}
	return e.marshal(c)
}

func (e *encoder) contents(c *mcp.ResourceContents) rawjson.Object {
	if c.Text == "" {
		return e.marshal(c)
	}
	shell := *c
	shell.Text = ""
	return e.marshal(&shell).With("text", rawjson.Quote(c.Text))
}

func (e *encoder) block(block rawjson.Object) rawjson.Object {
	if _, whole := e.unstow(block, unknownBlockKey); whole != nil {
		return e.parse(whole)
	}
	if block.Text("type") == "resource" && block.Get("resource") != nil {
		block = block.With("resource", e.resourceContents(e.parse(block.Get("resource"))).JSON())
	}
	return e.restore(block)
}

func (e *encoder) resourceContents(contents rawjson.Object) rawjson.Object {
	contents = e.restore(contents)
	if contents.Get("text") == nil && contents.Get("blob") == nil {
		return contents.With("text", rawjson.Quote(""))
	}
	return contents
}

func (e *encoder) message(m *mcp.PromptMessage) rawjson.Object {
	block, unknown := e.unstow(e.content(m.Content), unknownMessageKey)
	return e.merge(rawjson.Object{}.With("role", rawjson.Quote(string(m.Role))).With("content", e.block(block).JSON()), unknown)
}
