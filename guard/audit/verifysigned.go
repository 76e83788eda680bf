package audit

import (
	"crypto/ed25519"
	"errors"
	"fmt"
)

// signatures is the part of a verifier that checks checkpoints.
type signatures struct {
	key  ed25519.PublicKey
	span span
	// The latest record joins the span only with the next one, which may replace it.
	heldLine []byte
	heldLink link

	checkpoints, signed, adopted int
	through                      uint64 // the number of the last checkpoint
}

func (s *signatures) read(line []byte, l link, replacesLast bool) error {
	if s.heldLine != nil && !replacesLast {
		s.span.add(s.heldLine, s.heldLink)
	}
	s.heldLine, s.heldLink = append(s.heldLine[:0], line...), l
	if !l.isCheckpoint() {
		return nil
	}
	if !isSignedBy(s.key, line, l) {
		return errors.New("the checkpoint was changed, or signed with another key")
	}
	// A checkpoint with nothing before it signs an earlier file.
	if s.span.records > 0 {
		if found := s.span.checkpoint(); found.Records != l.Checkpoint.Records || found.SHA256 != l.Checkpoint.SHA256 {
			return fmt.Errorf("records %d to %d are not as this checkpoint signed them", l.Seq-l.Checkpoint.Records, l.Seq-1)
		}
		s.signed, s.adopted = s.signed+int(s.span.unsigned), s.adopted+int(l.Checkpoint.Adopted)
		s.span.unsigned = 0 // in case another checkpoint replaces this one
	}
	s.checkpoints, s.through = s.checkpoints+1, l.Seq
	return nil
}

// finishSigned adds the signatures' verdict once all files are read.
func (v *verifier) finishSigned(head Head) error {
	s := v.signatures
	v.Checkpoints, v.Adopted, v.Unsigned = s.checkpoints, s.adopted, v.Records-s.checkpoints-s.signed
	switch {
	case s.checkpoints == 0:
		return v.fault(v.line+1, "the log ends without a checkpoint: it is not signed, not signed yet, or its checkpoints were removed")
	case v.sealer.lacksKey && head.Seq > s.through:
		return v.fault(v.line+1, fmt.Sprintf("no checkpoint signs record %d, the given head: it is not signed yet, or the tail was replaced", head.Seq))
	}
	return nil
}
