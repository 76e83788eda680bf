package upstream

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"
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
type Room struct{ bytes *semaphore.Weighted }

// NewRoom returns an empty Room.
func NewRoom() *Room { return &Room{semaphore.NewWeighted(roomBytes)} }

// admit returns the end of a call with this result.
func (r *Room) admit(ctx context.Context, result json.RawMessage) Event {
	ctx, cancel := context.WithTimeout(ctx, roomPatience)
	defer cancel()
	size := int64(len(result))
	if r.bytes.Acquire(ctx, size) != nil {
		return Event{Err: ErrNoRoom}
	}
	return Event{Body: result, Release: func() { r.bytes.Release(size) }}
}
