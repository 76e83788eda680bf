package schema

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"
)

// The bound on one validation would not help if it were multiplied by the calls
// that run at once. So costly ones share one allowance in the process.
const (
	sharedBytes = maxMessageBytes
	cheapBytes  = 256 << 10 // up to here, a validation does not wait
	maxWait     = 10 * time.Second

	// What the validators take beside their messages.
	copiesOfValue       = 8 // gojsonschema compares values as JSON text
	bytesPerCopiedValue = 200
)

var shared = semaphore.NewWeighted(sharedBytes)

func takeTurn(ctx context.Context, memory int64) (done func(), err error) {
	if memory <= cheapBytes {
		return func() {}, nil
	}
	memory = min(memory, sharedBytes)
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	if err := shared.Acquire(ctx, memory); err != nil {
		return nil, err
	}
	return func() { shared.Release(memory) }, nil
}
