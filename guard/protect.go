package guard

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/yosida95/uritemplate/v3"

	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/text"
)

const protectName = "Protect"

// Protect is [Install] and [Installation.Check] in one call, and stricter: it
// fails while the server has a resource, a prompt or a custom method that is
// neither guarded nor named in [Unguarded]. Any guard in [Resources], or an
// [Authorize], counts as guarding the resources, and any in [Prompts] the prompts.
// What is added later and is neither guarded nor named is refused.
//
// Call it after adding the tools and any other receiving middleware. After an
// error the server refuses all calls.
func Protect(ctx context.Context, server *mcp.Server, guards ...Guard) (*Installation, error) {
	p := compile(Chain(guards...), true)
	return protect(ctx, sdkHost(server, p), p)
}

// ProtectOn is [Protect] for this module's other hosts, guard/proxy and guard/mcpgo.
func ProtectOn(ctx context.Context, h host.Host, guards ...Guard) (*Installation, error) {
	return protect(ctx, h, compile(Chain(guards...), true))
}

func protect(ctx context.Context, h host.Host, p *plan) (*Installation, error) {
	in := install(h, p)
	err := in.check(ctx, p)
	if err != nil {
		refusing := *p
		refusing.err, refusing.lives = err, nil
		in.planner.replace(&refusing)
	}
	return in, err
}

// Unguarded tells [Protect] and [Installation.Check] that these are meant to be
// served without a guard: resources by URI or by URI template, prompts by name,
// and custom methods.
func Unguarded(names ...string) Guard { return newGuard("Unguarded", waiver(slices.Clone(names))) }

// findUnguarded names what a server offers past the guards.
func (p *plan) findUnguarded(offered host.Inventory) error {
	var errs []error
	find := func(kind, remedy string, names []string, covered bool) {
		names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(p.waived, name) })
		if len(names) > 0 && !covered {
			errs = append(errs, fmt.Errorf("guard: nothing guards the %s %s; %sname them in guard.Unguarded", kind, text.Clip(fmt.Sprintf("%q", names), 1000), remedy))
		}
	}
	find("resources", "list guards in guard.Resources, or ", offered.Resources, p.resources.guarded)
	find("prompts", "list guards in guard.Prompts, or ", offered.Prompts, p.prompts.guarded)
	find("custom methods", "no guard can, so remove them or ", offered.Methods, false)
	return errors.Join(errs...)
}

// closeUnguarded has a strict plan refuse the resources and prompts that are added later.
func (p *plan) closeUnguarded() {
	var templates []*regexp.Regexp
	for _, name := range p.waived {
		if template, err := uritemplate.New(name); err == nil && len(template.Varnames()) > 0 {
			templates = append(templates, template.Regexp())
		}
	}
	admitWaived := admitFunc(func(ctx context.Context, call *Call) (context.Context, error) {
		name := call.Name()
		if slices.Contains(p.waived, name) || slices.ContainsFunc(templates, func(t *regexp.Regexp) bool { return t.MatchString(name) }) {
			return ctx, nil
		}
		return ctx, unknownTool(protectName, errors.New("it is neither guarded nor named in guard.Unguarded"))
	})
	for _, r := range []*route{p.resources, p.prompts} {
		if !r.guarded {
			r.chain = []named[action]{{actor{name: protectName}, admitWaived}}
		}
	}
}

// refuseMethod returns nil for a method that may pass without a guard.
func (p *plan) refuseMethod(method string) error {
	if !p.strict || host.IsStandard(method) || p.err == nil && slices.Contains(p.waived, method) {
		return nil
	}
	p.settings().Logger.Error("request refused: its method is not named in guard.Unguarded", "method", clipName(method))
	return &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "method not found"}
}
