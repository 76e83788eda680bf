package guardtest

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
)

// An offering is what a server has beside its tools: resources, or prompts.
type offering struct {
	guard  string
	access *Access
	// list gives what is listed, by name, with the arguments that it requires.
	list func(*Client) map[string]map[string]string
	get  func(ctx context.Context, c *Client, name string, arguments map[string]string) (mcp.Result, error)
}

func resources(access *Access) offering {
	list := func(c *Client) map[string]map[string]string {
		listed := map[string]map[string]string{}
		if c.Session.InitializeResult().Capabilities.Resources == nil {
			return listed
		}
		for _, resource := range collect(c, c.Session.Resources(c.tb.Context(), nil)) {
			listed[resource.URI] = nil
		}
		for _, template := range collect(c, c.Session.ResourceTemplates(c.tb.Context(), nil)) {
			listed[template.URITemplate] = nil
		}
		return listed
	}
	return offering{resourcesGuard, access, list, func(ctx context.Context, c *Client, uri string, _ map[string]string) (mcp.Result, error) {
		return c.Session.ReadResource(ctx, &mcp.ReadResourceParams{Meta: c.meta(), URI: uri})
	}}
}

func prompts(access *Access) offering {
	list := func(c *Client) map[string]map[string]string {
		listed := map[string]map[string]string{}
		if c.Session.InitializeResult().Capabilities.Prompts == nil {
			return listed
		}
		for _, prompt := range collect(c, c.Session.Prompts(c.tb.Context(), nil)) {
			listed[prompt.Name] = map[string]string{}
			for _, argument := range prompt.Arguments {
				if argument.Required {
					listed[prompt.Name][argument.Name] = "guardtest"
				}
			}
		}
		return listed
	}
	return offering{promptsGuard, access, list, func(ctx context.Context, c *Client, name string, arguments map[string]string) (mcp.Result, error) {
		return c.Session.GetPrompt(ctx, &mcp.GetPromptParams{Meta: c.meta(), Name: name, Arguments: arguments})
	}}
}

func collect[T any](c *Client, pages iter.Seq2[T, error]) (all []T) {
	for item, err := range pages {
		if err != nil {
			c.tb.Fatalf("guardtest: listing resources and prompts: %v", err)
		}
		all = append(all, item)
	}
	return all
}

// names gives all that is listed or declared.
func (o offering) names(listed map[string]map[string]string) []string {
	names := slices.Collect(maps.Keys(listed))
	if o.access != nil {
		names = slices.Concat(names, o.access.Open, o.access.Hidden)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (o offering) probes(b *bench, listed map[string]map[string]string) (probes []probe) {
	arguments, isListed := listed[b.name]
	fetch := func(b *bench) reply { return o.fetch(b, arguments) }
	switch {
	case o.access == nil:
	case slices.Contains(o.access.Open, b.name) && slices.Contains(o.access.Hidden, b.name):
		b.t.Fatalf("guardtest: %q is in both Open and Hidden", b.name)
	case !slices.Contains(o.access.Open, b.name):
		probes = append(probes, probe{o.guard, "not declared open", func(b *bench) string {
			if isListed {
				return "it is listed"
			}
			if fetch(b).err == nil {
				return "it is not listed, but can be read"
			}
			return ""
		}})
	case !isListed:
		probes = append(probes, probe{o.guard, "declared open", func(b *bench) string {
			r := fetch(b)
			if r.err != nil && !b.limited {
				b.t.Fatalf("guardtest: %q is declared open, but is not listed and cannot be read: %v", b.name, r.err)
			}
			return ""
		}})
	}
	isTemplate := strings.Contains(b.name, "{")
	if b.plants && !isTemplate {
		probes = append(probes, secretProbe(fetch))
	}
	return probes
}

// fetch reads the resource or gets the prompt. As with a tool, a refusal by the
// rate limit or a guard that fails is no answer.
func (o offering) fetch(b *bench, arguments map[string]string) (r reply) {
	ctx, cancel := context.WithTimeout(b.t.Context(), callTimeout)
	defer cancel()
	r.fetched, r.err = o.get(ctx, b.client(canAsk), b.name, arguments)
	code := r.codeInError()
	if code == guard.CodeRateLimited && b.used {
		b.limited = true
	} else if code == guard.CodeRateLimited || code == guard.CodeGuardError || ctx.Err() != nil {
		b.t.Fatalf("guardtest: cannot test %q: %v", b.name, r.err)
	}
	return r
}
