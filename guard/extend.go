package guard

import (
	"context"
	"errors"
	"maps"
	"weak"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/json/schema"
	"github.com/mcpguard/mcpguard/internal/mcp/trail"
)

const nilFunction = "the function is nil"

var errLostContext = errors.New("a guard did not pass on its context")

// Admit makes a guard that decides whether a call may run. Return a [*Refusal]
// to tell the model why not; any other error refuses too, but is logged and not
// sent. Since it only decides, it can run inside [UnsafeShadow]. It must be
// listed before [RequireConfirm], so that no preview shows what it would refuse.
func Admit(name string, decide func(context.Context, *Call) error) Guard {
	if decide == nil {
		return misconfigured(name, nilFunction)
	}
	return newGuard(name, authorizeFunc(func(ctx context.Context, call *Call) (context.Context, error) {
		return ctx, decide(ctx, call)
	}))
}

// Results makes a guard that sees, and may edit, all that a call sends back: its
// result or error, a refusal, the tool's own questions, and under [Install] its
// progress and log notifications. It does not see other guards' questions, nor
// the error of a tool that does not exist for this caller.
//
// Result guards run after all wrappers, in the order written. An error withholds
// the reply. A notification that was sent without a call's context comes with a
// Call that has only Method set, and reaches only the guards that apply to all tools.
func Results(name string, judge func(context.Context, *Call, *Reply) error) Guard {
	if judge == nil {
		return misconfigured(name, nilFunction)
	}
	return newGuard(name, resultFunc(judge))
}

// Func makes a wrapper of your own. wrap is called once, and its handler must
// pass on the context it is given, or one derived from it. Return a [*Refusal]
// to tell the model why a call is refused, or a [*Failure] once next has run.
// Any other error ends the call too, but is logged and not sent.
func Func(name string, wrap func(next mcp.ToolHandler) mcp.ToolHandler) Guard {
	if wrap == nil {
		return misconfigured(name, nilFunction)
	}
	// What comes next differs by tool and server, so it travels in the context.
	key := &nextKey{name}
	wrapper := wrap(func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		next, ok := ctx.Value(key).(handler)
		if !ok {
			return nil, errLostContext
		}
		result, err := next(ctx, req)
		toolResult, _ := result.(*mcp.CallToolResult)
		return toolResult, err
	})
	return newGuard(name, wrapFunc(func(ctx context.Context, _ *Call, req *mcp.CallToolRequest, next handler) (mcp.Result, error) {
		return asResult(wrapper(context.WithValue(ctx, key, next), req))
	})).reaching(toolsOnly)
}

type nextKey struct{ guard string }

// View makes a guard that decides how a caller sees a tool, in tools/list and
// tools/call alike. view returns the tool, an edited copy of it, or nil to hide
// it. An error hides it too, and is logged.
func View(name string, view func(ctx context.Context, caller string, tool *mcp.Tool) (*mcp.Tool, error)) Guard {
	if view == nil {
		return misconfigured(name, nilFunction)
	}
	return newGuard(name, viewFunc(view))
}

// Observe makes a guard that sees every call and how it ended, wherever it is
// listed. begin runs before all other guards and may refuse with an error; end,
// which may be nil, runs after them. A call that needs an answer from a person
// is observed once for each round.
func Observe(name string, begin func(ctx context.Context, call *Call) (_ context.Context, end func(Outcome), _ error)) Guard {
	if begin == nil {
		return misconfigured(name, nilFunction)
	}
	return newGuard(name, observeFunc(begin))
}

// CheckTools makes a guard that needs something of a tool's definition, such as
// an argument. An error from check fails [Installation.Check], and refuses that
// tool's calls. check runs once for a definition, not for each call.
func CheckTools(name string, check func(*mcp.Tool) error) Guard {
	if check == nil {
		return misconfigured(name, nilFunction)
	}
	var checked cache[toolKey, struct{}]
	return newGuard(name,
		toolCheck{run: func(tool *mcp.Tool, _ *schema.Schema) error { return check(tool) }},
		admitFunc(func(ctx context.Context, call *Call) (context.Context, error) {
			tool := call.Tool
			_, err := checked.get(weak.Make(tool), func() (struct{}, error) { return struct{}{}, check(tool) })
			return ctx, err
		}),
	).reaching(ownSubject)
}

// Instructions makes a guard that edits the text which a server gives each client
// when it connects. edit returns "" to withhold it.
func Instructions(name string, edit func(ctx context.Context, instructions string) string) Guard {
	if edit == nil {
		return misconfigured(name, nilFunction)
	}
	return newGuard(name, instructionsFunc(edit))
}

// Note adds a fact to the running call's audit record, in place of an earlier one
// of that name. The value is logged as it is, so keep secrets out of it.
func Note(ctx context.Context, name, value string) {
	trail.Note(ctx, func(f *trail.Facts) {
		notes := map[string]string{}
		maps.Copy(notes, f.Notes)
		notes[name], f.Notes = value, notes
	})
}
