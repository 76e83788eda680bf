package serve

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

var errShuttingDown = &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "The server is shutting down and did not start this request; it is safe to send it again."}

// A tracker knows which requests still lack their reply.
type tracker struct {
	canceled context.Context // ends when the time to finish is up
	cancel   context.CancelFunc

	mu       sync.Mutex
	replied  *sync.Cond
	open     int
	draining bool
}

// track wraps all middleware that the servers have, so a canceled call still
// passes the guards on its way out and gets its audit record.
func track(servers ...*mcp.Server) *tracker {
	t := &tracker{}
	t.replied = sync.NewCond(&t.mu)
	t.canceled, t.cancel = context.WithCancel(context.Background())
	for _, server := range servers {
		server.AddReceivingMiddleware(t.middleware)
	}
	return t
}

func (t *tracker) middleware(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		// A notification gets no reply, and a subscription lasts until its session is closed.
		if strings.HasPrefix(method, "notifications/") || method == "subscriptions/listen" {
			return next(ctx, method, req)
		}
		draining := t.begin()
		// The SDK ends a request's context after it has written the reply.
		defer func() { context.AfterFunc(ctx, t.end) }()
		if draining {
			return nil, errShuttingDown
		}
		running, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(t.canceled, cancel)()
		return next(running, method, req)
	}
}

func (t *tracker) begin() (draining bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open++
	return t.draining
}

func (t *tracker) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open--
	t.replied.Broadcast()
}

// drain turns new requests away, and returns when all others have their reply.
// It cancels those that take longer than finishWithin.
func (t *tracker) drain(finishWithin time.Duration) {
	defer time.AfterFunc(finishWithin, t.cancel).Stop()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.draining = true
	for t.open > 0 {
		t.replied.Wait()
	}
}

// streamsWithin ends with ctx the streams that clients keep open for notifications.
func streamsWithin(ctx context.Context, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			stream, end := context.WithCancel(r.Context())
			defer end()
			defer context.AfterFunc(ctx, end)()
			r = r.WithContext(stream)
		}
		next.ServeHTTP(w, r)
	})
}

func closeSessions(servers []*mcp.Server, matches func(*mcp.ServerSession) bool) {
	for _, server := range servers {
		for session := range server.Sessions() {
			if matches(session) {
				_ = session.Close()
			}
		}
	}
}
