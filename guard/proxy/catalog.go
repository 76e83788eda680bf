package proxy

import (
	"fmt"
	"maps"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/text"
	"github.com/mcpguard/mcpguard/internal/upstream"
)

// A catalog is all the servers' listings as one. It never changes.
type catalog struct {
	Definitions
	tools     index[mcp.Tool]
	prompts   index[mcp.Prompt]
	resources index[mcp.Resource]
	templates index[mcp.ResourceTemplate]
	// withResources is the servers that have any, listed or not.
	withResources []*backend
}

// An index holds items by name. A name that is used twice holds nil.
type index[T any] map[string]*item[T]

func (ix index[T]) add(c *catalog, kind string, items []*item[T]) {
	for _, it := range items {
		switch first, taken := ix[it.name]; {
		case it.problem != nil:
			c.LeftOut = append(c.LeftOut, it.problem)
		case !taken:
			ix[it.name] = it
		case first != nil:
			ix[it.name] = nil
			problem := fmt.Errorf("the %s %s is offered twice, by the servers %q and %q, so neither is used", kind, text.Name(it.name), first.backend.Name, it.backend.Name)
			if kind == "tool" {
				problem = fmt.Errorf("%w: %w", problem, ErrToolTwice)
			}
			c.LeftOut = append(c.LeftOut, problem)
		}
	}
}

// find returns an item whose server is up, or nil.
func (ix index[T]) find(name string) *item[T] {
	if it := ix[name]; it != nil && it.backend.listing.Load().conn != nil {
		return it
	}
	return nil
}

func (ix index[T]) definitions() []*T {
	found := []*T{}
	for _, name := range slices.Sorted(maps.Keys(ix)) {
		if it := ix.find(name); it != nil {
			found = append(found, it.definition)
		}
	}
	return found
}

func newCatalog(backends []*backend) *catalog {
	c := &catalog{tools: index[mcp.Tool]{}, prompts: index[mcp.Prompt]{}, resources: index[mcp.Resource]{}, templates: index[mcp.ResourceTemplate]{}}
	for _, b := range backends {
		l := b.listing.Load()
		if l == nil {
			continue
		}
		c.tools.add(c, "tool", l.tools)
		c.prompts.add(c, "prompt", l.prompts)
		c.resources.add(c, "resource", l.resources)
		c.templates.add(c, "resource template", l.templates)
		if l.hasResources {
			c.withResources = append(c.withResources, b)
		}
		switch {
		case l.instructions == "":
		case len(backends) == 1:
			c.Instructions = append(c.Instructions, l.instructions)
		default:
			c.Instructions = append(c.Instructions, fmt.Sprintf("From the server %q:\n%s", b.Name, l.instructions))
		}
	}
	c.Tools, c.Prompts, c.Resources, c.Templates = c.tools.definitions(), c.prompts.definitions(), c.resources.definitions(), c.templates.definitions()
	return c
}

// resourceOwner returns the server that lists a URI or a template, or has a
// template for it, or else is the only one with resources. It never picks
// between two.
func (c *catalog) resourceOwner(uri string) *backend {
	if it, listed := c.resources[uri]; listed {
		return it.owner()
	}
	if it, listed := c.templates[uri]; listed {
		return it.owner()
	}
	owners := c.withResources
	if len(owners) > 1 {
		owners = slices.DeleteFunc(slices.Clone(owners), func(b *backend) bool {
			return !slices.ContainsFunc(b.listing.Load().templates, func(t *item[mcp.ResourceTemplate]) bool {
				return t.matches != nil && t.matches.MatchString(uri)
			})
		})
	}
	if len(owners) != 1 {
		return nil
	}
	return owners[0]
}

func (it *item[T]) owner() *backend {
	if it == nil {
		return nil
	}
	return it.backend
}

// maxLoggedProblems bounds the log lines of one change to the lists.
const maxLoggedProblems = 20

// refresh takes in a server's new lists, and tells clients of those that differ or were announced.
func (p *Proxy) refresh(b *backend, announced upstream.Lists) {
	b.updateListing()
	p.rebuilding.Lock()
	defer p.rebuilding.Unlock()
	now := newCatalog(p.backends)
	before := p.catalog.Swap(now)

	logged := map[string]bool{}
	for _, problem := range before.LeftOut {
		logged[problem.Error()] = true
	}
	fresh := slices.DeleteFunc(slices.Clone(now.LeftOut), func(problem error) bool { return logged[problem.Error()] })
	for _, problem := range fresh[:min(len(fresh), maxLoggedProblems)] {
		p.options.Logger.Error(problem.Error())
	}

	select {
	case <-p.started:
	default:
		return // no client has seen a list yet
	}
	if announced&upstream.Tools != 0 || !slices.Equal(before.Tools, now.Tools) {
		p.front.announceTools()
	}
	if announced&upstream.Prompts != 0 || !slices.Equal(before.Prompts, now.Prompts) {
		p.front.announcePrompts()
	}
	if announced&upstream.Resources != 0 || !slices.Equal(before.Resources, now.Resources) || !slices.Equal(before.Templates, now.Templates) {
		p.front.announceResources()
	}
}
