package audit

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/hex"
	"hash"
)

// PhaseCheckpoint is the phase of a record that signs the records before it.
// Only a [File] with a [FileOptions.SigningKey] writes one.
const PhaseCheckpoint Phase = "checkpoint"

// A checkpoint is what a checkpoint record says of its span.
type checkpoint struct {
	Records uint64 `json:"records"`
	SHA256  string `json:"sha256"`
	// Adopted is how many of them the signer found in the file, rather than wrote.
	Adopted uint64 `json:"adopted"`
}

// A span is a run of records that one checkpoint signs. It begins with the
// previous checkpoint, which chains the signatures, or with a file's first record.
type span struct {
	hash    hash.Hash // of the lines, each followed by "\n"
	records uint64
	// unsigned is records, less the checkpoint that the span begins with.
	unsigned uint64
	adopted  uint64
}

// add takes a line without its ending.
func (s *span) add(line []byte, l link) {
	if l.isCheckpoint() || l.First || s.hash == nil {
		*s = span{hash: sha256.New()}
	}
	s.hash.Write(line)
	s.hash.Write([]byte("\n"))
	s.records++
	if !l.isCheckpoint() {
		s.unsigned++
	}
}

func (s *span) clone() span {
	c := *s
	if s.hash != nil {
		c.hash, _ = s.hash.(hash.Cloner).Clone() // SHA-256 always can
	}
	return c
}

func (s *span) checkpoint() *checkpoint {
	c := &checkpoint{Records: s.records, Adopted: s.adopted}
	if s.hash != nil {
		c.SHA256 = hex.EncodeToString(s.hash.Sum(nil))
	}
	return c
}

const (
	signaturePrefix = `,"signature":"`
	// signedPrefix keeps a signature from meaning anything else.
	signedPrefix = "mcpguard audit checkpoint\n"
)

// appendSignature signs the line that begins at start, and is whole but for its hash.
func appendSignature(dst []byte, start int, key ed25519.PrivateKey) []byte {
	signature := ed25519.Sign(key, append([]byte(signedPrefix), dst[start:]...))
	return appendStrings(dst, signaturePrefix, hex.EncodeToString(signature), `"`)
}

func isSignedBy(key ed25519.PublicKey, line []byte, l link) bool {
	signed, inPlace := bytes.CutSuffix(line[:max(0, len(line)-sealBytes)], []byte(signaturePrefix+l.Signature+`"`))
	signature, err := hex.DecodeString(l.Signature)
	return inPlace && err == nil && hex.EncodeToString(signature) == l.Signature &&
		ed25519.Verify(key, append([]byte(signedPrefix), signed...), signature)
}
