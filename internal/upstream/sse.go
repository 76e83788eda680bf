package upstream

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"
)

// A position is where to resume a stream of server-sent events, and when.
type position struct {
	lastID string
	retry  time.Duration
}

// readEvents hands a stream's messages to the connection, until it ends.
func (l *httpLink) readEvents(ctx context.Context, via *Call, body io.Reader, at *position) error {
	gate := &gatedReader{ctx: ctx, reader: body, slots: l.large}
	defer gate.release()
	var data []byte
	for reader := bufio.NewReader(gate); ; {
		line, whole, err := readLine(reader, MaxMessageBytes-len(data))
		if err != nil {
			return err
		}
		if !whole {
			return ErrTooLarge
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		switch value = bytes.TrimPrefix(value, []byte(" ")); {
		case len(line) == 0:
			l.conn.receive(data, via)
			data = nil
		case string(field) == "data" && data == nil:
			data = value
		case string(field) == "data":
			data = append(append(data, '\n'), value...)
		case string(field) == "id" && len(value) <= 4<<10:
			at.lastID = string(value)
		case string(field) == "retry":
			milliseconds, _ := strconv.Atoi(string(value))
			at.retry = time.Duration(min(milliseconds, 30_000)) * time.Millisecond
		}
		if data == nil {
			gate.release()
		}
	}
}

// readCallStream reads a call's events. A server of the old protocol may hang up
// and send the rest on request, which does not repeat the call.
func (l *httpLink) readCallStream(ctx context.Context, call *Call, body io.Reader) error {
	var at position
	err := l.readEvents(ctx, call, body, &at)
	for !call.hasEnded() && !call.modern && at.lastID != "" && !errors.Is(err, ErrTooLarge) && sleep(ctx, max(at.retry, 100*time.Millisecond)) {
		err = l.get(ctx, call, &at)
		if !errors.Is(err, io.EOF) {
			break
		}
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

var errNoStream = errors.New("the server offers no event stream")

// get opens or resumes an event stream.
func (l *httpLink) get(ctx context.Context, via *Call, at *position) error {
	header := http.Header{"Accept": {"text/event-stream"}}
	if at.lastID != "" {
		header.Set("Last-Event-Id", at.lastID)
	}
	resp, err := l.do(ctx, http.MethodGet, nil, header)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK || mediaType(resp) != "text/event-stream" {
		return errNoStream
	}
	if via == nil {
		signal(l.conn.acked)
	}
	return l.readEvents(ctx, via, resp.Body, at)
}

// listen reads what a server of the old protocol sends outside any call.
func (l *httpLink) listen() {
	defer signal(l.conn.acked)
	for ctx := l.conn.ctx; !errors.Is(l.get(ctx, nil, &position{}), errNoStream); {
		signal(l.conn.stale)
		if !sleep(ctx, time.Second) {
			return
		}
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
