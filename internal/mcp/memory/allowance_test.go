package memory

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestACallerLeavesSomethingForOthers(t *testing.T) {
	type ask struct {
		caller string
		bytes  int64
		gets   bool
	}
	for name, asks := range map[string][]ask{
		"half in several shares": {{"ann", 25, true}, {"ann", 25, true}, {"ann", 1, false}, {"bob", 50, true}, {"eve", 1, false}},
		"four fifths in one":     {{"ann", 1000, true}, {"ann", 1, false}, {"bob", 21, false}, {"bob", 20, true}},
		"an only caller":         {{"", 50, true}, {"", 50, true}, {"", 1, false}},
		"no name among names":    {{"ann", 1, true}, {"", 50, true}, {"", 1, false}},
	} {
		a := NewAllowance(100)
		for i, ask := range asks {
			if _, err := a.Reserve(t.Context(), ask.caller, ask.bytes, 0); (err == nil) != ask.gets {
				t.Errorf("%s: request %d got %v", name, i, err)
			}
		}
	}
}

// served returns the order in which requests for these many bytes get them, each for a second.
func served(t *testing.T, callers []string, bytes map[string]int64) (order []string) {
	synctest.Test(t, func(t *testing.T) {
		a := NewAllowance(100)
		var all sync.WaitGroup
		var mu sync.Mutex
		for _, caller := range callers {
			all.Go(func() {
				share, err := a.Reserve(t.Context(), caller, bytes[caller], time.Hour)
				if err != nil {
					t.Error(err)
					return
				}
				mu.Lock()
				order = append(order, caller)
				mu.Unlock()
				time.Sleep(time.Second)
				share.Release()
			})
			time.Sleep(time.Millisecond)
		}
		all.Wait()
	})
	return order
}

func TestCallersTakeTurns(t *testing.T) {
	got := served(t, []string{"ann", "ann", "ann", "bob", "bob", "eve"}, map[string]int64{"ann": 70, "bob": 70, "eve": 10})
	if want := []string{"ann", "eve", "bob", "ann", "bob", "ann"}; !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestSmallSharesDoNotStarveALargeOne(t *testing.T) {
	got := served(t, []string{"ann", "ann", "bob", "ann", "ann"}, map[string]int64{"ann": 15, "bob": 80})
	if want := []string{"ann", "ann", "bob", "ann", "ann"}; !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}
