package readonly_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpguard/mcpguard/internal/mcp/trail"
	"github.com/mcpguard/mcpguard/readonly"
)

func TestQueriesThatWaitHoldOnlyTheirText(t *testing.T) {
	e := newPaperEngine(t)
	e.has(table("orders", "id"))
	long := "SELECT id FROM orders WHERE id IN (" + strings.Repeat("1,", 5000) + "1)"
	synctest.Test(t, func(t *testing.T) {
		policy := mainOnly(readonly.SchemaPolicy{Allow: []string{"orders"}})
		policy.MaxConcurrent = 1
		r := e.reader(t, policy)
		e.running = make(chan struct{})
		e.tokenized.Store(0)
		var wg sync.WaitGroup
		for range 10 {
			wg.Go(func() {
				if _, err := r.Query(t.Context(), long); err != nil {
					t.Error(err)
				}
			})
		}
		synctest.Wait()
		if got := e.tokenized.Load(); got != int64(len(long)) {
			t.Errorf("%d bytes have tokens, and one query of %d runs", got, len(long))
		}
		if _, err := r.Query(t.Context(), strings.Repeat(long, 10)); err == nil || !strings.Contains(err.Error(), "longer than") {
			t.Errorf("a query that is too long got %v", err)
		}
		close(e.running)
		wg.Wait()
	})
}

func TestOnlyAShortQueryThatGetsNoTurnIsDescribed(t *testing.T) {
	e := newPaperEngine(t)
	e.has(table("orders", "id"))
	synctest.Test(t, func(t *testing.T) {
		policy := mainOnly(readonly.SchemaPolicy{Allow: []string{"orders"}})
		policy.MaxConcurrent, policy.Timeout = 1, time.Minute
		r := e.reader(t, policy)
		e.running = make(chan struct{})
		var wg sync.WaitGroup
		wg.Go(func() {
			if _, err := r.Query(t.Context(), "SELECT id FROM orders"); err != nil {
				t.Error(err)
			}
		})
		synctest.Wait()
		for query, want := range map[string]string{"SELECT 7": "SELECT ?", "SELECT 7" + strings.Repeat(", 7", 2000): ""} {
			var facts trail.Trail
			ctx, cancel := context.WithTimeout(trail.With(t.Context(), &facts), time.Second)
			_, err := r.Query(ctx, query)
			cancel()
			if got := facts.Facts().SQL.Statement; err == nil || got != want {
				t.Errorf("%.20s: got %.20q and %v", query, got, err)
			}
		}
		close(e.running)
		wg.Wait()
	})
}
