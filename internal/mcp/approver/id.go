package approver

import (
	"crypto/rand"
	"encoding/hex"
	"strings"
)

// NewID names an approval. It is short enough to type, and need not be secret, since it approves nothing.
func NewID() string {
	var id [6]byte
	rand.Read(id[:])
	return hex.EncodeToString(id[:])
}

// IsID takes an id as a person may type it.
func IsID(typed, id string) bool { return strings.EqualFold(strings.TrimSpace(typed), id) }
