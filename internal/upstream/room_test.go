package upstream

import (
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpguard/mcpguard/internal/mcp/delivery"
)

func TestLargeResultsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		room, largest := NewRoom(), make([]byte, MaxMessageBytes)
		first := room.admit(t.Context(), Request{}, largest)
		if second := room.admit(t.Context(), Request{}, largest); first.Err != nil || !errors.Is(second.Err, ErrNoRoom) || second.Body != nil {
			t.Fatalf("got %v, then %v", first.Err, second.Err)
		}
		go first.Release()
		if third := room.admit(t.Context(), Request{}, largest); third.Err != nil {
			t.Error(third.Err)
		}
	})
}

// sendLargest gives a caller's largest result a place, and writes it to a client
// that takes 64 KiB at that interval. The channel gets the write's error.
func sendLargest(t *testing.T, room *Room, caller string, interval time.Duration) <-chan error {
	leave, err := room.Enter(t.Context(), caller, MaxMessageBytes)
	if err != nil {
		t.Fatal(err)
	}
	client, server := io.Pipe()
	t.Cleanup(func() { _ = client.Close() })
	out := delivery.NewWriter(server, time.Hour, func() { _ = client.Close() })
	reply, _ := delivery.Open(out)
	reply.Hold(caller, leave)
	written := make(chan error, 1)
	go func() {
		_, err := out.Write(make([]byte, MaxMessageBytes))
		reply.End()
		written <- err
	}()
	go func() {
		for {
			select {
			case <-time.After(interval):
				_, _ = io.CopyN(io.Discard, client, 64<<10)
			case <-t.Context().Done():
				return
			}
		}
	}()
	return written
}

func TestAResultThatWaitsForAClient(t *testing.T) {
	const stalled, trickling, slow, quick = time.Hour, time.Second, 50 * time.Millisecond, 10 * time.Millisecond
	for name, c := range map[string]struct {
		holder, next   string
		interval       time.Duration
		bytes          int
		enters, cutOff bool
		after          time.Duration
	}{
		"its own, which has stalled":      {"ann", "ann", stalled, MaxMessageBytes, false, false, stalledAfter},
		"its own, which reads":            {"ann", "ann", quick, MaxMessageBytes, true, false, 256 * quick},
		"another's, which reads":          {"ann", "bob", quick, MaxMessageBytes, true, false, 256 * quick},
		"another's, which has stalled":    {"ann", "bob", stalled, MaxMessageBytes, true, true, stalledAfter},
		"another's, which trickles":       {"ann", "bob", trickling, MaxMessageBytes, true, true, slowAfter},
		"another's, with room beside it":  {"ann", "bob", stalled, 4 << 20, true, false, 0},
		"the only one, which is slow":     {anonymous, anonymous, slow, MaxMessageBytes, true, false, 256 * slow},
		"the only one, which has stalled": {anonymous, anonymous, stalled, MaxMessageBytes, false, false, slowAfter},
	} {
		synctest.Test(t, func(t *testing.T) {
			room, began := NewRoom(), time.Now()
			written := sendLargest(t, room, c.holder, c.interval)
			_, err := room.Enter(t.Context(), c.next, c.bytes)
			synctest.Wait()
			cutOff := len(written) > 0 && <-written != nil
			if (err == nil) != c.enters || cutOff != c.cutOff || time.Since(began) != c.after {
				t.Errorf("%s: got %v after %v; cut off: %v", name, err, time.Since(began), cutOff)
			}
		})
	}
}
