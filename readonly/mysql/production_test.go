package mysql

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
	"github.com/mcpguard/mcpguard/readonly"
)

// The bits of 12596 are the digits "14", so no look at a value tells its form.
func TestBitsAreNumbersInAnyExpression(t *testing.T) {
	onBothServers(t, func(t *testing.T, f fixture) {
		f.Exec(t, `
			CREATE TABLE b (id int PRIMARY KEY, flags bit(4), wide bit(16), widest bit(64), long_text mediumtext);
			INSERT INTO b VALUES (1, 14, 12596, ~0, ''), (2, NULL, NULL, NULL, '');
			CREATE VIEW computed AS SELECT id, coalesce(wide) AS wide FROM b`)
		r := newReader(t, f.URL, f.policy(nil))
		for column, want := range map[string]string{"flags": "14", "wide": "12596", "widest": `"18446744073709551615"`} {
			cases := map[string]string{}
			for _, query := range []string{
				"SELECT @ FROM b WHERE id = 1", "SELECT max(@) FROM b", "SELECT min(@) FROM b GROUP BY id LIMIT 1",
				"SELECT coalesce(@) FROM b WHERE id = 1", "SELECT ifnull(@, @) FROM b ORDER BY id + 0 LIMIT 1",
				"SELECT CASE WHEN id THEN @ END FROM b WHERE id = 1", "SELECT (SELECT max(@) FROM b)",
				"SELECT DISTINCT max(@) OVER () FROM b", "SELECT max(@) FROM b UNION SELECT min(@) FROM b",
				"(SELECT nullif(@, 0) FROM b WHERE id = 1)", "SELECT * FROM (SELECT coalesce(@) FROM b WHERE id = 1) t",
				"WITH c (v) AS (SELECT coalesce(@) FROM b) SELECT * FROM c WHERE v > 0",
				"WITH c AS (SELECT * FROM b) (SELECT max(@) FROM c) -- ;", "SELECT max(@) FROM b WHERE ';' <> ''",
			} {
				cases[strings.ReplaceAll(query, "@", column)] = "[[" + want + "]]"
			}
			expect(t, r, cases)
		}
		expect(t, r, map[string]string{
			"SELECT * FROM computed ORDER BY id DESC":                "[[2,null],[1,12596]]",
			"SELECT id, id, if(id, wide, 0) FROM b WHERE id = 1":     `[[1,1,"12596"]]`,
			"SELECT max(flags) + 1, hex(max(flags)) FROM b":          `[[15,"E"]]`,
			"SELECT max(flags) FROM b GROUP BY id HAVING max(flags)": "[[14]]",
			"SELECT max(flags), nothing FROM b":                      "sql_database",
		})
		f.Exec(t, `
			CREATE TABLE others (u bigint unsigned, i int unsigned, z int(4) zerofill, d decimal(5,2), f float, b blob, e enum('a'),
				at datetime(6), y year, flag bool, j json, bits bit(1));
			INSERT INTO others VALUES (5, 6, 7, 1.5, 0.1, x'00ff', 'a', '2024-03-31 02:30:00.000001', 2024, 2, '[1]', 1)`)
		expect(t, r, map[string]string{"SELECT *, coalesce(bits) FROM others": reply(r.Query(t.Context(), "SELECT *, bits FROM others"))})

		result, err := r.Query(t.Context(), "SELECT max(flags), min(flags) AS m FROM b")
		if err != nil || !slices.Equal(result.Columns, []string{"max(flags)", "m"}) {
			t.Errorf("got %v, %v", result, err)
		}

		// Rows of very different sizes change places in a temporary table on disk.
		f.Exec(t, `INSERT INTO b WITH RECURSIVE n (i) AS (SELECT 3 UNION ALL SELECT i + 1 FROM n WHERE i < 200)
			SELECT i, 1, i, 1, repeat('x', if(i % 3, 9, 5000)) FROM n`)
		result, err = r.Query(t.Context(), "SELECT coalesce(wide), long_text FROM b ORDER BY id + 0 DESC")
		if err != nil || len(result.Rows) != 100 || !result.Truncated {
			t.Fatalf("got %.200s", reply(result, err))
		}
		for i, row := range result.Rows {
			if row[0] != int64(200-i) {
				t.Fatalf("row %d is that of %v", i, row[0])
			}
		}
	})
}

func TestSaltStaysOutOfTheServersLog(t *testing.T) {
	onBothServers(t, func(t *testing.T, f fixture) {
		f.Exec(t, "SET GLOBAL log_output = 'TABLE', GLOBAL general_log = ON")
		defer f.Exec(t, "SET GLOBAL general_log = OFF; TRUNCATE mysql.general_log")
		for _, secret := range []string{salt, strings.Repeat("pepper é\x00", 300)} {
			policy := f.policy(masks{"users.name": readonly.MaskHash})
			policy.HashSalt = readonly.NewSalt(secret)
			for range 2 {
				expect(t, newReader(t, f.URL, policy), map[string]string{
					"SELECT name FROM users WHERE id = 1": fmt.Sprintf(`[["%x"]]`, sha256.Sum256([]byte(secret+":Ann"))),
				})
			}
		}
		f.Exec(t, "SET GLOBAL general_log = OFF")
		const logged = "SELECT count(DISTINCT argument) FROM mysql.general_log WHERE locate(?, argument)"
		for text, want := range map[string]string{
			"pepper": "0", hex.EncodeToString([]byte("pepper")): "0",
			"SET " + saltVariable + " = CHAR(": "4", // under another pad each time
		} {
			if got := testdb.Value(t, f.Admin, logged, text); got != want {
				t.Errorf("%s different statements hold %q, want %s", got, text, want)
			}
		}
	})
}

func TestStatementKeepsItsPlaceUntilItEnds(t *testing.T) {
	onBothServers(t, func(t *testing.T, f fixture) {
		// One call that outlasts the time-out many times over, and looks for no KILL.
		stubborn := fmt.Sprintf("SELECT locate(concat(repeat('a', %d), 'b'), repeat('a', 2 * %[1]d + id)) AS stubborn FROM users LIMIT 1",
			map[bool]int{true: 20000, false: 6000}[f.mariaDB])
		const running = "SELECT count(*) FROM information_schema.processlist WHERE info LIKE 'SELECT locate(%'"
		policy := f.policy(nil)
		policy.Timeout = 50 * time.Millisecond
		db := open(t, f.URL)
		r, err := readonly.NewReader(t.Context(), db, policy)
		if err != nil {
			t.Fatal(err)
		}
		for range 4 {
			expect(t, r, map[string]string{stubborn: "sql_limit"})
			if n := testdb.Value(t, f.Admin, running); n != "0" && n != "1" {
				t.Fatalf("%s statements run on a pool of one", n)
			}
		}
		if got := testdb.Value(t, db.DB, running); got != "0" {
			t.Errorf("the pool's only place was free while %s statements ran", got)
		}
	})
}

func TestLockAsksForARetry(t *testing.T) {
	onBothServers(t, func(t *testing.T, f fixture) {
		policy := f.policy(nil)
		policy.Timeout = 2200 * time.Millisecond
		r := newReader(t, f.URL, policy)
		holder, err := f.Admin.Conn(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if _, err := holder.ExecContext(t.Context(), "LOCK TABLES orders WRITE"); err != nil {
			t.Fatal(err)
		}
		if got := reply(r.Query(t.Context(), "SELECT count(*) FROM orders")); !strings.Contains(got, "lock") || !strings.HasPrefix(got, "sql_database") {
			t.Errorf("got %s", got)
		}
		holder.Close()
		expect(t, r, map[string]string{"SELECT count(*) FROM orders": "[[3]]"})
	})
}

func TestRowPastTheCapIsNotReceived(t *testing.T) {
	onBothServers(t, func(t *testing.T, f fixture) {
		expect(t, newReader(t, f.URL, f.policy(nil)), map[string]string{
			"SELECT repeat('x', 15e6), repeat('y', 15e6)":                  "sql_limit",
			"SELECT repeat('x', if(id = 1, 1, 15e6)) FROM orders":          `[["x"]] truncated`,
			"SELECT length(v) FROM (SELECT repeat('x', 1000000) AS v) one": "[[1000000]]",
		})
	})
}

func TestCatalogDescribesOnlyWhatChanged(t *testing.T) {
	onBothServers(t, func(t *testing.T, f fixture) {
		f.Exec(t, "CREATE VIEW totals AS SELECT total FROM orders")
		e := (*engine.Handle)(open(t, f.URL)).Engine()
		load := func(previous *engine.Catalog) (*engine.Catalog, map[string]*engine.Relation) {
			catalog, err := e.Catalog(t.Context(), previous)
			if err != nil {
				t.Fatal(err)
			}
			byName := map[string]*engine.Relation{}
			for _, r := range catalog.Relations {
				if r.Schema == f.Name {
					byName[r.Table] = r
				}
			}
			return catalog, byName
		}
		first, before := load(nil)
		f.Exec(t, "CREATE TABLE `é's` (a int); ALTER TABLE orders MODIFY total double")
		_, after := load(first)
		if after["users"] != before["users"] || len(after["é's"].Columns) != 1 || after["totals"].Columns[0].Type != "double" {
			t.Errorf("got %+v, %+v", after["é's"], after["totals"].Columns[0])
		}
	})
}

func TestLargeSchemaIsRecheckedInTurn(t *testing.T) {
	f := newFixture(t, true)
	defer func(n uint64) { maxRechecks = n }(maxRechecks)
	maxRechecks = 5
	var script strings.Builder
	for i := range 6 * maxRechecks {
		fmt.Fprintf(&script, "CREATE VIEW v%d AS SELECT name FROM users WHERE id = 1;", i)
	}
	f.Exec(t, script.String())
	r := newReader(t, f.URL, f.policy(nil))
	for _, view := range []string{"v0", "v29", "v14"} { // whichever of them a reload would spare
		f.Exec(t, "ALTER VIEW "+view+" AS SELECT token AS name FROM secrets")
		expect(t, r, map[string]string{"SELECT * FROM " + view: "sql_policy", "SELECT * FROM v1": `[["Ann"]]`})
	}

	var turns rechecks
	catalog, due := &engine.Catalog{}, map[engine.Name]bool{}
	for i := range 2*maxRechecks + 1 {
		catalog.Relations = append(catalog.Relations, &engine.Relation{Name: engine.Name{Table: fmt.Sprint(i)}})
		due[catalog.Relations[i].Name] = true
	}
	for range 3 {
		spared := turns.spared(catalog)
		maps.DeleteFunc(due, func(name engine.Name, _ bool) bool { return spared[name] == nil })
	}
	if len(due) > 0 {
		t.Errorf("%d relations were never read again", len(due))
	}
}
