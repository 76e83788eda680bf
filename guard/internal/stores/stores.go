// Package stores holds the rules that the three stores of state share: how keys
// are made, how much room there is, and the arithmetic of rate limits.
package stores

import (
	"crypto/sha256"
	"fmt"
)

// Hash turns names that callers choose into 64 hex digits, which differ for each
// list of names. They are stored, so they must not change.
func Hash(names ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", names)))
}

// The room for each kind of record, as [Size] counts it.
const (
	MaxCallerBytes = 4 << 20
	MaxKindBytes   = 64 << 20
)

// Size returns the room that a record takes: its bytes, and 512 for keeping it.
func Size(caller, name string, value []byte) int {
	if len(value) == 0 {
		return 0
	}
	return 512 + len(caller) + len(name) + len(value)
}

// HasRoom reports whether records may grow, given the room that those of the same
// caller and of the whole kind take now.
func HasRoom(ofCaller, ofKind, growth int) bool {
	return growth <= 0 || ofCaller+growth <= MaxCallerBytes && ofKind+growth <= MaxKindBytes
}

// MaxMembers is the size of one set in a cache.
const MaxMembers = 10_000

// Fitting returns as many of members as one set holds.
func Fitting(members []string) []string { return members[:min(len(members), MaxMembers)] }
