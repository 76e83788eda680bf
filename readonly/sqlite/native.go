package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"reflect"
	"sync"

	"modernc.org/libc"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/mcpguard/mcpguard/readonly/internal/sqlconn"
)

var errDriverChanged = errors.New("this version of modernc.org/sqlite is not supported")

// native is the sqlite3* behind a connection. The driver stops watching the
// context at a query's first row and does not export sqlite3_interrupt, so
// without this a query that yields a row and then loops could never be stopped.
type native struct {
	mu  sync.Mutex
	db  uintptr
	tls *libc.TLS
	// stepping is the result that is computing a row right now.
	stepping *cancellableRows
}

func nativeOf(c driver.Conn) (*native, error) {
	v := reflect.Indirect(reflect.ValueOf(c))
	if v.Kind() != reflect.Struct || v.FieldByName("db").Kind() != reflect.Uintptr {
		return nil, errDriverChanged
	}
	return &native{db: uintptr(v.FieldByName("db").Uint()), tls: libc.NewTLS()}, nil
}

func (n *native) close() { n.tls.Close() }

// limit sets one of SQLite's run-time limits and returns its earlier value.
func (n *native) limit(id, value int32) int32 {
	n.mu.Lock()
	defer n.mu.Unlock()
	return sqlite3.Xsqlite3_limit(n.tls, n.db, id, value)
}

func (n *native) setStepping(r *cancellableRows) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.stepping = r
}

// cancellable makes the end of ctx interrupt rows, and no other statement.
func (n *native) cancellable(ctx context.Context, rows driver.Rows) driver.Rows {
	if ctx.Done() == nil {
		return rows
	}
	r := &cancellableRows{TypedRows: sqlconn.TypedRows{Rows: rows}, ctx: ctx, native: n}
	r.stop = context.AfterFunc(ctx, func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.stepping == r {
			sqlite3.Xsqlite3_interrupt(n.tls, n.db)
		}
	})
	return r
}

type cancellableRows struct {
	sqlconn.TypedRows
	ctx    context.Context
	native *native
	stop   func() bool
}

func (r *cancellableRows) Next(dest []driver.Value) error {
	r.native.setStepping(r)
	defer r.native.setStepping(nil)
	if err := r.ctx.Err(); err != nil {
		return err
	}
	return r.Rows.Next(dest)
}

func (r *cancellableRows) Close() error {
	r.stop()
	return r.Rows.Close()
}
