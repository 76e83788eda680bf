package clients

import (
	"io"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/mcp/delivery"
)

const (
	// keepAliveEvery is well within the minute after which proxies close a silent response.
	keepAliveEvery = 15 * time.Second
	// writePatience is how long a client on HTTP may take nothing of what is sent.
	writePatience = 30 * time.Second
	// shortPatience takes its place for a large message, if too much is unread already.
	shortPatience = 2 * time.Second

	eventStream = "text/event-stream"
)

// A response is the ResponseWriter that the SDK gets. It sends keep-alives, cuts off
// a client that stops reading, and tells the request's Reply what has been written.
type response struct {
	to     http.ResponseWriter
	out    *delivery.Writer
	reply  *delivery.Reply
	header http.Header // the SDK's own, since a keep-alive may have to send one first
	caller string
	unread *quota

	mu        sync.Mutex
	keepAlive *time.Timer
	started   bool // the header is out
	streaming bool
	// asEvent marks the next Write as a JSON body that comes too late for its status.
	asEvent bool
	ended   bool
}

// newResponse also returns the request to hand on. Call end when that is served.
func newResponse(w http.ResponseWriter, r *http.Request, caller string, unread *quota) (*response, *http.Request) {
	resp := &response{to: w, header: http.Header{}, caller: caller, unread: unread}
	conn, _ := r.Context().Value(connectionKey{}).(*connection)
	resp.out = delivery.NewWriter(flushing{resp, http.NewResponseController(w)}, writePatience, func() {
		slog.Warn("cut off a client that does not read its reply", "caller", caller)
		resp.cutOff(conn)
	})
	resp.reply, r = delivery.OpenHTTP(r, resp.out)
	resp.mu.Lock()
	defer resp.mu.Unlock()
	resp.keepAlive = time.AfterFunc(keepAliveEvery, resp.sendKeepAlive)
	return resp, r
}

// cutOff makes the write under way fail. conn is nil on another server than [NewServer]'s.
func (r *response) cutOff(conn *connection) {
	_ = http.NewResponseController(r.to).SetWriteDeadline(time.Unix(1, 0))
	// HTTP/2 ends a stream by writing, which it cannot if the whole connection has stalled.
	time.AfterFunc(time.Second, func() {
		if writing, _ := r.out.Pace(); writing > 0 && conn != nil {
			_ = conn.Close()
		}
	})
}

// flushing sends each piece of a stream at once, so that all waiting for the client
// happens within Write.
type flushing struct {
	resp       *response
	connection *http.ResponseController
}

func (f flushing) Write(data []byte) (int, error) {
	n, err := f.resp.to.Write(data)
	if err == nil && f.resp.streaming {
		err = f.connection.Flush()
	}
	return n, err
}

func (r *response) Header() http.Header { return r.header }

// Unwrap lets httplimit set deadlines.
func (r *response) Unwrap() http.ResponseWriter { return r.to }

// Flush has nothing left to do.
func (r *response) Flush() {}

// afterWrite gives up the mutex, and counts the silence from now.
func (r *response) afterWrite() {
	r.mu.Unlock()
	r.keepAlive.Reset(keepAliveEvery)
}

func (r *response) WriteHeader(status int) {
	r.mu.Lock()
	defer r.afterWrite()
	if r.started {
		// On the new protocol the SDK gives some errors a status and a JSON body, even after events.
		r.asEvent = r.streaming
		return
	}
	r.start(status, r.header)
}

func (r *response) start(status int, header http.Header) {
	maps.Copy(r.to.Header(), header)
	r.started, r.streaming = true, header.Get("Content-Type") == eventStream
	if r.streaming {
		r.to.Header().Set("X-Accel-Buffering", "no") // or nginx holds a question back
	}
	r.to.WriteHeader(status)
}

func (r *response) Write(data []byte) (int, error) {
	r.mu.Lock()
	defer r.afterWrite()
	if !r.started {
		r.start(http.StatusOK, r.header)
	}
	defer r.reply.Wrote(len(data))
	if len(data) > delivery.SmallBytes {
		defer r.countAsUnread(int64(len(data)))()
	}
	if !r.asEvent {
		return r.out.Write(data)
	}
	r.asEvent = false
	if _, err := r.out.Write(slices.Concat([]byte("event: message\ndata: "), data, []byte("\n\n"))); err != nil {
		return 0, err
	}
	return len(data), nil
}

// countAsUnread covers the results that have no bound of their own, such as those
// of a server in this process. They exist already, so they can only be kept briefly.
func (r *response) countAsUnread(bytes int64) (done func()) {
	bytes = min(bytes, r.unread.partOf(r.caller))
	if r.unread.take(r.caller, bytes) == nil {
		return func() { r.unread.give(r.caller, bytes) }
	}
	r.out.SetPatience(shortPatience)
	return func() { r.out.SetPatience(writePatience) }
}

func (r *response) sendKeepAlive() {
	if !r.mu.TryLock() {
		return // a write is under way, and sets the timer again
	}
	defer r.mu.Unlock()
	if r.ended {
		return
	}
	// The SDK sends no header before a call's first message.
	if !r.started && r.reply.Running() {
		r.start(http.StatusOK, http.Header{"Content-Type": {eventStream}, "Cache-Control": {"no-cache, no-transform"}})
	}
	if r.streaming {
		_, _ = io.WriteString(r.out, ": keep-alive\n\n") // a failure ends the request's context
	}
	r.keepAlive.Reset(keepAliveEvery)
}

func (r *response) end() {
	r.mu.Lock()
	r.ended = true
	r.keepAlive.Stop()
	if !r.started {
		r.start(http.StatusOK, r.header)
	}
	r.mu.Unlock()
	r.reply.End()
}
