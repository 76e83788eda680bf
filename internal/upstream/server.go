package upstream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/mcp/host"
)

const (
	firstRetry = 500 * time.Millisecond
	lastRetry  = 30 * time.Second
	// A connection that lasted this long starts the back-off afresh.
	stableAfter = 5 * time.Second
	// The lists are read at most this often, however many changes are announced.
	minReadGap = 250 * time.Millisecond
	// So many reads in a row, each with an announcement waiting, are a flood.
	floodAfter = 4
	// The lists are also read unasked, for servers that announce nothing.
	pollEvery = 30 * time.Second
)

// A Server is kept connected for as long as Run runs.
type Server struct {
	tried     chan struct{}
	closeOnce sync.Once

	mu    sync.Mutex
	offer *Offer
	down  error

	subscribing sync.Mutex
	subscribers map[string]int
	watcher     *watcher
}

// NewServer returns a server that is not yet connected.
func NewServer() *Server {
	return &Server{tried: make(chan struct{}), down: errors.New("it has not answered initialize and listed its tools yet"), subscribers: map[string]int{}}
}

// Tried is closed once the first attempt to connect has ended, either way.
func (s *Server) Tried() <-chan struct{} { return s.tried }

// Offer returns what the server lists, or why it is down.
func (s *Server) Offer() (*Offer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.offer, s.down
}

func (s *Server) publish(hooks Hooks, offer *Offer, announced host.Features, down error) {
	s.mu.Lock()
	s.offer, s.down = offer, down
	s.mu.Unlock()
	hooks.Changed(announced)
	s.closeOnce.Do(func() { close(s.tried) })
}

// Run connects, and reconnects with back-off, until ctx ends. No process of the
// server is left when it returns.
func (s *Server) Run(ctx context.Context, config Config, hooks Hooks) {
	for delay := firstRetry; ; delay = min(2*delay, lastRetry) {
		conn, err := dial(ctx, config, hooks)
		if err == nil {
			var served time.Duration
			served, err = s.serve(ctx, conn)
			if served >= stableAfter {
				delay = firstRetry
			}
		}
		if ctx.Err() == nil {
			config.Logger.Error("server is down", "error", err, "retry_in", delay)
		}
		s.publish(hooks, nil, 0, err)
		if conn != nil {
			conn.close()
		}
		if !sleep(ctx, delay) {
			return
		}
	}
}

// serve keeps the offer current until the connection or ctx ends. It returns
// how long the server was in use, and why that ended.
func (s *Server) serve(ctx context.Context, conn *Conn) (time.Duration, error) {
	defer context.AfterFunc(ctx, func() { conn.fail(errors.New("the proxy is closing")) })()
	ctx = conn.ctx
	s.subscribing.Lock()
	s.watcher = conn.watch(ctx)
	if err := s.follow(ctx); err != nil {
		conn.log.warn("could not renew a subscription", []byte(err.Error()))
	}
	s.subscribing.Unlock()

	offer, err := conn.readOffer(ctx)
	if err != nil {
		return 0, err
	}
	conn.config.Logger.Info("server is up", "protocol", conn.hello.Load().ProtocolVersion, "tools", len(offer.Items[host.Tools.Kind]))
	s.publish(conn.hooks, offer, 0, nil)
	since := time.Now()
	for gap, inARow := time.Duration(0), 0; sleep(ctx, gap); {
		inARow++
		if len(conn.stale) == 0 {
			inARow = 0
		} else if inARow == floodAfter {
			conn.config.Logger.Warn("the server keeps announcing list changes; they are merged", "read_every", gap)
		}
		select {
		case <-conn.stale:
		case <-time.After(pollEvery):
		case <-ctx.Done():
		}
		began, announced := time.Now(), host.Features(conn.announced.Swap(0))
		if inARow >= floodAfter {
			announced = 0
		}
		switch offer, err := conn.readOffer(ctx); {
		case ctx.Err() != nil:
		case err == nil:
			s.publish(conn.hooks, offer, announced, nil)
		case conn.busy():
			// Some servers do one thing at a time. The calls in flight may yet finish.
			conn.log.warn("keeping the earlier lists", []byte(err.Error()))
			signal(conn.stale)
		default:
			return time.Since(since), err
		}
		// Long lists are read less often.
		gap = min(max(minReadGap, 9*time.Since(began)), 2*time.Second)
	}
	return time.Since(since), context.Cause(ctx)
}

func (s *Server) follow(ctx context.Context) error {
	return s.watcher.follow(ctx, slices.Sorted(maps.Keys(s.subscribers)))
}

// Subscribe asks for a resource's updates, also after a reconnect, until a
// matching Unsubscribe. The server must have been up.
func (s *Server) Subscribe(ctx context.Context, uri string) error {
	s.subscribing.Lock()
	if s.subscribers[uri] == 0 && len(s.subscribers) == maxSubscriptions {
		s.subscribing.Unlock()
		return fmt.Errorf("the server has %d subscriptions already", maxSubscriptions)
	}
	s.subscribers[uri]++
	err := s.follow(ctx)
	s.subscribing.Unlock()
	if err != nil {
		s.Unsubscribe(ctx, uri)
	}
	return err
}

// Unsubscribe undoes one Subscribe.
func (s *Server) Unsubscribe(ctx context.Context, uri string) {
	s.subscribing.Lock()
	defer s.subscribing.Unlock()
	s.subscribers[uri]--
	if s.subscribers[uri] <= 0 {
		delete(s.subscribers, uri)
	}
	_ = s.follow(ctx) // updates that still come reach nobody
}
