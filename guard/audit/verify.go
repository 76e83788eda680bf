package audit

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
)

// VerifyOptions configures [Verify].
type VerifyOptions struct {
	// Key is the log's key, or empty if it has none. With a key, every record
	// must be keyed.
	Key []byte
	// Head, unless zero, is a head taken earlier, which the log must contain.
	// Only this shows a cut-off tail.
	Head Head
	// PublicKey, unless empty, checks the checkpoints, of which there must be one
	// at least. A keyed log then needs no Key. See [LoadPublicKey].
	PublicKey ed25519.PublicKey
}

// A Summary describes the part of a log that was verified.
type Summary struct {
	Records int
	// First is the number of the first record. Above 1, the chain began in an
	// earlier file, which was not checked.
	First uint64
	// Head is the last record.
	Head Head
	// Torn is how many lines a crash left incomplete.
	Torn int

	// Checkpoints is how many of the records are checkpoints. It and the next two
	// are counted only for a sound log and a [VerifyOptions.PublicKey].
	Checkpoints int
	// Unsigned is how many records no checkpoint signs, such as those after the last.
	Unsigned int
	// Adopted is how many were written without the signing key, and signed later
	// as they were found.
	Adopted int
}

// String says what was verified, and what was not.
func (s Summary) String() string {
	text := fmt.Sprintf("%d records, head %v", s.Records, s.Head)
	if s.First > 1 {
		text += fmt.Sprintf("; the records before number %d are in earlier files, which were not checked", s.First)
	}
	if s.Torn > 0 {
		text += fmt.Sprintf("; torn lines: %d", s.Torn)
	}
	if s.Checkpoints > 0 {
		text += fmt.Sprintf("; valid checkpoints: %d", s.Checkpoints)
	}
	if s.Unsigned > 0 {
		text += fmt.Sprintf("; records that are NOT SIGNED: %d", s.Unsigned)
	}
	if s.Adopted > 0 {
		text += fmt.Sprintf("; records written WITHOUT THE SIGNING KEY, and signed as they were found: %d", s.Adopted)
	}
	return text
}

// A VerifyError names the first line at which a log is not as it was written.
type VerifyError struct {
	// File and Line count from 1. File is the position among the files given.
	File, Line int
	Reason     string
}

func (e *VerifyError) Error() string {
	if e.File > 1 {
		return fmt.Sprintf("audit: file %d, line %d: %s", e.File, e.Line, e.Reason)
	}
	return fmt.Sprintf("audit: line %d: %s", e.Line, e.Reason)
}

// Verify checks one file of a log, or several in a row, oldest first. For the
// first line that was changed, removed, inserted or moved it returns a
// [*VerifyError], with the Summary of what came before. CRLF line endings and a
// byte-order mark make no difference. opts may be nil.
func Verify(opts *VerifyOptions, files ...io.Reader) (Summary, error) {
	if len(files) == 0 {
		return Summary{}, errors.New("audit: there is no file to verify")
	}
	opts = cmp.Or(opts, &VerifyOptions{})
	v := &verifier{sealer: newSealer(opts.Key), want: opts.Head}
	switch len(opts.PublicKey) {
	case 0:
	case ed25519.PublicKeySize:
		v.signatures, v.sealer.lacksKey = &signatures{key: opts.PublicKey}, len(opts.Key) == 0
	default:
		return Summary{}, fmt.Errorf("audit: the public key has %d bytes, and an Ed25519 public key has %d", len(opts.PublicKey), ed25519.PublicKeySize)
	}
	for _, file := range files {
		if err := v.readFile(file); err != nil {
			return v.Summary, err
		}
	}
	if v.want != (Head{}) {
		return v.Summary, v.fault(v.line+1-v.torn.count, fmt.Sprintf("the log ends before record %d, the given head: its tail was cut off", v.want.Seq))
	}
	if v.signatures == nil {
		return v.Summary, nil
	}
	err := v.finishSigned(opts.Head)
	return v.Summary, err
}

type verifier struct {
	Summary
	sealer     sealer
	signatures *signatures // nil without a public key
	want       Head        // zero once it has been seen

	file, line int
	inFile     bool   // this file has had a record
	lastPrev   string // what the last record followed
	torn       tornLines
}

func (v *verifier) fault(line int, reason string) error {
	return &VerifyError{File: v.file, Line: line, Reason: reason}
}

func (v *verifier) readFile(file io.Reader) error {
	v.file, v.line, v.inFile, v.torn = v.file+1, 0, false, tornLines{}
	lines := bufio.NewReaderSize(file, maxLineBytes)
	for {
		line, err := lines.ReadSlice('\n')
		if v.line == 0 {
			line = bytes.TrimPrefix(line, []byte(byteOrderMark))
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			return v.fault(v.line+1, "it is longer than any audit record")
		case err != nil && err != io.EOF: // a wrapped EOF is a failure
			return fmt.Errorf("audit: %w", err)
		case len(line) == 0:
			v.Torn += v.torn.count
			return nil
		}
		v.line++
		if err := v.readLine(trimLineEnding(line)); err != nil {
			return err
		}
	}
}

func (v *verifier) readLine(line []byte) error {
	l, sum, err := v.sealer.check(line)
	if errors.Is(err, errTorn) {
		v.torn.add(line)
		return nil
	}
	if v.torn.count > 0 && l.Torn != v.torn.digest() && (err == nil || !bytes.Contains(line, []byte(`"torn":`))) {
		return v.fault(v.line-v.torn.count, "it is blank or incomplete, and the next record does not cover it: it was changed or inserted")
	}
	if err == nil {
		err = v.follows(l, sum)
	}
	if err == nil {
		err = v.meetsWanted(l, sum)
	}
	if err == nil && v.signatures != nil {
		err = v.signatures.read(line, l, l.Seq == v.Head.Seq)
	}
	if err != nil {
		return v.fault(v.line, err.Error())
	}
	v.Records, v.Torn, v.First = v.Records+1, v.Torn+v.torn.count, cmp.Or(v.First, l.Seq)
	v.Head, v.lastPrev, v.inFile, v.torn = Head{l.Seq, sum}, l.Prev, true, tornLines{}
	return nil
}

// follows checks a genuine record's place in the chain.
func (v *verifier) follows(l link, sum string) error {
	// A writer that was killed between its last record and the head file never
	// reported that record as written. If the log was then rotated, the next file
	// takes up the same place in the chain.
	replacesLast := l.First && !v.inFile && l.Seq == v.Head.Seq && l.Prev == v.lastPrev && sum != v.Head.Hash
	switch {
	case v.Records == 0 && !l.First:
		return fmt.Errorf("record %d was not the first of its file: lines before it were removed or moved", l.Seq)
	case v.Records == 0 || replacesLast:
	case l.Seq > v.Head.Seq+1:
		return fmt.Errorf("record %d stands where record %d belongs: lines were removed or moved", l.Seq, v.Head.Seq+1)
	case l.Seq <= v.Head.Seq:
		return fmt.Errorf("record %d stands where record %d belongs: it was inserted or moved", l.Seq, v.Head.Seq+1)
	case l.Prev != v.Head.Hash:
		return errors.New("it does not follow the record before it: one of the two was replaced")
	}
	if l.Torn != v.torn.digest() {
		return errors.New("the torn line that it covers was removed")
	}
	return nil
}

func (v *verifier) meetsWanted(l link, sum string) error {
	switch {
	case v.want == Head{l.Seq, sum} || v.want == Head{l.Seq - 1, l.Prev}:
		v.want = Head{}
	case v.want == Head{} || l.Seq < v.want.Seq:
	case l.Seq > v.want.Seq+1:
		return fmt.Errorf("record %d, the given head, comes before it: an earlier file is missing", v.want.Seq)
	default:
		return fmt.Errorf("record %d is not the given head: the log was rewritten at or before this line", v.want.Seq)
	}
	return nil
}
