package proxy

import (
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
)

// A list is one of the protocol's lists, on its way from the servers to a client.
type list struct {
	host.Kind
	// decode fills in an item from what a server listed.
	decode func(*item, *fields)
	// result is what the guards get for the list.
	result func([]*item) mcp.Result
	// encode is what the client gets for a result. It is nil for one of another list.
	encode func(*encoder, *exchange, mcp.Result) rawjson.Object
}

var lists = []list{
	listOf(host.Tools, decodeTool),
	listOf(host.Prompts, decodePrompt),
	listOf(host.Resources, decodeResource),
	listOf(host.Templates, decodeTemplate),
}

func listOf[T any](l host.List[T], decode func(*item, *fields) *T) list {
	return list{
		Kind: l.Kind,
		decode: func(it *item, f *fields) {
			listed := f.rest
			definition := decode(it, f)
			it.name, it.definition = l.Name(definition), definition
			if !f.dropped {
				it.original = listed
			}
			if !f.dropped && isPrefixed(l.Kind) && it.backend.Prefix != "" {
				it.original = listed.With("name", rawjson.Quote(it.name))
			}
		},
		result: func(items []*item) mcp.Result { return l.WithItems(nil, definitionsOf[T](items), true) },
		encode: func(e *encoder, x *exchange, result mcp.Result) rawjson.Object {
			if !l.Owns(result) {
				return nil
			}
			items := each(l.Items(result), func(definition *T) rawjson.Object {
				// A guard that edits a definition copies it.
				if it := x.listedItem(l.Name(definition)); it != nil && it.original != nil && it.definition == any(definition) {
					return it.original
				}
				return e.restore(e.marshal(definition))
			})
			return e.marshal(mcp.ResultBase{Meta: result.GetMeta()}).With(l.Key, items)
		},
	}
}

// definitions returns what the catalog offers in a list.
func definitions[T any](c *catalog, l host.List[T]) []*T { return definitionsOf[T](c.offered(l.Kind)) }

func definitionsOf[T any](items []*item) []*T {
	found := make([]*T, len(items))
	for i, it := range items {
		found[i] = it.definition.(*T)
	}
	return found
}

// encodeList returns nil for a result that is not a list.
func (e *encoder) encodeList(x *exchange, result mcp.Result) rawjson.Object {
	for _, l := range lists {
		if object := l.encode(e, x, result); object != nil {
			return object
		}
	}
	return nil
}
