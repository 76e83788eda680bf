// Package statetest is the contract that every state.Store keeps.
package statetest

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/state"
)

// Run tests the contract, with an empty store for each part of it.
func Run(t *testing.T, fresh func(*testing.T) state.Store) {
	for _, contract := range []map[string]func(*testing.T, state.Store){limitsAndTickets, records, budgets, cache} {
		for name, test := range contract {
			t.Run(name, func(t *testing.T) { test(t, fresh(t)) })
		}
	}
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Put stores a ticket for an hour.
func Put(t *testing.T, store confirm.Store, caller, key, value string) {
	t.Helper()
	Must(t, store.Put(t.Context(), caller, key, []byte(value), time.Hour))
}

// Absent is the value that WantTicket takes for no ticket.
const Absent = "(absent)"

// WantTicket takes a ticket, which must have that value.
func WantTicket(t *testing.T, store confirm.Store, caller, key, want string) {
	t.Helper()
	value, ok, err := store.Take(t.Context(), caller, key)
	Must(t, err)
	if !ok {
		value = []byte(Absent)
	}
	if string(value) != want {
		t.Fatalf("ticket %q of %q: got %q, want %q", key, caller, value, want)
	}
}

// Take counts one call, and returns its wait.
func Take(t *testing.T, limiter guard.Limiter, key string) time.Duration {
	t.Helper()
	wait, err := limiter.Take(t.Context(), key)
	Must(t, err)
	return wait
}

// Admitted counts how many of n calls in a row pass.
func Admitted(t *testing.T, limiter guard.Limiter, key string, n int) (passed int) {
	t.Helper()
	for range n {
		if Take(t, limiter, key) == 0 {
			passed++
		}
	}
	return passed
}

// AtOnce counts how many of n concurrent attempts succeed.
func AtOnce(t *testing.T, n int, attempt func(context.Context) (bool, error)) int64 {
	var wg sync.WaitGroup
	var successes atomic.Int64
	for range n {
		wg.Go(func() {
			if ok, err := attempt(t.Context()); err != nil {
				t.Error(err)
			} else if ok {
				successes.Add(1)
			}
		})
	}
	wg.Wait()
	return successes.Load()
}

// WantEqual reports a difference.
func WantEqual[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
