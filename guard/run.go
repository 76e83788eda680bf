package guard

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/wire"
	"github.com/mcpguard/mcpguard/internal/text"
)

// A target is what a round guards: a tool, a resource or a prompt.
type target struct {
	// find returns the definition as registered, or nil.
	find   func(context.Context, *mcp.CallToolRequest) (*mcp.Tool, error)
	handle handler
	// findOriginal, if set, is find without the edits of earlier middleware.
	findOriginal func(context.Context, *mcp.CallToolRequest) (*mcp.Tool, error)
}

// A round is one pass of a call through one plan. A call that needs an answer
// from somebody takes several.
type round struct {
	target
	call    *Call
	plan    *plan
	route   *route
	chain   []named[action] // the route's, unless a Tool under Install adds to it
	schemas *schemaCache
	limits  Options
	// abandoned ends a call that could not get the input which its last round asked for.
	abandoned error

	registered *mcp.Tool
	inner      *guardedTool // set if the handler is one that Tool returned
}

func (pl *planner) newRound(call *Call, t target) *round {
	p := pl.current()
	route := p.routeFor(call.subject(), call.Name())
	return &round{target: t, call: call, plan: p, route: route, chain: route.chain, schemas: &pl.schemas, limits: p.options.orElse(call.options)}
}

// run is the whole of a round. Each phase runs only if all before it agreed, but
// result guards and observers see every ending.
func (r *round) run(ctx context.Context, req *mcp.CallToolRequest) Outcome {
	began := time.Now()
	unidentified := r.call.try(core, func() error { return r.identify(ctx) })
	ctx, ends, err := r.observe(ctx)
	err = cmp.Or(r.abandoned, err, unidentified)
	if err == nil {
		err = r.call.try(core, func() (err error) { ctx, err = r.view(ctx, req); return err })
	}
	if err == nil {
		err = r.call.try(core, func() (err error) { req, err = r.parse(ctx, req); return err })
	}
	var result mcp.Result
	if err == nil {
		result, err = r.proceed(ctx, req, r.chainWithInner())
	}
	outcome := r.judgeReply(ctx, r.call.outcomeOf(result, err))
	outcome.Shadowed, outcome.Duration = r.call.progress.shadowed, time.Since(began)
	for _, end := range slices.Backward(ends) {
		r.call.report(ctx, end.name, safely(func() error { end.do(outcome); return nil }))
	}
	return outcome
}

// try runs a step of a guard, and classifies its error or panic.
func (c *Call) try(by actor, step func() error) error {
	c.progress.actor = by
	if err := safely(step); err != nil {
		return c.classify(by.name, err)
	}
	return nil
}

// decide is try for a step that may be in shadow mode.
func (c *Call) decide(ctx context.Context, by actor, step func() error) error {
	err := c.try(by, step)
	if err != nil && by.shadow {
		c.noteShadowed(ctx, wouldRefuse(by.name, err))
		return nil
	}
	return err
}

func (c *Call) noteShadowed(ctx context.Context, would *Refusal) {
	c.progress.shadowed = append(c.progress.shadowed, would)
	c.report(ctx, would.Guard, would.Err)
	if c.subject() == resources && would.Err == nil {
		// Resources may have no observer, so the log must tell.
		c.options.Logger.WarnContext(ctx, "resource would be refused", "guard", would.Guard, "caller", clipName(c.Caller), "uri", text.Clip(c.Name(), 256))
	}
}

func (c *Call) report(ctx context.Context, guard string, err error) {
	if err != nil {
		c.log(ctx, slog.LevelError, "guard failed", guard, err)
	}
}

// identify names the caller, unless an enclosing Install has. The two must then agree.
func (r *round) identify(ctx context.Context) error {
	known := r.call.Caller
	if known != "" && r.plan.options.Caller == nil {
		return nil
	}
	caller, err := r.limits.identify(ctx, r.call.original)
	if known == "" {
		r.call.Caller = caller
	} else if err == nil && caller != known {
		return errors.New("the Caller functions of Tool and of the enclosing Install name different callers")
	}
	return err
}

// observe starts all observers, so that the others see one's refusal.
func (r *round) observe(ctx context.Context) (_ context.Context, ends []named[func(Outcome)], refusal error) {
	r.call.progress.observers = append(r.call.progress.observers, r.route.observers...)
	for _, observer := range r.route.observers {
		refusal = cmp.Or(refusal, r.call.try(observer.actor, func() error {
			next, end, err := observer.do(ctx, r.call)
			if next != nil {
				ctx = next
			}
			if end != nil {
				ends = append(ends, named[func(Outcome)]{observer.actor, end})
			}
			return err
		}))
	}
	return ctx, ends, refusal
}

// view finds the tool as this caller sees it.
func (r *round) view(ctx context.Context, req *mcp.CallToolRequest) (_ context.Context, err error) {
	if r.plan.err != nil {
		return ctx, r.plan.err
	}
	if r.registered, err = r.find(ctx, req); err != nil {
		return ctx, err
	}
	if r.registered == nil {
		return ctx, unknownTool(core.name, nil)
	}
	if r.inner, err = r.findInner(ctx, req); err != nil {
		return ctx, err
	}
	for _, prepare := range r.route.preparers {
		if err := r.call.decide(ctx, prepare.actor, func() (err error) { ctx, err = prepare.do(ctx, r.call.Caller); return err }); err != nil {
			return ctx, err
		}
	}
	r.call.Tool, err = r.route.applyViews(ctx, r.call.Caller, r.registered, func(would *Refusal) { r.call.noteShadowed(ctx, would) })
	return ctx, err
}

// proceed runs the steps that admit and wrap, in order, and then the handler.
func (r *round) proceed(ctx context.Context, req *mcp.CallToolRequest, chain []named[action]) (_ mcp.Result, err error) {
	for i, link := range chain {
		switch do := link.do.(type) {
		case admitFunc:
			ctx, err = r.admit(ctx, link.actor, do)
		case authorizeFunc:
			ctx, err = r.admit(ctx, link.actor, admitFunc(do))
		case wrapFunc:
			return r.wrap(ctx, req, link.actor, do, chain[i+1:])
		case previewFunc:
			return r.wrap(ctx, req, link.actor, wrapFunc(do), chain[i+1:])
		default:
			panic("guard: a step of an unknown kind is in the chain")
		}
		if err != nil {
			return nil, err
		}
	}
	return r.runHandler(ctx, req)
}

func (r *round) admit(ctx context.Context, by actor, admit admitFunc) (context.Context, error) {
	err := r.call.decide(ctx, by, func() (err error) { ctx, err = admit(ctx, r.call); return err })
	return ctx, err
}

func (r *round) wrap(ctx context.Context, req *mcp.CallToolRequest, by actor, wrap wrapFunc, rest []named[action]) (result mcp.Result, err error) {
	next := func(ctx context.Context, req *mcp.CallToolRequest) (_ mcp.Result, err error) {
		if req.Params.Name != r.registered.Name {
			return nil, errors.New("the guard changed the tool's name, which would skip the other tool's guards")
		}
		if !bytes.Equal(req.Params.Arguments, r.call.parsed.raw) {
			if req, err = r.parse(ctx, req); err != nil {
				return nil, err
			}
		}
		return r.proceed(ctx, req, rest)
	}
	err = r.call.try(by, func() (err error) {
		if result, err = wrap(ctx, r.call, req, next); err == nil && result == nil {
			err = errors.New("the guard returned neither a result nor an error")
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return result, nil
}

func (r *round) runHandler(ctx context.Context, req *mcp.CallToolRequest) (result mcp.Result, err error) {
	call := r.call
	if ctx.Err() != nil {
		return nil, call.classify(core.name, &Refusal{Code: CodeCanceled, Message: "The call was canceled or out of time before the tool started; it is safe to try again."})
	}
	if err := call.runHooks(ctx, &call.progress.beforeHandler); err != nil {
		return nil, err
	}
	if r.inner == nil {
		if err := call.runHooks(ctx, &call.progress.onStart); err != nil {
			return nil, err
		}
	}
	end := call.progress.handler.begin()
	if broken := safely(func() error { result, err = r.handle(ctx, req); return findNilPointer(err) }); broken != nil {
		result, err = nil, internalFailure(core.name, broken)
	}
	result, err = call.handlerReply(result, err)
	refusal, _ := err.(*Refusal) //nolint:errorlint // handlerReply has unwrapped it
	failed := err != nil || isError(result)
	if handedOver := end(refusal, failed, !failed && !wire.Unfinished(result)); !handedOver {
		if refusal != nil && refusal.Code == CodeUnknownTool {
			refusal.Code = CodeRefused // it is about some other tool: this one exists
		}
		// Anything left means that code around a Tool's handler did not pass on its context.
		call.report(ctx, core.name, call.runHooks(ctx, &call.progress.onStart))
	}
	return result, err
}

// runHooks takes each hook off its list once it has agreed, since a wrapper may
// call the handler again.
func (c *Call) runHooks(ctx context.Context, hooks *[]named[hook]) error {
	for ; len(*hooks) > 0; *hooks = (*hooks)[1:] {
		next := (*hooks)[0]
		if err := c.decide(ctx, next.actor, func() error { return next.do(ctx) }); err != nil {
			return err
		}
	}
	return nil
}
