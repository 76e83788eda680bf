// Package memory bounds what the requests of one process take to decode.
package memory

import (
	"context"
	"errors"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sync/semaphore"

	"github.com/mcpguard/mcpguard/internal/json/strictjson"
)

// Decoded, small objects take up to 80 times their text. So large arguments share
// one allowance of memory in the process, and wait their turn.
const (
	allowanceBytes = 48 << 20
	smallBytes     = 4 << 10 // these cannot add up to more than their requests do
	maxWait        = 10 * time.Second
)

var allowance = semaphore.NewWeighted(allowanceBytes)

// ErrBusy is the error of a request that did not get its share in time.
var ErrBusy = errors.New("too many large requests are running")

type share struct{ bytes int64 }

type shareKey struct{}

// Begin starts one round of a request. release gives back all that it reserved.
func Begin(ctx context.Context, _ mcp.Request) (_ context.Context, release func()) {
	s := &share{}
	return context.WithValue(ctx, shareKey{}, s), s.release
}

func (s *share) release() {
	if s.bytes > 0 {
		allowance.Release(s.bytes)
		s.bytes = 0
	}
}

// DecodeArguments is strictjson.Object, once there is room for the result.
func DecodeArguments(ctx context.Context, raw []byte, opts strictjson.Options) (arguments map[string]any, rewritten bool, err error) {
	s, ok := ctx.Value(shareKey{}).(*share)
	if !ok {
		s = &share{}
		defer s.release()
	}
	if len(raw) <= smallBytes {
		return strictjson.Object(raw, opts)
	}
	size, err := strictjson.Measure(raw, opts)
	if err != nil {
		return nil, false, err
	}
	s.release() // a round that parses again must not wait for itself
	kept := min(size.Memory(), allowanceBytes)
	total := min(kept+4*int64(len(raw)), allowanceBytes) // the decoder's buffer grows by doubling
	if !allowance.TryAcquire(total) {
		waiting, cancel := context.WithTimeout(ctx, maxWait)
		defer cancel()
		if allowance.Acquire(waiting, total) != nil {
			return nil, false, ErrBusy
		}
	}
	s.bytes = kept
	defer allowance.Release(total - kept)
	return strictjson.Object(raw, opts)
}
