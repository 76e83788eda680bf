package clients

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/delivery"
	"github.com/mcpguard/mcpguard/internal/mcp/memory"
)

const (
	methodInitialize = "initialize"
	methodListen     = "subscriptions/listen"

	// cancelWait is how long a call waits for the place of one that was canceled for it.
	cancelWait = time.Second
)

// calls bounds the calls that run for clients on HTTP. Counting HTTP requests would
// not do: one can carry a batch, and in a session a call outlasts its request.
type calls struct {
	running, listening *quota

	mu sync.Mutex
	// orphans are the calls whose HTTP request has gone, so their result reaches nobody.
	orphans map[*call]bool
}

type call struct {
	caller string
	cancel context.CancelFunc
	done   chan struct{}
	ended  bool // the mutex of calls guards it
}

func newCalls() *calls {
	return &calls{
		running:   newQuota("calls in flight", maxCalls),
		listening: newQuota("open subscriptions", maxSubscriptions),
		orphans:   map[*call]bool{},
	}
}

func (cs *calls) middleware(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		// A session handles these one at a time, and a ping must show that it is alive.
		if method == methodInitialize || method == "ping" || strings.HasPrefix(method, "notifications/") {
			return next(ctx, method, req)
		}
		places := cs.running
		if method == methodListen {
			places = cs.listening
		}
		caller := memory.CallerOf(ctx, req)
		full := places.take(caller, 1)
		if full != nil && places == cs.running && cs.cancelOrphan(caller) {
			full = places.take(caller, 1)
		}
		if full != nil {
			places.report(caller, full)
			return nil, full.forSDK()
		}

		ctx, cancel := context.WithCancel(ctx)
		c := &call{caller: caller, cancel: cancel, done: make(chan struct{})}
		defer cs.end(c, places)
		reply := delivery.Of(req)
		reply.SetRunning()
		reply.AtEnd(func() { cs.orphan(c) })
		return next(ctx, method, req)
	}
}

func (cs *calls) orphan(c *call) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if !c.ended {
		cs.orphans[c] = true
	}
}

func (cs *calls) end(c *call, places *quota) {
	c.cancel()
	places.give(c.caller, 1)
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c.ended = true
	delete(cs.orphans, c)
	close(c.done)
}

// cancelOrphan reports whether it made room. A client that has crashed and come
// back is not locked out by the calls that it left hanging.
func (cs *calls) cancelOrphan(caller string) bool {
	c := cs.takeOrphan(caller)
	if c == nil {
		return false
	}
	c.cancel()
	select {
	case <-c.done:
		return true
	case <-time.After(cancelWait):
		return false
	}
}

func (cs *calls) takeOrphan(caller string) *call {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for c := range cs.orphans {
		if c.caller == caller {
			delete(cs.orphans, c)
			return c
		}
	}
	return nil
}
