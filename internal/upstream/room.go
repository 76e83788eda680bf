package upstream

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/mcpguard/mcpguard/internal/mcp/delivery"
	"github.com/mcpguard/mcpguard/internal/mcp/memory"
)

// RoomBytes is the size of a [Room].
const RoomBytes = 20 << 20

const (
	// A result of up to smallBytes needs no place in the Room.
	smallBytes   = delivery.SmallBytes
	roomPatience = 15 * time.Second

	// A client lags if it takes nothing for slowAfter. Where callers have names, and
	// so others may need its place, it also lags if it takes nothing for stalledAfter,
	// or longer than slowAfter for one message.
	stalledAfter = 3 * time.Second
	slowAfter    = 10 * time.Second
	lookEvery    = 250 * time.Millisecond

	// anonymous is guard.Anonymous.
	anonymous = "(anonymous)"
)

// ErrNoRoom is the error of a request whose large result found no place in time.
var ErrNoRoom = fmt.Errorf("other large results fill the %d MiB for them, or this caller's part of that; a client may have stopped reading", RoomBytes>>20)

// A Room bounds the large results that are between a server and a client, where
// each is copied several times. While it is full, their servers are not read.
//
// It is apart from the allowance of running requests: a client that has stopped
// reading would hold those up, and their handlers would hold up these results.
type Room struct{ results *memory.Allowance }

// NewRoom returns an empty Room.
func NewRoom() *Room { return &Room{memory.NewAllowance(RoomBytes)} }

// Enter waits for a place for that many bytes. The only error is [ErrNoRoom].
func (r *Room) Enter(ctx context.Context, caller string, bytes int) (leave func(), _ error) {
	return r.EnterWithin(ctx, caller, bytes, roomPatience)
}

// EnterWithin is [Room.Enter] with another time to wait.
func (r *Room) EnterWithin(ctx context.Context, caller string, bytes int, patience time.Duration) (leave func(), _ error) {
	caller = nameOf(caller)
	if share, err := r.results.Reserve(ctx, caller, int64(bytes), 0); err == nil {
		return share.Release, nil
	}
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	go r.watch(ctx, caller, giveUp)
	share, err := r.results.Reserve(ctx, caller, int64(bytes), patience)
	if err != nil {
		return nil, ErrNoRoom
	}
	return share.Release, nil
}

// watch runs while a result waits. Its server's other replies wait too, so a caller
// whose own client lags gives up. A caller that has no place at all gets those of
// the clients that lag.
func (r *Room) watch(ctx context.Context, caller string, giveUp func()) {
	for ctx.Err() == nil {
		hasPlace := r.results.Holds(caller)
		for holder, client := range delivery.Holders {
			holder = nameOf(holder)
			switch {
			case !lags(holder, client):
			case holder == caller:
				giveUp()
			case !hasPlace:
				client.CutOff()
			}
		}
		sleep(ctx, lookEvery)
	}
}

func lags(caller string, client *delivery.Writer) bool {
	writing, stalled := client.Pace()
	if caller == "" {
		return stalled >= slowAfter
	}
	return stalled >= stalledAfter || writing >= slowAfter
}

// nameOf returns the name that a [memory.Allowance] has for a caller.
func nameOf(caller string) string {
	if caller == anonymous {
		return ""
	}
	return caller
}

// admit returns the end of a call with this result.
func (r *Room) admit(ctx context.Context, request Request, result json.RawMessage) Event {
	leave, err := r.Enter(ctx, request.Caller, len(result))
	if err != nil {
		return Event{Err: err}
	}
	return Event{Body: result, Release: leave}
}
