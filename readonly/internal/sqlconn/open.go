// Package sqlconn wraps a database/sql driver so that every statement passes an
// engine's checks, and builds a readonly.DB on it.
package sqlconn

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/mcpguard/mcpguard/internal/engine"
	"github.com/mcpguard/mcpguard/readonly"
)

const (
	defaultMaxConns = 8
	openTimeout     = 15 * time.Second
)

// Conn is what the wrapper needs of a driver's connection. It also passes on
// driver.Pinger, SessionResetter, Validator and NamedValueChecker. Statements
// must have the context forms of Query and Exec.
type Conn interface {
	driver.Conn
	driver.ConnPrepareContext
	driver.ConnBeginTx
	driver.QueryerContext
	driver.ExecerContext
}

// Config is an engine's part in a read-only pool.
type Config struct {
	// Connect opens a connection that is already in its read-only mode.
	Connect func(ctx context.Context) (Conn, error)
	// Admit sees the text of every Query, Exec and Prepare first, and returns a
	// *readonly.Error to keep it from the database.
	Admit func(query string) error
	// Refused reports whether a driver's error means that the database refused
	// to write. Such an error becomes ErrWrite; others pass unchanged.
	Refused func(err error) bool
	// Engine builds the engine on the finished pool, and may query it.
	Engine func(ctx context.Context, pool *sql.DB) (engine.Engine, error)
	// Close, if set, is called when the pool is closed, also by a failed Open.
	Close func() error
}

// Open builds the pool, connects once and checks the account.
func Open(cfg Config, opts *readonly.Options) (*readonly.DB, error) {
	if opts == nil {
		opts = &readonly.Options{}
	}
	pool := sql.OpenDB(connector{&cfg})
	handle, err := start(pool, &cfg, opts)
	if err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	return (*readonly.DB)(handle), nil
}

func start(pool *sql.DB, cfg *Config, opts *readonly.Options) (*engine.Handle, error) {
	if opts.MaxConns < 0 {
		return nil, fmt.Errorf("MaxConns is %d, and must not be negative", opts.MaxConns)
	}
	size := cmp.Or(opts.MaxConns, defaultMaxConns)
	pool.SetMaxOpenConns(size)
	pool.SetMaxIdleConns(size)

	ctx, cancel := context.WithTimeout(context.Background(), openTimeout)
	defer cancel()
	if err := pool.PingContext(ctx); err != nil {
		return nil, err
	}
	e, err := cfg.Engine(ctx, pool)
	if err != nil {
		return nil, err
	}
	canWrite, err := e.CanWrite(ctx)
	if err != nil {
		return nil, fmt.Errorf("checking the account's privileges: %w", err)
	}
	logger := cmp.Or(opts.Logger, slog.Default())
	if canWrite {
		if opts.RequireReadOnlyAccount {
			return nil, errors.New("the database account can write, and RequireReadOnlyAccount is set: use an account that may only SELECT")
		}
		logger.Warn("the database account can write; this handle refuses writes, but an account that may only SELECT is safer",
			"engine", e.Dialect().Name)
	}
	return engine.NewHandle(pool, e, logger), nil
}

type trustedKey struct{}

// Trusted returns a context whose statements skip Admit. It is for an engine's
// own SQL, such as catalog queries, and must never reach a caller's code.
func Trusted(ctx context.Context) context.Context {
	return context.WithValue(ctx, trustedKey{}, true)
}

// Raw lends f one connection of the pool, as Config.Connect made it. If f
// returns driver.ErrBadConn, the connection is discarded.
func Raw(ctx context.Context, pool *sql.DB, f func(Conn) error) error {
	c, err := pool.Conn(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	return c.Raw(func(wrapped any) error { return f(wrapped.(*conn).inner) })
}

// connector is also the pool's driver, since the real one would hand a writable
// connection to anyone who calls DB.Driver.
type connector struct{ cfg *Config }

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	inner, err := c.cfg.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &conn{inner: inner, cfg: c.cfg}, nil
}

func (c connector) Driver() driver.Driver { return c }

func (connector) Open(string) (driver.Conn, error) {
	return nil, errors.New("a read-only handle's driver opens no other connections")
}

func (c connector) Close() error {
	if c.cfg.Close == nil {
		return nil
	}
	return c.cfg.Close()
}
