package sqlwrite_test

import (
	"cmp"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
)

func TestMain(m *testing.M) {
	if spec := os.Getenv(childVariable); spec != "" {
		writeUntilKilled(spec)
	}
	testdb.Main(m)
}

var engines = []string{"sqlite", "postgres", "mysql", "mariadb"}

// A database has a reading and a writing account, each with the grants that
// docs/sql-writes.md gives it.
type database struct {
	testing.TB
	Engine, Schema       string
	ReaderURL, WriterURL string
	admin                *sql.DB
	server               *testdb.Server
	reader, writer       string
	tables               []string
}

func onEach(t *testing.T, names []string, test func(*testing.T, *database)) {
	for _, name := range names {
		t.Run(name, func(t *testing.T) { test(t, newDatabase(t, name)) })
	}
}

func newDatabase(tb testing.TB, engine string) *database {
	d := &database{TB: tb, Engine: engine}
	if engine == "sqlite" {
		d.Schema, d.ReaderURL = "main", filepath.Join(tb.TempDir(), "shop.db")
		var err error
		d.admin, err = sql.Open("sqlite", "file:"+d.ReaderURL+"?_pragma=busy_timeout(5000)&_pragma=foreign_keys(1)&_pragma=synchronous(0)")
		must(tb, err)
		tb.Cleanup(func() { d.admin.Close() })
		d.createJournal()
		return d
	}
	created := map[string]func(testing.TB) *testdb.Database{"postgres": testdb.Postgres, "mysql": testdb.MySQL, "mariadb": testdb.MariaDB}[engine](tb)
	d.admin, d.server, d.reader, d.writer = created.Admin, created.Server, "reader_"+created.Name, "writer_"+created.Name
	d.admin.SetMaxIdleConns(1)
	d.createJournal()
	if engine == "postgres" {
		d.Schema = "public"
		d.ReaderURL, d.WriterURL = testdb.PostgresURL(d.server, d.reader, created.Name), testdb.PostgresURL(d.server, d.writer, created.Name)
		d.exec("CREATE USER " + d.reader)
	} else {
		d.Schema = created.Name
		d.ReaderURL, d.WriterURL = testdb.MySQLURL(d.server, d.reader, "", d.Schema), testdb.MySQLURL(d.server, d.writer, "secret", d.Schema)
		d.exec("CREATE USER " + d.reader)
	}
	d.grant("", "")
	return d
}

func (d *database) isMySQL() bool { return d.Engine == "mysql" || d.Engine == "mariadb" }

func (d *database) createJournal() {
	statements, err := engine.JournalSQL(d.Engine)
	must(d, err)
	d.exec(strings.Join(statements, ";"))
}

var documentedGrants = sync.OnceValue(func() []string {
	page, _ := os.ReadFile("../../docs/sql-writes.md") // the caller finds no grants then
	return regexp.MustCompile("(?s)```sql\n(CREATE USER.*?)```").FindAllString(string(page), -1)
})

// grant runs the documented lines that name the table example, for table. With ""
// it runs those that name no example.
func (d *database) grant(example, table string) {
	d.Helper()
	block := documentedGrants()[map[bool]int{false: 0, true: 1}[d.isMySQL()]]
	for line := range strings.Lines(strings.Trim(block, "`sql\n")) {
		line, _, _ = strings.Cut(line, "--")
		named := regexp.MustCompile(`orders|items|customers`).FindString(line)
		if named == example && strings.TrimSpace(line) != "" {
			d.exec(strings.NewReplacer(cmp.Or(example, "\x00"), table, "shop.", "", "writer", d.writer, "…", "secret").Replace(line))
		}
	}
}

// create runs a script, in which "{a|b|c}" is a on SQLite, b on PostgreSQL and c on
// the others. Both accounts get the tables that it creates.
func (d *database) create(script string) {
	d.Helper()
	d.exec(script)
	for _, match := range regexp.MustCompile(`CREATE TABLE (\w+)`).FindAllStringSubmatch(d.spell(script), -1) {
		d.tables = append(d.tables, match[1])
		if d.Engine != "sqlite" {
			d.exec("GRANT SELECT ON " + match[1] + " TO " + d.reader)
			d.grant("orders", match[1])
		}
		if d.Engine == "postgres" && strings.Contains(d.spell(script), match[0]+" (id serial") {
			d.exec("GRANT USAGE ON SEQUENCE " + match[1] + "_id_seq TO " + d.writer)
		}
	}
}

var choice = regexp.MustCompile(`\{([^{}|]*)\|([^{}|]*)\|([^{}|]*)\}`)

func (d *database) spell(sql string) string {
	return choice.ReplaceAllString(sql, fmt.Sprint("$", min(slices.Index(engines, d.Engine), 2)+1))
}

func (d *database) exec(script string) {
	d.Helper()
	if _, err := d.admin.Exec(d.spell(script)); err != nil {
		d.Fatalf("%v\nin: %.300s", err, d.spell(script))
	}
}

type querier interface {
	Query(string, ...any) (*sql.Rows, error)
}

// read returns the rows as "a,b; c,d".
func (d *database) read(from querier, query string) string {
	d.Helper()
	rows, err := from.Query(d.spell(query))
	must(d, err)
	defer rows.Close()
	columns, err := rows.Columns()
	must(d, err)
	var lines []string
	for rows.Next() {
		targets, fields := make([]any, len(columns)), make([]string, len(columns))
		for i := range targets {
			targets[i] = new(sql.NullString)
		}
		must(d, rows.Scan(targets...))
		for i, target := range targets {
			if fields[i] = "NULL"; target.(*sql.NullString).Valid {
				fields[i] = target.(*sql.NullString).String
			}
		}
		lines = append(lines, strings.Join(fields, ","))
	}
	must(d, rows.Err())
	return strings.Join(lines, "; ")
}

func (d *database) want(query, want string) {
	d.Helper()
	if got := d.read(d.admin, query); got != want {
		d.Errorf("%s\n got %s\nwant %s", query, got, want)
	}
}

// dump returns every table, in a form that shows each value's bytes or type.
func (d *database) dump(from querier) string {
	d.Helper()
	var out []string
	for _, table := range d.tables {
		items := "CAST(t AS text)"
		switch {
		case d.Engine == "sqlite":
			items = d.read(from, "SELECT 'quote(' || name || '), hex(' || name || ')' FROM pragma_table_xinfo('"+table+"')")
		case d.isMySQL():
			items = d.read(from, "SELECT IF(data_type = 'float', CONCAT(column_name, ' + 0e0'), CONCAT('HEX(CAST(', column_name, ' AS BINARY))')) "+
				"FROM information_schema.columns WHERE table_schema = DATABASE() AND table_name = '"+table+"' ORDER BY ordinal_position")
		}
		rows := strings.Split(d.read(from, "SELECT "+strings.ReplaceAll(items, ";", ",")+" FROM "+table+" t"), "; ")
		slices.Sort(rows)
		out = append(append(out, table+":"), rows...)
	}
	return strings.Join(out, "\n")
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
