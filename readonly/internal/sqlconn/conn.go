package sqlconn

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"

	"github.com/mcpguard/mcpguard/internal/mcp/trail"
	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly"
)

// conn embeds nothing and has no Unwrap, so that sql.Conn.Raw reaches no method
// of the real driver.
type conn struct {
	inner Conn
	pool  *pool
}

// admit is the one way in for a handler's statements.
func (c *conn) admit(ctx context.Context, query string) error {
	if err := c.pool.started(ctx); err != nil {
		return err
	}
	if c.pool.Tokens != nil {
		if refusal := engine.CheckDepth(query, c.pool.Tokens); refusal != "" {
			return c.report(ctx, Errorf(readonly.CodeLimit, "%s", refusal))
		}
	}
	return c.report(ctx, c.pool.Admit(query))
}

func (c *conn) admitWith(ctx context.Context, query string, args []driver.NamedValue) (_ string, _ []driver.NamedValue, err error) {
	if r, ok := c.inner.(Rewriter); ok {
		query, args, err = r.Rewrite(ctx, query, args)
		if err != nil {
			return "", nil, c.report(ctx, err)
		}
	}
	return query, args, c.admit(ctx, query)
}

// report turns the database's refusal to write into ours, and notes any refusal
// on the call's trail.
func (c *conn) report(ctx context.Context, err error) error {
	if err == nil || errors.Is(err, io.EOF) || errors.Is(err, driver.ErrSkip) {
		return err
	}
	refusal, ok := errors.AsType[*readonly.Error](err)
	if !ok {
		if !c.pool.Refused(err) {
			return err
		}
		refusal = ErrWrite()
	}
	if refusal.Code != readonly.CodeDatabase {
		trail.Note(ctx, func(f *trail.Facts) { f.DBRefusal = refusal })
	}
	return refusal
}

func (c *conn) wrapRows(ctx context.Context, inner driver.Rows, err error) (driver.Rows, error) {
	if err != nil {
		return nil, c.report(ctx, err)
	}
	return &rows{TypedRows: TypedRows{inner}, ctx: ctx, conn: c}, nil
}

func (c *conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	query, args, err := c.admitWith(ctx, query, args)
	if err != nil {
		return nil, err
	}
	inner, err := c.inner.QueryContext(ctx, query, args)
	return c.wrapRows(ctx, inner, err)
}

func (c *conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	query, args, err := c.admitWith(ctx, query, args)
	if err != nil {
		return nil, err
	}
	result, err := c.inner.ExecContext(ctx, query, args)
	return result, c.report(ctx, err)
}

func (c *conn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	if err := c.admit(ctx, query); err != nil {
		return nil, err
	}
	prepared, err := c.inner.PrepareContext(ctx, query)
	if err != nil {
		return nil, c.report(ctx, err)
	}
	inner, ok := prepared.(Stmt)
	if !ok {
		return nil, errors.Join(errors.New("the driver's statements take no context"), prepared.Close())
	}
	return &stmt{Stmt: inner, conn: c}, nil
}

func (c *conn) Prepare(query string) (driver.Stmt, error) {
	return c.PrepareContext(context.Background(), query)
}

func (c *conn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	if err := c.pool.started(ctx); err != nil {
		return nil, err
	}
	opts.ReadOnly = true
	inner, err := c.inner.BeginTx(ctx, opts)
	if err != nil {
		return nil, c.report(ctx, err)
	}
	return tx{inner}, nil
}

func (c *conn) Begin() (driver.Tx, error) { return c.BeginTx(context.Background(), driver.TxOptions{}) }

func (c *conn) Close() error {
	err := c.inner.Close()
	var ended <-chan struct{}
	if l, ok := c.inner.(Lingerer); ok {
		ended = l.Ended()
	}
	c.pool.places.release(ended)
	return err
}

func (c *conn) Ping(ctx context.Context) error {
	if err := c.pool.started(ctx); err != nil {
		return err
	}
	if p, ok := c.inner.(driver.Pinger); ok {
		return p.Ping(ctx)
	}
	return nil
}

func (c *conn) ResetSession(ctx context.Context) error {
	if r, ok := c.inner.(driver.SessionResetter); ok {
		return r.ResetSession(ctx)
	}
	return nil
}

func (c *conn) IsValid() bool {
	v, ok := c.inner.(driver.Validator)
	// An idle connection would keep its place from one that is waiting to connect.
	return (!ok || v.IsValid()) && !c.pool.places.wanted()
}

func (c *conn) CheckNamedValue(v *driver.NamedValue) error {
	if checker, ok := c.inner.(driver.NamedValueChecker); ok {
		return checker.CheckNamedValue(v)
	}
	return driver.ErrSkip
}

// tx never commits: a read has nothing to keep, and anything else must not be kept.
type tx struct{ inner driver.Tx }

func (t tx) Commit() error   { return t.inner.Rollback() }
func (t tx) Rollback() error { return t.inner.Rollback() }

// Stmt is what the wrapper needs of a prepared statement.
type Stmt interface {
	driver.Stmt
	driver.StmtQueryContext
	driver.StmtExecContext
}

type stmt struct {
	Stmt
	conn *conn
}

func (s *stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	inner, err := s.Stmt.QueryContext(ctx, args)
	return s.conn.wrapRows(ctx, inner, err)
}

func (s *stmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	result, err := s.Stmt.ExecContext(ctx, args)
	return result, s.conn.report(ctx, err)
}
