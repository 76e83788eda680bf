package schema

import (
	"context"

	"github.com/mcpguard/mcpguard/internal/mcp/memory"
)

// What the validators take beside their messages.
const (
	copiesOfValue       = 8 // gojsonschema compares values as JSON text
	bytesPerCopiedValue = 200
)

// takeTurn waits for the memory of one validation. The bound on that would not
// help if it were multiplied by the calls that run at once.
func takeTurn(ctx context.Context, bytes int64) (done func(), err error) {
	if memory.IsSmall(bytes) {
		return func() {}, nil // without the cost of a timer
	}
	ctx, cancel := context.WithTimeout(ctx, memory.Patience)
	defer cancel()
	return memory.Borrow(ctx, bytes)
}
