package postgres

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

const (
	// cancelGrace is how long a cancelled statement has to end before its
	// connection is given up.
	cancelGrace = time.Second
	// cancelTimeout bounds the request to cancel, and cancelDelivery is the time it
	// gets to reach the session after the server has taken it.
	cancelTimeout  = 30 * time.Second
	cancelDelivery = 100 * time.Millisecond
)

// A canceller tells the server to end a statement whose context has ended. pgx's
// own hangs up on that request as soon as the statement ends, which can crash
// PgBouncer 1.18. This one waits for the other side to hang up.
type canceller struct {
	pg   *pgconn.PgConn
	late *atomic.Bool

	deadline time.Time
	done     chan struct{}
}

func (c *canceller) HandleCancel(ctx context.Context) {
	done := make(chan struct{})
	c.deadline, c.done = time.Now().Add(cancelGrace), done
	_ = c.pg.Conn().SetDeadline(c.deadline) // fails only on a closed connection
	go func() {
		defer close(done)
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
		defer cancel()
		_ = c.pg.CancelRequest(ctx) // the deadline stands in for a request that fails
		time.Sleep(cancelDelivery)
	}()
}

func (c *canceller) HandleUnwatchAfterCancel() {
	select {
	case <-c.done:
	case <-time.After(time.Until(c.deadline)):
		c.late.Store(true)
	}
	_ = c.pg.Conn().SetDeadline(time.Time{}) // as above
}
