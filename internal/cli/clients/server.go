package clients

import (
	"container/list"
	"context"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	maxHeaderBytes = 64 << 10
	headerPatience = 10 * time.Second
	bodyPatience   = 30 * time.Second
	// idleConnection is longer than load balancers keep theirs, so they close first.
	idleConnection = 15 * time.Minute

	// maxSpare bounds the connections on which no request is being served.
	maxSpare = 1024
	// spareGrace is the time that a connection has for its request before it can be closed for another.
	spareGrace = 250 * time.Millisecond

	// On HTTP/2 one connection may carry all of a caller's requests. Its window is
	// the sum of theirs, or bodies that wait for memory would block the others.
	maxStreams   = maxCalls/2 + 256
	streamWindow = 64 << 10
)

// NewServer returns the server for a handler that speaks MCP. Its limits come
// before authentication, so they hold for strangers too.
func NewServer(handler http.Handler) *http.Server {
	spare := &connections{all: map[net.Conn]*connection{}}
	return &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			defer spare.use(r.Context())()
			// net/http writes the end of a response after the handler has returned.
			defer func() { _ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writePatience)) }()
			if err := checkOrigin(r); err != nil {
				http.Error(w, err.Error(), http.StatusForbidden)
				return
			}
			handler.ServeHTTP(w, r)
		}),
		ConnContext:       spare.accept,
		ConnState:         spare.changed,
		MaxHeaderBytes:    maxHeaderBytes,
		ReadHeaderTimeout: headerPatience,
		ReadTimeout:       bodyPatience,
		IdleTimeout:       idleConnection,
		HTTP2: &http.HTTP2Config{
			MaxConcurrentStreams:          maxStreams,
			MaxReceiveBufferPerStream:     streamWindow,
			MaxReceiveBufferPerConnection: maxStreams * streamWindow,
			WriteByteTimeout:              writePatience,
		},
	}
}

// connections bounds those that are idle, or have stalled outside of the handler.
// They belong to no caller, so the oldest makes way for the newest.
type connections struct {
	mu    sync.Mutex
	all   map[net.Conn]*connection
	spare list.List // of *connection, oldest first
}

type connection struct {
	net.Conn
	requests int
	place    *list.Element // while it is spare
	since    time.Time
}

type connectionKey struct{}

// accept runs in the server's loop, so new connections wait while it does.
func (cs *connections) accept(ctx context.Context, conn net.Conn) context.Context {
	for wait := cs.makeWay(); wait > 0; wait = cs.makeWay() {
		time.Sleep(min(wait, 5*time.Millisecond))
	}
	c := &connection{Conn: conn}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.all[conn] = c
	cs.addSpare(c)
	return context.WithValue(ctx, connectionKey{}, c)
}

// makeWay closes spare connections until there is room for one more. If it cannot
// yet, it returns how long that may take.
func (cs *connections) makeWay() time.Duration {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for cs.spare.Len() >= maxSpare {
		oldest := cs.spare.Front().Value.(*connection)
		if left := spareGrace - time.Since(oldest.since); left > 0 {
			return left
		}
		cs.forget(oldest)
		go func() { _ = oldest.Close() }() // with TLS that writes
	}
	return 0
}

func (cs *connections) changed(conn net.Conn, state http.ConnState) {
	if state != http.StateClosed && state != http.StateHijacked {
		return
	}
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if c := cs.all[conn]; c != nil {
		cs.forget(c)
	}
}

// use counts a request's connection as in use until done is called.
func (cs *connections) use(ctx context.Context) (done func()) {
	c := ctx.Value(connectionKey{}).(*connection)
	cs.mu.Lock()
	defer cs.mu.Unlock()
	c.requests++
	cs.removeSpare(c)
	return func() {
		cs.mu.Lock()
		defer cs.mu.Unlock()
		c.requests--
		if c.requests == 0 && cs.all[c.Conn] != nil {
			cs.addSpare(c)
		}
	}
}

func (cs *connections) addSpare(c *connection) {
	c.place, c.since = cs.spare.PushBack(c), time.Now()
}

func (cs *connections) removeSpare(c *connection) {
	if c.place != nil {
		cs.spare.Remove(c.place)
		c.place = nil
	}
}

func (cs *connections) forget(c *connection) {
	cs.removeSpare(c)
	delete(cs.all, c.Conn)
}
