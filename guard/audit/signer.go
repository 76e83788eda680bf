package audit

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
)

// recordsPerCheckpoint brings a checkpoint forward in a busy log.
const recordsPerCheckpoint = 1000

// A signer is the part of a [File] that writes checkpoints.
type signer struct {
	key      ed25519.PrivateKey
	interval time.Duration
	saved    savedSpans
	timer    *time.Timer // set while a checkpoint is due
	span     span
	last     uint64 // the number of the span's last record
}

// newSigner returns nil if there is no key.
func newSigner(opts *FileOptions) (*signer, error) {
	switch {
	case len(opts.SigningKey) == 0:
		return nil, nil
	case len(opts.SigningKey) != ed25519.PrivateKeySize:
		return nil, fmt.Errorf("the signing key has %d bytes, and an Ed25519 private key has %d", len(opts.SigningKey), ed25519.PrivateKeySize)
	case opts.CheckpointInterval < 0:
		return nil, errors.New("the checkpoint interval is negative")
	}
	key := ed25519.NewKeyFromSeed(opts.SigningKey.Seed())
	return &signer{key: key, interval: cmp.Or(opts.CheckpointInterval, time.Minute), saved: newSavedSpans(key)}, nil
}

// appendSigned is append for a log with checkpoints.
func (f *File) appendSigned(fields []byte) error {
	s := f.signer
	// A rotated log's new file begins by signing the end of the old one. Each
	// span then lies within one file, and each file verifies alone.
	rotated := f.tail.last.Seq == 0 && s.span.records > 0
	if rotated || s.span.unsigned >= recordsPerCheckpoint {
		if err := f.appendCheckpoint(); err != nil {
			return err
		}
	}
	if s.timer == nil {
		s.timer = time.AfterFunc(s.interval, f.checkpointOnTime)
	}
	return f.append(fields, nil)
}

func (f *File) checkpointOnTime() {
	deadline := f.lockDeadline()
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.signUnsigned(deadline); err != nil && !f.closed {
		f.signer.timer.Reset(f.signer.interval) // Write and Close report a cause that lasts
		return
	}
	f.signer.timer = nil
}

// signUnsigned writes a checkpoint, unless the last record is one.
func (f *File) signUnsigned(deadline time.Time) error {
	return f.synced(f.atEnd(context.Background(), deadline, func() error {
		if f.signer.span.unsigned == 0 {
			return nil
		}
		return f.appendCheckpoint()
	}))
}

func (f *File) appendCheckpoint() error {
	fields, err := encodeFields(&Record{ID: rand.Text(), Phase: PhaseCheckpoint, Timestamp: time.Now().UTC()})
	if err != nil {
		return err
	}
	return f.append(fields, f.signer.span.checkpoint())
}

// catchUp brings the span to the log's head. It prefers what a holder of the key
// saw being written to what the file says now, so that a record which is changed
// before its checkpoint fails that checkpoint. known is how far the file was read.
func (s *signer) catchUp(f *File, known, size int64, head Head) error {
	if s.last > head.Seq || known > size {
		s.span, s.last, known = span{}, 0, 0
	}
	saved, last, err := s.saved.load(f.heads.File, head.Seq)
	if err != nil {
		return err
	}
	if last > s.last {
		s.span, s.last = saved, last
	}
	if s.last < head.Seq {
		if err := s.adopt(io.NewSectionReader(f.log, known, size-known)); err != nil {
			return err
		}
	}
	if s.last != head.Seq { // the rest is in an earlier file, and stays unsigned
		s.span, s.last = span{}, head.Seq
	}
	return nil
}

// adopt adds the records that were written without the key.
func (s *signer) adopt(file io.Reader) error {
	next, last := s.span.clone(), s.last
	var checkpointLine []byte
	var checkpointLink link
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, maxLineBytes)
	for lines.Scan() {
		var l link
		line := bytes.TrimPrefix(lines.Bytes(), []byte(byteOrderMark))
		torn := json.Unmarshal(line, &l) != nil
		if torn || l.Seq <= last {
			continue
		}
		next.add(line, l)
		last = l.Seq
		if l.isCheckpoint() {
			checkpointLine, checkpointLink = bytes.Clone(line), l
		} else {
			next.adopted++
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("reading the records that are not yet signed: %w", err)
	}
	if checkpointLine != nil && !isSignedBy(s.key.Public().(ed25519.PublicKey), checkpointLine, checkpointLink) {
		return errors.New("the last checkpoint was changed, or signed with another key; rename the file to begin a new one")
	}
	s.span, s.last = next, last
	return nil
}
