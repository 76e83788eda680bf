package host

import (
	"context"
	"errors"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// AllTools joins every page of the tool list that server gives for req. The
// items are the server's live values: copy before editing.
func AllTools(ctx context.Context, server mcp.MethodHandler, req *mcp.ListToolsRequest) (*mcp.ListToolsResult, error) {
	return allPages(ctx, server, ListTools, req,
		func(p *mcp.ListToolsParams) *string { return &p.Cursor },
		func(r *mcp.ListToolsResult) (*[]*mcp.Tool, *string) { return &r.Tools, &r.NextCursor })
}

// AllResources is [AllTools] for resources.
func AllResources(ctx context.Context, server mcp.MethodHandler, req *mcp.ListResourcesRequest) (*mcp.ListResourcesResult, error) {
	return allPages(ctx, server, ListResources, req,
		func(p *mcp.ListResourcesParams) *string { return &p.Cursor },
		func(r *mcp.ListResourcesResult) (*[]*mcp.Resource, *string) { return &r.Resources, &r.NextCursor })
}

// AllTemplates is [AllTools] for resource templates.
func AllTemplates(ctx context.Context, server mcp.MethodHandler, req *mcp.ListResourceTemplatesRequest) (*mcp.ListResourceTemplatesResult, error) {
	return allPages(ctx, server, ListTemplates, req,
		func(p *mcp.ListResourceTemplatesParams) *string { return &p.Cursor },
		func(r *mcp.ListResourceTemplatesResult) (*[]*mcp.ResourceTemplate, *string) {
			return &r.ResourceTemplates, &r.NextCursor
		})
}

// AllPrompts is [AllTools] for prompts.
func AllPrompts(ctx context.Context, server mcp.MethodHandler, req *mcp.ListPromptsRequest) (*mcp.ListPromptsResult, error) {
	return allPages(ctx, server, ListPrompts, req,
		func(p *mcp.ListPromptsParams) *string { return &p.Cursor },
		func(r *mcp.ListPromptsResult) (*[]*mcp.Prompt, *string) { return &r.Prompts, &r.NextCursor })
}

var errUnusablePage = errors.New("other middleware gave an unusable page of a list")

// allPages returns a list as one page. A filtered list must go out that way,
// because the SDK's cursors spell out the name of a page's last item, which may
// be hidden.
func allPages[P, R, T any, Params interface {
	*P
	mcp.Params
}](ctx context.Context, server mcp.MethodHandler, method string, req *mcp.ServerRequest[Params],
	cursorOf func(Params) *string, contents func(*R) (items *[]T, nextCursor *string),
) (*R, error) {
	var params P
	if req.Params != nil {
		params = *req.Params
	}
	cursor := cursorOf(&params)
	if *cursor != "" {
		return nil, &ServerError{&jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "invalid cursor: this server's lists have one page"}}
	}
	var all R
	items, allCursor := contents(&all)
	for {
		// A copy keeps the fields that later versions of the SDK add, such as the request's id.
		pageRequest, pageParams := *req, params
		pageRequest.Params = &pageParams
		result, err := server(ctx, method, &pageRequest)
		if err != nil {
			return nil, &ServerError{err}
		}
		page, _ := any(result).(*R)
		if page == nil {
			return nil, errUnusablePage
		}
		more, nextCursor := contents(page)
		switch *cursor {
		case "":
			all = *page
			*items, *allCursor = slices.Clip(*more), ""
		case *nextCursor:
			return nil, errUnusablePage
		default:
			*items = append(*items, *more...)
		}
		if *cursor = *nextCursor; *cursor == "" {
			return &all, nil
		}
	}
}
