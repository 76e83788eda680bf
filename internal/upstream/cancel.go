package upstream

import (
	"context"
	"time"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
)

const (
	// A server may go on working after a cancellation, and need not say when it
	// stops. For this long after its last sign of work, the call counts as running.
	cancelLinger = 30 * time.Second
	// maxLingering bounds the HTTP responses that stay open for such calls.
	maxLingering = 64
)

// A linger is the time in which a canceled call may still run.
type linger struct {
	timer *time.Timer
	over  context.CancelFunc
	reads bool // its HTTP response is still open
}

// Close releases the call, and cancels it at the server if it has not ended. If
// the server may still run it, Close returns a context that ends when that is over.
func (call *Call) Close() (running context.Context) {
	c := call.conn
	c.mu.Lock()
	unfinished, unread := !call.ended && !call.canceled, call.queue
	call.canceled, call.queue = true, nil
	readsOn := false
	if unfinished && call.request.Owner != nil {
		running = call.beginLinger()
		readsOn = call.linger.reads
	}
	c.mu.Unlock()

	call.discard(unread)
	switch {
	case readsOn:
	case !unfinished && c.config.isRemote():
		// A moment to read the end of an HTTP response saves the TCP connection,
		// which the next request may have taken already.
		time.AfterFunc(time.Second, call.stop)
	default:
		call.stop()
	}
	if !unfinished {
		return nil
	}
	if call.request.Method != methodInitialize && !call.closingCancels() {
		c.post(notification("notifications/cancelled", rawjson.Object{{Key: "requestId", Value: call.wireID()}}))
	}
	if running == nil {
		call.end(nil, nil)
	}
	return running
}

// closingCancels reports whether closing the HTTP response is the cancellation.
func (call *Call) closingCancels() bool { return call.modern && call.conn.hasResponses() }

func (call *Call) discard(unread []Event) {
	for _, event := range unread {
		if event.ID != nil {
			call.conn.Decline(event, "the call has ended")
		}
		if event.Release != nil {
			event.Release()
		}
	}
}

// beginLinger needs the mutex.
func (call *Call) beginLinger() context.Context {
	c := call.conn
	running, over := context.WithCancel(context.Background())
	call.linger = &linger{over: over, timer: time.AfterFunc(cancelLinger, func() { call.end(nil, nil) })}
	if c.hasResponses() && !call.closingCancels() && c.lingering < maxLingering {
		// A late reply shows that the call is over.
		call.linger.reads = true
		c.lingering++
	}
	c.noteGivenUp(call)
	return running
}

// endLinger needs the mutex.
func (call *Call) endLinger() {
	l := call.linger
	if l == nil {
		return
	}
	call.linger = nil
	l.timer.Stop()
	l.over()
	if l.reads {
		call.conn.lingering--
		call.stop()
	}
}

// stillRuns takes note of a sign of work.
func (call *Call) stillRuns() {
	call.conn.mu.Lock()
	defer call.conn.mu.Unlock()
	if call.linger != nil {
		call.linger.timer.Reset(cancelLinger)
	}
}
