package authz

import (
	"net/url"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard/policy"
	"github.com/mcpguard/mcpguard/internal/resource"
	"github.com/mcpguard/mcpguard/internal/scopefs"
)

// A Reader is what one policy lets a caller read through the resources/* methods.
type Reader struct {
	tree  scopefs.Tree
	scope resource.Scope
}

// Reader returns what the caller may read.
func (held *Grants) Reader() *Reader {
	scope, _ := held.scope(policy.Read, func(grant) bool { return true })
	return &Reader{held.tree, scope}
}

// Files returns the files that a resource's handler may use.
func (r *Reader) Files() scopefs.FS { return r.tree.FS(r.scope) }

func (r *Reader) reads(uri string) bool {
	name, err := resource.URI(uri)
	return err == nil && r.tree.Permits(r.scope, name, resource.Itself)
}

// readsSome reports whether a URI template may expand to something readable.
func (r *Reader) readsSome(template string) bool {
	if !strings.Contains(template, "{") {
		return r.reads(template)
	}
	above, err := resource.Above(template)
	return err == nil && r.tree.JudgeText(r.scope, above) >= resource.Some
}

// Readers are all the policies that must agree.
type Readers []*Reader

// Deny reports whether any policy keeps the caller from a resource.
func (rs Readers) Deny(uri string) bool {
	return slices.ContainsFunc(rs, func(r *Reader) bool { return !r.reads(uri) })
}

// DenyAll reports whether any policy keeps the caller from all that a URI template expands to.
func (rs Readers) DenyAll(template string) bool {
	return slices.ContainsFunc(rs, func(r *Reader) bool { return !r.readsSome(template) })
}

// RequestedResources returns the URIs that a request names. ok is false for one
// that has nothing to do with resources.
func RequestedResources(method string, params mcp.Params) (uris []string, ok bool) {
	switch p := params.(type) {
	case *mcp.ReadResourceParams:
		return []string{p.URI}, true
	case *mcp.SubscribeParams:
		return []string{p.URI}, true
	case *mcp.SubscriptionsListenParams:
		if p.Notifications != nil {
			uris = p.Notifications.ResourceSubscriptions
		}
		return uris, len(uris) > 0
	case *mcp.CompleteParams:
		return nil, p.Ref != nil && p.Ref.Type == "ref/resource"
	}
	return nil, method == "resources/list" || method == "resources/templates/list"
}

// private keeps a shared cache from showing one caller's view to another.
var private = mcp.Cacheable{CacheScope: "private"}

// FilterTools returns a copy of list without the tools that are hidden from the caller.
func (held *Grants) FilterTools(list *mcp.ListToolsResult) *mcp.ListToolsResult {
	out := *list
	out.Cacheable, out.Tools = private, without(list.Tools, func(t *mcp.Tool) bool {
		permit, _ := held.Permit(t.Name)
		return permit == nil
	})
	return &out
}

// without leaves items alone, since a handler may hand out the same ones again.
func without[T any](items []*T, denied func(*T) bool) []*T {
	return slices.DeleteFunc(append([]*T{}, items...), func(item *T) bool { return item == nil || denied(item) })
}

// Filter returns a copy of result without the resources that may not be read.
func (rs Readers) Filter(params mcp.Params, result mcp.Result) mcp.Result {
	switch r := result.(type) {
	case *mcp.ListResourcesResult:
		out := *r
		out.Cacheable, out.Resources = private, without(r.Resources, func(r *mcp.Resource) bool { return rs.Deny(r.URI) })
		return &out
	case *mcp.ListResourceTemplatesResult:
		out := *r
		out.Cacheable, out.ResourceTemplates = private, without(r.ResourceTemplates, func(t *mcp.ResourceTemplate) bool { return rs.DenyAll(t.URITemplate) })
		return &out
	case *mcp.ReadResourceResult:
		out := *r
		if out.Cacheable = private; r.Contents != nil {
			// Reading a directory may return what is in it.
			out.Contents = without(r.Contents, func(c *mcp.ResourceContents) bool { return rs.Deny(c.URI) })
		}
		return &out
	case *mcp.CompleteResult:
		out := *r
		asked, _ := params.(*mcp.CompleteParams)
		out.Completion = mcp.CompletionResultDetails{Values: slices.DeleteFunc(append([]string{}, r.Completion.Values...), func(value string) bool {
			template, ok := completed(asked, value)
			return !ok || rs.DenyAll(template)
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
		if expression, rest, ok = strings.Cut(expression, "}"); !ok {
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
