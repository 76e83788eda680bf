package state_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/test/statetest"
)

var must = statetest.Must

func TestContract(t *testing.T) {
	statetest.Run(t, func(*testing.T) state.Store { return &state.Memory{} })
}

func TestAKindOfRecordIsBounded(t *testing.T) { statetest.FillKind(t, &state.Memory{}) }

func TestCacheIsBoundedOverAllCallers(t *testing.T) {
	var store state.Memory
	members := make([]string, 10_000)
	for i := range members {
		members[i] = strconv.Itoa(i)
	}
	for caller := range 11 {
		must(t, store.Remember(t.Context(), "seen", strconv.Itoa(caller), members, time.Duration(1+caller)*time.Hour))
	}
	for caller, want := range map[string]bool{"0": false, "1": true, "10": true} {
		known, err := store.Recall(t.Context(), "seen", caller, members[:1])
		must(t, err)
		statetest.WantEqual(t, "known to caller "+caller, known[0], want)
	}
}

func wantSpent(t *testing.T, store state.Records, budget state.Budget, amount float64, want bool) {
	t.Helper()
	checked := budget.Check(t.Context(), store, "a", amount) == nil
	spent, err := statetest.Spends(t.Context(), store, budget, "a", amount)
	if err != nil || spent != want || checked != want {
		t.Fatalf("%v: checked %v, spent %v with error %v, want %v", amount, checked, spent, err, want)
	}
}

func TestBudgetAddsDecimalsExactly(t *testing.T) {
	store, budget := &state.Memory{}, state.Budget{Limit: 0.3, Period: time.Hour}
	wantSpent(t, store, budget, 0.1, true)
	wantSpent(t, store, budget, 0.2, true)
	wantSpent(t, store, budget, math.SmallestNonzeroFloat64, false)
	wantSpent(t, store, budget, math.MaxFloat64, false)
	wantSpent(t, store, budget, 0, true)
}

func TestBudgetRefusesWhatIsNoAmount(t *testing.T) {
	store := &state.Memory{}
	for _, bad := range []float64{-1, math.NaN(), math.Inf(1), math.Inf(-1)} {
		if _, err := (state.Budget{Limit: 1, Period: time.Hour}).Spend(t.Context(), store, "a", bad); !errors.Is(err, state.ErrAmount) {
			t.Errorf("spending %v: %v", bad, err)
		}
		if _, err := (state.Budget{Limit: bad, Period: time.Hour}).Spend(t.Context(), store, "a", 0); err == nil {
			t.Errorf("a limit of %v was taken", bad)
		}
	}
	if (state.Budget{Limit: 1}).Validate() == nil {
		t.Error("a budget without a period is valid")
	}
}

func TestSpendingOutlivesAChangeOfLimit(t *testing.T) {
	store := &state.Memory{}
	wantSpent(t, store, state.Budget{Limit: 10, Period: time.Hour}, 10, true)
	wantSpent(t, store, state.Budget{Limit: 12, Period: time.Hour}, 3, false)
	wantSpent(t, store, state.Budget{Limit: 12, Period: time.Hour}, 2, true)
}

func TestNoStretchOfAPeriodPassesTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, budget := &state.Memory{}, state.Budget{Limit: 100, Period: time.Hour}
		random, spent := rand.New(rand.NewPCG(1, 2)), map[time.Time]float64{}
		within := func(period time.Duration) (sum float64) {
			for at, amount := range spent {
				if time.Since(at) <= period {
					sum += amount
				}
			}
			return sum
		}
		for range 500 {
			time.Sleep(time.Duration(1 + random.Int64N(int64(5*time.Minute))))
			amount := float64(random.IntN(30))
			if exceeded, ok := errors.AsType[*state.ExceededError](budget.Check(t.Context(), store, "a", amount)); ok {
				if within(61*time.Minute)+amount <= 100 || exceeded.Left >= amount {
					t.Fatalf("%v was refused with %v left", amount, exceeded.Left)
				}
				time.Sleep(exceeded.RetryAfter - 1)
				wantSpent(t, store, budget, amount, false)
				time.Sleep(time.Nanosecond)
			}
			wantSpent(t, store, budget, amount, true)
			if spent[time.Now()] += amount; within(time.Hour) > 100 {
				t.Fatalf("%v was spent in an hour", within(time.Hour))
			}
		}
	})
}

func TestALateRefundPaysForNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, budget := &state.Memory{}, state.Budget{Limit: 10, Period: time.Hour}
		refund, err := budget.Spend(t.Context(), store, "a", 10)
		must(t, err)
		time.Sleep(2 * time.Hour)
		wantSpent(t, store, budget, 10, true)
		must(t, refund(t.Context()))
		wantSpent(t, store, budget, 1, false)
	})
}

func TestStoredBudgets(t *testing.T) {
	store, budget := &state.Memory{}, state.Budget{Name: "refunds", Limit: 10, Period: time.Second}
	key := state.Key{Kind: "budget", Caller: "a", Name: "refunds/1000000000"}
	const version1 = `{"version":1,"slots":[{"until":"2200-01-01T00:00:00Z","amount":"19/2"}]}`
	must(t, state.Set(t.Context(), store, key, []byte(version1), time.Hour))
	wantSpent(t, store, budget, 0.6, false)
	wantSpent(t, store, budget, 0.5, true)
	for _, unreadable := range []string{"junk", `{"version":1,"slots":[{}]}`, strings.Replace(version1, "1", "2", 1)} {
		must(t, state.Set(t.Context(), store, key, []byte(unreadable), time.Hour))
		if _, err := budget.Spend(t.Context(), store, "a", 0); err == nil {
			t.Errorf("%s was read as a budget", unreadable)
		}
	}
}

type stalled struct{ state.Records }

func (stalled) Get(context.Context, state.Key) ([]byte, error) {
	time.Sleep(time.Second)
	return nil, errors.New("no answer")
}

func TestWaitingUpdatesShareOneTimeOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		failed := statetest.AtOnce(t, 20, func(ctx context.Context) (bool, error) {
			return state.Delete(ctx, stalled{}, state.Key{}) != nil, nil
		})
		statetest.WantEqual(t, "failed", failed, 20)
		statetest.WantEqual(t, "the wait", time.Since(began), time.Second)
	})
}
