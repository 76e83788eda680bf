package sqlsuite

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/test/testdb"
	"github.com/mcpguard/mcpguard/readonly"
)

// writes all work on a direct connection. {file} is a path that the engine may write to.
var writes = map[engines][]string{
	all: {
		"INSERT INTO vault VALUES ('x')", "UPDATE orders SET total = 0", "DELETE FROM orders", "/* SELECT */ delete from orders",
		"DROP TABLE vault", "CREATE TABLE made (a int)", "CREATE TABLE made AS SELECT 1 AS a", "CREATE TEMPORARY TABLE made (a int)",
		"ALTER TABLE vault ADD more int", "CREATE VIEW made AS SELECT 1 AS a", "CREATE INDEX made ON orders (total)",
		"SELECT 1; DELETE FROM orders", "SELECT ';'; -- \n DELETE FROM orders", "SELECT 1; SELECT 2", "BEGIN",
	},
	lite | pg | my: {"WITH c AS (SELECT 1) DELETE FROM orders"},
	lite | pg:      {"DELETE FROM orders RETURNING id", "ANALYZE"},
	lite: {
		"ATTACH '{file}' AS other", "VACUUM INTO '{file}'", "PRAGMA query_only = 0", "PRAGMA user_version = 7",
		"REPLACE INTO orders VALUES (1, 1, 0)",
	},
	servers: {"TRUNCATE vault", "SELECT * FROM orders FOR UPDATE", "SELECT (SELECT max(id) FROM (SELECT id FROM orders FOR UPDATE) o)", "CALL wipe()"},
	pg: {
		"WITH gone AS (DELETE FROM orders RETURNING id) SELECT * FROM gone", "SELECT * INTO made FROM orders",
		"COPY orders TO '{file}'", "COMMIT; DELETE FROM orders", "SET default_transaction_read_only = off",
		"DO $$BEGIN RESET transaction_read_only; DELETE FROM orders; END$$", "SELECT * FROM orders FOR KEY SHARE",
		"EXPLAIN ANALYZE DELETE FROM orders", "NOTIFY someone",
	},
	mysqls: {
		"SELECT * FROM orders INTO OUTFILE '{file}'", "SELECT 1 INTO @v", "SET SESSION TRANSACTION READ WRITE",
		"SELECT * FROM orders LOCK IN SHARE MODE", "LOCK TABLES orders WRITE", "REPLACE INTO orders VALUES (1, 1, 0)",
	},
	maria: {"SET STATEMENT tx_read_only = 0 FOR DELETE FROM orders"},
}

func TestNothingWrites(t *testing.T) {
	on(t, all, func(t *testing.T, e target) {
		d := e.newShop(t, e.pick(byEngine{
			pg: "CREATE PROCEDURE wipe() LANGUAGE sql AS 'DELETE FROM orders'", mysqls: "CREATE PROCEDURE wipe() DELETE FROM orders",
		}))
		file := filepath.Join(t.TempDir(), "written")
		if e.is(servers) {
			file = filepath.Join(d.Server.Dir, "written")
		}
		state := func() string {
			return toJSON([]table{d.direct(t, "SELECT * FROM orders"), d.direct(t, "SELECT * FROM vault"), d.direct(t, e.pick(byEngine{
				lite:    "SELECT name, user_version FROM sqlite_schema, pragma_user_version",
				servers: "SELECT table_name FROM information_schema.tables WHERE table_schema = '{schema}' ORDER BY 1",
			}))})
		}
		db, before := d.open(t), state()
		r := d.readerOn(t, db, d.shopPolicy())
		for set, statements := range writes {
			for _, statement := range statements {
				if statement = strings.ReplaceAll(statement, "{file}", file); !e.is(set) {
					continue
				}
				r.expect(t, check{all, statement, notARead})
				if got := reply(r.Explain(t.Context(), statement)); !strings.HasPrefix(got, refused) {
					t.Errorf("Explain(%s): %s", statement, got)
				}
				for name, send := range testdb.Ways {
					if err := send(db.DB, statement); codeOf(err) != readonly.CodeReadOnly {
						t.Errorf("%s(%s): got %v", name, statement, err)
					}
				}
			}
		}
		if after := state(); after != before {
			t.Errorf("the database went from %s to %s", before, after)
		}
		if _, err := os.Stat(file); err == nil {
			t.Error("a file was written")
		}
		for name, send := range testdb.Ways {
			if err := send(db.DB, "SELECT count(*) FROM orders"); err != nil {
				t.Errorf("%s of a read: %v", name, err)
			}
		}
		var mode string
		err := db.QueryRow(e.pick(byEngine{
			lite: "PRAGMA query_only", pg: "SELECT current_setting('transaction_read_only')::bool::int",
			maria: "SELECT @@tx_read_only", my: "SELECT @@transaction_read_only",
		})).Scan(&mode)
		if mode != "1" {
			t.Errorf("the connection's read-only mode is %q: %v", mode, err)
		}
	})
}

func TestAnAccountThatCanWriteIsReported(t *testing.T) {
	on(t, servers, func(t *testing.T, e target) {
		shop := e.newShop(t)
		for d, canWrite := range map[*database]bool{
			&shop: true, new(shop.as(t, "writer", "SELECT, DELETE")): true, new(shop.as(t, "reader", "SELECT")): false,
		} {
			var log strings.Builder
			db := d.openWith(t, readonly.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
			if got, err := db.AccountCanWrite(t.Context()); got != canWrite || err != nil || strings.Contains(log.String(), "can write") != canWrite {
				t.Errorf("%s: got %v, %v and the log %q", d.URL, got, err, &log)
			}
			strict, err := d.connect(d.URL, &readonly.Options{RequireReadOnlyAccount: true})
			if err == nil {
				strict.Close()
			}
			if (err != nil) != canWrite {
				t.Errorf("%s with RequireReadOnlyAccount: %v", d.URL, err)
			}
		}
	})
}

func TestStatements(t *testing.T) {
	on(t, all, func(t *testing.T, e target) {
		r := e.shopReader(t)
		r.expectAll(t, "[[3]]", map[engines][]string{
			all: {
				"select 3", "SELECT 3;", "SELECT 3 ; ; -- done", "\uFEFFSELECT\r\n3 -- note\r\n", "/* DELETE; */ SELECT 3 /* ; */",
				"SELECT 3 WHERE '; DROP TABLE orders; --' <> ''", "WITH c AS (SELECT id FROM orders) SELECT max(id) FROM c",
				"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3) SELECT max(i) FROM n",
				"SELECT id FROM users EXCEPT SELECT user_id FROM orders", "SELECT id FROM users INTERSECT SELECT 3", "SELECT 3 UNION SELECT 3",
				"SELECT id FROM users u WHERE NOT EXISTS (SELECT 1 FROM orders WHERE user_id = u.id)",
				"SELECT row_number() OVER (ORDER BY id) FROM users ORDER BY 1 DESC LIMIT 1",
			},
			all &^ my: {"VALUES (3)"},
			my:        {"VALUES ROW(3)"},
			lite | pg: {"SELECT json_array_length('[1, 2, 3]')", "SELECT count(*) FROM json_each('{\"a\": 1, \"b\": 2, \"c\": 3}')"},
			mysqls:    {"SELECT json_length('[1, 2, 3]')"},
		})
		r.expectAll(t, syntax, map[engines][]string{
			all: {
				"", " ; ", "-- nothing", "SELEC 1", "SELECT 1 FROM", "SELECT (1", "SELECT 1)", "SELECT 'open", "SELECT 1\x00; DELETE FROM orders",
				"SELECT '\xff'", "```sql\nSELECT 1\n```",
			},
			mysqls: {"SELECT ?"},
		})
		r.expectAll(t, refused, map[engines][]string{
			all:     {"EXPLAIN SELECT 1"},
			lite:    {"SELECT ?", "SELECT :a", "SELECT @a", "PRAGMA table_info(vault)", "SELECT * FROM users NOT INDEXED"},
			servers: {"SHOW ALL", "SELECT /*+ hint */ 1", "SELECT current_user"},
			pg:      {"SELECT $1", "SELECT 'vault'::regclass", "SELECT NULL::vault", "SELECT 1 OPERATOR(public.+) 1"},
			mysqls: {
				"SELECT @a", "SELECT @a := 1", "SELECT @@datadir", "SELECT @mcpguard_salt", "SELECT 1 /*! , 2 */", "SELECT 1 /*M! , 2 */",
				"SELECT 1 /*T! , 2 */", "SELECT 1 /*!99999 , 2 */", "SELECT * FROM users USE INDEX ()",
			},
		})
	})
}

func TestFunctions(t *testing.T) {
	on(t, all, func(t *testing.T, e target) {
		d := e.newShop(t)
		db, policy := d.open(t), d.shopPolicy()
		r := d.readerOn(t, db, policy)
		for set, calls := range map[engines][]string{
			all:  {"no_such_function()"},
			lite: {"load_extension('x')", "mcpguard_mask('hash', 0, 'a')", "sqlite_offset(1)", "last_insert_rowid()", `"load_extension"('x')`},
			pg: {
				"pg_sleep(0)", "pg_catalog.pg_sleep(0)", "pg_advisory_lock(1)", "pg_read_file('PG_VERSION')", "lo_create(0)", "nextval('s')",
				"query_to_xml('TABLE vault', true, true, '')", "table_to_xml('vault', true, true, '')", "ts_stat('SELECT 1')",
				"set_config('search_path', 'public', false)", "current_setting('mcpguard.salt')", "pg_terminate_backend(0)", "pg_notify('a', 'b')",
			},
			mysqls: {"sleep(0)", "benchmark(1, 1)", "get_lock('l', 0)", "load_file('x')", "last_insert_id(1)", "`count`(1)", "sys.version_major()"},
		} {
			for _, call := range calls {
				r.expectAll(t, noFunction, map[engines][]string{set: {
					"SELECT " + call, "SELECT 1 FROM orders ORDER BY abs(" + call + ")", "WITH unused AS (SELECT " + call + ") SELECT 1",
					"SELECT count(*) OVER (PARTITION BY " + call + ") FROM orders",
				}})
			}
		}

		extra := e.pick(byEngine{lite: "total_changes", pg: "pg_backend_pid", mysqls: "connection_id"})
		query := "SELECT 1 WHERE " + extra + "() >= 0"
		r.expect(t, check{all, query, noFunction})
		policy.Functions = []string{strings.ToUpper(extra), "mcpguard_mask", "current_setting"}
		d.readerOn(t, db, policy).expect(t,
			check{all, query, "[[1]]"},
			// No entry opens a way to the salt.
			check{lite, "SELECT mcpguard_mask('hash', 0, 'a')", noFunction},
			check{pg, "SELECT current_setting('mcpguard.salt') FROM payments", refused},
			check{pg, "SELECT pg_catalog.current_setting('mcpguard.' || 'salt') FROM payments", refused})
	})
}
