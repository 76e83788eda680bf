package sqlsuite

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/test/testdb"
	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/mysql"
	"github.com/mcpguard/mcpguard/readonly/postgres"
	"github.com/mcpguard/mcpguard/readonly/sqlite"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// engines is a set of engines.
type engines int

const (
	lite engines = 1 << iota
	pg
	maria
	my

	mysqls  = maria | my
	servers = pg | mysqls
	all     = lite | servers
)

// A target is one engine.
type target struct {
	id            engines
	name, dialect string
	create        func(testing.TB) *testdb.Database
	connect       func(string, *readonly.Options) (*readonly.DB, error)
}

var targets = []target{
	{lite, "sqlite", "sqlite", createSQLite, sqlite.Open},
	{pg, "postgres", "postgres", testdb.Postgres, postgres.Open},
	{maria, "mariadb", "mysql", testdb.MariaDB, mysql.Open},
	{my, "mysql", "mysql", testdb.MySQL, mysql.Open},
}

func createSQLite(tb testing.TB) *testdb.Database {
	path := filepath.Join(tb.TempDir(), "test.db")
	admin, err := sql.Open("sqlite", path+"?_pragma=synchronous(off)&_pragma=busy_timeout(60000)")
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { admin.Close() })
	return &testdb.Database{Name: "main", URL: path, Admin: admin}
}

// on runs a test on some engines side by side. Two tests never overlap, so one
// may restart its server.
func on(t *testing.T, set engines, test func(*testing.T, target)) {
	for _, e := range targets {
		if e.is(set) {
			t.Run(e.name, func(t *testing.T) {
				t.Parallel()
				test(t, e)
			})
		}
	}
}

func (e target) is(set engines) bool { return e.id&set != 0 }

// byEngine holds a text for each of several sets that do not overlap.
type byEngine map[engines]string

func (e target) pick(texts byEngine) string {
	for set, text := range texts {
		if e.is(set) {
			return text
		}
	}
	return ""
}

// A database is a fresh one on a target. In SQL, {schema} stands for its schema.
type database struct {
	target
	*testdb.Database
	schema string
}

func (e target) newDatabase(tb testing.TB, scripts ...string) database {
	tb.Helper()
	d := database{target: e, Database: e.create(tb)}
	if d.schema = d.Name; e.is(pg) {
		d.schema = "public"
	}
	if e.is(mysqls) {
		// A Reader loads the catalog of the whole server.
		tb.Cleanup(func() { d.run(tb, "DROP DATABASE {schema}") })
	}
	d.run(tb, scripts...)
	return d
}

func (d database) expand(text string) string { return strings.ReplaceAll(text, "{schema}", d.schema) }

func (d database) run(tb testing.TB, scripts ...string) {
	tb.Helper()
	for _, script := range scripts {
		if script != "" {
			d.Exec(tb, d.expand(script))
		}
	}
}

// value returns the one value of a query on the administrator's connection.
func (d database) value(tb testing.TB, query string) string {
	tb.Helper()
	return testdb.Value(tb, d.Admin, d.expand(query))
}

func (d database) openWith(tb testing.TB, opts readonly.Options) *readonly.DB {
	tb.Helper()
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	db, err := d.connect(d.URL, &opts)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { db.Close() })
	return db
}

// open returns a handle with one connection, so that what a statement leaves
// behind meets the next one. Its account may do anything.
func (d database) open(tb testing.TB) *readonly.DB {
	tb.Helper()
	return d.openWith(tb, readonly.Options{MaxConns: 1})
}

// A reader is a Reader that knows its database.
type reader struct {
	*readonly.Reader
	database
	caller *readonly.Caller
}

func (d database) readerOn(tb testing.TB, db *readonly.DB, policy readonly.Policy) reader {
	tb.Helper()
	r, err := readonly.NewReader(tb.Context(), db, policy)
	if err != nil {
		tb.Fatal(err)
	}
	return reader{Reader: r, database: d}
}

func (d database) reader(tb testing.TB, policy readonly.Policy) reader {
	tb.Helper()
	return d.readerOn(tb, d.open(tb), policy)
}

// loggingReader also returns the log of the Reader, and NewReader's error.
func (d database) loggingReader(tb testing.TB, policy readonly.Policy) (reader, *strings.Builder, error) {
	tb.Helper()
	log := &strings.Builder{}
	db := d.openWith(tb, readonly.Options{MaxConns: 1, Logger: slog.New(slog.NewTextHandler(log, nil))})
	log.Reset()
	r, err := readonly.NewReader(tb.Context(), db, policy)
	return reader{Reader: r, database: d}, log, err
}

// settleTies is for tests that compare the order of rows. MariaDB sorts the equal
// rows of a temporary table in memory by their addresses, which differ each time.
func (e target) settleTies(tb testing.TB) {
	if e.is(maria) {
		d := e.newDatabase(tb, "SET GLOBAL tmp_memory_table_size = 0")
		tb.Cleanup(func() { d.run(tb, "SET GLOBAL tmp_memory_table_size = DEFAULT") })
	}
}

func codeOf(err error) readonly.Code {
	if e, ok := errors.AsType[*readonly.Error](err); ok {
		return e.Code
	}
	return ""
}

func toJSON(v any) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return err.Error()
	}
	return strings.TrimSpace(out.String())
}

// reply is the rows as JSON, or the code and the message.
func reply(result *readonly.Result, err error) string {
	switch {
	case err != nil:
		return fmt.Sprintf("%s: %v", codeOf(err), err)
	case result.RowCount != len(result.Rows):
		return fmt.Sprintf("a count of %d for %d rows", result.RowCount, len(result.Rows))
	case result.Truncated:
		return toJSON(result.Rows) + " truncated"
	}
	return toJSON(result.Rows)
}

func (r reader) ask(tb testing.TB, query string) string {
	return reply(r.Query(r.context(tb), r.expand(query)))
}

// A check is a query and its whole rows, or the start of its error.
type check struct {
	on          engines
	query, want string
}

// The starts of errors.
const (
	syntax    = "sql_syntax"
	refused   = "sql_policy"
	overLimit = "sql_limit"
	failed    = "sql_database"

	notARead   = refused + ": Only a single read-only SELECT"
	noTable    = refused + ": The table"
	noFunction = refused + ": The function"
	maskedUse  = refused + ": The column"
)

func (r reader) expect(t *testing.T, checks ...check) {
	t.Helper()
	for _, c := range checks {
		if !r.is(c.on) {
			continue
		}
		got := r.ask(t, c.query)
		if got != c.want && (c.want[0] == '[' || !strings.HasPrefix(got, c.want)) || leaks(got) {
			t.Errorf("%.300s\n got %.400s\nwant %.400s", c.query, got, c.want)
		}
	}
}

// expectAll wants the same of each query.
func (r reader) expectAll(t *testing.T, want string, queries map[engines][]string) {
	t.Helper()
	for set, list := range queries {
		for _, query := range list {
			r.expect(t, check{set, query, want})
		}
	}
}
