package serve

// This file has the times of a shutdown.

import (
	"context"
	"log/slog"
	"net/http"
	"os"
	"sync/atomic"
	"time"
)

// DefaultDrain is how long calls get to finish after a signal, unless [Options] says.
const DefaultDrain = 2 * time.Second

const (
	maxLinger   = 5 * time.Second
	flushWithin = 500 * time.Millisecond  // for HTTP responses, after the last reply
	closeWithin = 2500 * time.Millisecond // for all that follows the drain
)

// linger is the first part of the drain, in which an HTTP server still takes new
// calls: a load balancer needs some seconds to learn that it is going.
func (o Options) linger() time.Duration { return min(max(o.Drain-DefaultDrain, 0)/2, maxLinger) }

// sendClientsOn makes each reply close its connection once ctx has ended. A load
// balancer chooses another replica only for a new connection.
func sendClientsOn(ctx context.Context, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if ctx.Err() != nil {
			w = closingWriter{w}
		}
		next.ServeHTTP(w, r)
	})
}

// A closingWriter sets its header last, since the SDK asks for keep-alive on an event stream.
type closingWriter struct{ http.ResponseWriter }

func (w closingWriter) closing() http.ResponseWriter {
	w.Header().Set("Connection", "close")
	return w.ResponseWriter
}

func (w closingWriter) WriteHeader(status int) { w.closing().WriteHeader(status) }

func (w closingWriter) Write(p []byte) (int, error) { return w.closing().Write(p) }

func (w closingWriter) FlushError() error { return http.NewResponseController(w.closing()).Flush() }

func (w closingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// An exitDeadline ends a process that outlasts its drain. [Main] puts it in the context.
type exitDeadline struct{ drain atomic.Int64 }

type exitDeadlineKey struct{}

func withExitDeadline(signaled context.Context) context.Context {
	d := &exitDeadline{}
	d.drain.Store(int64(DefaultDrain))
	context.AfterFunc(signaled, d.enforce)
	return context.WithValue(signaled, exitDeadlineKey{}, d)
}

func (o Options) moveExitDeadline(ctx context.Context) {
	if d, ok := ctx.Value(exitDeadlineKey{}).(*exitDeadline); ok {
		d.drain.Store(int64(o.Drain))
	}
}

func (d *exitDeadline) enforce() {
	time.Sleep(time.Duration(d.drain.Load()))
	time.Sleep(closeWithin)
	time.AfterFunc(100*time.Millisecond, func() { os.Exit(1) }) // nobody may be reading the log
	slog.Error("exiting with work that did not stop when it was canceled")
	os.Exit(1)
}
