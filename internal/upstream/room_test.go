package upstream

import (
	"errors"
	"testing"
	"testing/synctest"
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
