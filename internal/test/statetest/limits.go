package statetest

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// Redis has a clock of its own, so these sleep; none depends on being quick.
var limitsAndTickets = map[string]func(*testing.T, state.Store){
	"a bucket holds its calls, for each key": func(t *testing.T, store state.Store) {
		limiter := store.Per("calls", 3, 3*time.Hour)
		for _, key := range []string{"a", "b", "", "a\x00", "{a}"} {
			WantEqual(t, "admitted", Admitted(t, limiter, key, 10), 3)
		}
		// Had the refused calls counted, this would be hours.
		if wait := Take(t, limiter, "a"); wait > time.Hour || wait < 59*time.Minute {
			t.Errorf("told to wait %v, want the hour that one call takes to refill", wait)
		}
	},
	"a call passes after the stated wait": func(t *testing.T, store state.Store) {
		limiter := store.Per("calls", 2, 200*time.Millisecond)
		began, passed := time.Now(), 0
		for waits := 0; waits < 3; passed++ {
			if wait := Take(t, limiter, "a"); wait > 0 {
				waits++
				time.Sleep(wait)
				WantEqual(t, "the wait after waiting", Take(t, limiter, "a"), 0)
			}
		}
		if most := 2 + int(time.Since(began)/(100*time.Millisecond)); passed > most {
			t.Errorf("%d calls passed, want at most %d", passed, most)
		}
	},
	"an idle bucket does not overfill": func(t *testing.T, store state.Store) {
		limiter := store.Per("calls", 1, 50*time.Millisecond)
		Take(t, limiter, "a")
		time.Sleep(250 * time.Millisecond)
		began := time.Now()
		if passed := Admitted(t, limiter, "a", 4); passed > 1+int(time.Since(began)/(50*time.Millisecond)) {
			t.Errorf("%d calls passed at once", passed)
		}
	},
	"limiters of one name and rate share their buckets": func(t *testing.T, store state.Store) {
		Take(t, store.Per("calls", 1, time.Hour), "a")
		WantEqual(t, "made again", Admitted(t, store.Per("calls", 1, time.Hour), "a", 1), 0)
		WantEqual(t, "under another name", Admitted(t, store.Per("writes", 1, time.Hour), "a", 1), 1)
		WantEqual(t, "at another rate", Admitted(t, store.Per("calls", 1, time.Minute), "a", 1), 1)
	},
	"concurrent calls keep the limit": func(t *testing.T, store state.Store) {
		limiter := store.Per("calls", 7, 24*time.Hour)
		WantEqual(t, "admitted", AtOnce(t, 50, func(ctx context.Context) (bool, error) {
			wait, err := limiter.Take(ctx, "a")
			return wait == 0, err
		}), 7)
	},
	"extreme rates": func(t *testing.T, store state.Store) {
		WantEqual(t, "admitted in a decade", Admitted(t, store.Per("calls", 2, 10*365*24*time.Hour), "a", 5), 2)
		WantEqual(t, "admitted in a nanosecond", Admitted(t, store.Per("calls", 1e9, time.Nanosecond), "a", 5), 5)
	},
	"a limit out of range fails the set-up": func(t *testing.T, store state.Store) {
		for _, limiter := range []guard.Limiter{store.Per("calls", 0, time.Minute), store.Per("calls", -1, time.Minute), store.Per("calls", 1, 0), store.Per("calls", 1, 100*365*24*time.Hour)} {
			if _, err := guard.Install(mcptest.NewServer(nil), guard.RateLimit(limiter, nil)); err == nil || !strings.Contains(err.Error(), "positive") {
				t.Errorf("got %v", err)
			}
		}
	},
	"a ticket is taken once, as it was put": func(t *testing.T, store state.Store) {
		for _, value := range []string{"", "1 2 ab c", "\x00\xff\n", strings.Repeat("x", 1<<20)} {
			Put(t, store, "a", "k", value)
			WantTicket(t, store, "a", "k", value)
			WantTicket(t, store, "a", "k", Absent)
		}
	},
	"a ticket belongs to its caller and key": func(t *testing.T, store state.Store) {
		Put(t, store, "a", "b:c", "v")
		WantTicket(t, store, "a:b", "c", Absent)
		WantTicket(t, store, "b", "b:c", Absent)
		WantTicket(t, store, "a", "b", Absent)
		WantTicket(t, store, "a", "b:c", "v")
	},
	"Put replaces": func(t *testing.T, store state.Store) {
		Put(t, store, "a", "k", "old")
		Put(t, store, "a", "k", "new")
		WantTicket(t, store, "a", "k", "new")
		WantTicket(t, store, "a", "k", Absent)
	},
	"each ticket expires by itself": func(t *testing.T, store state.Store) {
		Put(t, store, "a", "long", "v")
		ttls := []time.Duration{-time.Hour, 0, 20 * time.Millisecond}
		for _, ttl := range ttls {
			Must(t, store.Put(t.Context(), "a", ttl.String(), nil, ttl))
		}
		time.Sleep(30 * time.Millisecond)
		for _, ttl := range ttls {
			WantTicket(t, store, "a", ttl.String(), Absent)
		}
		WantTicket(t, store, "a", "long", "v")
	},
	"one of many concurrent takers gets a ticket": func(t *testing.T, store state.Store) {
		Put(t, store, "a", "k", "v")
		WantEqual(t, "taken", AtOnce(t, 50, func(ctx context.Context) (bool, error) {
			_, ok, err := store.Take(ctx, "a", "k")
			return ok, err
		}), 1)
	},
	"past MaxPending the caller's oldest goes": func(t *testing.T, store state.Store) {
		Put(t, store, "b", "0", "v")
		for i := range approver.MaxPending {
			// Later tickets expire sooner: age decides, not expiry.
			Must(t, store.Put(t.Context(), "a", fmt.Sprint(i), []byte("v"), time.Hour-time.Duration(i)*time.Second))
		}
		Put(t, store, "a", "0", "v") // now the newest, and drops none
		Put(t, store, "a", "one more", "v")
		Put(t, store, "a", "two more", "v")
		for i := range approver.MaxPending {
			want := "v"
			if i == 1 || i == 2 {
				want = Absent
			}
			WantTicket(t, store, "a", fmt.Sprint(i), want)
		}
		WantTicket(t, store, "b", "0", "v")
	},
}
