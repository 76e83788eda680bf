package proxy

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/yosida95/uritemplate/v3"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/json/schema"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/text"
	"github.com/mcpguard/mcpguard/internal/upstream"
)

// An item is a tool, prompt, resource or template of one server. It stays the
// same value for as long as the server defines it the same way.
type item struct {
	backend    *backend
	name       string // as callers know it: with the prefix, or a URI
	definition any    // of its list's type, such as *mcp.Tool
	// original is what the server listed, if definition holds all of it.
	original rawjson.Object
	digest   [sha256.Size]byte
	size     int   // as the server listed it
	problem  error // why it is left out

	headers upstream.ParamHeaders // of a tool
	wrapped bool                  // of a tool: its output is no object, so the old protocol has it inside one
	matches *regexp.Regexp        // of a template
}

// tool returns the definition of an item in the list of tools.
func (it *item) tool() *mcp.Tool { return it.definition.(*mcp.Tool) }

func (it *item) isUp() bool { return it.backend.listing.Load().conn != nil }

// A listing is what one server last offered. One that was never up has none.
type listing struct {
	// conn is nil while the server is down. Its names stay taken, or another
	// server could answer to them in the meantime.
	conn         *upstream.Conn
	instructions string
	hasResources bool
	items        map[host.Kind][]*item
}

// takeOffer updates one list of the listing. offer is nil while the server is down.
func (b *backend) takeOffer(offer *upstream.Offer, changed host.Kind) {
	var before listing
	last := b.listing.Load()
	if last != nil {
		before = *last
	}
	if offer == nil {
		if last != nil {
			before.conn = nil
			b.listing.Store(&before)
		}
		return
	}
	next := &listing{conn: offer.Conn, instructions: offer.Instructions, items: map[host.Kind][]*item{}}
	// Coming back without resources must not make another server the only one with any.
	next.hasResources = offer.HasResources || before.hasResources
	for _, l := range lists {
		listed, read := offer.Items[l.Kind]
		if read && l.Kind == changed {
			next.items[l.Kind] = b.decodeItems(l, listed, before.items[l.Kind])
		} else {
			next.items[l.Kind] = before.items[l.Kind]
		}
	}
	b.listing.Store(next)
}

// decodeItems reuses those of before that have not changed.
func (b *backend) decodeItems(l list, listed []json.RawMessage, before []*item) []*item {
	known := make(map[[sha256.Size]byte]*item, len(before))
	for _, it := range before {
		known[it.digest] = it
	}
	items := make([]*item, len(listed))
	for i, data := range listed {
		digest := sha256.Sum256(data)
		if unchanged := known[digest]; unchanged != nil {
			items[i] = unchanged
			continue
		}
		it, d := &item{backend: b, digest: digest, size: len(data)}, &decoder{}
		// A copy, or one unchanged item would keep its whole old page in memory.
		l.decode(it, d.object(bytes.Clone(data)))
		if d.err != nil {
			it.problem = fmt.Errorf("server %q: %s is left out: %s", b.Name, text.Name(it.name), text.OneLine(text.Clip(d.err.Error(), 300)))
		}
		items[i] = it
	}
	return items
}

func (f *fields) required(key string) string {
	s := f.text(key)
	if s == "" {
		f.note(fmt.Errorf("it has no %s", key))
	}
	return s
}

// caption takes an optional string. One of another type would make strict
// clients reject the whole list, with every other server's items.
func (f *fields) caption(key string) string {
	data := f.take(key)
	s, ok := rawjson.String(data)
	if data != nil && !ok {
		f.note(fmt.Errorf("its %s is not text", key))
	}
	return s
}

// optional takes a field of a definition. If it has members that the SDK does
// not know, it stays among the unknown fields.
func optional[T any](f *fields, key string, target *T) {
	data := f.peek(key)
	if data == nil {
		f.drop(key)
	} else if err := json.Unmarshal(data, new(T)); err != nil {
		f.note(fmt.Errorf("its %s is malformed: %w", key, err))
	}
	value(f, key, target)
}

func decodeTool(it *item, f *fields) *mcp.Tool {
	tool := &mcp.Tool{Name: it.backend.Prefix + f.required("name"), Title: f.caption("title"), Description: f.caption("description")}
	input := f.take("inputSchema")
	_, err := objectSchema(input)
	if err == nil {
		it.headers, err = upstream.FindParamHeaders(input)
	}
	tool.InputSchema = input
	if err != nil {
		f.note(fmt.Errorf("its input schema is invalid: %w", err))
	}
	if output := f.take("outputSchema"); output != nil {
		// Clients compile these as they list, and one error fails the whole list.
		parsed, isObject, err := outputSchema(output)
		if err == nil {
			_, err = parsed.Compile()
		}
		if err == nil {
			tool.OutputSchema, it.wrapped = output, !isObject
		} else {
			f.dropped = true
			it.backend.logger.Warn("offering a tool without its output schema", "tool", text.Name(tool.Name), "error", text.Clip(err.Error(), 300))
		}
	}
	f.drop("outputSchema")
	optional(f, "annotations", &tool.Annotations)
	optional(f, "icons", &tool.Icons)
	tool.Meta = f.meta()
	return tool
}

// maxSchemaBytes keeps the cost of compiling one schema small.
const maxSchemaBytes = 256 << 10

// objectSchema checks what clients check of each schema in a list.
func objectSchema(data json.RawMessage) (*schema.Schema, error) {
	var shape struct {
		Type       string                     `json:"type"`
		Properties map[string]json.RawMessage `json:"properties"`
		Required   []string                   `json:"required"`
	}
	if len(data) > maxSchemaBytes {
		return nil, fmt.Errorf("it has more than %d KiB", maxSchemaBytes>>10)
	}
	if json.Unmarshal(data, &shape) != nil || shape.Type != "object" {
		return nil, errors.New(`it must be of "type": "object", with an object of "properties" and a list of "required" names`)
	}
	for name, property := range shape.Properties {
		if property[0] != '{' && string(property) != "true" && string(property) != "false" {
			return nil, fmt.Errorf("the property %s is not a schema", text.Name(name))
		}
	}
	return schema.Parse(data)
}

// outputSchema also takes what only the new protocol allows: a root of any type.
func outputSchema(data json.RawMessage) (_ *schema.Schema, isObject bool, _ error) {
	keywords, err := rawjson.Parse(data)
	if err != nil || len(data) > maxSchemaBytes || keywords.Text("type") == "object" {
		parsed, err := objectSchema(data)
		return parsed, true, err
	}
	parsed, err := schema.Parse(data)
	return parsed, false, err
}

func decodePrompt(it *item, f *fields) *mcp.Prompt {
	prompt := &mcp.Prompt{Name: it.backend.Prefix + f.required("name"), Title: f.caption("title"), Description: f.caption("description")}
	optional(f, "arguments", &prompt.Arguments)
	optional(f, "icons", &prompt.Icons)
	prompt.Meta = f.meta()
	return prompt
}

func decodeResource(_ *item, f *fields) *mcp.Resource {
	return &mcp.Resource{
		URI: f.required("uri"), Name: f.caption("name"), Title: f.caption("title"), Description: f.caption("description"), MIMEType: f.caption("mimeType"), Meta: f.meta(),
	}
}

func decodeTemplate(it *item, f *fields) *mcp.ResourceTemplate {
	template := &mcp.ResourceTemplate{
		URITemplate: f.required("uriTemplate"), Name: f.caption("name"), Title: f.caption("title"), Description: f.caption("description"), MIMEType: f.caption("mimeType"), Meta: f.meta(),
	}
	matches, err := templateRegexp(template.URITemplate)
	f.note(err)
	it.matches = matches
	return template
}

// templateRegexp returns nil for a template that is malformed or long. It is
// listed all the same, but no URI is routed by it.
func templateRegexp(template string) (_ *regexp.Regexp, err error) {
	// The library panics on a template whose regular expression is too large.
	defer func() {
		if recover() != nil {
			err = errors.New("the template is too complex")
		}
	}()
	if parsed, err := uritemplate.New(template); err == nil && len(template) <= 1<<10 {
		return parsed.Regexp(), nil
	}
	return nil, nil
}
