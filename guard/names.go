package guard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/host"
)

// toolNames are the tools that a guard refers to by name.
type toolNames struct {
	guard    string
	list     func() []string
	revision func() uint64 // nil if the list never changes
	required bool          // a name that matches nothing leaves a tool unguarded
	// settled holds the names that were logged, or found on any server with this
	// guard. A server that is built for each request may have only some tools.
	settled sync.Map
}

func namesTools(guard string, names *toolNames) Guard {
	names.guard = guard
	declare := func(p *plan) error {
		p.names = append(p.names, names)
		return nil
	}
	return newGuard(guard, step{scope: partFor(tools), traits: keptInShadow, hooks: hooks{declare: declare}})
}

func (n *toolNames) unsettled() bool {
	return slices.ContainsFunc(n.list(), func(name string) bool {
		_, settled := n.settled.Load(name)
		return !settled
	})
}

// reviewNamesOnce logs likely typos for a server whose author does not call Check,
// and again after each change of the guards.
func (in *Installation) reviewNamesOnce(ctx context.Context) {
	now, last := in.version(), in.reviewed.Load()
	if last != nil && *last == now {
		return
	}
	isFirst := in.reviewed.CompareAndSwap(last, new(now))
	if !isFirst || !slices.ContainsFunc(now.plan.names, (*toolNames).unsettled) {
		return
	}
	if offered := in.toolsAtHand(ctx); len(offered) > 0 {
		_ = now.plan.reviewNames(offered) // logged; the tool may yet be added
	}
}

// toolsAtHand returns none if they cannot be had now.
func (in *Installation) toolsAtHand(ctx context.Context) []*mcp.Tool {
	if proxy, ok := in.host.(host.Proxy); ok {
		return proxy.Tools()
	}
	offered, err := in.host.Inventory(ctx)
	if err != nil {
		return nil
	}
	return offered.Tools
}

// reviewNames logs each name that matches no tool, and returns those that matter.
func (p *plan) reviewNames(offered []*mcp.Tool) error {
	exact, byLowerCase := map[string]bool{}, map[string]string{}
	for _, tool := range offered {
		exact[tool.Name] = true
		byLowerCase[strings.ToLower(tool.Name)] = tool.Name
	}
	logger := p.settings().Logger
	var errs []error
	for _, names := range p.names {
		for _, name := range names.list() {
			_, settled := names.settled.LoadOrStore(name, true)
			if exact[name] {
				continue
			}
			hint := typoHint(name, byLowerCase)
			log := logger.Warn
			if names.required {
				log = logger.Error
				errs = append(errs, fmt.Errorf("guard: %s names %q, but the server has no such tool: %s", names.guard, name, hint))
			}
			if !settled {
				log("the server has no such tool: "+hint, "guard", names.guard, "tool", name)
			}
		}
	}
	return errors.Join(errs...)
}

func typoHint(name string, byLowerCase map[string]string) string {
	if other, ok := byLowerCase[strings.ToLower(strings.TrimSpace(name))]; ok {
		return fmt.Sprintf("likely a typo for %q", other)
	}
	if strings.ContainsAny(name, "*?") {
		return "likely a typo; there are no wildcards"
	}
	return "likely a typo"
}

// checkNamesOnly fails if the guards of one handler are meant for another tool.
func (p *plan) checkNamesOnly(tool string) error {
	for _, names := range p.names {
		if names.required && !slices.Contains(names.list(), tool) {
			return fmt.Errorf("%s names another tool, %q", names.guard, names.list()[0])
		}
	}
	return nil
}
