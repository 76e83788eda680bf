package authz

import (
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard/policy"
	"github.com/mcpguard/mcpguard/internal/authz/resource"
	"github.com/mcpguard/mcpguard/internal/authz/scopefs"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/mcp/visible"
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

// FilterTools returns a copy of list without the tools that are hidden from the caller.
func (held *Grants) FilterTools(list *mcp.ListToolsResult) *mcp.ListToolsResult {
	out := *list
	out.Cacheable, out.Tools = host.Private, visible.Without(list.Tools, func(t *mcp.Tool) bool {
		permit, _ := held.Permit(t.Name)
		return permit == nil
	})
	return &out
}

// Filter returns a copy of result without the resources that may not be read.
func (rs Readers) Filter(params mcp.Params, result mcp.Result) mcp.Result {
	return visible.Resources{Hides: rs.Deny, HidesAll: rs.DenyAll}.Filter(params, result)
}
