package mcpgo

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/host"
)

// A listing is one of the server's lists, with items T in results R.
type listing[R, T any] struct {
	method string
	page   func(*R) (*[]T, *mcp.PaginatedResult)
	name   func(T) string
}

var (
	toolList = listing[mcp.ListToolsResult, mcp.Tool]{
		host.ListTools,
		func(r *mcp.ListToolsResult) (*[]mcp.Tool, *mcp.PaginatedResult) { return &r.Tools, &r.PaginatedResult },
		func(t mcp.Tool) string { return t.Name },
	}
	resourceList = listing[mcp.ListResourcesResult, mcp.Resource]{
		host.ListResources,
		func(r *mcp.ListResourcesResult) (*[]mcp.Resource, *mcp.PaginatedResult) {
			return &r.Resources, &r.PaginatedResult
		},
		func(r mcp.Resource) string { return r.URI },
	}
	templateList = listing[mcp.ListResourceTemplatesResult, mcp.ResourceTemplate]{
		host.ListTemplates,
		func(r *mcp.ListResourceTemplatesResult) (*[]mcp.ResourceTemplate, *mcp.PaginatedResult) {
			return &r.ResourceTemplates, &r.PaginatedResult
		},
		func(t mcp.ResourceTemplate) string {
			if t.URITemplate == nil || t.URITemplate.Template == nil {
				return ""
			}
			return t.URITemplate.Raw()
		},
	}
	promptList = listing[mcp.ListPromptsResult, mcp.Prompt]{
		host.ListPrompts,
		func(r *mcp.ListPromptsResult) (*[]mcp.Prompt, *mcp.PaginatedResult) {
			return &r.Prompts, &r.PaginatedResult
		},
		func(p mcp.Prompt) string { return p.Name },
	}
)

// from asks the server for the items from cursor to the end of the list.
func (l listing[R, T]) from(ctx context.Context, h *mcpgoHost, cursor mcp.Cursor) (all []T, _ error) {
	for {
		message, err := json.Marshal(map[string]any{"jsonrpc": "2.0", "id": "mcpguard-" + rand.Text(), "method": l.method, "params": mcp.PaginatedParams{Cursor: cursor}})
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
			return nil, fmt.Errorf("%s gave %v", l.method, answer)
		}
		items, page := l.page(&result)
		all = append(all, *items...)
		if page.NextCursor == "" {
			return all, nil
		}
		if page.NextCursor == cursor {
			return nil, errors.New(l.method + " repeats a page")
		}
		cursor = page.NextCursor
	}
}

// takeAll empties a first page, and returns the whole list. That goes out as one
// page, because a cursor spells out a name that may be hidden.
func (l listing[R, T]) takeAll(ctx context.Context, h *mcpgoHost, result *R) (all []T, err error) {
	items, page := l.page(result)
	if all = *items; page.NextCursor != "" {
		var rest []T
		rest, err = l.from(ctx, h, page.NextCursor)
		all = slices.Concat(all, rest)
	}
	*items, page.NextCursor = []T{}, ""
	page.SetCacheHints(0, mcp.CacheScopePrivate)
	return all, err
}

// putBack adds those items to the result that the guards have left.
func putBack[R, T, Seen any](l listing[R, T], result *R, all []T, left []Seen, name func(Seen) string) {
	visible := map[string]bool{}
	for _, seen := range left {
		visible[name(seen)] = true
	}
	items, _ := l.page(result)
	for _, item := range all {
		if visible[l.name(item)] {
			*items = append(*items, item)
		}
	}
}

func (h *mcpgoHost) afterListTools(ctx context.Context, req *mcp.ListToolsRequest, result *mcp.ListToolsResult) {
	all, err := toolList.takeAll(ctx, h, result)
	native, given := map[string]mcp.Tool{}, map[*sdk.Tool]bool{}
	reviewed := review(ctx, h, host.ListTools, req.Header, req.Params, func(*sdk.ListToolsParams) (*sdk.ListToolsResult, error) {
		list := &sdk.ListToolsResult{}
		for _, tool := range all {
			if definition, err := h.definitionOf(tool); err == nil {
				list.Tools, native[tool.Name], given[definition] = append(list.Tools, definition), tool, true
			}
		}
		return list, err
	})
	if reviewed == nil {
		return
	}
	for _, seen := range reviewed.Tools {
		tool := native[seen.Name]
		if !given[seen] {
			if tool, err = withEdits(tool, seen); err != nil {
				continue
			}
		}
		result.Tools = append(result.Tools, tool)
	}
}

// withEdits returns a guard's version of a tool, with the fields that only mcp-go has.
func withEdits(tool mcp.Tool, edited *sdk.Tool) (mcp.Tool, error) {
	described := *edited
	described.InputSchema, described.OutputSchema = nil, nil
	out, err := convert[mcp.Tool](described)
	schemas, schemaErr := convert[rawSchemas](edited)
	out.RawInputSchema, out.RawOutputSchema, out.Execution, out.DeferLoading = schemas.Input, schemas.Output, tool.Execution, tool.DeferLoading
	return *out, errors.Join(err, schemaErr)
}

func (h *mcpgoHost) afterListResources(ctx context.Context, req *mcp.ListResourcesRequest, result *mcp.ListResourcesResult) {
	all, err := resourceList.takeAll(ctx, h, result)
	if reviewed := review(ctx, h, host.ListResources, req.Header, req.Params, func(*sdk.ListResourcesParams) (*sdk.ListResourcesResult, error) {
		list, convertErr := convert[sdk.ListResourcesResult](mcp.ListResourcesResult{Resources: all})
		return list, errors.Join(err, convertErr)
	}); reviewed != nil {
		putBack(resourceList, result, all, reviewed.Resources, func(r *sdk.Resource) string { return r.URI })
	}
}

func (h *mcpgoHost) afterListTemplates(ctx context.Context, req *mcp.ListResourceTemplatesRequest, result *mcp.ListResourceTemplatesResult) {
	all, err := templateList.takeAll(ctx, h, result)
	if reviewed := review(ctx, h, host.ListTemplates, req.Header, req.Params, func(*sdk.ListResourceTemplatesParams) (*sdk.ListResourceTemplatesResult, error) {
		list, convertErr := convert[sdk.ListResourceTemplatesResult](mcp.ListResourceTemplatesResult{ResourceTemplates: all})
		return list, errors.Join(err, convertErr)
	}); reviewed != nil {
		putBack(templateList, result, all, reviewed.ResourceTemplates, func(t *sdk.ResourceTemplate) string { return t.URITemplate })
	}
}

func (h *mcpgoHost) afterListPrompts(ctx context.Context, req *mcp.ListPromptsRequest, result *mcp.ListPromptsResult) {
	all, err := promptList.takeAll(ctx, h, result)
	if reviewed := review(ctx, h, host.ListPrompts, req.Header, req.Params, func(*sdk.ListPromptsParams) (*sdk.ListPromptsResult, error) {
		list, convertErr := convert[sdk.ListPromptsResult](mcp.ListPromptsResult{Prompts: all})
		return list, errors.Join(err, convertErr)
	}); reviewed != nil {
		putBack(promptList, result, all, reviewed.Prompts, func(p *sdk.Prompt) string { return p.Name })
	}
}

// Inventory has what is registered, even if the server's filters list it to some
// clients only. Task tools and templates have no getter, so those come from lists.
func (h *mcpgoHost) Inventory(ctx context.Context) (offered host.Inventory, _ error) {
	listed, err := toolList.from(ctx, h, "")
	templates, templateErr := templateList.from(ctx, h, "")
	if err = errors.Join(err, templateErr); err != nil {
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
		offered.Resources = append(offered.Resources, templateList.name(template))
	}
	return offered, nil
}
