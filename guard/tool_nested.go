package guard

// This file joins the round of a Tool to that of an enclosing Install. The SDK,
// and perhaps other middleware, stand between the two.

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"weak"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

// guardedTools maps the definitions that Tool returned to their guards. Both are
// weak pointers, so a server that is built for each request leaves nothing here.
var guardedTools sync.Map

// guardedNames counts those definitions by name, to spare other tools a second lookup.
var guardedNames = struct {
	sync.RWMutex
	counts map[string]int
}{counts: map[string]int{}}

func countGuardedName(name string, change int) {
	guardedNames.Lock()
	defer guardedNames.Unlock()
	if guardedNames.counts[name] += change; guardedNames.counts[name] == 0 {
		delete(guardedNames.counts, name)
	}
}

func isGuardedName(name string) bool {
	guardedNames.RLock()
	defer guardedNames.RUnlock()
	return guardedNames.counts[name] > 0
}

func (g *guardedTool) register(listed *mcp.Tool) {
	key, name := weak.Make(listed), listed.Name
	guardedTools.Store(key, weak.Make(g))
	countGuardedName(name, 1)
	runtime.AddCleanup(listed, func(key weak.Pointer[mcp.Tool]) {
		guardedTools.Delete(key)
		countGuardedName(name, -1)
	}, key)
}

// findInner returns the guards of the round's handler if Tool returned that, or nil.
func (r *round) findInner(ctx context.Context, req *mcp.CallToolRequest) (*guardedTool, error) {
	inner := guardedToolOf(r.registered)
	if inner != nil || r.findOriginal == nil || !isGuardedName(r.registered.Name) {
		return inner, nil
	}
	// Earlier middleware may have listed an edited copy of the definition.
	original, err := r.findOriginal(ctx, req)
	return guardedToolOf(original), err
}

func guardedToolOf(registered *mcp.Tool) *guardedTool {
	if g, ok := guardedTools.Load(weak.Make(registered)); ok {
		return g.(weak.Pointer[guardedTool]).Value()
	}
	return nil
}

// chainWithInner returns the round's chain. If that would show a preview before
// the guards of a Tool have authorized the call, their round starts ahead of the
// preview, pauses after their last authorization, and resumes at the handler.
func (r *round) chainWithInner() []named[action] {
	if r.inner == nil || r.route.preview == "" {
		return r.chain
	}
	inner := r.inner.newRound(r.call, r.inner.target)
	pause := 0
	for i, link := range inner.chain {
		if _, ok := link.do.(authorizeFunc); ok {
			pause = i + 1
		}
	}
	if pause == 0 && len(inner.route.views) == 0 {
		return r.chain
	}
	innerChain := inner.chain
	firstPreview := slices.IndexFunc(r.chain, func(link named[action]) bool { _, ok := link.do.(previewFunc); return ok })
	return insertWrapper(r.chain, firstPreview, func(ctx context.Context, _ *Call, req *mcp.CallToolRequest, outerRest handler) (mcp.Result, error) {
		inner.chain = insertWrapper(innerChain, pause, func(ctx context.Context, _ *Call, req *mcp.CallToolRequest, innerRest handler) (mcp.Result, error) {
			return outerRest(context.WithValue(ctx, pausedKey{r.inner, r.call}, innerRest), req)
		})
		return inner.run(ctx, req).forEnclosingRound()
	})
}

func insertWrapper(chain []named[action], i int, wrap wrapFunc) []named[action] {
	return slices.Insert(slices.Clone(chain), i, named[action]{core, wrap})
}

type pausedKey struct {
	tool *guardedTool
	call *Call
}

// resume goes on with a round that chainWithInner has paused, if there is one.
func (g *guardedTool) resume(ctx context.Context, req *mcp.CallToolRequest) (_ mcp.Result, resumed bool, _ error) {
	call := CallFrom(ctx)
	rest, ok := ctx.Value(pausedKey{g, call}).(handler)
	if !ok {
		return nil, false, nil
	}
	defer call.progress.handler.handOver()()
	result, err := toEnclosingRound(rest(ctx, req))
	return result, true, err
}

// forEnclosingRound turns an outcome back into the end of a chain, with the text
// that the result guards left.
func (o Outcome) forEnclosingRound() (mcp.Result, error) {
	switch {
	case o.Code == CodeUnknownTool:
		return nil, o.Refusal
	case o.Result == nil || !isOurs(o.Result.GetError()):
		return o.reply, o.err
	}
	message, words := firstText(o.Result), ""
	if len(o.Result.Content) > 1 {
		words = allText(&mcp.CallToolResult{Content: o.Result.Content[1:]})
	}
	if o.Failure != nil {
		failure := *o.Failure
		failure.Message, failure.words = message, words
		return nil, &failure
	}
	if o.Refusal != nil {
		refusal := *o.Refusal
		refusal.Message, refusal.words = message, words
		return nil, &refusal
	}
	return o.reply, nil
}

// toEnclosingRound sends a question outward as an error, past the SDK's own
// middleware, which would ask it from inside the enclosing chain.
func toEnclosingRound(result mcp.Result, err error) (mcp.Result, error) {
	if err == nil && wire.Unfinished(result) {
		return nil, &innerResult{result}
	}
	return result, err
}

type innerResult struct{ result mcp.Result }

func (*innerResult) Error() string { return "input required" }
