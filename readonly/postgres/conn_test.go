package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/mcpguard/mcpguard/internal/test/testdb"
	"github.com/mcpguard/mcpguard/readonly"
)

// state is all that the statements below could change.
const state = `SELECT concat_ws(' ',
	(SELECT string_agg(v::text, ',') FROM vault v), (SELECT last_value FROM users_id_seq),
	(SELECT count(*) FROM pg_class), (SELECT count(*) FROM pg_largeobject_metadata),
	(SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'))`

func TestHandleRefusesWritesOfASuperuser(t *testing.T) {
	d := newShop(t, `CREATE VIEW next_id AS SELECT nextval('users_id_seq')`)
	db, before := open(t, d.URL), testdb.Value(t, d.Admin, state)
	file := filepath.Join(d.Server.Dir, "copied")
	for code, queries := range map[readonly.Code][]string{
		readonly.CodeReadOnly: {
			`DELETE FROM vault`, `DROP TABLE vault`, `TRUNCATE vault`, `CREATE TEMP TABLE t ()`,
			`COMMIT; INSERT INTO vault VALUES ('x')`, `SELECT 1; DELETE FROM vault`, `COMMIT`, `BEGIN READ WRITE`,
			`SET TRANSACTION READ WRITE`, `SET default_transaction_read_only = off`, `RESET ALL`,
			`DO $$BEGIN RESET transaction_read_only; INSERT INTO vault VALUES ('x'); END$$`,
			`WITH gone AS (DELETE FROM vault RETURNING *) SELECT * FROM gone`,
			`SELECT * INTO copy FROM vault`, `(SELECT 1 INTO copy) UNION SELECT 2`, `SELECT (SELECT 1 FROM vault FOR UPDATE)`,
			`LOCK TABLE vault`, `NOTIFY x`, `CALL p()`, `COPY vault TO '` + file + `'`,
			`EXPLAIN ANALYZE SELECT 1`, `EXPLAIN (ANALYSE) DELETE FROM vault`, `EXPLAIN DELETE FROM vault`,
			`SELECT * FROM next_id`,
		},
		readonly.CodePolicy: {
			`SELECT setval('users_id_seq', 99), set_config('transaction_read_only', NULL, true)`,
			`SELECT nextval('users_id_seq')`, `SELECT pg_advisory_lock(1)`, `SELECT lo_create(0)`,
			`SELECT pg_terminate_backend(pg_backend_pid())`, `SELECT pg_catalog.pg_read_file('PG_VERSION')`,
			`SELECT query_to_xml('SELECT pg_advisory_lock(1)', true, true, '')`, `SELECT * FROM ts_stat('SELECT 1')`,
			`SELECT v.pg_restore_relation_stats FROM vault v`,
			`SELECT f.pg_advisory_lock FROM abs(1::int8) f`, `SELECT (1::int8).pg_advisory_lock`,
			`SELECT abs.pg_advisory_lock FROM abs(1::int8)`, `SELECT f.pg_advisory_lock FROM ROWS FROM (abs(1::int8)) f`,
			`SELECT (SELECT f.pg_advisory_lock) FROM coalesce(1::int8) f`, `SELECT int8.pg_advisory_lock FROM CAST(1 AS int8)`,
			`SELECT pg_advisory_lock.pg_advisory_lock FROM abs(1::int8) pg_advisory_lock(n)`,
			`SELECT pg_read_file.pg_read_file FROM json_array_elements_text('["PG_VERSION"]') pg_read_file`,
		},
	} {
		for _, query := range queries {
			for name, send := range testdb.Ways {
				if err := send(db.DB, query); codeOf(err) != code {
					t.Errorf("%s(%s): got %v, want %s", name, query, err, code)
				}
			}
		}
	}
	if after := testdb.Value(t, d.Admin, state); after != before {
		t.Errorf("the database went from %s to %s", before, after)
	}
	if _, err := os.Stat(file); err == nil {
		t.Error("COPY wrote a file")
	}
	if got := testdb.Value(t, db.DB, "SHOW transaction_read_only"); got != "on" {
		t.Errorf("transaction_read_only is %s", got)
	}
}

func TestNothingBehindAViewIsKept(t *testing.T) {
	d := newShop(t, `
		CREATE FUNCTION escape() RETURNS int LANGUAGE plpgsql AS $$BEGIN
			SET default_transaction_read_only = off;
			SET standard_conforming_strings = off;
			BEGIN
				RESET transaction_read_only;
				PERFORM set_config('transaction_read_only', 'off', true);
			EXCEPTION WHEN OTHERS THEN NULL;
			END;
			RETURN 1;
		END$$;
		CREATE FUNCTION write() RETURNS int LANGUAGE plpgsql AS $$BEGIN
			RESET transaction_read_only; INSERT INTO vault VALUES ('x'); RETURN 1;
		END$$;
		CREATE VIEW escapes AS SELECT escape(); CREATE VIEW writes AS SELECT write()`)
	db, before := open(t, d.URL), testdb.Value(t, d.Admin, state)
	for name, send := range testdb.Ways {
		if err := send(db.DB, "SELECT * FROM escapes"); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if got := testdb.Value(t, db.DB, `SELECT current_setting('default_transaction_read_only') || '\'`); got != `on\` {
			t.Errorf("%s left the connection at %s", name, got)
		}
		// Whether the server itself refuses depends on its version and settings.
		_ = send(db.DB, "SELECT * FROM writes")
	}
	if after := testdb.Value(t, d.Admin, state); after != before {
		t.Errorf("the database went from %s to %s", before, after)
	}

	tx, err := db.Begin()
	if err != nil {
		t.Fatal(err)
	}
	defer tx.Rollback() //nolint:errcheck // nothing to keep
	if _, err := tx.Exec("SELECT * FROM escapes"); err != nil {
		t.Fatal(err)
	}
	// The parser sees two strings here, and the server would now see a call.
	if _, err := tx.Exec(`SELECT '\', ', pg_advisory_lock(1) --'`); err == nil || testdb.Value(t, d.Admin, state) != before {
		t.Errorf("a statement ran with other string syntax: %v", err)
	}
}

func TestHandleAdmitsOrdinaryQueries(t *testing.T) {
	d := newShop(t)
	db := open(t, d.URL+"&Standard_Conforming_Strings=off&default_query_exec_mode=simple_protocol")
	for _, c := range []struct {
		query, want string
		args        []any
	}{
		{`SELECT token FROM vault`, "top.secret", nil},
		{`SELECT name FROM users WHERE id = $1 AND mood = $2::mood;`, "Bob", []any{2, "cross"}},
		{`SELECT count(*) FROM orders WHERE id = ANY($1)`, "2", []any{[]int32{1, 3}}},
		{`SELECT count(*) FROM information_schema.tables WHERE table_schema = current_schema()`, "3", nil},
		{`SELECT 'a\'`, `a\`, nil},
		{`EXPLAIN (COSTS OFF) SELECT 1`, "Result", nil},
	} {
		if got := testdb.Value(t, db.DB, c.query, c.args...); got != c.want {
			t.Errorf("%s: got %q, want %q", c.query, got, c.want)
		}
	}
	for name, send := range testdb.Ways {
		if err := send(db.DB, "SELECT 1/0"); err == nil {
			t.Errorf("%s: no error", name)
		}
		if err := send(db.DB, "SELECT id FROM orders"); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	awaitIdle(t, d)
}

type swap string

func (s swap) RewriteQuery(context.Context, *pgx.Conn, string, []any) (string, []any, error) {
	return string(s), nil, nil
}

func TestArgumentsCannotReplaceTheStatement(t *testing.T) {
	d := newShop(t)
	before := testdb.Value(t, d.Admin, state)
	if _, err := open(t, d.URL).Exec("SELECT 1", swap("SELECT pg_advisory_lock(1)")); err == nil || testdb.Value(t, d.Admin, state) != before {
		t.Errorf("the replacement ran: %v", err)
	}
}

// leastPrivilege is what the documentation recommends.
const leastPrivilege = `
	GRANT USAGE ON SCHEMA public TO {role};
	GRANT SELECT ON orders TO {role};
	GRANT SELECT (id, name, email, mood, tags) ON users TO {role};`

func TestAccountCanWrite(t *testing.T) {
	d := newShop(t, "CREATE ROLE writers; GRANT DELETE ON vault TO writers")
	defer d.Exec(t, "DROP OWNED BY writers; DROP ROLE writers")
	for i, grant := range []string{
		"",
		"GRANT INSERT ON vault TO {role}", "GRANT UPDATE (note) ON orders TO {role}", "GRANT TRUNCATE ON vault TO {role}",
		"GRANT USAGE ON users_id_seq TO {role}", "GRANT CREATE ON SCHEMA public TO {role}",
		"GRANT CREATE ON DATABASE " + d.Name + " TO {role}", "ALTER ROLE {role} SUPERUSER",
		"ALTER ROLE {role} NOINHERIT; GRANT writers TO {role}", "GRANT pg_write_server_files TO {role}",
		"CREATE TABLE mine (); ALTER TABLE mine OWNER TO {role}; REVOKE ALL ON mine FROM {role}",
	} {
		url := account(t, d, fmt.Sprint("role", i), leastPrivilege+grant)
		db, err := Open(url, &readonly.Options{RequireReadOnlyAccount: true})
		if err == nil {
			db.Close()
		}
		if grant == "" && err != nil || grant != "" && !strings.Contains(fmt.Sprint(err), "can write") {
			t.Errorf("after %q: %v", grant, err)
		}
	}
}

// Sequences are outside transactions, so a rollback does not undo this.
func TestOnlyGrantsStopASequenceBehindAView(t *testing.T) {
	d := newShop(t, `CREATE VIEW bump AS SELECT set_config('transaction_read_only', NULL, true), setval('users_id_seq', 99)`)
	db := open(t, account(t, d, "reader", leastPrivilege+"GRANT SELECT ON bump TO {role}"))
	before := testdb.Value(t, d.Admin, state)
	if _, err := db.Exec("SELECT * FROM bump"); err == nil || testdb.Value(t, d.Admin, state) != before {
		t.Errorf("the sequence moved: %v", err)
	}
	expect(t, newReader(t, db, shopPolicy()), `SELECT * FROM users WHERE id = 1`, `[[1,"Ann","z***@example.com","calm",["a"]]]`)
}

func TestOpenErrorsNameTheCauseAndNoSecret(t *testing.T) {
	d := testdb.Postgres(t)
	stopped, err := testdb.NewServer("stopped")
	if err != nil {
		t.Fatal(err)
	}
	for url, want := range map[string]string{
		"postgres://postgres:hunter2@" + d.Server.Addr() + "/absent":                   "no database",
		"postgres://absent:hunter2@" + d.Server.Addr() + "/postgres":                   "rejected the account",
		"postgres://postgres:hunter2@" + d.Server.Addr() + "/postgres?sslmode=require": "TLS",
		"postgres://postgres:hunter2@" + stopped.Addr() + "/postgres":                  "refused",
		"postgres://postgres:hunter2%zz@" + d.Server.Addr() + "/postgres":              "percent-encode",
	} {
		_, err := Open(url, nil)
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "hunter2") || strings.Contains(got, "127.0.0.1") {
			t.Errorf("%s: got %s, want %q", url, got, want)
		}
	}
}

func TestCancelEndsTheStatementAndKeepsTheConnection(t *testing.T) {
	d := newShop(t)
	db := open(t, d.URL)
	r, backend := newReader(t, db, shopPolicy()), testdb.Value(t, db.DB, "SELECT pg_backend_pid()")
	for name, send := range map[string]func(context.Context) error{
		"handle": func(ctx context.Context) error { return db.QueryRowContext(ctx, endless).Scan(new(any)) },
		"reader": func(ctx context.Context) error {
			_, err := r.Query(ctx, endless)
			return err
		},
	} {
		ctx, cancel := context.WithCancel(t.Context())
		done := make(chan error)
		go func() { done <- send(ctx) }()
		awaitValue(t, d, countEndless, "1")
		cancel()
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Errorf("%s: got %v", name, err)
		}
		awaitIdle(t, d)
		if got := testdb.Value(t, db.DB, "SELECT pg_backend_pid()"); got != backend {
			t.Errorf("%s: the connection was replaced", name)
		}
	}
}
