// Package benchpeer drives SQL servers on stdio, for the benchmarks of dbserver and the gateway.
package benchpeer

import (
	"bufio"
	"bytes"
	"database/sql"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"testing"

	_ "modernc.org/sqlite" // the driver

	"github.com/mcpguard/mcpguard/examples/internal/exampletest"
	"github.com/mcpguard/mcpguard/internal/test/benchpair"
)

const tableRows = 100_000

// Table makes the table that is queried.
const Table = `
	CREATE TABLE users (id integer PRIMARY KEY, name text, email text, city text, score integer);
	WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100000)
	INSERT INTO users SELECT i, 'name' || i || '.', 'user' || i || '@example.com', 'city' || i % 100, i % 997 FROM n`

// SQLiteFile returns the path of a database with the [Table].
func SQLiteFile(b *testing.B) string {
	path := filepath.Join(b.TempDir(), "bench.db")
	db, err := sql.Open("sqlite", path)
	check(b, err)
	defer db.Close()
	_, err = db.Exec(Table)
	check(b, err)
	return path
}

// CompareQueries measures two servers on a query for one row, and on one for 100.
func CompareQueries(b *testing.B, commands func(*testing.B) (subject, baseline *exec.Cmd)) {
	for _, work := range []struct {
		name string
		rows int
	}{{"point", 1}, {"100rows", 100}} {
		b.Run(work.name, func(b *testing.B) {
			first, second := commands(b)
			ours, theirs := Start(b, first), Start(b, second)
			subject, other := func() { ours.Query(work.rows) }, func() { theirs.Query(work.rows) }
			for range 2000 { // Node compiles hot code late
				subject()
				other()
			}
			benchpair.Compare(b, subject, other)
			ReportMemory(b, ours, theirs)
		})
	}
}

// ReportMemory reports the resident memory of two servers, on Linux.
func ReportMemory(b *testing.B, subject, baseline *Peer) {
	if mine, its := exampletest.MemoryMB(subject.cmd, "VmRSS"), exampletest.MemoryMB(baseline.cmd, "VmRSS"); its > 0 {
		b.ReportMetric(mine, "subject-MB")
		b.ReportMetric(its, "baseline-MB")
		b.ReportMetric(mine/its, "memory-ratio")
	}
}

// A Peer is a server on stdio. Its replies are searched and not decoded, since a
// real client's time would count for both servers and flatten the ratio.
type Peer struct {
	b     *testing.B
	cmd   *exec.Cmd
	in    io.WriteCloser
	out   *bufio.Reader
	calls int
}

// Start returns once the server has answered initialize. What it logs is shown if the benchmark fails.
func Start(b *testing.B, cmd *exec.Cmd) *Peer {
	in, err := cmd.StdinPipe()
	check(b, err)
	out, err := cmd.StdoutPipe()
	check(b, err)
	var log bytes.Buffer
	cmd.Stderr = &log
	check(b, cmd.Start())
	b.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		if b.Failed() {
			b.Log(&log)
		}
	})
	p := &Peer{b: b, cmd: cmd, in: in, out: bufio.NewReaderSize(out, 2<<20)}
	p.ask(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}}`)
	_, err = fmt.Fprintln(in, `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	check(b, err)
	return p
}

// Stop ends the server's input, and waits for it to exit.
func (p *Peer) Stop() {
	check(p.b, p.in.Close())
	check(p.b, p.cmd.Wait())
}

func (p *Peer) ask(request string) []byte {
	_, err := io.WriteString(p.in, request+"\n")
	for err == nil {
		var reply []byte
		reply, err = p.out.ReadSlice('\n')
		if err == nil && !bytes.Contains(reply, []byte(`"method":"notifications/`)) {
			return reply
		}
	}
	p.b.Fatal(err)
	return nil
}

// Query sends a new literal each time, and checks that the last row came back.
func (p *Peer) Query(rows int) {
	p.calls++
	first := 1 + p.calls*7919%(tableRows-rows)
	where := fmt.Sprintf("id >= %d ORDER BY id LIMIT %d", first, rows)
	if rows == 1 {
		where = fmt.Sprintf("id = %d", first)
	}
	reply := p.ask(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"run_readonly_query","arguments":{"query":"SELECT id, name, email, city, score FROM users WHERE %s"}}}`, p.calls, where))
	if !bytes.Contains(reply, fmt.Appendf(nil, "name%d.", first+rows-1)) {
		p.b.Fatalf("%.500s", reply)
	}
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
