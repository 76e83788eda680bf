package upstream

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"strconv"
	"time"
)

// A position is where to resume a stream of server-sent events, and when.
type position struct {
	lastID string
	retry  time.Duration
}

// A receiver takes one server-sent event.
type receiver func(name string, data []byte)

// receiverFor hands messages to the connection. via is the call whose stream it is, or nil.
func (r remote) receiverFor(via *Call) receiver {
	return func(name string, data []byte) {
		if name == "" || name == "message" {
			r.conn.receive(data, via)
		}
	}
}

// readEvents reads a stream until it ends.
func (r remote) readEvents(ctx context.Context, body io.Reader, at *position, receive receiver) error {
	gate := &gatedReader{ctx: ctx, reader: body, slots: r.large}
	defer gate.release()
	var data []byte
	name, id := "", at.lastID
	for reader := bufio.NewReader(gate); ; {
		line, whole, err := readLine(reader, MaxMessageBytes-len(data))
		if err != nil {
			return err
		}
		if !whole {
			return ErrTooLarge
		}
		field, value, _ := bytes.Cut(bytes.TrimPrefix(line, []byte("\uFEFF")), []byte(":"))
		switch value = bytes.TrimPrefix(value, []byte(" ")); {
		case len(line) == 0:
			// Only now, or resuming would skip an event that was cut off.
			at.lastID = id
			receive(name, data)
			name, data = "", nil
		case string(field) == "data" && data == nil:
			data = value
		case string(field) == "data":
			data = append(append(data, '\n'), value...)
		case string(field) == "event":
			name = string(value)
		case string(field) == "id" && len(value) <= 4<<10:
			id = string(value)
		case string(field) == "retry":
			milliseconds, _ := strconv.Atoi(string(value))
			at.retry = time.Duration(min(milliseconds, 30_000)) * time.Millisecond
		}
		if data == nil {
			gate.release()
		}
	}
}
