// Package sqlwrite lets a model change rows, in writes that are bounded, shown to a
// person first, and can be undone. It adds three tools to an MCP server:
//
//	run_write    {statement, with_dependents}
//	list_writes
//	undo_write   {id}
//
// The writable connection never sees SQL that the model wrote. A statement becomes
// a SELECT of the rows and their new values, which runs on the read-only connection
// under the caller's [readonly.Policy]. Once that is approved, statements of this
// package's own write exactly those values to exactly those rows, and put their
// earlier state into the table mcpguard_undo in the same transaction. That commits
// only once it has rehearsed the undo.
//
// docs/sql-writes.md has the grants that the writing account needs, and the limits.
package sqlwrite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly"
)

// Options configures [Open].
type Options struct {
	// Logger hears of faults that the model is not told. The default is [slog.Default].
	Logger *slog.Logger
	// RequireTLS refuses a URL that permits a connection without TLS.
	RequireTLS bool
}

// A Writer holds the writable connections to one database. It is safe for
// concurrent use.
type Writer struct {
	reader *readonly.Reader
	opts   Options
	// Behind a pointer, fmt cannot print the URL.
	url   *string
	rules atomic.Pointer[Rules]

	// connecting guards db, which is nil until the Reader has reached its database.
	connecting sync.Mutex
	db         *database
	closed     bool

	// updating guards offer.
	updating sync.Mutex
	toolSet  *toolSet
	tickets  confirm.MemoryStore
	// recalling makes one step of taking a memo from a store and putting it back.
	recalling sync.Mutex

	stopSweeping context.CancelFunc
	sweeping     sync.WaitGroup
}

// Open checks the rules against the Reader's database. url is for the writing
// account on the same server, and is empty on SQLite. opts may be nil.
//
// Open does not try that account, which [Writer.Review] does. Until it is closed,
// the Writer deletes the journal's expired entries in the background.
func Open(ctx context.Context, reader *readonly.Reader, url string, rules Rules, opts *Options) (*Writer, error) {
	if reader == nil {
		return nil, errors.New("the reader is nil")
	}
	w := &Writer{reader: reader, url: &url, opts: *cmp.Or(opts, &Options{})}
	w.opts.Logger = cmp.Or(w.opts.Logger, slog.Default())
	ctxOfSweep, stop := context.WithCancel(context.WithoutCancel(ctx))
	w.stopSweeping = stop
	if err := w.Replace(ctx, rules); err != nil {
		return nil, errors.Join(err, w.Close())
	}
	if off, _ := readOnlyMode(); !off { // AddTools reports the error
		w.sweeping.Go(func() { w.sweep(ctxOfSweep) })
	}
	return w, nil
}

// Replace puts other rules in force, if they fit the database, and changes the
// tools to match. Call it again after [readonly.Reader.Replace].
func (w *Writer) Replace(ctx context.Context, rules Rules) error {
	if err := rules.Validate(); err != nil {
		return err
	}
	rules = rules.settled()
	// While the database is down, each call makes these checks for itself.
	if view, err := w.reader.Planner().View(ctx); err == nil {
		if _, err := w.connect(view.Engine()); err != nil {
			return fmt.Errorf("the writing account: %w", err)
		}
		err := rules.check(ctx, w.reader, view)
		if err != nil && !view.Migrated() {
			return err
		} else if err != nil {
			w.opts.Logger.Warn("the schema has changed, and a rule for writes does not fit it", "error", err)
		}
	}
	w.updating.Lock()
	defer w.updating.Unlock()
	w.rules.Store(&rules)
	if w.toolSet != nil {
		w.toolSet.update(&rules)
	}
	return ctx.Err()
}

// Close closes the writable connections.
func (w *Writer) Close() error {
	w.stopSweeping()
	w.sweeping.Wait()
	w.connecting.Lock()
	defer w.connecting.Unlock()
	w.closed = true
	if w.db == nil {
		return nil
	}
	return w.db.pool.Close()
}

func (w *Writer) connect(e engine.Engine) (*database, error) {
	w.connecting.Lock()
	defer w.connecting.Unlock()
	writable, ok := e.(engine.Writable)
	switch {
	case w.closed:
		return nil, errors.New("the Writer is closed")
	case w.db != nil:
		return w.db, nil
	case !ok:
		return nil, errors.New("this engine cannot write")
	}
	pool, err := writable.OpenWriter(*w.url, w.opts.RequireTLS)
	if err != nil {
		return nil, err
	}
	pool.SetMaxOpenConns(maxConns)
	pool.SetConnMaxIdleTime(abandonedAfter / 2)
	pool.SetConnMaxLifetime(time.Minute) // MySQL applies some grants only to a new connection
	w.db = &database{pool: pool, dialect: dialects[e.Dialect().Name], engine: e, faults: writable}
	return w.db, nil
}

var dialects = map[string]dialect{"sqlite": sqlite{}, "postgres": postgres{}, "mysql": mysql{}, "mariadb": mysql{}}

// readOnlyMode takes a value that is no boolean for true, so that a typo does not
// leave the database writable.
func readOnlyMode() (bool, error) {
	value := os.Getenv("MCP_READ_ONLY")
	on, err := strconv.ParseBool(cmp.Or(value, "0"))
	if err != nil {
		return true, fmt.Errorf("MCP_READ_ONLY is %q; set it to 1, 0, true or false", value)
	}
	return on, nil
}

// sweep deletes expired entries. Its errors are those that each write reports too.
func (w *Writer) sweep(ctx context.Context) {
	for {
		if a, err := w.asOperator(ctx); err == nil {
			_ = a.db.deleteExpired(ctx)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(max(w.rules.Load().Keep/10, time.Second), 10*time.Minute)):
		}
	}
}
