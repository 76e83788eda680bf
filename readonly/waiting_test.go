package readonly_test

import (
	"strings"
	"sync"
	"testing"
	"testing/synctest"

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
