package upstream

// This file keeps the event streams of Streamable HTTP open.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

const (
	// maxResumeFailures ends a call whose stream cannot be had again.
	maxResumeFailures = 5
	resumeGap         = 100 * time.Millisecond
)

// readCallStream reads a call's events. A server of the old protocol may hang up
// and send the rest on request, which does not repeat the call.
func (l *httpLink) readCallStream(ctx context.Context, call *Call, body io.Reader) error {
	var at position
	err := l.readEvents(ctx, body, &at, l.receiverFor(call))
	if !call.modern && at.lastID != "" && !call.hasEnded() && !errors.Is(err, ErrTooLarge) {
		err = l.resume(ctx, call, &at)
	}
	switch {
	case call.hasEnded():
		return nil
	case errors.Is(err, ErrTooLarge):
		return err
	}
	// Not wrapped: a failure to resume must not read as a request that was not sent.
	return fmt.Errorf("the response ended before the reply: %s", err.Error())
}

func (l *httpLink) resume(ctx context.Context, call *Call, at *position) error {
	var retry backoff
	wait, failures := resumeGap, 0
	for sleep(ctx, max(at.retry, wait)) {
		before, began := at.lastID, time.Now()
		opened, err := l.get(ctx, call, at, func() {})
		if call.hasEnded() || errors.Is(err, ErrTooLarge) || isFinal(err) {
			return err
		}
		failures++
		if opened {
			failures = 0
		}
		if failures == maxResumeFailures {
			return err
		}
		// A server that has nothing new, and names no wait, is asked less and less often.
		if opened && (at.lastID != before || at.retry > 0) {
			retry, wait = backoff{}, resumeGap
		} else {
			wait = retry.after(time.Since(began), err)
		}
	}
	return context.Cause(ctx)
}

var errNoStream = errors.New("the server offers no event stream")

// isFinal reports whether asking for the same stream again would be of no use.
func isFinal(err error) bool {
	return errors.Is(err, errNoStream) || hasStatus(err, http.StatusBadRequest, http.StatusNotFound, http.StatusGone)
}

// get opens or resumes an event stream, and reads it until it ends.
func (l *httpLink) get(ctx context.Context, via *Call, at *position, onOpen func()) (opened bool, _ error) {
	header := http.Header{"Accept": {eventStream}}
	if at.lastID != "" {
		header.Set("Last-Event-Id", at.lastID)
	}
	resp, err := l.request(ctx, http.MethodGet, nil, header)
	if err != nil {
		return false, err
	}
	defer resp.Body.Close()
	switch err := statusError(resp); {
	case hasStatus(err, http.StatusMethodNotAllowed, http.StatusNotImplemented):
		return false, errNoStream
	case err != nil:
		return false, err
	case mediaType(resp) != eventStream:
		return false, errNoStream
	}
	onOpen()
	return true, l.readEvents(ctx, resp.Body, at, l.receiverFor(via))
}

// listen reads what a server of the old protocol sends outside any call.
func (l *httpLink) listen() {
	c := l.conn
	var at position
	var retry backoff
	for first, everOpened := true, false; ; first = false {
		began := time.Now()
		opened, err := l.get(c.open, nil, &at, func() {
			signal(c.acked)
			if !first {
				c.doubtLists() // a change may have fallen into the gap
			}
		})
		signal(c.acked)
		everOpened = everOpened || opened
		if errors.Is(err, errNoStream) && !everOpened {
			return
		}
		if isFinal(err) || errors.Is(err, ErrTooLarge) {
			at.lastID = ""
		}
		if isFinal(err) && everOpened {
			c.probe() // the server may have restarted, and forgotten the session
		}
		if !sleep(c.open, max(at.retry, retry.after(time.Since(began), err))) {
			return
		}
	}
}
