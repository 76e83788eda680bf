package upstream

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
)

func (h *hello) declares(feature host.Features) bool {
	switch feature {
	case host.ToolsFeature:
		return h.Capabilities.Tools != nil
	case host.PromptsFeature:
		return h.Capabilities.Prompts != nil
	}
	return h.Capabilities.Resources != nil
}

// list returns one of the server's lists.
func (c *Conn) list(ctx context.Context, kind host.Kind) ([]json.RawMessage, error) {
	declared, isTools := c.hello.Load().declares(kind.Feature), kind == host.Tools.Kind
	// Tools are asked for even if not declared: that also shows whether the server is still there.
	if !declared && !isTools {
		return nil, nil
	}
	items, err := c.joinPages(ctx, kind)
	refusal, refused := errors.AsType[*jsonrpc.Error](err)
	switch {
	case err == nil:
		return items, nil
	case refused && !declared, refused && !isTools && refusal.Code == jsonrpc.CodeMethodNotFound:
		return nil, nil // the server has none
	}
	return nil, failedAt(kind.Method, err)
}

// A page is one result of a list.
type page struct {
	items []json.RawMessage
	next  json.RawMessage // nil on the last
	size  int
}

func (c *Conn) joinPages(ctx context.Context, kind host.Kind) (all []json.RawMessage, _ error) {
	var last page
	size := 0
	for range maxListPages {
		p, err := c.readPage(ctx, kind, last.next)
		// An empty cursor is a cursor like any other, but some servers end their list with it.
		// They answer it with an error, or with the list's start.
		_, refused := errors.AsType[*jsonrpc.Error](err)
		if string(last.next) == `""` && (refused || err == nil && p.addsNothingTo(all)) {
			return all, nil
		}
		if err != nil {
			return nil, err
		}
		// Others give their last cursor again, and for it the last page.
		if p.next != nil && bytes.Equal(p.next, last.next) && p.addsNothingTo(all) {
			return all, nil
		}
		all, size = append(all, p.items...), size+p.size
		switch {
		case size > maxListBytes:
			return nil, fmt.Errorf("the pages hold more than %d MiB", maxListBytes>>20)
		case len(all) > rawjson.MaxItems:
			return nil, fmt.Errorf("the pages hold more than %d items", rawjson.MaxItems)
		case p.next == nil:
			return all, nil
		}
		last = p
	}
	return nil, fmt.Errorf("the list has more than %d pages", maxListPages)
}

func (c *Conn) readPage(ctx context.Context, kind host.Kind, cursor json.RawMessage) (page, error) {
	request := Request{Method: kind.Method}
	if cursor != nil {
		request.Params = request.Params.With("cursor", cursor)
	}
	result, err := c.Do(ctx, request)
	if err != nil {
		return page{}, err
	}
	// The copy frees the rest of the message.
	fields, err := rawjson.Parse(bytes.Clone(result))
	if err != nil {
		return page{}, err
	}
	p := page{size: len(result)}
	if _, isText := rawjson.String(fields.Get("nextCursor")); isText {
		p.next = fields.Get("nextCursor")
	}
	if items := fields.Get(kind.Key); items != nil {
		p.items, err = rawjson.Elements(items)
	}
	return p, err
}

// addsNothingTo reports whether a page is empty and leads nowhere new, or starts
// with an item that has been read already.
func (p page) addsNothingTo(read []json.RawMessage) bool {
	if len(p.items) == 0 {
		return p.next == nil || string(p.next) == `""`
	}
	first := identityOf(p.items[0])
	return slices.ContainsFunc(read, func(item json.RawMessage) bool { return identityOf(item) == first })
}

func identityOf(item json.RawMessage) [3]string {
	fields, _ := rawjson.Parse(item)
	return [3]string{fields.Text("name"), fields.Text("uri"), fields.Text("uriTemplate")}
}
