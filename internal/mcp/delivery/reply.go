// Package delivery follows a reply until its bytes are written.
//
// The SDK does not say when that is. A request's context ends earlier if the
// client cancels, or if a middleware has derived it. So the transport opens a
// [Reply] for each request, and a handler finds it with [Of].
package delivery

import (
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// SmallBytes is the size up to which a result holds no place.
const SmallBytes = 64 << 10

// ticketHeader leads from an HTTP request to its reply. The context cannot: in a
// session a handler gets that of initialize.
const ticketHeader = "Mcpguard-Reply-Ticket"

var (
	// replies has the open ones, by their ticket or their request's *mcp.RequestExtra.
	replies sync.Map
	// holding has as keys those that have held a place. Each result that waits looks
	// at them again and again, so it must not have to go through all replies.
	holding    sync.Map
	lastTicket atomic.Uint64
)

// A Reply is the answer to one request, from the request's arrival until the
// answer is written or the client has gone.
type Reply struct {
	key any
	out *Writer
	// running is set once a handler works on the request.
	running atomic.Bool

	mu    sync.Mutex
	ended bool
	atEnd []func()
	// places holds the release of each large result that is on its way, oldest first.
	places []func()
	holder string
}

// OpenHTTP returns the reply to r, which goes to out, and the request to hand to the SDK.
func OpenHTTP(r *http.Request, out *Writer) (*Reply, *http.Request) {
	ticket := strconv.FormatUint(lastTicket.Add(1), 36)
	marked := *r
	marked.Header = r.Header.Clone()
	marked.Header.Set(ticketHeader, ticket) // in place of any that the client sent
	return open(ticket, out), &marked
}

// Open returns a reply that goes to out, and what its request must carry. That has
// no header, since guards take one to mean that a request came over HTTP.
func Open(out *Writer) (*Reply, *mcp.RequestExtra) {
	extra := &mcp.RequestExtra{}
	return open(extra, out), extra
}

func open(key any, out *Writer) *Reply {
	r := &Reply{key: key, out: out}
	replies.Store(key, r)
	return r
}

// Of returns the reply to req. It is nil if that has ended, or if the transport opens none.
func Of(req mcp.Request) *Reply {
	extra := req.GetExtra()
	if extra == nil {
		return nil
	}
	var key any = extra
	if extra.Header != nil {
		key = extra.Header.Get(ticketHeader)
	}
	found, _ := replies.Load(key)
	r, _ := found.(*Reply)
	return r
}

// SetRunning says that a handler works on the request, so the transport will not
// refuse it any more. A nil Reply ignores that.
func (r *Reply) SetRunning() {
	if r != nil {
		r.running.Store(true)
	}
}

// Running reports whether [Reply.SetRunning] was called.
func (r *Reply) Running() bool { return r.running.Load() }

// AtEnd calls f when the reply ends, or now if it has. A nil Reply has ended.
func (r *Reply) AtEnd(f func()) {
	if r == nil || !r.whileOpen(func() { r.atEnd = append(r.atEnd, f) }) {
		f()
	}
}

// Hold keeps the place of a caller's large result. It calls release once that
// result has been written, or when the reply ends.
func (r *Reply) Hold(caller string, release func()) {
	isOpen := r.whileOpen(func() {
		r.holder, r.places = caller, append(r.places, release)
		holding.Store(r, nil)
	})
	if !isOpen {
		release()
	}
}

func (r *Reply) whileOpen(change func()) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.ended {
		change()
	}
	return !r.ended
}

// Holders yields the caller and the client of each reply that holds a place.
func Holders(yield func(caller string, client *Writer) bool) {
	for found := range holding.Range {
		r := found.(*Reply)
		r.mu.Lock()
		caller, holds := r.holder, len(r.places) > 0
		r.mu.Unlock()
		if holds && !yield(caller, r.out) {
			return
		}
	}
}

// Wrote says that a message of that size is out. One HTTP response can carry
// several results, and the first must not keep the second from its place.
func (r *Reply) Wrote(bytes int) {
	if bytes <= SmallBytes {
		return
	}
	release := func() {}
	r.mu.Lock()
	if len(r.places) > 0 {
		release, r.places = r.places[0], r.places[1:]
	}
	r.mu.Unlock()
	release()
}

// End says that nothing more is written.
func (r *Reply) End() {
	replies.Delete(r.key)
	r.mu.Lock()
	places, atEnd := r.places, r.atEnd
	r.ended, r.places, r.atEnd = true, nil, nil
	r.mu.Unlock()
	holding.Delete(r)
	for _, release := range places {
		release()
	}
	for _, f := range atEnd {
		f()
	}
}
