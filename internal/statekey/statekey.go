// Package statekey turns names that callers choose into keys of one length.
package statekey

import (
	"crypto/sha256"
	"fmt"
)

// Hash returns 64 hex digits that differ for each list of names.
func Hash(names ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", names)))
}
