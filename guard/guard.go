package guard

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/authz"
	"github.com/mcpguard/mcpguard/internal/schema"
)

// A Guard is one protection, or several joined by [Chain] or [For]. Its state,
// such as a rate limit's buckets, lives in the value: give the same Guard to
// every server that should share it. The zero Guard is a set-up error.
type Guard struct{ parts []part }

// A part is what one guard does in each phase. Unused phases are nil.
type part struct {
	name   string
	tool   string // the only tool it applies to; "" for all
	err    error  // what is wrong with its set-up
	shadow bool   // its refusals are recorded, not enforced

	options     *Options
	bigIntegers bool

	observe func(context.Context, *Call) (context.Context, func(Outcome), error)
	// prepare runs once for each request, before view, admit and readable.
	prepare func(ctx context.Context, req mcp.Request, caller string) context.Context
	view    func(ctx context.Context, caller string, tool *mcp.Tool) (*mcp.Tool, error)
	// admit is a wrapper that only decides, and so can run in shadow mode.
	admit func(context.Context, *Call) (context.Context, error)
	// shadowAdmit, if set, takes the place of admit inside UnsafeShadow.
	shadowAdmit func(context.Context, *Call) (context.Context, error)
	wrap        func(ctx context.Context, call *Call, req *mcp.CallToolRequest, next mcp.ToolHandler) (*mcp.CallToolResult, error)
	// readable says what the resources/* methods may show.
	readable func(ctx context.Context, shadow bool) (context.Context, *authz.Reader, error)
	// fits says at set-up what a tool's schema lacks for this guard.
	fits func(tool string, s *schema.Schema) error

	// vets marks validation and authorization, which must precede any preview.
	vets      bool
	validates bool
	confirm   *confirmation
	names     *toolNames
	// flush writes what the guard holds back, when its Installation is closed.
	flush func() error
}

func (p *part) appliesTo(tool string) bool { return p.tool == "" || p.tool == tool }

func newGuard(p part) Guard { return Guard{[]part{p}} }

// misconfigured returns a guard that fails the set-up with the given cause.
func misconfigured(name, cause string) Guard {
	return newGuard(part{name: name, err: errors.New(cause)})
}

// Func makes a wrapper of your own. wrap is called once, and its handler must
// pass on the context it is given, or one derived from it. Return a [*Refusal]
// to tell the model why a call is refused, or a [*Failure] once next has run.
// Any other error ends the call too, but is logged and not sent.
func Func(name string, wrap func(next mcp.ToolHandler) mcp.ToolHandler) Guard {
	if wrap == nil {
		return misconfigured(name, "the function is nil")
	}
	// What comes next differs by tool and server, so it travels in the context.
	key := &nextKey{name}
	handler := wrap(func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		next, ok := ctx.Value(key).(mcp.ToolHandler)
		if !ok {
			return nil, errors.New("the guard did not pass on its context")
		}
		return next(ctx, req)
	})
	return newGuard(part{name: name, wrap: func(ctx context.Context, _ *Call, req *mcp.CallToolRequest, next mcp.ToolHandler) (*mcp.CallToolResult, error) {
		return handler(context.WithValue(ctx, key, next), req)
	}})
}

type nextKey struct{ guard string }

// View makes a guard that decides how a caller sees a tool, in tools/list and
// tools/call alike. view returns the tool, an edited copy of it, or nil to hide
// it. An error hides it too, and is logged.
func View(name string, view func(ctx context.Context, caller string, tool *mcp.Tool) (*mcp.Tool, error)) Guard {
	if view == nil {
		return misconfigured(name, "the function is nil")
	}
	return newGuard(part{name: name, view: view})
}

// Observe makes a guard that sees every call and how it ended, wherever it is
// listed. begin runs before all other guards and may refuse with an error; end,
// which may be nil, runs after them. A call that needs an answer from a person
// is observed once for each round.
func Observe(name string, begin func(ctx context.Context, call *Call) (_ context.Context, end func(Outcome), _ error)) Guard {
	if begin == nil {
		return misconfigured(name, "the function is nil")
	}
	return newGuard(part{name: name, observe: begin})
}

// Chain joins guards into one, in order.
func Chain(guards ...Guard) Guard {
	parts := []part{}
	for _, g := range guards {
		if g.parts == nil {
			g = misconfigured("Guard", "the zero value guards nothing")
		}
		parts = append(parts, g.parts...)
	}
	return Guard{parts}
}

// For applies guards to one tool only. A name that matches no tool leaves the
// intended one unguarded, so it is logged and fails [Installation.Check].
func For(tool string, guards ...Guard) Guard {
	if tool == "" {
		return misconfigured("For", "the tool name is empty")
	}
	g := Chain(guards...)
	for i := range g.parts {
		switch p := &g.parts[i]; {
		case p.options != nil:
			p.err = errors.New("it applies to all tools, so it cannot stand inside For")
		case p.tool != "" && p.tool != tool:
			p.err = fmt.Errorf("For(%q) inside For(%q) applies to no tool", p.tool, tool)
		default:
			p.tool = tool
		}
	}
	names := &toolNames{required: true, list: func() []string { return []string{tool} }}
	g.parts = append(g.parts, part{name: "For", tool: tool, names: names})
	return g
}

// UnsafeShadow runs policy guards without enforcing them, to try a policy on
// live traffic. The call goes through, hidden tools stay listed, and what would
// have been refused reaches observers as [Outcome.Shadowed]. It takes
// [Allowlist], [Authorize], [RateLimit], [ValidateInput] and [View]; any other
// guard is a set-up error, so it never prompts a person.
func UnsafeShadow(guards ...Guard) Guard {
	g := Chain(guards...)
	for i := range g.parts {
		p := &g.parts[i]
		p.shadow = true
		if p.shadowAdmit != nil {
			p.admit = p.shadowAdmit
		}
		if p.err == nil && p.view == nil && p.admit == nil && p.names == nil {
			p.err = errors.New("only a policy guard can run inside UnsafeShadow")
		}
	}
	return g
}

// setupError reports everything that is wrong with a list of parts.
func setupError(parts []part) error {
	var errs []error
	configured := false
	for i, p := range parts {
		if p.err != nil {
			errs = append(errs, fmt.Errorf("guard: %s: %w", p.name, p.err))
		}
		if p.options != nil && configured {
			errs = append(errs, errors.New("guard: Configure is given twice"))
		}
		configured = configured || p.options != nil
		if p.confirm == nil {
			continue
		}
		later := parts[i+1:]
		if j := slices.IndexFunc(later, func(q part) bool { return q.vets && (p.tool == "" || q.appliesTo(p.tool)) }); j >= 0 {
			errs = append(errs, fmt.Errorf("guard: list %s before %s, or the preview would run on an unchecked call", later[j].name, p.name))
		}
	}
	return errors.Join(errs...)
}
