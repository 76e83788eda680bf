package host

import (
	"context"
	"errors"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A List is one of the protocol's four lists, whose items are of type T. The SDK
// gives each its own types for request and result; a List hides that difference.
type List[T any] struct {
	Kind
	// Name returns an item's name, URI or URI template.
	Name func(*T) string

	// request returns a copy of req that asks for another page, and req's own cursor.
	request func(req mcp.Request, cursor string) (_ mcp.Request, asked string)
	// result returns a copy of a result and its fields, or nil for one of another type.
	result func(mcp.Result) (mcp.Result, page[T])
}

// A Kind is the part of a [List] that does not depend on its items' type.
type Kind struct {
	Method string
	// Key is the member of a result that holds the items.
	Key string
	// Noun is what a message calls one item.
	Noun string
	// Feature is the one that the list belongs to.
	Feature Features
}

// Features is a set of what a server declares as one capability, and whose changes
// it announces with one notification.
type Features uint32

// The features. That of resources includes their templates.
const (
	ToolsFeature Features = 1 << iota
	PromptsFeature
	ResourcesFeature

	AllFeatures = ToolsFeature | PromptsFeature | ResourcesFeature
)

// Kinds has the kind of each list.
var Kinds = []Kind{Tools.Kind, Prompts.Kind, Resources.Kind, Templates.Kind}

// A page points at the fields that all results of lists have.
type page[T any] struct {
	items      *[]*T
	nextCursor *string
	cache      *mcp.Cacheable
}

// The lists.
var (
	Tools = List[mcp.Tool]{
		Kind:    Kind{Method: ListTools, Key: "tools", Noun: "tool", Feature: ToolsFeature},
		Name:    func(t *mcp.Tool) string { return t.Name },
		request: requestOf(func(p *mcp.ListToolsParams) *string { return &p.Cursor }),
		result: resultOf(func(r *mcp.ListToolsResult) page[mcp.Tool] {
			return page[mcp.Tool]{&r.Tools, &r.NextCursor, &r.Cacheable}
		}),
	}
	Resources = List[mcp.Resource]{
		Kind:    Kind{Method: ListResources, Key: "resources", Noun: "resource", Feature: ResourcesFeature},
		Name:    func(r *mcp.Resource) string { return r.URI },
		request: requestOf(func(p *mcp.ListResourcesParams) *string { return &p.Cursor }),
		result: resultOf(func(r *mcp.ListResourcesResult) page[mcp.Resource] {
			return page[mcp.Resource]{&r.Resources, &r.NextCursor, &r.Cacheable}
		}),
	}
	Templates = List[mcp.ResourceTemplate]{
		Kind:    Kind{Method: ListTemplates, Key: "resourceTemplates", Noun: "resource template", Feature: ResourcesFeature},
		Name:    func(t *mcp.ResourceTemplate) string { return t.URITemplate },
		request: requestOf(func(p *mcp.ListResourceTemplatesParams) *string { return &p.Cursor }),
		result: resultOf(func(r *mcp.ListResourceTemplatesResult) page[mcp.ResourceTemplate] {
			return page[mcp.ResourceTemplate]{&r.ResourceTemplates, &r.NextCursor, &r.Cacheable}
		}),
	}
	Prompts = List[mcp.Prompt]{
		Kind:    Kind{Method: ListPrompts, Key: "prompts", Noun: "prompt", Feature: PromptsFeature},
		Name:    func(p *mcp.Prompt) string { return p.Name },
		request: requestOf(func(p *mcp.ListPromptsParams) *string { return &p.Cursor }),
		result: resultOf(func(r *mcp.ListPromptsResult) page[mcp.Prompt] {
			return page[mcp.Prompt]{&r.Prompts, &r.NextCursor, &r.Cacheable}
		}),
	}
)

func requestOf[P any, Params interface {
	*P
	mcp.Params
}](cursorOf func(Params) *string) func(mcp.Request, string) (mcp.Request, string) {
	return func(req mcp.Request, cursor string) (mcp.Request, string) {
		var copied mcp.ServerRequest[Params]
		var params P
		if same, ok := req.(*mcp.ServerRequest[Params]); ok {
			// A copy keeps the fields that later versions of the SDK add, such as the request's id.
			copied = *same
			if same.Params != nil {
				params = *same.Params
			}
		} else {
			copied.Session, _ = req.GetSession().(*mcp.ServerSession)
			copied.Extra = req.GetExtra()
		}
		asked := *cursorOf(&params)
		*cursorOf(&params) = cursor
		copied.Params = &params
		return &copied, asked
	}
}

func resultOf[R, T any, Result interface {
	*R
	mcp.Result
}](fieldsOf func(Result) page[T]) func(mcp.Result) (mcp.Result, page[T]) {
	return func(result mcp.Result) (mcp.Result, page[T]) {
		var copied R
		if result != nil {
			typed, _ := result.(Result)
			if typed == nil {
				return nil, page[T]{}
			}
			copied = *typed
		}
		return Result(&copied), fieldsOf(&copied)
	}
}

// Private keeps a shared cache from showing one caller's view to another, or a
// stale view to the same one.
var Private = mcp.Cacheable{CacheScope: "private"}

// Owns reports whether result is one of this list's.
func (l List[T]) Owns(result mcp.Result) bool {
	copied, _ := l.result(result)
	return result != nil && copied != nil
}

// Items returns the items of one of the list's results. They may be the server's
// live values: copy before editing.
func (l List[T]) Items(result mcp.Result) []*T {
	copied, fields := l.result(result)
	if copied == nil {
		return nil
	}
	return *fields.items
}

// WithItems returns a copy of one of the list's results with other items, or a
// new result if it is nil. private marks it as meant for one caller.
func (l List[T]) WithItems(result mcp.Result, items []*T, private bool) mcp.Result {
	copied, fields := l.result(result)
	*fields.items = append([]*T{}, items...) // nil would go out as null
	if private {
		*fields.cache = Private
	}
	return copied
}

var errUnusablePage = errors.New("other middleware gave an unusable page of a list")

// All returns the list that server gives to the sender of req, as one page. req
// may be for any method. A filtered list must go out as one page, because the
// SDK's cursors spell out the name of a page's last item, which may be hidden.
func (l List[T]) All(ctx context.Context, server mcp.MethodHandler, req mcp.Request) (mcp.Result, error) {
	first, asked := l.request(req, "")
	if asked != "" {
		return nil, &ServerError{&jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "invalid cursor: this server's lists have one page"}}
	}
	all, joined, err := l.fetch(ctx, server, first)
	if err != nil {
		return nil, err
	}
	*joined.items = slices.Clip(*joined.items)
	for cursor := *joined.nextCursor; cursor != ""; {
		next, _ := l.request(req, cursor)
		_, more, err := l.fetch(ctx, server, next)
		if err != nil {
			return nil, err
		}
		if *more.nextCursor == cursor {
			return nil, errUnusablePage
		}
		*joined.items = append(*joined.items, *more.items...)
		cursor = *more.nextCursor
	}
	*joined.nextCursor = ""
	return all, nil
}

func (l List[T]) fetch(ctx context.Context, server mcp.MethodHandler, req mcp.Request) (mcp.Result, page[T], error) {
	result, err := server(ctx, l.Method, req)
	if err != nil {
		return nil, page[T]{}, &ServerError{err}
	}
	copied, fields := l.result(result)
	if result == nil || copied == nil {
		return nil, page[T]{}, errUnusablePage
	}
	return copied, fields, nil
}
