package main

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/examples/internal/benchpeer"
	"github.com/mcpguard/mcpguard/internal/test/benchpair"
)

// A bench is the bare SQLite server of dbserver's benchmarks.
type bench struct {
	*testing.B
	bare, database string
}

func newBench(b *testing.B) bench {
	bare, err := goBuild("bare", "../dbserver/testdata/bare")
	must(b, err)
	return bench{b, bare, benchpeer.SQLiteFile(b)}
}

// site puts that many copies of the server behind pins, validation, redaction and audit.
func (b bench) site(servers int) *site {
	var entries, tools strings.Builder
	for i := range servers {
		prefix := strings.Repeat("x", i)
		fmt.Fprintf(&entries, "  s%d: {command: [%q, %q], prefix: %q}\n", i, b.bare, b.database, prefix)
		fmt.Fprintf(&tools, "  %srun_readonly_query: {}\n", prefix)
	}
	s := newSite(b, "pins: tools.lock\nredact: {secrets: true}\naudit: {path: audit.jsonl}\nservers:\n"+entries.String()+"tools:\n"+tools.String())
	s.run(0, "pin")
	return s
}

func (b bench) direct() *exec.Cmd { return exec.Command(b.bare, b.database) }

func BenchmarkAgainstBare(b *testing.B) {
	bench := newBench(b)
	benchpeer.CompareQueries(b, func(*testing.B) (subject, baseline *exec.Cmd) { return bench.site(1).command(), bench.direct() })
}

// BenchmarkStart is the time to the answer to initialize, which the gateway gives once its server is up.
func BenchmarkStart(b *testing.B) {
	bench := newBench(b)
	s := bench.site(1)
	benchpair.Compare(b, func() { benchpeer.Start(b, s.command()).Stop() }, func() { benchpeer.Start(b, bench.direct()).Stop() })
}

// BenchmarkTenTimes has the gateway on both sides.
func BenchmarkTenTimes(b *testing.B) {
	bench := newBench(b)
	compare := func(name string, servers, rows, baselineRows int) {
		b.Run(name, func(b *testing.B) {
			large, small := benchpeer.Start(b, bench.site(servers).command()), benchpeer.Start(b, bench.site(1).command())
			benchpair.Compare(b, func() { large.Query(rows) }, func() { small.Query(baselineRows) })
			benchpeer.ReportMemory(b, large, small)
		})
	}
	compare("servers", 10, 1, 1)
	compare("1000rows", 1, 1000, 100)
	compare("10000rows", 1, 10_000, 1000)
}
