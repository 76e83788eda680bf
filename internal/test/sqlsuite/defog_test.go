package sqlsuite

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

// A dump is one of defog's databases: its PostgreSQL script, and its tables as
// that loads them.
type dump struct {
	name, script string
	tables       []dumpedTable
}

type dumpedTable struct {
	table
	// name keeps the letter case of the script, which MySQL's queries rely on.
	schema, name string
	types        []string
}

var createTable = regexp.MustCompile(`CREATE TABLE (?:(\w+)\.)?(\w+)`)

func loadDumps(t *testing.T, dir string) (dumps []dump) {
	paths, err := filepath.Glob(filepath.Join(dir, "postgres", "*.sql"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("no dumps in %s: %v", dir, err)
	}
	for _, path := range paths {
		script, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		d := dump{name: strings.TrimSuffix(filepath.Base(path), ".sql"), script: string(script)}
		source := targets[slices.IndexFunc(targets, func(e target) bool { return e.is(pg) })].newDatabase(t, d.script)
		source.Admin.SetMaxIdleConns(1)
		for _, m := range createTable.FindAllStringSubmatch(d.script, -1) {
			name := strings.TrimPrefix(m[1]+"."+m[2], ".")
			types := source.value(t, "SELECT string_agg(format_type(atttypid, atttypmod), ';' ORDER BY attnum) FROM pg_attribute "+
				"WHERE attnum > 0 AND attrelid = '"+name+"'::regclass")
			d.tables = append(d.tables, dumpedTable{source.direct(t, "TABLE "+name), m[1], m[2], strings.Split(types, ";")})
		}
		source.Admin.SetMaxIdleConns(0)
		dumps = append(dumps, d)
	}
	return dumps
}

var portableTypes = strings.NewReplacer("timestamp without time zone", "datetime", "time without time zone", "time")

// copyScript creates and fills the table on SQLite or MySQL.
func (t dumpedTable) copyScript() string {
	var columns, rows []string
	for i, name := range t.Columns {
		columns = append(columns, "`"+name+"` "+portableTypes.Replace(t.types[i]))
	}
	for _, row := range t.Rows {
		var literals []string
		for i, value := range row {
			literal := plain(value)
			switch v := value.(type) {
			case string:
				literal = "'" + strings.ReplaceAll(v, "'", "''") + "'"
			case time.Time:
				if literal = v.Format("'" + time.DateTime + "'"); t.types[i] == "date" {
					literal = v.Format("'" + time.DateOnly + "'")
				}
			}
			literals = append(literals, literal)
		}
		rows = append(rows, "("+strings.Join(literals, ", ")+")")
	}
	script := "CREATE TABLE `" + t.name + "` (" + strings.Join(columns, ", ") + ")"
	if len(rows) > 0 {
		script += "; INSERT INTO `" + t.name + "` VALUES " + strings.Join(rows, ", ")
	}
	return script
}

// load also returns the tables by schema.
func (e target) load(t *testing.T, source dump) (database, map[string][]string) {
	d, tables := e.newDatabase(t, e.pick(byEngine{pg: source.script})), map[string][]string{}
	d.Admin.SetMaxIdleConns(1)
	for _, table := range source.tables {
		schema := d.schema
		switch {
		case e.is(lite) || table.schema == "" || table.schema == "public":
		case e.is(mysqls):
			if schema = table.schema; tables[schema] == nil {
				d.run(t, "CREATE DATABASE "+schema+"; USE "+schema)
				t.Cleanup(func() { d.run(t, "DROP DATABASE "+schema) })
			}
		default:
			schema = table.schema
		}
		d.run(t, e.pick(byEngine{all &^ pg: table.copyScript()}))
		tables[schema] = append(tables[schema], table.name)
	}
	return d, tables
}

// loadDefog returns the queries of github.com/defog-ai/sql-eval, by dialect and
// database, and those databases.
func loadDefog(t *testing.T) (map[[2]string][]string, []dump) {
	dir := testenv.Data(t, "defog")
	lines, err := os.ReadFile(filepath.Join(dir, "queries.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	queries := map[[2]string][]string{}
	for line := range strings.Lines(string(lines)) {
		var q struct{ Dialect, Database, SQL string }
		if err := json.Unmarshal([]byte(line), &q); err != nil {
			t.Fatal(err)
		}
		key := [2]string{q.Dialect, q.Database}
		queries[key] = append(queries[key], q.SQL)
	}
	return queries, loadDumps(t, dir)
}

func TestDefogQueries(t *testing.T) {
	queries, dumps := loadDefog(t)
	on(t, all, func(t *testing.T, e target) {
		e.newDatabase(t) // skips here, and not in each subtest, if the server is absent
		e.settleTies(t)
		var total, accepted, refusals int
		for _, source := range dumps {
			t.Run(source.name, func(t *testing.T) {
				d, tables := e.load(t, source)
				readers := d.plainAndRewriting(t, tables)
				for _, query := range queries[[2]string{e.dialect, source.name}] {
					total++
					if _, err := readAll(t.Context(), d.Admin, query); err != nil {
						continue
					}
					accepted++
					if err := d.answersAsDirect(t, readers, query); err != nil {
						refusals++
						t.Logf("%s: %v", query, err)
					}
				}
			})
		}
		t.Logf("of %d queries the engine accepts %d, and %d of those are refused", total, accepted, refusals)
		if accepted*2 < total || total == 0 || refusals*100 > accepted {
			t.Error("that is too few accepted, or too many refused")
		}
	})
}
