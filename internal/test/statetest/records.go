package statetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/guard/state"
)

// The bounds as docs/state.md gives them.
const (
	maxCallerBytes = 4 << 20
	maxKindBytes   = 64 << 20
	maxMembers     = 10_000
)

func sizeOf(key state.Key, value []byte) int {
	return 512 + len(key.Caller) + len(key.Name) + len(value)
}

func mark(caller, name string) state.Key { return state.Key{Kind: "mark", Caller: caller, Name: name} }

func set(t *testing.T, store state.Records, key state.Key, value string) {
	t.Helper()
	Must(t, state.Set(t.Context(), store, key, []byte(value), time.Hour))
}

func get(t *testing.T, store state.Records, key state.Key) string {
	t.Helper()
	value, err := store.Get(t.Context(), key)
	Must(t, err)
	return string(value)
}

func swap(t *testing.T, store state.Records, key state.Key, old, next string) bool {
	t.Helper()
	swapped, err := store.Swap(t.Context(), key, []byte(old), []byte(next), time.Hour)
	Must(t, err)
	return swapped
}

// describe gives a list of records, or its error, as text.
func describe(records []state.Record, err error) string {
	if err != nil {
		return err.Error()
	}
	var parts []string
	for _, r := range records {
		parts = append(parts, fmt.Sprintf("%s/%s/%s=%s", r.Kind, r.Caller, r.Name, r.Value))
	}
	return strings.Join(parts, " ")
}

// filling returns a value that takes exactly size under key.
func filling(key state.Key, size int) []byte {
	return bytes.Repeat([]byte("x"), size-sizeOf(key, []byte("x"))+1)
}

func wantFull(t *testing.T, store state.Records, key state.Key, value []byte) {
	t.Helper()
	if err := state.Set(t.Context(), store, key, value, time.Hour); !errors.Is(err, state.ErrFull) {
		t.Errorf("got %v, want ErrFull", err)
	}
}

var records = map[string]func(*testing.T, state.Store){
	"Swap changes only the value that it expects": func(t *testing.T, store state.Store) {
		key := mark("a", "k")
		WantEqual(t, "replacing nothing", swap(t, store, key, "1", "2"), false)
		WantEqual(t, "creating", swap(t, store, key, "", "1"), true)
		WantEqual(t, "creating again", swap(t, store, key, "", "2"), false)
		WantEqual(t, "deleting another value", swap(t, store, key, "2", ""), false)
		WantEqual(t, "replacing", swap(t, store, key, "1", "2"), true)
		WantEqual(t, "the value", get(t, store, key), "2")
		WantEqual(t, "deleting", swap(t, store, key, "2", ""), true)
		WantEqual(t, "deleting nothing", swap(t, store, key, "", ""), true)
		WantEqual(t, "what is left", describe(store.ListAll(t.Context(), "mark")), "")
	},
	"keys and values are any bytes": func(t *testing.T, store state.Store) {
		texts := []string{"", "a", "A", "a\x00b", "a\x00c", "\xff\n", `" "`, "{a}", "1", "01", "é'%"}
		for _, caller := range texts {
			set(t, store, mark(caller, caller), caller+"\x00\n\xfe")
			set(t, store, mark(caller, "~"), "v")
		}
		for _, caller := range texts {
			WantEqual(t, "the value", get(t, store, mark(caller, caller)), caller+"\x00\n\xfe")
			Must(t, state.Delete(t.Context(), store, mark(caller, "~")))
			WantEqual(t, "the list", describe(store.List(t.Context(), "mark", caller)), fmt.Sprintf("mark/%s/%[1]s=%[1]s\x00\n\xfe", caller))
		}
	},
	"lists are sorted, and keep kinds and callers apart": func(t *testing.T, store state.Store) {
		for _, key := range []state.Key{mark("b", "2"), mark("ab", ""), mark("a", "b"), mark("b", "1"), {Kind: "other", Caller: "b"}} {
			set(t, store, key, "v")
		}
		WantEqual(t, "a caller's", describe(store.List(t.Context(), "mark", "b")), "mark/b/1=v mark/b/2=v")
		WantEqual(t, "the anonymous caller's", describe(store.List(t.Context(), "mark", "")), "")
		WantEqual(t, "all", describe(store.ListAll(t.Context(), "mark")), "mark/a/b=v mark/ab/=v mark/b/1=v mark/b/2=v")
	},
	"each record expires by itself": func(t *testing.T, store state.Store) {
		set(t, store, mark("a", "long"), "v")
		for _, ttl := range []time.Duration{-time.Hour, 0, 20 * time.Millisecond} {
			Must(t, state.Set(t.Context(), store, mark("a", ttl.String()), []byte("v"), ttl))
		}
		time.Sleep(30 * time.Millisecond)
		WantEqual(t, "an expired value", get(t, store, mark("a", "20ms")), "")
		left, err := store.List(t.Context(), "mark", "a")
		WantEqual(t, "what is left", describe(left, err), "mark/a/long=v")
		WantEqual(t, "its lifetime", time.Until(left[0].Expires).Round(10*time.Minute), time.Hour)
		WantEqual(t, "replacing an expired value", swap(t, store, mark("a", "20ms"), "v", "w"), false)
		WantEqual(t, "creating in its place", swap(t, store, mark("a", "20ms"), "", "w"), true)
	},
	"one of many concurrent swaps succeeds": func(t *testing.T, store state.Store) {
		set(t, store, mark("a", "k"), "approved")
		WantEqual(t, "swapped", AtOnce(t, 50, func(ctx context.Context) (bool, error) {
			return store.Swap(ctx, mark("a", "k"), []byte("approved"), []byte("used"), time.Hour)
		}), 1)
	},
	"a caller's full room refuses, and evicts nothing": func(t *testing.T, store state.Store) {
		small, large := mark("a", "small"), mark("a", "large")
		set(t, store, small, "v")
		rest := filling(large, maxCallerBytes-sizeOf(small, []byte("v")))
		Must(t, state.Set(t.Context(), store, large, rest, time.Hour))
		wantFull(t, store, mark("a", "new"), []byte("v"))
		wantFull(t, store, small, []byte("vv"))
		WantEqual(t, "the older record", get(t, store, small), "v")
		set(t, store, small, "w")
		set(t, store, mark("b", "new"), "v")
		set(t, store, state.Key{Kind: "other", Caller: "a"}, "v")

		Must(t, state.Set(t.Context(), store, large, rest, time.Millisecond))
		time.Sleep(5 * time.Millisecond)
		set(t, store, mark("a", "new"), "v")
	},
}

// FillKind tests the bound over all callers. It writes 64 MiB, so it is not part of [Run].
func FillKind(t *testing.T, store state.Records) {
	for i := range maxKindBytes / maxCallerBytes {
		key := mark(strconv.Itoa(i), "k")
		Must(t, state.Set(t.Context(), store, key, filling(key, maxCallerBytes), time.Hour))
	}
	wantFull(t, store, mark("new", "k"), []byte("v"))
	set(t, store, state.Key{Kind: "other"}, "v")
	WantEqual(t, "the oldest record is there", get(t, store, mark("0", "k")) != "", true)
	Must(t, state.Delete(t.Context(), store, mark("0", "k")))
	set(t, store, mark("new", "k"), "v")
}

// Spends reports whether a budget had room for the amount.
func Spends(ctx context.Context, store state.Records, budget state.Budget, caller string, amount float64) (bool, error) {
	_, err := budget.Spend(ctx, store, caller, amount)
	if _, exceeded := errors.AsType[*state.ExceededError](err); exceeded {
		return false, nil
	}
	return err == nil, err
}

var budgets = map[string]func(*testing.T, state.Store){
	"concurrent spending keeps a budget, and a refund counts once": func(t *testing.T, store state.Store) {
		budget := state.Budget{Name: "refunds", Limit: 100, Period: time.Hour}
		spendSeven := func(ctx context.Context) (bool, error) { return Spends(ctx, store, budget, "a", 7) }
		refund, err := budget.Spend(t.Context(), store, "a", 30)
		Must(t, err)
		WantEqual(t, "spent", AtOnce(t, 50, spendSeven), 10)
		Must(t, refund(t.Context()))
		Must(t, refund(t.Context()))
		WantEqual(t, "spent after the refund", AtOnce(t, 50, spendSeven), 4)
		Must(t, budget.Check(t.Context(), store, "b", 100))
	},
}

func recall(t *testing.T, store state.Cache, kind, caller string, members ...string) string {
	t.Helper()
	known, err := store.Recall(t.Context(), kind, caller, members)
	Must(t, err)
	return fmt.Sprint(known)
}

var cache = map[string]func(*testing.T, state.Store){
	"a member belongs to its kind and caller": func(t *testing.T, store state.Store) {
		long := strings.Repeat("x", 1<<16)
		Must(t, store.Remember(t.Context(), "seen", "a", nil, time.Hour))
		Must(t, store.Remember(t.Context(), "seen", "a", []string{"x", "x", "", "\xff\x00", long}, time.Hour))
		WantEqual(t, "known", recall(t, store, "seen", "a", "x", "X", "", "\xff\x00", "\xfe\x00", long, long+"x"), "[true false true true false true false]")
		WantEqual(t, "to another caller", recall(t, store, "seen", "b", "x"), "[false]")
		WantEqual(t, "of another kind", recall(t, store, "other", "a", "x"), "[false]")
		WantEqual(t, "of nothing", recall(t, store, "seen", "a"), "[]")
	},
	"each member expires by itself": func(t *testing.T, store state.Store) {
		Must(t, store.Remember(t.Context(), "seen", "a", []string{"short", "renewed"}, 20*time.Millisecond))
		Must(t, store.Remember(t.Context(), "seen", "a", []string{"renewed"}, time.Hour))
		time.Sleep(30 * time.Millisecond)
		WantEqual(t, "known", recall(t, store, "seen", "a", "short", "renewed"), "[false true]")
	},
	"past the size of a set, the first to expire goes": func(t *testing.T, store state.Store) {
		Must(t, store.Remember(t.Context(), "seen", "b", []string{"soon"}, time.Hour))
		Must(t, store.Remember(t.Context(), "seen", "a", []string{"late"}, 3*time.Hour))
		Must(t, store.Remember(t.Context(), "seen", "a", []string{"soon"}, time.Hour))
		many := make([]string, maxMembers-1)
		for i := range many {
			many[i] = strconv.Itoa(i)
		}
		Must(t, store.Remember(t.Context(), "seen", "a", many, 2*time.Hour))
		WantEqual(t, "known", recall(t, store, "seen", "a", "soon", "late"), "[false true]")
		WantEqual(t, "one of the many is lost", strings.Contains(recall(t, store, "seen", "a", many...), "false"), false)
		WantEqual(t, "to another caller", recall(t, store, "seen", "b", "soon"), "[true]")
	},
}
