package delivery

import (
	"io"
	"slices"
	"sync"
	"time"
)

// chunkBytes is how much a client must take to count as reading.
const chunkBytes = 64 << 10

// A Writer writes to a client, and cuts it off if it stops reading. One Write
// runs at a time.
type Writer struct {
	to io.Writer

	mu       sync.Mutex
	patience time.Duration
	cutOff   func() // nil once it was called
	timer    *time.Timer
	// When the Write under way began, and when its last chunk did. Otherwise zero.
	began, moved time.Time
}

// NewWriter returns a Writer that calls cutOff if the client takes longer than
// patience for 64 KiB. cutOff must not block, and should make the write fail.
func NewWriter(to io.Writer, patience time.Duration, cutOff func()) *Writer {
	return &Writer{to: to, patience: patience, cutOff: cutOff}
}

// SetPatience changes the time that a client has for 64 KiB.
func (w *Writer) SetPatience(patience time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.patience = patience
}

func (w *Writer) Write(data []byte) (written int, _ error) {
	defer w.rest()
	for chunk := range slices.Chunk(data, chunkBytes) {
		w.move()
		n, err := w.to.Write(chunk)
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}

func (w *Writer) move() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.moved = time.Now()
	if w.began.IsZero() {
		w.began = w.moved
	}
	if w.timer == nil {
		w.timer = time.AfterFunc(w.patience, w.CutOff)
	} else {
		w.timer.Reset(w.patience)
	}
}

func (w *Writer) rest() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.began, w.moved = time.Time{}, time.Time{}
	if w.timer != nil {
		w.timer.Stop()
	}
}

// Pace returns how long the Write under way has taken, and how long the client
// has taken nothing of it. Both are zero if there is none.
func (w *Writer) Pace() (writing, stalled time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.began.IsZero() {
		return 0, 0
	}
	return time.Since(w.began), time.Since(w.moved)
}

// CutOff gives up on the client, if a Write is under way. After the last Write
// the connection may serve another request, so it then does nothing.
func (w *Writer) CutOff() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.began.IsZero() && w.cutOff != nil {
		w.cutOff()
		w.cutOff = nil
	}
}
