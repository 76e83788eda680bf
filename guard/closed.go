package guard

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/yosida95/uritemplate/v3"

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
		p.resources = slices.Insert(p.resources, 0, p.hideUnnamed("guard.Resources", p.namesResource()))
	}
	if !p.prompts.isOpen() {
		named := func(prompt *mcp.Tool) bool { return slices.Contains(p.unguarded, prompt.Name) }
		p.prompts = slices.Insert(p.prompts, 0, p.hideUnnamed("guard.Prompts", named))
	}
}

func (p *plan) hideUnnamed(opener string, named func(*mcp.Tool) bool) *step {
	var warning sync.Once
	view := func(ctx context.Context, _ string, standIn *mcp.Tool) (*mcp.Tool, error) {
		if named(standIn) {
			return standIn, nil
		}
		warning.Do(func() {
			p.settings().Logger.WarnContext(ctx, "what neither "+opener+" nor guard.Unguarded opens does not exist")
		})
		return nil, nil
	}
	return &step{name: core.name, hooks: hooks{view: view}}
}

var templateExpression = regexp.MustCompile(`\{[^{}]*\}`)

// namesResource returns a test of whether Unguarded names a resource, or a template that leads to it.
func (p *plan) namesResource() func(*mcp.Tool) bool {
	var templates []*regexp.Regexp
	for _, name := range p.unguarded {
		if template, err := uritemplate.New(name); err == nil && len(template.Varnames()) > 0 {
			templates = append(templates, template.Regexp())
		}
	}
	return func(standIn *mcp.Tool) bool {
		uri := standIn.Name
		if isTemplate(standIn) {
			uri = templateExpression.ReplaceAllString(uri, "x") // a completion fills in one part at a time
		}
		matches := func(template *regexp.Regexp) bool { return template.MatchString(uri) }
		return slices.Contains(p.unguarded, standIn.Name) || slices.ContainsFunc(templates, matches)
	}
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
		return fmt.Errorf("guard: nothing guards the %s %s; %s name them in guard.Unguarded", kind, text.Clip(fmt.Sprintf("%q", names), 1000), remedy)
	}
	return errors.Join(
		find("resources", "open them with guard.Resources, which may hold an Allowlist, or", offered.Resources, p.resources.isOpen()),
		find("prompts", "open them with guard.Prompts, which may hold an Allowlist, or", offered.Prompts, p.prompts.isOpen()),
		find("custom methods", "no guard can, so remove them or", offered.Methods, false),
	)
}
