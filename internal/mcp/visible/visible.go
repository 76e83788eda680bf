// Package visible takes what a caller may not see out of a server's answers.
package visible

import (
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/authz/resource"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
)

// Resources says which resources a caller may not see.
type Resources struct {
	Hides func(uri string) bool
	// HidesAll reports whether a URI template expands to nothing visible.
	HidesAll func(template string) bool
}

// Without returns a copy of items less the denied ones, since a handler may hand out the same ones again.
func Without[T any](items []*T, denied func(*T) bool) []*T {
	return slices.DeleteFunc(append([]*T{}, items...), func(item *T) bool { return item == nil || denied(item) })
}

// List returns a private copy of one of a list's results, less the items whose names are hidden.
func List[T any](list host.List[T], result mcp.Result, hides func(name string) bool) mcp.Result {
	left := Without(list.Items(result), func(item *T) bool { return hides(list.Name(item)) })
	return list.WithItems(result, left, true)
}

// Filter returns a copy of result without the resources that are hidden.
func (rs Resources) Filter(params mcp.Params, result mcp.Result) mcp.Result {
	switch r := result.(type) {
	case *mcp.ListResourcesResult:
		return List(host.Resources, r, rs.Hides)
	case *mcp.ListResourceTemplatesResult:
		return List(host.Templates, r, rs.HidesAll)
	case *mcp.ReadResourceResult:
		out := *r
		out.Cacheable = host.Private
		if r.Contents != nil {
			// Reading a directory may return what is in it.
			out.Contents = Without(r.Contents, func(c *mcp.ResourceContents) bool { return rs.Hides(c.URI) })
		}
		return &out
	case *mcp.CompleteResult:
		out := *r
		asked, _ := params.(*mcp.CompleteParams)
		out.Completion = mcp.CompletionResultDetails{Values: slices.DeleteFunc(append([]string{}, r.Completion.Values...), func(value string) bool {
			template, ok := completed(asked, value)
			return !ok || rs.HidesAll(template)
		})}
		return &out
	}
	return result
}

// completed puts a suggested value, and those already chosen, into a URI
// template. ok is false if the value's place cannot be told.
func completed(asked *mcp.CompleteParams, value string) (template string, ok bool) {
	var chosen map[string]string
	if asked.Context != nil {
		chosen = asked.Context.Arguments
	}
	// The caller writes the template and the chosen values, so their size is bounded here.
	var filled strings.Builder
	for rest := asked.Ref.URI; filled.Len()+len(rest) <= resource.MaxLength; {
		literal, expression, _ := strings.Cut(rest, "{")
		expression, rest, ok = strings.Cut(expression, "}")
		if !ok {
			break
		}
		name := strings.TrimPrefix(expression, "+")
		if name == asked.Argument.Name {
			return filled.String() + literal + escapePath(value) + rest, true
		}
		earlier, known := chosen[name]
		if !known || len(earlier) > resource.MaxLength {
			break
		}
		filled.WriteString(literal + escapePath(earlier))
	}
	return "", false
}

func escapePath(path string) string { return (&url.URL{Path: path}).EscapedPath() }
