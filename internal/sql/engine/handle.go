package engine

import (
	"context"
	"database/sql"
	"log/slog"
	"sync/atomic"
)

// Handle is the representation of readonly.DB. Only code in this module can
// name it, so only this module can make a DB that is Genuine.
type Handle struct {
	*sql.DB

	pool    *sql.DB
	logger  *slog.Logger
	startup *startup
}

type startup struct {
	engine atomic.Pointer[Engine]
	start  func(context.Context) (Engine, error)
	// turn is a lock that a context can give up on.
	turn    chan struct{}
	mayWait bool
}

// NewHandle ties an engine to a pool whose connections refuse writes.
func NewHandle(pool *sql.DB, e Engine, logger *slog.Logger) *Handle {
	h := NewLateHandle(pool, nil, logger, false)
	h.startup.engine.Store(&e)
	return h
}

// NewLateHandle returns a handle that has no engine until Start succeeds.
func NewLateHandle(pool *sql.DB, start func(context.Context) (Engine, error), logger *slog.Logger, startsUnreachable bool) *Handle {
	s := &startup{start: start, turn: make(chan struct{}, 1), mayWait: startsUnreachable}
	return &Handle{DB: pool, pool: pool, logger: logger, startup: s}
}

// Genuine reports whether h came from this package and still holds that pool.
func (h *Handle) Genuine() bool { return h != nil && h.pool != nil && h.DB == h.pool }

// Start makes the engine, unless that has been done.
func (h *Handle) Start(ctx context.Context) error {
	if h.Engine() != nil {
		return nil
	}
	s := h.startup
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if h.Engine() != nil {
		return nil
	}
	e, err := s.start(ctx)
	if err == nil {
		s.engine.Store(&e)
	}
	return err
}

// StartsUnreachable reports whether a database that is down may be waited for.
func (h *Handle) StartsUnreachable() bool { return h.startup.mayWait }

// Engine returns the engine behind a genuine handle, or nil until it has started.
func (h *Handle) Engine() Engine {
	if e := h.startup.engine.Load(); e != nil {
		return *e
	}
	return nil
}

// Logger returns the logger of a genuine handle.
func (h *Handle) Logger() *slog.Logger { return h.logger }
