package postgres

import (
	"encoding/binary"
	"io"
	"sync/atomic"
)

// A message from the server starts with its type and its length, which counts itself.
const (
	headerBytes = 5
	lengthBytes = 4

	dataRow        = 'D'
	errorResponse  = 'E'
	noticeResponse = 'N'
)

// maxReportBytes is how much of a long error or notice is kept.
const maxReportBytes = 4 << 10

// A wire passes the server's messages to pgx, and shrinks those past a cap before
// they take any memory: a row loses all its columns, and an error its tail.
// pgx's own cap would drop the connection while the statement still runs.
type wire struct {
	server io.Reader
	// maxBytes is zero for no cap. pgx may read from a goroutine of its own.
	maxBytes atomic.Int64

	header [headerBytes]byte
	filled int // bytes of header that have arrived
	// The current message is sent on as head, then pass bytes of the server's, then
	// tail. After that, skip bytes of the server's are dropped.
	head, tail []byte
	pass, skip int64
}

func (w *wire) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil && len(p) > 0 {
		switch {
		case len(w.head) > 0:
			n = copy(p, w.head)
			w.head = w.head[n:]
		case w.pass > 0:
			n, err = w.server.Read(p[:min(int64(len(p)), w.pass)])
			w.pass -= int64(n)
		case len(w.tail) > 0:
			w.head, w.tail = w.tail, nil
		case w.skip > 0:
			var skipped int64
			skipped, err = io.CopyN(io.Discard, w.server, w.skip)
			w.skip -= skipped
		default:
			err = w.readHeader()
		}
	}
	return n, err
}

func (w *wire) readHeader() error {
	n, err := w.server.Read(w.header[w.filled:])
	w.filled += n
	if w.filled < headerBytes {
		return err
	}
	body := max(int64(binary.BigEndian.Uint32(w.header[1:]))-lengthBytes, 0)
	w.filled, w.head, w.pass = 0, w.header[:], body
	if limit := w.maxBytes.Load(); limit == 0 || body <= max(limit, maxReportBytes) {
		return nil
	}
	switch w.header[0] {
	case dataRow:
		w.pass = 0
	case errorResponse, noticeResponse:
		w.pass = maxReportBytes
	default:
		return nil
	}
	// Two zeros are a count of no columns, and also end a report's last field and its list.
	w.tail, w.skip = []byte{0, 0}, body-w.pass
	binary.BigEndian.PutUint32(w.header[1:], uint32(lengthBytes+w.pass+2)) //nolint:gosec // at most maxReportBytes
	return nil
}
