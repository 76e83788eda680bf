package guard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/text"
)

// Unguarded opens single things that otherwise do not exist: resources by URI or
// by URI template, prompts by name, and custom methods. No guard can judge a custom
// method. The others still pass the guards that cover every request.
func Unguarded(names ...string) Guard {
	names = slices.Clone(names)
	declare := func(p *plan) error {
		p.unguarded = append(p.unguarded, names...)
		p.closes = p.closes || len(names) > 0
		return nil
	}
	return newGuard("Unguarded", step{scope: wholeServer, hooks: hooks{declare: declare}})
}

func (r route) isOpen() bool { return r.has(func(s *step) bool { return s.is(opens) && !s.shadow }) }

// closeUnopened hides the resources and prompts that nothing names.
func (p *plan) closeUnopened() {
	if !p.closes {
		return
	}
	if !p.resources.isOpen() {
		p.resources = slices.Insert(p.resources, 0, p.hideUnnamed("guard.Resources"))
	}
	if !p.prompts.isOpen() {
		p.prompts = slices.Insert(p.prompts, 0, p.hideUnnamed("guard.Prompts"))
	}
}

func (p *plan) hideUnnamed(opener string) *step {
	var templates uriTemplates
	var warning sync.Once
	view := func(ctx context.Context, _ string, standIn *mcp.Tool) (*mcp.Tool, error) {
		names := func(name string) bool { return name == standIn.Name || templates.leadsTo(name, standIn) }
		if slices.ContainsFunc(p.unguarded, names) {
			return standIn, nil
		}
		warning.Do(func() {
			p.settings().Logger.WarnContext(ctx, "this and others are hidden until "+opener+" or guard.Unguarded opens them", "name", clipName(standIn.Name))
		})
		return nil, nil
	}
	hiding := &step{name: core.name, hooks: hooks{view: view}}
	if len(p.unguarded) == 0 {
		hiding.traits = hidesAll
	}
	return hiding
}

// refuseMethod returns nil for a method that may pass without a guard.
func (p *plan) refuseMethod(method string) error {
	opened := !p.closes || slices.Contains(p.unguarded, method)
	if host.IsStandard(method) || opened && p.err == nil {
		return nil
	}
	p.settings().Logger.Warn("a method that guard.Unguarded does not name does not exist", "method", clipName(method))
	return &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "method not found"}
}

// findClosed names what a server offers that no client could use.
func (p *plan) findClosed(offered host.Inventory) error {
	find := func(kind, remedy string, names []string, open bool) error {
		names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(p.unguarded, name) })
		if len(names) == 0 || open || !p.closes {
			return nil
		}
		const shown = 10
		list := fmt.Sprintf("%q", names[:min(len(names), shown)])
		if len(names) > shown {
			list += fmt.Sprintf(" and %d more", len(names)-shown)
		}
		return fmt.Errorf("guard: nothing guards the %s %s; %s, or name them in guard.Unguarded", kind, text.Clip(list, 1000), remedy)
	}
	const toOpen = "open them with guard.%[1]s(), keep them closed with guard.%[1]s(guard.Allowlist(allowlist.Of()))"
	return errors.Join(
		find("resources", fmt.Sprintf(toOpen, "Resources"), offered.Resources, p.resources.isOpen()),
		find("prompts", fmt.Sprintf(toOpen, "Prompts"), offered.Prompts, p.prompts.isOpen()),
		find("custom methods", "no guard can, so remove them", offered.Methods, false),
	)
}
