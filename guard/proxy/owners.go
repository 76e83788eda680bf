package proxy

// This file decides which server a name or a URI belongs to. The answer must not
// depend on which servers are up, or one could take over while another is away.

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/text"
)

func isPrefixed(kind host.Kind) bool { return kind == host.Tools.Kind || kind == host.Prompts.Kind }

// checkPrefix fails for an item whose name begins with a longer prefix than its own server's.
func (c *catalog) checkPrefix(kind host.Kind, it *item) error {
	if !isPrefixed(kind) {
		return nil
	}
	owner := it.backend
	for _, b := range c.backends {
		if len(b.Prefix) > len(owner.Prefix) && strings.HasPrefix(it.name, b.Prefix) {
			owner = b
		}
	}
	if owner == it.backend {
		return nil
	}
	return fmt.Errorf("the %s %s of the server %q is left out, since names that begin with %q belong to the server %q: to use it, give one of the two another prefix",
		kind.Noun, text.Name(it.name), it.backend.Name, owner.Prefix, owner.Name)
}

func offeredTwice(kind host.Kind, first, second *item) error {
	problem := fmt.Sprintf("the %s %s is offered twice, by the servers %q and %q, so neither is used", kind.Noun, text.Name(first.name), first.backend.Name, second.backend.Name)
	if !isPrefixed(kind) {
		return errors.New(problem)
	}
	return fmt.Errorf("%s unless a pin names its server: each %s needs a name of its own, which a prefix can give it", problem, kind.Noun)
}

// holder returns the item that has a name, even if its server is down. Of several it
// is the one that a pin names, and otherwise none.
func (c *catalog) holder(kind host.Kind, name string) *item {
	rivals := c.byName[kind][name]
	if len(rivals) > 1 {
		owner := c.owners(kind, name)
		rivals = slices.DeleteFunc(slices.Clone(rivals), func(it *item) bool { return it.backend.Name != owner })
	}
	if len(rivals) != 1 {
		return nil
	}
	return rivals[0]
}

// resourceOwner returns the server that lists a URI or a template, or has a
// template for it, or else is the only one with resources. It never picks
// between two.
func (c *catalog) resourceOwner(uri string) (*backend, error) {
	if c.oneHasResources() {
		return c.withResources[0], nil
	}
	for _, kind := range []host.Kind{host.Resources.Kind, host.Templates.Kind} {
		switch listing := c.byName[kind][uri]; {
		case len(listing) == 1:
			return listing[0].backend, nil
		case len(listing) > 1:
			return nil, mcp.ResourceNotFoundError(uri)
		}
	}
	owners := slices.DeleteFunc(slices.Clone(c.withResources), func(b *backend) bool { return !b.hasTemplateFor(uri) })
	switch {
	case len(owners) == 1:
		return owners[0], nil
	case len(owners) == 0 && len(c.neverUp) > 0:
		return nil, c.neverUp[0].refusal(nil)
	}
	return nil, mcp.ResourceNotFoundError(uri)
}

func (b *backend) hasTemplateFor(uri string) bool {
	return slices.ContainsFunc(b.listing.Load().items[host.Templates.Kind], func(t *item) bool {
		return t.matches != nil && t.matches.MatchString(uri)
	})
}

// oneHasResources is false while a server has never answered, since it may have some too.
func (c *catalog) oneHasResources() bool { return len(c.withResources) == 1 && len(c.neverUp) == 0 }
