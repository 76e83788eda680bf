package audit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"
)

// A heldFile is an open file that can tell when its name has passed to another.
type heldFile struct {
	*os.File
	path string
	id   os.FileInfo
}

func hold(path string, flag int) (heldFile, error) {
	// Through a Root, Windows too lets others rename the file while it is open.
	dir, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return heldFile{}, err
	}
	defer dir.Close()
	file, err := dir.OpenFile(filepath.Base(path), os.O_RDWR|os.O_CREATE|flag, 0o600)
	if err != nil {
		return heldFile{}, err
	}
	id, err := file.Stat()
	if err == nil && !id.Mode().IsRegular() {
		err = errors.New("it is not a regular file; for a stream, use audit.Slog")
	}
	if err != nil {
		return heldFile{}, errors.Join(err, file.Close())
	}
	return heldFile{file, path, id}, nil
}

// current reports whether the path still leads to this file, and its size if so.
func (h heldFile) current() (size int64, ok bool) {
	info, err := os.Stat(h.path)
	if err != nil || !os.SameFile(info, h.id) {
		return 0, false
	}
	return info.Size(), true
}

// reopen opens the path anew. On failure h stays as it was.
func (h *heldFile) reopen(flag int) error {
	next, err := hold(h.path, flag)
	if err == nil {
		_ = h.Close() // each write has reported its own error
		*h = next
	}
	return err
}

// A headFile stays beside the log when that is renamed. It is what writers
// lock, and it carries the chain from one file of the log to the next.
type headFile struct{ heldFile }

// headFileBytes is fixed, so that an update needs no room on the disk.
const headFileBytes = 96

// load returns false if there is no head to read, as in a new file.
func (h *headFile) load() (head Head, ok bool, err error) {
	text := make([]byte, headFileBytes)
	n, err := h.ReadAt(text, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return Head{}, false, err
	}
	ok = head.UnmarshalText(text[:n]) == nil
	return head, ok, nil
}

func (h *headFile) store(head Head) error {
	text := bytes.Repeat([]byte(" "), headFileBytes)
	copy(text, head.String())
	text[headFileBytes-1] = '\n'
	_, err := h.WriteAt(text, 0)
	return err
}

// lockWait bounds the wait for another process, which may be suspended.
const lockWait = 5 * time.Second

// stalledWait takes its place for a while after it has run out. A call whose
// start record failed writes an end record too, and must not wait twice.
const stalledWait = 20 * time.Millisecond

var errLocked = fmt.Errorf("another process has kept it locked for %v", lockWait)

// lock polls, because a blocking lock could not be given up.
func (h *headFile) lock(ctx context.Context, deadline time.Time) error {
	for pause := 20 * time.Microsecond; ; pause = min(2*pause, time.Millisecond) {
		if locked, err := tryLock(h.File); locked || err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("%s: %w", h.path, errLocked)
		}
		time.Sleep(pause)
	}
}
