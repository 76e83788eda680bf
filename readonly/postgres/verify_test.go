package postgres

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/test/testdb"
	"github.com/mcpguard/mcpguard/readonly"
)

// Each change meets a connection whose watch has just stood in for the comparison.
func TestAWatchMissesNoChange(t *testing.T) {
	d := testdb.Postgres(t)
	d.Admin.SetMaxIdleConns(1)
	db := open(t, d.URL+"&log_statement=all")
	logged := func(query string) int { return strings.Count(d.Server.Log(t), ": "+query[:40]) }
	for _, c := range []struct{ change, table string }{
		{`ALTER TABLE t ADD ssn text`, "t"},
		{`ALTER TABLE t RENAME a TO z`, "t"},
		{`ALTER TABLE t DROP b`, "t"},
		{`ALTER TABLE t ALTER b TYPE text`, "t"},
		{`ALTER TABLE t ENABLE ROW LEVEL SECURITY`, "t"},
		{`CREATE INDEX ON t (b)`, "t"}, // its second
		{`CREATE INDEX CONCURRENTLY ON t (b)`, "t"},
		{`ALTER TABLE t CLUSTER ON t_pkey`, "t"},
		{`ALTER TABLE t RENAME TO z; ALTER TABLE loose RENAME TO t`, "t"},
		{`DROP TABLE t CASCADE; CREATE TABLE t ()`, "t"},
		{`ALTER SCHEMA s RENAME TO gone; CREATE SCHEMA s; CREATE TABLE s.t ()`, "t"},
		{`ALTER TABLE t INHERIT parent`, "t"},
		{`CREATE TABLE z (); ALTER TABLE t INHERIT z`, "t"},
		{`ALTER TABLE loose INHERIT parent`, "parent"}, // its second
		{`CREATE TABLE z () INHERITS (child)`, "parent"},
		{`ALTER TABLE child NO INHERIT parent`, "parent"},
		{`ALTER TABLE loose INHERIT parent`, "child"},
		{`ALTER TABLE whole ATTACH PARTITION loose DEFAULT`, "whole"},
		{`ALTER TABLE whole DETACH PARTITION part`, "whole"},
		{`ALTER TABLE whole DETACH PARTITION part`, "part"},
		{`CREATE OR REPLACE VIEW v AS SELECT b AS a FROM t`, "v"},
		{`ALTER TABLE t ADD ssn text`, "v"},
	} {
		d.Exec(t, `DROP SCHEMA IF EXISTS s, gone CASCADE; CREATE SCHEMA s; SET search_path = s;
			CREATE TABLE t (a int PRIMARY KEY, b int); CREATE VIEW v AS SELECT a FROM t; CREATE TABLE loose (a int, b int);
			CREATE TABLE parent (a int); CREATE TABLE child () INHERITS (parent);
			CREATE TABLE whole (a int, b int) PARTITION BY LIST (a); CREATE TABLE part PARTITION OF whole FOR VALUES IN (1)`)
		policy := readonly.Policy{Timeout: time.Minute, Schemas: map[string]readonly.SchemaPolicy{"s": {AllowAllButDenied: true}}}
		r, query := newReader(t, db, policy), "SELECT count(*) FROM "+c.table
		expect(t, r, query, "[[0]]")
		compared, loaded := logged(versionsSQL), logged(schemasSQL)
		if expect(t, r, query, "[[0]]"); logged(versionsSQL) != compared {
			t.Errorf("before %s: the watch did not serve", c.change)
		}
		d.Exec(t, c.change)
		if expect(t, r, query, "[[0]]"); logged(schemasSQL) == loaded {
			t.Errorf("a query on %s did not notice %s", c.table, c.change)
		}
	}
}

func TestAWatchServesNoReaderWithAnOlderCatalog(t *testing.T) {
	d := newShop(t)
	db, policy := open(t, d.URL), loginsPolicy(masks{"ssn": "hide"})
	old := newReader(t, db, policy)
	d.Exec(t, `ALTER TABLE orders ADD ssn text DEFAULT 'secret'`)
	expect(t, newReader(t, db, policy), `TABLE orders`, `[[1,`, `TABLE orders`, `[[1,`)
	expect(t, old, `TABLE orders`, `[[1,`)
}

func TestAConnectionKeepsFewWatches(t *testing.T) {
	d := newShop(t, `DO $$BEGIN FOR i IN 1..100 LOOP EXECUTE format('CREATE TABLE t%s AS SELECT 1 AS id', i); END LOOP; END$$`)
	db := open(t, d.URL)
	r := newReader(t, db, loginsPolicy(masks{"ssn": "hide"}))
	for i := range 100 {
		expect(t, r, fmt.Sprint("TABLE t", i+1), `[[1]]`)
	}
	if got := testdb.Value(t, db.DB, `SELECT count(*) FROM pg_prepared_statements WHERE statement LIKE 'SELECT ''now''%'`); got != fmt.Sprint(maxWatches) {
		t.Errorf("it keeps %s", got)
	}
	d.Exec(t, `ALTER TABLE t100 ADD ssn text DEFAULT 'secret'`)
	expect(t, r, `TABLE t100`, `[[1]]`)
}
