package audit

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpguard/mcpguard/guard/internal/pending"
	"github.com/mcpguard/mcpguard/internal/file/abspath"
	"github.com/mcpguard/mcpguard/internal/file/auditpath"
)

// FileOptions configures [Open].
type FileOptions struct {
	// Key makes each hash an HMAC, which nobody without the key can forge. Use 32
	// random bytes or more. If it is empty, the chain is plain SHA-256.
	Key []byte
	// Sync waits for each record to reach the disk. Without it a record survives
	// the end of the process, but perhaps not a power cut.
	Sync bool
	// SigningKey adds checkpoints: records that sign those before them, and that
	// [Verify] checks with the public key alone. See [LoadSigningKey].
	SigningKey ed25519.PrivateKey
	// CheckpointInterval is the longest that a record stays unsigned. The default
	// is a minute. A checkpoint also follows every 1,000 records, a rotation and Close.
	CheckpointInterval time.Duration
}

type pendingCounts = pending.Set

// A File is a [Sink] that appends hash-chained JSON lines. Several processes may
// share one path, and the file may be rotated by renaming it at any time.
type File struct {
	pendingCounts
	sync      bool
	stalledAt atomic.Pointer[time.Time] // when the wait for the lock last ran out; nil once it was had

	mu      sync.Mutex
	closed  bool
	stream  io.Writer // if set, it stands for log and heads, which are not open
	log     heldFile
	heads   headFile
	sealer  sealer
	signer  *signer // nil without a signing key
	tail    tail    // of log; out of date unless its size is the file's
	head    Head    // what the next record follows
	settled bool    // log's mode and name have been seen to
	line    []byte
}

// Open opens the log at path, or creates it with mode 0600, and goes on with its
// chain. It keeps a small file ".NAME.head" in the same directory. It fails if
// the last record was changed or has another key. opts may be nil.
//
// The path "stderr" means standard error, where each process begins a chain of its own.
func Open(path string, opts *FileOptions) (*File, error) {
	opts = cmp.Or(opts, &FileOptions{})
	f := &File{sync: opts.Sync, sealer: newSealer(opts.Key), tail: tail{size: -1}}
	if err := f.open(path, opts); err != nil {
		_ = f.closeFiles() // err is the cause
		return nil, fmt.Errorf("audit: %s: %w", path, err)
	}
	return f, nil
}

func (f *File) open(path string, opts *FileOptions) (err error) {
	f.signer, err = newSigner(opts)
	if err != nil {
		return err
	}
	if f.signer != nil {
		f.sealer.signingKey = f.signer.key
	}
	if isStderr, err := auditpath.IsStderr(path, "."); err != nil {
		return err
	} else if isStderr {
		return f.openStream(os.Stderr)
	}
	path, err = realPath(path)
	if err != nil {
		return err
	}
	f.log, err = hold(path, os.O_APPEND)
	if err != nil {
		return err
	}
	f.heads.heldFile, err = hold(auditpath.HeadOf(path), 0)
	if err != nil {
		return err
	}
	if f.signer != nil { // what a crash left unsigned should not wait for the next call
		return f.signUnsigned(f.lockDeadline())
	}
	return f.atEnd(context.Background(), f.lockDeadline(), func() error { return nil })
}

// realPath gives all names of one log the same head file, and so the same lock.
func realPath(path string) (string, error) {
	// A link resolves only once its target exists.
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return "", err
	}
	defer file.Close()
	path, err = abspath.Of(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// Write appends a record. After an error, such as a full disk, a later Write
// works again as soon as the cause is gone.
func (f *File) Write(ctx context.Context, record Record) error {
	fields, err := encodeFields(&record)
	if err != nil {
		return fmt.Errorf("audit: %w", err)
	}
	deadline := f.lockDeadline()
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.named(f.synced(f.atEnd(ctx, deadline, func() error {
		if f.signer != nil {
			return f.appendSigned(fields)
		}
		return f.append(fields, nil)
	})))
}

// synced takes the error of a write, and waits for the disk if it should.
func (f *File) synced(err error) error {
	if err == nil && f.sync {
		return errors.Join(f.log.Sync(), f.heads.Sync())
	}
	return err
}

// lockDeadline says how long a write that begins now waits for other processes.
func (f *File) lockDeadline() time.Time {
	if at := f.stalledAt.Load(); at != nil && time.Since(*at) < lockWait {
		return time.Now().Add(stalledWait)
	}
	return time.Now().Add(lockWait)
}

// Head returns the log's latest record, from whichever process. Keep it where
// the log's host cannot change it, and give it to [Verify].
func (f *File) Head() (Head, error) {
	deadline := f.lockDeadline()
	f.mu.Lock()
	defer f.mu.Unlock()
	err := f.atEnd(context.Background(), deadline, func() error { return nil })
	return f.head, f.named(err)
}

// Close writes the counts that guard.Audit still holds and a last checkpoint, and
// closes the file. Calls are refused from then on.
func (f *File) Close() error {
	err := pending.Flush(&f.pendingCounts)
	deadline := f.lockDeadline()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return nil
	}
	if f.signer != nil {
		if f.signer.timer != nil {
			f.signer.timer.Stop()
		}
		err = errors.Join(err, f.named(f.signUnsigned(deadline)))
	}
	f.closed = true
	return errors.Join(err, f.named(f.closeFiles()))
}

func (f *File) closeFiles() error {
	if f.stream != nil {
		return nil
	}
	return errors.Join(f.log.Close(), f.heads.Close())
}

func (f *File) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("audit: %s: %w", f.log.path, err)
}

// atEnd runs do with other processes locked out, and f at the log's true end.
func (f *File) atEnd(ctx context.Context, deadline time.Time, do func() error) (err error) {
	if f.stream != nil && !f.closed {
		return do()
	}
	if f.closed || f.log.File == nil {
		return os.ErrClosed
	}
	for reopened := false; ; reopened = true {
		if err := f.heads.lock(ctx, deadline); err != nil {
			if errors.Is(err, errLocked) {
				f.stalledAt.Store(new(time.Now()))
			}
			return err
		}
		f.stalledAt.Store(nil)
		if size, ok := f.log.current(); ok && size == f.tail.size {
			break
		}
		if _, ok := f.heads.current(); ok || reopened {
			err = f.catchUp()
			break
		}
		// The head file was deleted, and other writers lock the one now in its place.
		if err := errors.Join(unlock(f.heads.File), f.heads.reopen(0)); err != nil {
			return err
		}
	}
	if err == nil {
		err = do()
	}
	return errors.Join(err, unlock(f.heads.File))
}

// catchUp follows what has happened since f last wrote: other writers, a crash
// or a rotation.
func (f *File) catchUp() error {
	known := max(f.tail.size, 0)
	f.tail.size = -1
	if _, ok := f.log.current(); !ok {
		if err := f.log.reopen(os.O_APPEND); err != nil {
			return err
		}
		f.settled, known = false, 0
	}
	info, err := f.log.Stat()
	if err != nil {
		return err
	}
	t, err := readTail(f.log, info.Size(), f.sealer)
	if err != nil {
		return err
	}
	stored, ok, err := f.heads.load()
	if err != nil {
		return err
	}
	// The furthest head wins. After a rotation that carries the chain on, and
	// after lines were cut off it leaves a gap for Verify to find. A last record
	// that a power cut tore is no gap: the next one covers what is left of it.
	head := t.last
	tornLast := t.torn != "" && stored.Seq == head.Seq+1
	if stored.Seq > head.Seq && !tornLast {
		head = stored
	}
	if f.head.Seq > head.Seq {
		head = f.head
	}
	if !ok || stored != head {
		if err := f.heads.store(head); err != nil {
			return err
		}
	}
	if err := f.settle(); err != nil {
		return err
	}
	if f.signer != nil {
		if err := f.signer.catchUp(f, known, t.size, head); err != nil {
			return err
		}
	}
	f.tail, f.head = t, head
	return nil
}

// settle runs once for each file, when that is known to be an audit log.
func (f *File) settle() error {
	if f.settled {
		return nil
	}
	err := makePrivate(f.log)
	if err == nil && f.sync {
		err = syncDir(filepath.Dir(f.log.path))
	}
	f.settled = err == nil
	return err
}

// append writes one record, which is a checkpoint unless c is nil.
func (f *File) append(fields []byte, c *checkpoint) error {
	f.line = f.line[:0]
	if f.tail.openLine {
		f.line = append(f.line, '\n')
	}
	next := Head{Seq: f.head.Seq + 1}
	l := link{Seq: next.Seq, Prev: f.head.Hash, First: f.tail.last.Seq == 0, Torn: f.tail.torn, Checkpoint: c}
	f.line, next.Hash = f.sealer.appendLine(f.line, l, fields)
	var grown span
	if f.signer != nil {
		grown = f.signer.span.clone()
		grown.add(bytes.Trim(f.line, "\n"), l)
	}
	if err := f.writeLine(grown, next.Seq); err != nil {
		return err
	}
	if f.signer != nil {
		f.signer.span, f.signer.last = grown, next.Seq
	}
	f.head, f.tail = next, tail{size: f.tail.size + int64(len(f.line)), last: next}
	if f.stream != nil {
		return nil
	}
	return f.heads.store(next)
}

// writeLine writes f.line, which is record number seq and ends the signer's span grown.
func (f *File) writeLine(grown span, seq uint64) error {
	if f.stream != nil {
		return f.writeToStream()
	}
	if f.signer != nil {
		if err := f.signer.saved.store(f.heads.File, grown, seq); err != nil {
			return err
		}
	}
	n, err := f.log.Write(f.line)
	if err != nil && n > 0 {
		_ = f.log.Truncate(f.tail.size) // or else the next record covers the torn line
	}
	return err
}
