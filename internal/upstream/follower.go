package upstream

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/mcp/host"
)

const (
	// A list is read at most this often, however many changes are announced.
	minReadGap = 250 * time.Millisecond
	// So many reads in a row, each with an announcement waiting, are a flood.
	floodAfter = 4
	// The tools are also read unasked, for servers that announce nothing.
	pollEvery = 30 * time.Second
	// A list that takes longer than this is not read anew for each client.
	slowRead = time.Second
)

var errListTimeout = fmt.Errorf("not finished within %v", listTimeout)

// A reason is why a list is read.
type reason int

const (
	// inDoubt: the list may have changed unannounced, or the server may be gone.
	inDoubt reason = 1 << iota
	announced
	// forClient: a request waits for it.
	forClient
)

// A reading is one pass through a list, for all who asked before it began.
type reading struct {
	reasons reason
	asked   time.Time
	done    chan struct{}
}

// A follower keeps one list of a connection current. Each list has its own, so that
// a long one holds up no other.
type follower struct {
	conn   *Conn
	kind   host.Kind
	wake   chan struct{}
	urgent chan struct{} // cuts the gap between two readings short

	mu            sync.Mutex
	next, running *reading
	// lastRead is zero until the list is read, and after a change that was not.
	lastRead time.Time
	// costly says that the last reading failed or was slow.
	costly bool
}

func newFollower(c *Conn, kind host.Kind) *follower {
	return &follower{conn: c, kind: kind, wake: make(chan struct{}, 1), urgent: make(chan struct{}, 1)}
}

func (c *Conn) listChanged(feature host.Features) {
	for kind, f := range c.followers {
		if kind.Feature == feature {
			f.ask(announced)
		}
	}
}

// probe has the tools read, which shows whether the server is still there.
func (c *Conn) probe() { c.followers[host.Tools.Kind].ask(inDoubt) }

// doubtLists follows a time in which the server could not announce changes.
func (c *Conn) doubtLists() {
	c.probe()
	for kind, f := range c.followers {
		if kind != host.Tools.Kind {
			f.forget()
		}
	}
}

func (f *follower) forget() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lastRead = time.Time{}
}

func (f *follower) ask(why reason) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.askLocked(why)
}

func (f *follower) askLocked(why reason) *reading {
	if f.next == nil {
		f.next = &reading{asked: time.Now(), done: make(chan struct{})}
	}
	f.next.reasons |= why
	signal(f.wake)
	return f.next
}

// toAwait returns the reading that makes the list no older than maxAge, or nil if it is so.
func (f *follower) toAwait(maxAge time.Duration) *reading {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.costly {
		maxAge = max(maxAge, pollEvery)
	}
	unread := f.lastRead.IsZero()
	switch {
	case f.next != nil && f.next.reasons&announced != 0:
		return f.askLocked(forClient)
	case f.running != nil && (unread || f.costly || f.running.reasons&announced != 0):
		return f.running
	case unread || time.Since(f.lastRead) > maxAge:
		signal(f.urgent)
		return f.askLocked(forClient)
	}
	return nil
}

// pendingChange returns the reading of a change that was announced, or nil.
func (f *follower) pendingChange() *reading {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, r := range []*reading{f.next, f.running} {
		if r != nil && r.reasons&announced != 0 {
			return r
		}
	}
	return nil
}

// begin returns the next reading, or nil if there is none or nobody wants the list.
func (f *follower) begin() *reading {
	wanted := f.kind == host.Tools.Kind || f.conn.hooks.Wanted(f.kind)
	f.mu.Lock()
	defer f.mu.Unlock()
	r := f.next
	f.next = nil
	if r != nil && !wanted && r.reasons&forClient == 0 {
		f.lastRead = time.Time{}
		close(r.done)
		return nil
	}
	f.running = r
	return r
}

func (f *follower) finish(r *reading, costly bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.running, f.lastRead, f.costly = nil, time.Now(), costly
	close(r.done)
}

// A listReport takes what a reading found. It returns the least wait before the next.
type listReport func(items []json.RawMessage, change Change, err error) time.Duration

// run reads the list whenever that is asked for, until the connection takes no more calls.
func (f *follower) run(report listReport) {
	ctx := f.conn.open
	for inARow := 0; ctx.Err() == nil; {
		select {
		case <-f.wake:
		case <-ctx.Done():
			return
		}
		r := f.begin()
		if r == nil {
			continue
		}
		began := time.Now()
		items, err := f.read(ctx)
		if ctx.Err() != nil {
			return
		}
		change := Change{Kind: f.kind, Announced: r.reasons&announced != 0 && inARow < floodAfter}
		change.Requested = r.reasons == forClient && time.Since(r.asked) < slowRead
		hold := report(items, change, err)
		f.finish(r, err != nil || time.Since(began) > slowRead)

		// Long lists are read less often.
		gap := min(max(minReadGap, 9*time.Since(began)), 2*time.Second)
		sleep(ctx, hold)
		select {
		case <-time.After(gap - hold):
		case <-f.urgent:
		case <-ctx.Done():
		}
		inARow++
		if f.pendingChange() == nil {
			inARow = 0
		} else if inARow == floodAfter {
			f.conn.config.Logger.Warn("the server keeps announcing list changes; they are merged", "list", f.kind.Key, "read_every", gap)
		}
	}
}

func (f *follower) read(ctx context.Context) ([]json.RawMessage, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, listTimeout, errListTimeout)
	defer cancel()
	return f.conn.list(ctx, f.kind)
}

// await waits for a reading until patience has passed since it was asked for. So a
// server that is slow holds up requests only once.
func (c *Conn) await(ctx context.Context, r *reading, patience time.Duration) {
	if r == nil {
		return
	}
	select {
	case <-r.done:
	case <-time.After(patience - time.Since(r.asked)):
	case <-c.open.Done():
	case <-ctx.Done():
	}
}

// Refresh has a list read if it is older than maxAge or has changed. The function that
// it returns waits for that.
func (c *Conn) Refresh(kind host.Kind, maxAge time.Duration) (wait func(ctx context.Context, patience time.Duration)) {
	r := c.followers[kind].toAwait(maxAge)
	return func(ctx context.Context, patience time.Duration) { c.await(ctx, r, patience) }
}

// AwaitTools waits until a change to the tools that the server has announced is read.
func (c *Conn) AwaitTools(ctx context.Context, patience time.Duration) {
	c.await(ctx, c.followers[host.Tools.Kind].pendingChange(), patience)
}
