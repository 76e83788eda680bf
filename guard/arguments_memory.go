package guard

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/mcpguard/mcpguard/internal/strictjson"
)

// Decoded, small objects take up to 80 times their text. So large arguments share
// one allowance of memory in the process, and wait their turn.
const (
	argumentMemoryBytes = 48 << 20
	smallArgumentBytes  = 4 << 10 // these cannot add up to more than their requests do
	maxMemoryWait       = 10 * time.Second
)

var argumentMemory = semaphore.NewWeighted(argumentMemoryBytes)

// reserveMemory waits until raw may be decoded. Call decoded when it has been;
// the maps and slices stay reserved until the round ends.
func (p *parsedArguments) reserveMemory(ctx context.Context, raw []byte, opts strictjson.Options) (decoded func(), err error) {
	if len(raw) <= smallArgumentBytes {
		return func() {}, nil
	}
	size, err := strictjson.Measure(raw, opts)
	if err != nil {
		return nil, err
	}
	p.releaseMemory() // a round that parses again must not wait for itself
	kept := min(size.Memory(), argumentMemoryBytes)
	total := min(kept+4*int64(len(raw)), argumentMemoryBytes) // the decoder's buffer grows by doubling
	if !argumentMemory.TryAcquire(total) {
		waiting, cancel := context.WithTimeout(ctx, maxMemoryWait)
		defer cancel()
		if argumentMemory.Acquire(waiting, total) != nil {
			return nil, &Refusal{Code: CodeBusy, Message: "Too many calls with large arguments are running; retry when one has finished."}
		}
	}
	p.memory = kept
	return func() { argumentMemory.Release(total - kept) }, nil
}

func (p *parsedArguments) releaseMemory() {
	if p.memory > 0 {
		argumentMemory.Release(p.memory)
		p.memory = 0
	}
}
