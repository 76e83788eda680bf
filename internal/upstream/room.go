package upstream

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/mcpguard/mcpguard/internal/mcp/memory"
)

const (
	// A result of up to smallBytes needs no place in the Room.
	smallBytes   = 64 << 10
	roomBytes    = 20 << 20
	roomPatience = 10 * time.Second
)

// ErrNoRoom is the error of a request whose large result found no place in time.
var ErrNoRoom = fmt.Errorf("other large results filled the %d MiB for them for %v; a client may have stopped reading", roomBytes>>20, roomPatience)

// A Room bounds the large results that are between a server and a client, where
// each is copied several times. While it is full, their servers are not read.
//
// It is apart from the allowance of running requests: a client that has stopped
// reading would hold those up, and their handlers would hold up these results.
type Room struct{ results *memory.Allowance }

// NewRoom returns an empty Room.
func NewRoom() *Room { return &Room{memory.NewAllowance(roomBytes)} }

// Enter waits for a place for that many bytes. The only error is [ErrNoRoom].
func (r *Room) Enter(ctx context.Context, bytes int) (leave func(), _ error) {
	share, err := r.results.Reserve(ctx, int64(bytes), roomPatience)
	if err != nil {
		return nil, ErrNoRoom
	}
	return share.Release, nil
}

// admit returns the end of a call with this result.
func (r *Room) admit(ctx context.Context, _ Request, result json.RawMessage) Event {
	leave, err := r.Enter(ctx, len(result))
	if err != nil {
		return Event{Err: err}
	}
	return Event{Body: result, Release: leave}
}
