package proxy

import (
	"errors"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/upstream"
)

// listingPrompt returns a server that is up, and lists the prompt "a" so many times.
func listingPrompt(name string, times int) *backend {
	b := &backend{Upstream: Upstream{Name: name}}
	var items []*item
	for range times {
		items = append(items, &item{backend: b, name: "a", definition: &mcp.Prompt{Name: "a"}})
	}
	b.listing.Store(&listing{conn: &upstream.Conn{}, items: map[host.Kind][]*item{host.Prompts.Kind: items}})
	return b
}

func ownedBy(server string) host.Owners { return func(host.Kind, string) string { return server } }

func TestRepeatingANameRulesOutOnlyThatServer(t *testing.T) {
	backends := []*backend{listingPrompt("noisy", 1000), listingPrompt("owner", 1)}
	c := newCatalog(backends, ownedBy("owner"))
	if offered := c.offered(host.Prompts.Kind); len(offered) != 1 || offered[0].backend.Name != "owner" {
		t.Errorf("offered %v", offered)
	}
	if kept := len(c.byName[host.Prompts.Kind]["a"]); kept != 3 {
		t.Errorf("each lookup goes through %d items", kept)
	}
	if it := newCatalog(backends, ownedBy("noisy")).holder(host.Prompts.Kind, "a"); it != nil {
		t.Error("one of a server's own twins was picked")
	}
}

func TestAPromptThatMovedAfterItWasJudgedIsRefused(t *testing.T) {
	before := newCatalog([]*backend{listingPrompt("owner", 1)}, ownedBy(""))
	after := newCatalog([]*backend{listingPrompt("other", 1)}, ownedBy(""))
	judged := before.holder(host.Prompts.Kind, "a")
	if _, err := new(route).toPrompt(before, "a", judged); err != nil {
		t.Error(err)
	}
	_, err := new(route).toPrompt(after, "a", judged)
	if _, refused := errors.AsType[*guard.Refusal](err); !refused {
		t.Errorf("got %v", err)
	}
}

func TestAServerThatHadResourcesStillCounts(t *testing.T) {
	b := &backend{}
	b.takeOffer(&upstream.Offer{HasResources: true}, host.Tools.Kind)
	b.takeOffer(&upstream.Offer{}, host.Tools.Kind)
	other := &backend{}
	other.takeOffer(&upstream.Offer{HasResources: true}, host.Tools.Kind)
	if owner, err := newCatalog([]*backend{b, other}, ownedBy("")).resourceOwner("repo://plans"); err == nil {
		t.Errorf("the URI went to %v", owner)
	}
}
