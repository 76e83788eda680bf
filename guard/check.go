package guard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Check compares the set-up with what the server has now, including tools that
// other middleware lists to some clients only. Call it before serving.
//
// It fails for a name in [For] that matches no tool, and for an input schema that
// would have all of its tool's calls refused or lacks an argument that a policy
// names. It only logs a name on an allowlist or in a policy that matches no tool,
// since that enables nothing. Resources, prompts and custom methods that nothing
// guards are logged too, and after [Protect] are an error.
func (in *Installation) Check(ctx context.Context) error { return in.check(ctx, in.planner.current()) }

func (in *Installation) check(ctx context.Context, p *plan) error {
	if p.err != nil {
		return p.err
	}
	offered, err := in.host.Inventory(ctx)
	if err != nil {
		return fmt.Errorf("guard: listing what the server offers: %w", err)
	}
	logger := p.settings().Logger
	errs := []error{p.reviewNames(offered.Tools)}
	for _, tool := range offered.Tools {
		route := p.routeFor(tools, tool.Name)
		if err := route.check(tool, &in.planner.schemas, true); err != nil {
			errs = append(errs, fmt.Errorf("guard: tool %q: input schema: %w", tool.Name, err))
		} else if s, _ := in.planner.schemas.of(tool); s.Uses("x-mcp-header") && len(route.views) > 0 {
			logger.Warn("over HTTP the SDK checks x-mcp-header before any guard, and its error shows that the tool exists even while it is hidden", "tool", tool.Name)
		}
	}
	if err := p.findUnguarded(offered); p.strict {
		errs = append(errs, err)
	} else if err != nil {
		logger.Warn("the server offers more than its tools, and guard.Protect would refuse to start", "error", err)
	}
	return errors.Join(errs...)
}

// check reports what the route's guards need of a tool's definition and do not
// find. A thorough check also reports what would only have calls refused.
func (r *route) check(tool *mcp.Tool, schemas *schemaCache, thorough bool) error {
	if len(r.checks) == 0 && !thorough {
		return nil
	}
	s, err := schemas.of(tool)
	var errs []error
	for _, check := range r.checks {
		switch {
		case check.do.refusesCalls && (!thorough || check.shadow):
		case err != nil:
			return err
		default:
			errs = append(errs, safely(func() error { return check.do.run(tool, s) }))
		}
	}
	if thorough {
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// toolNames are the tools that a guard refers to by name.
type toolNames struct {
	list     func() []string
	revision func() uint64 // nil if the list never changes
	required bool          // a name that matches nothing leaves a tool unguarded
	// settled holds the names that were logged, or found on any server with this
	// guard. A server that is built for each request may have only some tools.
	settled sync.Map
}

func namesTools(guard string, names *toolNames) Guard {
	return newGuard(guard, names).reaching(ownSubject)
}

// reviewNamesOnce logs likely typos for a server whose author does not call Check,
// and again after each change of the guards.
func (in *Installation) reviewNamesOnce(ctx context.Context) {
	now := in.version()
	if last := in.reviewed.Load(); last != nil && *last == now || !in.reviewed.CompareAndSwap(last, new(now)) {
		return
	}
	unsettled := func(names named[*toolNames]) bool {
		return slices.ContainsFunc(names.do.list(), func(name string) bool { _, ok := names.do.settled.Load(name); return !ok })
	}
	if !slices.ContainsFunc(now.plan.names, unsettled) {
		return
	}
	if offered, err := in.host.Inventory(ctx); err == nil && len(offered.Tools) > 0 {
		_ = now.plan.reviewNames(offered.Tools) // logged; the tool may yet be added
	}
}

// reviewNames logs each name that matches no tool, and returns those that matter.
func (p *plan) reviewNames(offered []*mcp.Tool) error {
	exact, byLowerCase := map[string]bool{}, map[string]string{}
	for _, tool := range offered {
		exact[tool.Name], byLowerCase[strings.ToLower(tool.Name)] = true, tool.Name
	}
	logger := p.settings().Logger
	var errs []error
	for _, names := range p.names {
		for _, name := range names.do.list() {
			_, settled := names.do.settled.LoadOrStore(name, true)
			if exact[name] {
				continue
			}
			hint := "likely a typo"
			if other, ok := byLowerCase[strings.ToLower(strings.TrimSpace(name))]; ok {
				hint += fmt.Sprintf(" for %q", other)
			} else if strings.ContainsAny(name, "*?") {
				hint += "; there are no wildcards"
			}
			log := logger.Warn
			if names.do.required {
				log = logger.Error
				errs = append(errs, fmt.Errorf("guard: %s names %q, but the server has no such tool: %s", names.name, name, hint))
			}
			if !settled {
				log("the server has no such tool: "+hint, "guard", names.name, "tool", name)
			}
		}
	}
	return errors.Join(errs...)
}

// checkNamesOnly fails if the guards of one handler are meant for another tool.
func (p *plan) checkNamesOnly(tool string) error {
	for _, names := range p.names {
		if names.do.required && !slices.Contains(names.do.list(), tool) {
			return fmt.Errorf("%s names another tool, %q", names.name, names.do.list()[0])
		}
	}
	return nil
}
