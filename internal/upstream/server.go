package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/mcp/host"
)

const (
	// A fault that is over within this time takes away neither tools nor session.
	faultGrace = 2 * time.Minute
	// reconnectPatience is how long a call waits for a new connection.
	reconnectPatience = 10 * time.Second
)

// A Server is kept connected for as long as Run runs.
type Server struct {
	tried     chan struct{}
	triedOnce sync.Once
	wanted    chan struct{} // signalled by a call that waits for a connection

	publishing sync.Mutex // orders the calls of Hooks.Changed

	mu    sync.Mutex
	offer *Offer
	down  error
	// lastGood is when the tools were last read.
	lastGood time.Time
	attempt  *attempt // the one that ends next
	last     *attempt

	subscribing sync.Mutex
	subscribers map[string]int
	watcher     *watcher
}

// An attempt is one try to connect. Its fields are set before done is closed.
type attempt struct {
	done  chan struct{}
	conn  *Conn
	err   error
	ended time.Time
}

// NewServer returns a server that is not yet connected.
func NewServer() *Server {
	return &Server{
		tried: make(chan struct{}), wanted: make(chan struct{}, 1), subscribers: map[string]int{},
		attempt: &attempt{done: make(chan struct{})}, last: &attempt{},
		down: errors.New("it has not answered initialize and listed its tools yet"),
	}
}

// Tried is closed once the first attempt to connect has ended, either way.
func (s *Server) Tried() <-chan struct{} { return s.tried }

// Run connects, and reconnects with back-off, until ctx ends. No process of the
// server is left when it returns.
func (s *Server) Run(ctx context.Context, config Config, hooks Hooks) {
	var retired sync.WaitGroup
	defer retired.Wait()
	var retry backoff
	var lastRenewal time.Time
	for {
		var served time.Duration
		conn, err := s.start(ctx, config, hooks)
		if err == nil {
			began := time.Now()
			s.endAttempt(conn, nil)
			err = s.serve(ctx, conn)
			served = time.Since(began)
		}
		if ctx.Err() != nil || !config.isRemote() || !s.isPassing() {
			s.publishDown(hooks, err)
		}
		switch {
		case conn == nil:
			s.endAttempt(nil, err)
		case config.isRemote():
			retired.Go(func() { conn.closeWhenIdle(ctx) })
		default:
			conn.close() // before the next process starts, which may need its files or port
		}
		if ctx.Err() != nil {
			return
		}
		if conn != nil && errors.Is(err, errSessionLost) && time.Since(lastRenewal) > firstRetry {
			config.Logger.Info("starting a new session", "cause", err)
			lastRenewal = time.Now()
			continue
		}
		delay := retry.after(served, err)
		config.Logger.Error("server is down", "error", err, "retry_in", delay)
		if !s.pause(ctx, delay, err) {
			return
		}
	}
}

// start connects, and publishes the server's tools.
func (s *Server) start(ctx context.Context, config Config, hooks Hooks) (*Conn, error) {
	timeout := cmp.Or(config.StartTimeout, defaultStartTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("no answer within the start timeout of %v", timeout))
	defer cancel()
	conn, err := dial(ctx, config, hooks)
	if err != nil {
		return nil, err
	}
	s.watch(ctx, conn)
	tools, err := conn.list(ctx, host.Tools.Kind)
	if err != nil {
		conn.close()
		return nil, err
	}
	config.Logger.Info("server is up", "protocol", conn.hello.Load().ProtocolVersion, "tools", len(tools))
	s.publishList(conn, tools, Change{Kind: host.Tools.Kind})
	return conn, nil
}

// pause waits before the next attempt, and reports whether ctx is still alive. A call
// that needs the server cuts the wait short, unless the server itself asked for it.
func (s *Server) pause(ctx context.Context, delay time.Duration, cause error) bool {
	least := max(firstRetry, min(RetryAfter(cause), delay))
	if !sleep(ctx, least) {
		return false
	}
	select {
	case <-time.After(delay - least):
	case <-s.wanted:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

func (s *Server) endAttempt(conn *Conn, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ended := s.attempt
	ended.conn, ended.err, ended.ended = conn, err, time.Now()
	s.last, s.attempt = ended, &attempt{done: make(chan struct{})}
	select {
	case <-s.wanted:
	default:
	}
	close(ended.done)
	s.triedOnce.Do(func() { close(s.tried) })
}

// AwaitConnection waits until the server has a connection that takes calls, or one
// more attempt has failed. Its error is an [ErrNotSent].
func (s *Server) AwaitConnection(ctx context.Context) error {
	s.mu.Lock()
	last, next := s.last, s.attempt
	s.mu.Unlock()
	if last.conn != nil && last.conn.Usable() {
		return nil
	}
	if status, ok := errors.AsType[*StatusError](last.err); ok {
		if left := status.RetryAfter - time.Since(last.ended); left > 0 {
			return notSent(&StatusError{Status: status.Status, RetryAfter: left})
		}
	}
	signal(s.wanted)
	select {
	case <-next.done:
	case <-time.After(reconnectPatience):
		return notSent(errors.New("the server is still starting"))
	case <-ctx.Done():
		return notSent(context.Cause(ctx))
	}
	if next.err != nil {
		return notSent(next.err)
	}
	return nil
}
