package mcpgo

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/host"
)

// A list is one of the protocol's lists. mcp-go has its items as Native in a
// result of the type R, and the guards see them as Seen.
type list[R, Native, Seen any] struct {
	host.List[Seen]
	request func(context.Context, http.Header, mcp.PaginatedParams) (sdk.Request, error)
	page    func(*R) (*[]Native, *mcp.PaginatedResult)
	show    func(*mcpgoHost, Native) (*Seen, error)
	// withEdits returns a guard's version of an item.
	withEdits func(Native, *Seen) (*Native, error)
}

var (
	toolList = list[mcp.ListToolsResult, mcp.Tool, sdk.Tool]{
		List:      host.Tools,
		request:   listRequest[sdk.ListToolsParams],
		page:      func(r *mcp.ListToolsResult) (*[]mcp.Tool, *mcp.PaginatedResult) { return &r.Tools, &r.PaginatedResult },
		show:      (*mcpgoHost).definitionOf,
		withEdits: toolWithEdits,
	}
	resourceList = plainList[sdk.ListResourcesParams](host.Resources, func(r *mcp.ListResourcesResult) (*[]mcp.Resource, *mcp.PaginatedResult) {
		return &r.Resources, &r.PaginatedResult
	})
	templateList = plainList[sdk.ListResourceTemplatesParams](host.Templates, func(r *mcp.ListResourceTemplatesResult) (*[]mcp.ResourceTemplate, *mcp.PaginatedResult) {
		return &r.ResourceTemplates, &r.PaginatedResult
	})
	promptList = plainList[sdk.ListPromptsParams](host.Prompts, func(r *mcp.ListPromptsResult) (*[]mcp.Prompt, *mcp.PaginatedResult) {
		return &r.Prompts, &r.PaginatedResult
	})
)

// plainList is a list whose items have the same fields in both SDKs.
func plainList[P any, Params paramsOf[P], R, Native, Seen any](l host.List[Seen], page func(*R) (*[]Native, *mcp.PaginatedResult)) list[R, Native, Seen] {
	return list[R, Native, Seen]{
		List:      l,
		request:   listRequest[P, Params],
		page:      page,
		show:      func(_ *mcpgoHost, item Native) (*Seen, error) { return convert[Seen](item) },
		withEdits: func(_ Native, edited *Seen) (*Native, error) { return convert[Native](edited) },
	}
}

func listRequest[P any, Params paramsOf[P]](ctx context.Context, header http.Header, params mcp.PaginatedParams) (sdk.Request, error) {
	return request[P, Params](ctx, header, params)
}

// toolWithEdits keeps the fields that only mcp-go has.
func toolWithEdits(tool mcp.Tool, edited *sdk.Tool) (*mcp.Tool, error) {
	described := *edited
	described.InputSchema, described.OutputSchema = nil, nil
	out, err := convert[mcp.Tool](described)
	schemas, schemaErr := convert[rawSchemas](edited)
	out.RawInputSchema, out.RawOutputSchema = schemas.Input, schemas.Output
	out.Execution, out.DeferLoading = tool.Execution, tool.DeferLoading
	return out, errors.Join(err, schemaErr)
}

// from asks the server for the items from cursor to the end of the list.
func (l list[R, Native, Seen]) from(ctx context.Context, h *mcpgoHost, cursor mcp.Cursor) (all []Native, _ error) {
	for {
		message, err := json.Marshal(map[string]any{"jsonrpc": "2.0", "id": "mcpguard-" + rand.Text(), "method": l.Method, "params": mcp.PaginatedParams{Cursor: cursor}})
		if err != nil {
			return nil, err
		}
		answer := h.server.HandleMessage(context.WithValue(ctx, ownRequestKey{}, true), message)
		if refused, ok := answer.(mcp.JSONRPCError); ok && refused.Error.Code == mcp.METHOD_NOT_FOUND {
			return nil, nil // the server has nothing of this kind
		}
		response, _ := answer.(mcp.JSONRPCResponse)
		result, ok := response.Result.(R)
		if !ok {
			return nil, fmt.Errorf("%s gave %v", l.Method, answer)
		}
		items, page := l.page(&result)
		all = append(all, *items...)
		if page.NextCursor == "" {
			return all, nil
		}
		if page.NextCursor == cursor {
			return nil, errors.New(l.Method + " repeats a page")
		}
		cursor = page.NextCursor
	}
}

// takeAll empties a first page, and returns the whole list. That goes out as one
// page, because a cursor spells out a name that may be hidden.
func (l list[R, Native, Seen]) takeAll(ctx context.Context, h *mcpgoHost, result *R) (all []Native, err error) {
	items, page := l.page(result)
	all = *items
	if page.NextCursor != "" {
		var rest []Native
		rest, err = l.from(ctx, h, page.NextCursor)
		all = slices.Concat(all, rest)
	}
	*items, page.NextCursor = []Native{}, ""
	page.SetCacheHints(0, mcp.CacheScopePrivate)
	return all, err
}

// filter leaves in the server's first page what the guards make of the whole list.
// That is nothing if they refuse. An item that cannot be converted is left out.
func (l list[R, Native, Seen]) filter(ctx context.Context, h *mcpgoHost, header http.Header, params mcp.PaginatedParams, result *R) {
	all, listErr := l.takeAll(ctx, h, result)
	req, err := l.request(ctx, header, params)
	if err != nil {
		return
	}
	var shown []*Seen
	wasShown, byName := map[*Seen]bool{}, map[string]Native{}
	for _, item := range all {
		if seen, err := l.show(h, item); err == nil {
			shown = append(shown, seen)
			wasShown[seen] = true
			byName[l.Name(seen)] = item
		}
	}
	left, err := h.pass(ctx, l.Method, req, exchange{forward: func(context.Context, sdk.Request) (sdk.Result, error) {
		return l.WithItems(nil, shown, false), listErr
	}})
	if err != nil {
		return
	}
	items, _ := l.page(result)
	for _, seen := range l.Items(left) {
		item := byName[l.Name(seen)]
		if wasShown[seen] {
			*items = append(*items, item)
		} else if edited, err := l.withEdits(item, seen); err == nil {
			*items = append(*items, *edited)
		}
	}
}

// Inventory has what is registered, even if the server's filters list it to some
// clients only. Task tools and templates have no getter, so those come from lists.
func (h *mcpgoHost) Inventory(ctx context.Context) (offered host.Inventory, _ error) {
	listed, err := toolList.from(ctx, h, "")
	templates, templateErr := templateList.from(ctx, h, "")
	err = errors.Join(err, templateErr)
	if err != nil {
		return offered, err
	}
	registered := h.server.ListTools()
	for _, tool := range listed {
		if registered[tool.Name] == nil || tool.Execution != nil && tool.Execution.TaskSupport == mcp.TaskSupportRequired {
			return offered, fmt.Errorf("tool %q runs only as a task, and mcp-go runs tasks past all middleware", tool.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(registered)) {
		definition, err := h.definitionOf(registered[name].Tool)
		if err != nil {
			return offered, err
		}
		offered.Tools = append(offered.Tools, definition)
	}
	offered.Resources, offered.Prompts = slices.Sorted(maps.Keys(h.server.ListResources())), slices.Sorted(maps.Keys(h.server.ListPrompts()))
	for _, template := range templates {
		seen, err := templateList.show(h, template)
		if err != nil {
			return offered, fmt.Errorf("resource template %q: %w", template.Name, err)
		}
		offered.Resources = append(offered.Resources, seen.URITemplate)
	}
	return offered, nil
}
