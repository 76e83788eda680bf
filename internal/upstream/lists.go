package upstream

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
)

func (c *Conn) listChanged(feature host.Features) {
	c.announced.Or(uint32(feature))
	signal(c.stale)
}

// An Offer is what a connected server lists, undecoded.
type Offer struct {
	Conn         *Conn
	Instructions string
	Items        map[host.Kind][]json.RawMessage
	// HasResources says that the server may also have resources that it does not list.
	HasResources bool
}

func (h *hello) declares(feature host.Features) bool {
	switch feature {
	case host.ToolsFeature:
		return h.Capabilities.Tools != nil
	case host.PromptsFeature:
		return h.Capabilities.Prompts != nil
	}
	return h.Capabilities.Resources != nil
}

// readOffer fails only for the tools. Another list that cannot be read is empty.
func (c *Conn) readOffer(ctx context.Context) (*Offer, error) {
	h := c.hello.Load()
	offer := &Offer{Conn: c, Instructions: h.Instructions, Items: map[host.Kind][]json.RawMessage{}, HasResources: h.declares(host.ResourcesFeature)}
	for _, kind := range host.Kinds {
		declared, isTools := h.declares(kind.Feature), kind == host.Tools.Kind
		// Tools are asked for even if not declared: that also shows whether the server is still there.
		if !declared && !isTools {
			continue
		}
		items, err := c.list(ctx, kind)
		refusal, refused := errors.AsType[*jsonrpc.Error](err)
		switch {
		case err == nil:
			offer.Items[kind] = items
		case refused && !declared:
			// The server has none, as it said.
		case isTools:
			return nil, fmt.Errorf("%s: %s", kind.Method, excerpt([]byte(err.Error())))
		case !refused || refusal.Code != jsonrpc.CodeMethodNotFound:
			c.log.warn(kind.Method+" failed, so that list is empty", []byte(err.Error()))
		}
	}
	return offer, nil
}

// list joins the pages of a list.
func (c *Conn) list(ctx context.Context, kind host.Kind) (all []json.RawMessage, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, listTimeout, fmt.Errorf("not finished within %v", listTimeout))
	defer cancel()
	request, size := Request{Method: kind.Method}, 0
	for range maxListPages {
		result, err := c.Do(ctx, request)
		if err != nil {
			return nil, err
		}
		size += len(result)
		if size > maxListBytes {
			return nil, fmt.Errorf("the pages hold more than %d MiB", maxListBytes>>20)
		}
		// The copy frees the rest of the message.
		page, err := rawjson.Parse(bytes.Clone(result))
		if err != nil {
			return nil, err
		}
		if page.Get(kind.Key) != nil {
			items, err := rawjson.Elements(page.Get(kind.Key))
			if err != nil {
				return nil, err
			}
			all = append(all, items...)
			if len(all) > rawjson.MaxItems {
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
