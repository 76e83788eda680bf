package native

import (
	"context"
	"database/sql/driver"
	"time"

	"github.com/mcpguard/mcpguard/readonly/internal/sqlconn"
)

// interruptAtEnd interrupts what, from the end of ctx for as long as it is
// stepping. Once is not enough: SQLite forgets it when a statement starts.
func (c *Conn) interruptAtEnd(ctx context.Context, what any) (stop func() bool) {
	return context.AfterFunc(ctx, func() {
		for c.interrupt(what) {
			time.Sleep(10 * time.Millisecond)
		}
	})
}

// Cancellable makes the end of ctx interrupt the driver's rows, and no other
// statement. The driver stops watching ctx at the first row.
func (c *Conn) Cancellable(ctx context.Context, rows driver.Rows) driver.Rows {
	if ctx.Done() == nil {
		return rows
	}
	r := &cancellableRows{TypedRows: sqlconn.TypedRows{Rows: rows}, ctx: ctx, conn: c}
	r.stop = c.interruptAtEnd(ctx, r)
	return r
}

type cancellableRows struct {
	sqlconn.TypedRows
	ctx  context.Context
	conn *Conn
	stop func() bool
}

func (r *cancellableRows) Next(dest []driver.Value) error {
	r.conn.setStepping(r)
	defer r.conn.setStepping(nil)
	if err := r.ctx.Err(); err != nil {
		return err
	}
	return r.Rows.Next(dest)
}

func (r *cancellableRows) Close() error {
	r.stop()
	return r.Rows.Close()
}
