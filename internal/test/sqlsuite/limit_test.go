package sqlsuite

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/test/testdb"
	"github.com/mcpguard/mcpguard/readonly"
)

func TestRowCaps(t *testing.T) {
	on(t, all, func(t *testing.T, e target) {
		d := e.newShop(t)
		policy := d.shopPolicy()
		policy.DefaultRows, policy.MaxRows = 1, 2
		const ids = "SELECT id FROM users "
		d.reader(t, policy).expect(t,
			check{all, ids + "WHERE id = 2", "[[2]]"},
			check{all, "SELECT id, id FROM users ORDER BY 1 DESC -- last", "[[3,3]] truncated"},
			check{all, ids + "ORDER BY id DESC LIMIT 2", "[[3],[2]]"},
			check{all, ids + "ORDER BY id DESC LIMIT 3", "[[3],[2]] truncated"},
			check{all, ids + "ORDER BY id DESC LIMIT 9223372036854775807", "[[3],[2]] truncated"},
			check{all, ids + "ORDER BY id LIMIT 50 OFFSET 1;", "[[2],[3]]"},
			check{all, ids + "LIMIT 0", "[]"},
			check{all, ids + "UNION SELECT 9 ORDER BY 1 DESC", "[[9]] truncated"},
			check{all, ids + "UNION SELECT 9 ORDER BY 1 DESC LIMIT 2", "[[9],[3]]"},
			check{all, "SELECT count(*) FROM (" + ids + "LIMIT 50) t", "[[3]]"},
			check{all &^ my, "VALUES (1), (2)", "[[1]] truncated"},
			check{lite | mysqls, ids + "ORDER BY id LIMIT 1, 50", "[[2],[3]]"},
			check{lite, ids + "ORDER BY id LIMIT -1 OFFSET 1", "[[2]] truncated"},
			check{lite | pg, ids + "ORDER BY id LIMIT 1 + 2", "[[1]] truncated"},
			check{servers, "((" + ids + "ORDER BY id DESC LIMIT 50))", "[[3],[2]] truncated"},
			check{servers, "(" + ids + "ORDER BY id DESC)", "[[3]] truncated"},
			check{servers, "(" + ids + "ORDER BY 1 LIMIT 2) UNION (SELECT 9) ORDER BY 1", "[[1]] truncated"},
			check{mysqls, ids + "ORDER BY id DESC LIMIT 18446744073709551615", "[[3],[2]] truncated"},
			check{pg | maria, ids + "ORDER BY id OFFSET 1 ROWS FETCH FIRST 50 ROWS ONLY", "[[2],[3]]"},
			check{pg | my, "WITH c AS (" + ids + ") (SELECT * FROM c ORDER BY 1 LIMIT 2)", "[[1],[2]]"})

		r := d.reader(t, d.shopPolicy())
		for limit, want := range map[string]int{"": 100, "LIMIT 5000": 1000} {
			result, err := r.Query(t.Context(), thousands+"SELECT a.i FROM n a, n b, n c "+limit)
			if err != nil || result.RowCount != want || !result.Truncated {
				t.Errorf("with the default caps and %q: %.100s", limit, reply(result, err))
			}
		}
	})
}

func TestByteCap(t *testing.T) {
	on(t, all, func(t *testing.T, e target) {
		d := e.newShop(t)
		policy := d.shopPolicy()
		policy.MaxBytes = 30
		d.reader(t, policy).expect(t,
			check{all, "SELECT 'fifteen letters' FROM users", `[["fifteen letters"]] truncated`},
			check{all, "SELECT '" + strings.Repeat("x", 30) + "'", overLimit},
			check{lite, "SELECT length(zeroblob(900000000))", overLimit},
			check{lite, "SELECT hex(zeroblob(4000000))", overLimit},
			check{servers, "SELECT 1" + strings.Repeat(", repeat('x', 8000000)", 4), overLimit + ": A row of the result is too large"},
			check{all, "SELECT count(*) FROM users", "[[3]]"})
	})
}

func TestSizeAndDepth(t *testing.T) {
	nest := func(before, after string, depth int) string {
		return "SELECT " + strings.Repeat(before, depth) + "1" + strings.Repeat(after, depth)
	}
	doubling := "WITH c0 AS (SELECT 1 AS a)"
	for i := range 40 {
		doubling += fmt.Sprintf(", c%d AS (SELECT x.a FROM c%d x, c%[2]d y)", i+1, i)
	}
	on(t, all, func(t *testing.T, e target) {
		r := e.shopReader(t)
		pad := func(size int) string { return "SELECT 1 -- " + strings.Repeat("x", size-len("SELECT 1 -- ")) }
		r.expect(t,
			check{all, pad(64 << 10), "[[1]]"},
			check{all, pad(64<<10 + 1), overLimit},
			check{all, nest("abs(", ")", 50), "[[1]]"},
			check{all, nest("abs(", ")", 51), overLimit},
			check{all, nest("(", ")", 30_000), overLimit},
			check{all, nest("(SELECT ", ")", 20), "[[1]]"},
			check{all, "SELECT 1 WHERE '" + strings.Repeat("(", 99) + "' <> ''", "[[1]]"},
			check{all, "SELECT count(*) FROM users WHERE id IN (1" + strings.Repeat(", 9", 20_000) + ")", "[[1]]"},
			check{servers, nest("((SELECT ", ")+1)", 24), overLimit},
			check{all, doubling + " SELECT * FROM c40", overLimit})
		// These nest without parentheses. An answer or a refusal will do.
		for _, query := range []string{
			nest("- ", "", 30_000), nest("NOT ", "", 15_000), nest("1+", "", 30_000), nest("CASE WHEN 1=1 THEN ", " END", 2500),
			nest("1 UNION SELECT ", "", 4000),
		} {
			if got := r.ask(t, query); got[0] != '[' && !strings.HasPrefix(got, "sql_") || strings.Contains(got, "cannot be reached") {
				t.Errorf("%.40s: %s", query, got)
			}
		}
		r.expect(t, check{all, "SELECT 1", "[[1]]"})
	})
}

const (
	thousands = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 900) "
	// endless keeps an engine busy for hours, and lateEndless does so after a first row.
	endless     = thousands + "SELECT sum(a.i + b.i + c.i + d.i) AS endless FROM n a, n b, n c, n d"
	lateEndless = thousands + "SELECT 1 UNION ALL SELECT sum(a.i + b.i + c.i + d.i) AS endless FROM n a, n b, n c, n d"
)

// awaitRunning waits until the server's own activity view shows so many endless
// statements. SQLite has no such view: there, each holds a connection.
func (d database) awaitRunning(tb testing.TB, db *readonly.DB, want int) {
	tb.Helper()
	running := func() string {
		if d.is(lite) {
			return fmt.Sprint(db.Stats().InUse)
		}
		return d.value(tb, d.pick(byEngine{
			pg:     "SELECT count(*) FROM pg_stat_activity WHERE state = 'active' AND query LIKE 'WITH%AS endless%' AND now() - query_start > '50 ms'",
			mysqls: "SELECT count(*) FROM information_schema.processlist WHERE info LIKE 'WITH%AS endless%'",
		}))
	}
	for deadline := time.Now().Add(30 * time.Second); running() != fmt.Sprint(want); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("%s statements are running, want %d", running(), want)
		}
	}
}

func TestTimeoutEndsTheStatement(t *testing.T) {
	on(t, all, func(t *testing.T, e target) {
		d := e.newShop(t)
		db, policy := d.open(t), d.shopPolicy()
		patient := d.readerOn(t, db, policy)
		policy.Timeout = 200 * time.Millisecond
		hasty := d.readerOn(t, db, policy)
		for _, query := range []string{endless, lateEndless} {
			hasty.expect(t, check{all, query, overLimit})
			d.awaitRunning(t, db, 0)
			patient.expect(t, check{all, "SELECT email FROM users WHERE id = 1", "[[" + ann + "]]"})
		}
	})
}

func TestCancellationEndsTheStatement(t *testing.T) {
	on(t, all, func(t *testing.T, e target) {
		d := e.newShop(t)
		db, policy := d.open(t), d.shopPolicy()
		policy.Timeout = time.Hour
		r := d.readerOn(t, db, policy)
		for name, send := range map[string]func(context.Context, string) error{
			"Reader": func(ctx context.Context, query string) error {
				_, err := r.Query(ctx, query)
				return err
			},
			"DB": func(ctx context.Context, query string) error {
				_, err := readAll(ctx, db.DB, query)
				return err
			},
		} {
			for _, query := range []string{endless, lateEndless} {
				ctx, cancel := context.WithCancel(t.Context())
				done := make(chan error, 1)
				go func() { done <- send(ctx, query) }()
				d.awaitRunning(t, db, 1)
				cancel()
				if err := <-done; !errors.Is(err, context.Canceled) {
					t.Errorf("%s: got %v", name, err)
				}
				d.awaitRunning(t, db, 0)
				r.expect(t, check{all, "SELECT count(*) FROM users", "[[3]]"})
			}
		}
	})
}

func TestCapsOnConcurrency(t *testing.T) {
	on(t, all, func(t *testing.T, e target) {
		d := e.newShop(t)
		for _, c := range []struct{ conns, queries int }{{1, 4}, {4, 1}} {
			db, policy := d.openWith(t, readonly.Options{MaxConns: c.conns}), d.shopPolicy()
			policy.MaxConcurrent = c.queries
			r := d.readerOn(t, db, policy)
			first, stop := context.WithCancel(t.Context())
			var running sync.WaitGroup
			running.Go(func() { _, _ = r.Query(first, endless) })
			d.awaitRunning(t, db, 1)

			second, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
			if result, err := r.Query(second, "SELECT 1"); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%+v: a second query did not wait: %s", c, reply(result, err))
			}
			cancel()
			for i := range 20 {
				running.Go(func() {
					r.expect(t, check{all, fmt.Sprintf("SELECT %d, card FROM users WHERE id = 1", i), toJSON([][]any{{i, hash("secret-1")}})})
				})
			}
			stop()
			running.Wait()
			d.awaitRunning(t, db, 0)
		}
	})
}

func TestNextQueryWorksAfterARestart(t *testing.T) {
	on(t, servers, func(t *testing.T, e target) {
		d := e.newShop(t)
		card := check{all, "SELECT card FROM users WHERE id = 1", toJSON([][]any{{hash("secret-1")}})}
		// Each pool holds several connections that were used a moment ago.
		var pools [4]*readonly.DB
		var readers [4]reader
		for i := range pools {
			pools[i] = d.openWith(t, readonly.Options{})
			readers[i] = d.readerOn(t, pools[i], d.shopPolicy())
			var warm sync.WaitGroup
			for range 12 {
				warm.Go(func() { readers[i].expect(t, card) })
			}
			warm.Wait()
		}
		var interrupted sync.WaitGroup
		interrupted.Go(func() { readers[0].expect(t, check{all, endless, failed}) })
		d.awaitRunning(t, pools[0], 1)
		d.Server.Stop()
		interrupted.Wait()
		got := readers[0].ask(t, "SELECT 1")
		if !strings.HasPrefix(got, failed) || strings.Contains(got, "127.0.0.1") || strings.Contains(got, fmt.Sprint(d.Server.Port)) {
			t.Errorf("while the server is down: %s", got)
		}
		if err := d.Server.Start(); err != nil {
			t.Fatal(err)
		}
		readers[0].expect(t, card)
		readers[1].expect(t, card)
		if err := errors.Join(testdb.Ways["Query"](pools[2].DB, "SELECT 1"), testdb.Ways["Tx"](pools[3].DB, "SELECT 1")); err != nil {
			t.Error(err)
		}
	})
}
