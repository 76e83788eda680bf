package upstream

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
)

// Lists is a set of the kinds of list that a server has.
type Lists uint32

// The kinds. Resources includes their templates.
const (
	Tools Lists = 1 << iota
	Prompts
	Resources
)

func (c *Conn) listChanged(list Lists) {
	c.announced.Or(uint32(list))
	signal(c.stale)
}

// An Offer is what a connected server lists, undecoded.
type Offer struct {
	Conn                                 *Conn
	Instructions                         string
	Tools, Prompts, Resources, Templates []json.RawMessage
	// HasResources says that the server may also have resources that it does not list.
	HasResources bool
}

// readOffer fails only for the tools. Another list that cannot be read is empty.
func (c *Conn) readOffer(ctx context.Context) (_ *Offer, err error) {
	h := c.hello.Load()
	offer := &Offer{Conn: c, Instructions: h.Instructions, HasResources: h.Capabilities.Resources != nil}
	// Asked even if not declared: that also shows whether the server is still there.
	offer.Tools, err = c.list(ctx, "tools/list", "tools")
	if _, refused := errors.AsType[*jsonrpc.Error](err); err != nil && (!refused || h.Capabilities.Tools != nil) {
		return nil, fmt.Errorf("tools/list: %s", excerpt([]byte(err.Error())))
	}
	optional := func(method, key string) []json.RawMessage {
		items, err := c.list(ctx, method, key)
		if refusal, ok := errors.AsType[*jsonrpc.Error](err); err != nil && (!ok || refusal.Code != jsonrpc.CodeMethodNotFound) {
			c.log.warn(method+" failed, so that list is empty", []byte(err.Error()))
		}
		return items
	}
	if h.Capabilities.Prompts != nil {
		offer.Prompts = optional("prompts/list", "prompts")
	}
	if offer.HasResources {
		offer.Resources = optional("resources/list", "resources")
		offer.Templates = optional("resources/templates/list", "resourceTemplates")
	}
	return offer, nil
}

// list joins the pages of a list.
func (c *Conn) list(ctx context.Context, method, key string) (all []json.RawMessage, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, listTimeout, fmt.Errorf("not finished within %v", listTimeout))
	defer cancel()
	request, size := Request{Method: method}, 0
	for range maxListPages {
		result, err := c.Do(ctx, request)
		if err != nil {
			return nil, err
		}
		if size += len(result); size > maxListBytes {
			return nil, fmt.Errorf("the pages hold more than %d MiB", maxListBytes>>20)
		}
		// The copy frees the rest of the message.
		page, err := rawjson.Parse(bytes.Clone(result))
		if err != nil {
			return nil, err
		}
		if page.Get(key) != nil {
			items, err := rawjson.Elements(page.Get(key))
			if err != nil {
				return nil, err
			}
			if all = append(all, items...); len(all) > rawjson.MaxItems {
				return nil, fmt.Errorf("the pages hold more than %d items", rawjson.MaxItems)
			}
		}
		if page.Text("nextCursor") == "" {
			return all, nil
		}
		request.Params = request.Params.With("cursor", page.Get("nextCursor"))
	}
	return nil, fmt.Errorf("the list has more than %d pages", maxListPages)
}
