package guard

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/gosdk"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/mcp/setup"
)

// An Installation is the guards of one server.
type Installation struct {
	host    host.Host
	planner planner
	watcher watcher
	// reviewed is the version of the set-up whose tool names were last compared with the server's.
	reviewed atomic.Pointer[version]
}

// Protect puts guards in front of all that a server offers: its tools, whether raw,
// typed or added later, its resources and its prompts. Resources, prompts and custom
// methods do not exist unless [Resources], [Prompts], [Authorize] or [Unguarded] opens
// them. Only guards that do nothing but observe or shadow leave everything open.
//
// Call it once, after adding the tools and any middleware that serves, edits or hides
// them. Unless [Options.FixedTools] is set, that middleware sees an extra tools/list
// for each call, which is how the guards get the tool's definition.
//
// It fails for a faulty set-up, and for what [Installation.Check] finds. The server
// then refuses all calls, so ignoring the error does not leave it unguarded.
func Protect(ctx context.Context, server *mcp.Server, guards ...Guard) (*Installation, error) {
	in, _ := Install(server, guards...) // Check returns that error too
	err := in.Check(ctx)
	if err != nil {
		refusing := *in.planner.current()
		refusing.err, refusing.lives = err, nil
		in.planner.replace(&refusing)
	}
	return in, err
}

// Install is [Protect] without the [Installation.Check], for a server that is built
// for each request. Such a server may have only some of the tools, and has no time
// to list them. Check the same guards once at start, with Protect on a server that
// has everything.
func Install(server *mcp.Server, guards ...Guard) (*Installation, error) {
	all := Chain(guards...)
	in := &Installation{host: hostOf(server, all), watcher: watcher{stop: make(chan struct{})}}
	in.planner.raisesConcerns = in.someToolRaisesConcerns
	p := in.planner.compile(all)
	in.planner.replace(p)
	if sdk, ok := in.host.(*gosdk.Host); ok {
		sdk.FixedTools = p.settings().FixedTools
	}
	if proxy, ok := in.host.(host.Proxy); ok {
		proxy.Follow(host.Rules{Owner: in.ownerOf, Shows: in.shows})
	}
	in.host.Intercept(in.handle, in.judgeOutgoing)
	return in, p.err
}

func hostOf(server *mcp.Server, guards Guard) host.Host {
	for _, s := range guards.steps() {
		if other, ok := s.part.(setup.On); ok {
			return other.Host
		}
	}
	return gosdk.New(server)
}

// Replace puts other guards in the place of all the installed ones. It first
// checks them as [Installation.Check] does, and changes nothing if that fails. A
// round that has begun ends under the old guards; a call that waits for an answer
// goes on under the new. Clients are told to list the tools again.
//
// State lives in each Guard, so pass the same value again to keep a limit's
// buckets or a pending question. [Options.FixedTools] stays as it was installed.
func (in *Installation) Replace(ctx context.Context, guards ...Guard) error {
	p := in.planner.compile(Chain(guards...))
	if err := in.check(ctx, p); err != nil {
		return err
	}
	old := in.planner.replace(p)
	if err := old.flush(); err != nil {
		p.settings().Logger.ErrorContext(ctx, "the replaced guards could not write what they held", "error", err)
	}
	in.host.Announce()
	in.watch()
	return nil
}

// Close stops the background work, which tells clients of changes to the list of
// tools, and writes the counts that [Audit] holds. The guards stay in force.
//
// Do not close a server that is built for one request. Its background work ends
// with its last session, and closing after every request would log each refused
// call of a flood.
func (in *Installation) Close() error {
	in.watcher.close()
	return in.planner.current().flush()
}

func (p *plan) flush() error {
	var errs []error
	for _, flush := range p.closers {
		errs = append(errs, flush())
	}
	return errors.Join(errs...)
}
