package sqlsuite

import (
	"database/sql"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/test/benchpair"
	"github.com/mcpguard/mcpguard/internal/test/sqlbench"
	"github.com/mcpguard/mcpguard/readonly"
)

func benchmarkOn(b *testing.B, set engines, run func(*testing.B, target)) {
	for _, e := range targets {
		if e.is(set) {
			b.Run(e.name, func(b *testing.B) { run(b, e) })
		}
	}
}

// BenchmarkPolicyQuery has the policy as its subject, and the plain query as its baseline.
func BenchmarkPolicyQuery(b *testing.B) {
	benchmarkOn(b, servers, func(b *testing.B, e target) {
		d := e.newDatabase(b)
		if e.is(pg) {
			// pgx's default prepares each new text first, which would double the
			// plain query's round trips.
			plain, err := sql.Open("pgx", d.URL+"&default_query_exec_mode=exec")
			if err != nil {
				b.Fatal(err)
			}
			defer plain.Close()
			d.Admin = plain
		}
		sqlbench.Run(b, d.Database, d.open(b), d.schema, e.pick(byEngine{pg: "VACUUM ANALYZE %s", mysqls: "ANALYZE TABLE %s"}))
	})
}

// people makes a table of each size, named people_size, with a masked column.
func (e target) people(b *testing.B, sizes ...int) reader {
	d := e.newDatabase(b, "CREATE TABLE n (i integer); INSERT INTO n "+
		"WITH RECURSIVE c(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM c WHERE i < 999) SELECT i FROM c")
	for _, size := range sizes {
		d.run(b, fmt.Sprintf(`CREATE TABLE people_%d (id integer PRIMARY KEY, name varchar(40), email varchar(40));
			INSERT INTO people_%[1]d SELECT a.i * 1000 + b.i, concat('Name ', b.i), concat('person', b.i, '@example.com')
			FROM n a, n b WHERE a.i * 1000 < %[1]d AND a.i * 1000 + b.i < %[1]d ORDER BY 1`, size))
	}
	policy := d.policy(readonly.SchemaPolicy{AllowAllButDenied: true, Masks: masks{"email": readonly.MaskEmail}})
	policy.MaxRows = 10_000
	return d.reader(b, policy)
}

// fetch returns a function that runs a query which must give so many rows.
func (r reader) fetch(b *testing.B, query string, rows int) func() {
	return func() {
		if result, err := r.Query(r.context(b), query); err != nil || result.RowCount != rows {
			b.Fatalf("%.100s: %.200s", query, reply(result, err))
		}
	}
}

// BenchmarkRowCap reads a table of a million rows, and as its baseline one of a
// hundred, under the default cap of a hundred. The bytes are those that Go
// allocates, which leaves out SQLite's page cache.
func BenchmarkRowCap(b *testing.B) {
	benchmarkOn(b, all, func(b *testing.B, e target) {
		r := e.people(b, 1_000_000, 100)
		large, small := r.fetch(b, "SELECT * FROM people_1000000", 100), r.fetch(b, "SELECT * FROM people_100", 100)
		benchpair.Compare(b, large, small)
		subject, baseline := allocated(large), allocated(small)
		b.ReportMetric(subject, "subject-B")
		b.ReportMetric(baseline, "baseline-B")
		b.ReportMetric(subject/baseline, "bytes-ratio")
	})
}

func allocated(f func()) float64 {
	const runs = 20
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range runs {
		f()
	}
	runtime.ReadMemStats(&after)
	return float64(after.TotalAlloc-before.TotalAlloc) / runs
}

// BenchmarkTenfold has ten times its baseline's input as its subject, so a cost
// that is linear shows as a ratio of at most ten.
func BenchmarkTenfold(b *testing.B) {
	benchmarkOn(b, all, func(b *testing.B, e target) {
		r := e.people(b, 10_000)
		b.Run("rows", func(b *testing.B) {
			const query = "SELECT * FROM people_10000 LIMIT "
			benchpair.Compare(b, r.fetch(b, query+"10000", 10_000), r.fetch(b, query+"1000", 1000))
		})
		for _, shape := range []struct {
			name, start, repeated, end string
			times                      int
		}{
			{"literals", "SELECT email FROM people_10000 WHERE id IN (1", ", -12345", ")", 700},
			{"branches", "SELECT CASE", " WHEN id = 7 AND name <> 'a' THEN 1", " END, email FROM people_10000 WHERE id = 1", 150},
			{"columns", "SELECT email", ", upper(name)", " FROM people_10000 WHERE id = 1", 100},
			{"tables", "SELECT 'a'", " UNION ALL SELECT email FROM people_10000 WHERE id = -1", "", 20},
		} {
			b.Run(shape.name, func(b *testing.B) {
				query := func(times int) string { return shape.start + strings.Repeat(shape.repeated, times) + shape.end }
				benchpair.Compare(b, r.fetch(b, query(10*shape.times), 1), r.fetch(b, query(shape.times), 1))
			})
		}
	})
}
