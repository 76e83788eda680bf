package postgres

import (
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/test/testdb"
	"github.com/mcpguard/mcpguard/readonly"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// Every protected value holds the word "secret".
const shop = `
	CREATE TYPE mood AS ENUM ('calm', 'cross');
	CREATE TABLE users (id serial PRIMARY KEY, name text, email text, ssn text, mood mood, tags json);
	INSERT INTO users (name, email, ssn, mood, tags) VALUES
		('Ann', 'zoe.secret@example.com', '1-secret', 'calm', '["a"]'),
		('Bob', 'amy.secret@example.org', NULL, 'cross', '[]'),
		('Cy', NULL, '3-secret', NULL, NULL);
	CREATE TABLE orders (id int PRIMARY KEY, user_id int REFERENCES users, total numeric(8,2), note text, placed date, doc jsonb);
	INSERT INTO orders VALUES (1, 1, 10.50, 'green teapot', '2024-01-05', '{"n": [1, 2]}'),
		(2, 1, 20, 'blue kettle', '2024-02-01', '{"n": []}'), (3, 2, 5, NULL, '2024-02-29', NULL);
	CREATE TABLE vault (token text);
	INSERT INTO vault VALUES ('top.secret');`

// looseCollation ignores case, on a server that was built with ICU.
const looseCollation = `DO $$BEGIN
	CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
	EXCEPTION WHEN feature_not_supported THEN CREATE COLLATION loose FROM "C"; END$$`

const salt = "pepper-0123456789"

type masks = map[string]readonly.Mask

func newShop(tb testing.TB, more ...string) *testdb.Database {
	tb.Helper()
	d := testdb.Postgres(tb)
	d.Exec(tb, shop+strings.Join(more, ";"))
	return d
}

func shopPolicy(moreTables ...string) readonly.Policy {
	return readonly.Policy{
		AllowExplain: true, HashSalt: readonly.NewSalt(salt), Timeout: time.Minute,
		Schemas: map[string]readonly.SchemaPolicy{"public": {
			Allow: append(moreTables, "users", "orders"),
			Deny:  []string{"vault"},
			Masks: masks{"users.email": readonly.MaskEmail, "users.ssn": readonly.MaskHide},
		}},
	}
}

var quiet = slog.New(slog.DiscardHandler)

// open returns a handle with one connection, so that what a statement leaves
// behind meets the next one.
func open(tb testing.TB, url string) *readonly.DB {
	tb.Helper()
	db, _ := openLogging(tb, url)
	return db
}

func openLogging(tb testing.TB, url string) (*readonly.DB, *strings.Builder) {
	tb.Helper()
	log := &strings.Builder{}
	db, err := Open(url, &readonly.Options{MaxConns: 1, Logger: slog.New(slog.NewTextHandler(log, nil))})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { db.Close() })
	return db, log
}

func newReader(tb testing.TB, db *readonly.DB, policy readonly.Policy) *readonly.Reader {
	tb.Helper()
	r, err := readonly.NewReader(tb.Context(), db, policy)
	if err != nil {
		tb.Fatal(err)
	}
	return r
}

// account makes a role, runs a script in which {role} stands for it, and returns its URL.
func account(tb testing.TB, d *testdb.Database, name, script string) string {
	tb.Helper()
	role := name + "_" + d.Name
	d.Exec(tb, "CREATE ROLE "+role+" LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC;"+strings.ReplaceAll(script, "{role}", role))
	return testdb.PostgresURL(d.Server, role, d.Name)
}

// serverVersion returns the major version.
func serverVersion(tb testing.TB, d *testdb.Database) (version int) {
	tb.Helper()
	if err := d.Admin.QueryRow(`SELECT current_setting('server_version_num')::int / 10000`).Scan(&version); err != nil {
		tb.Fatal(err)
	}
	return version
}

func codeOf(err error) readonly.Code {
	if e, ok := errors.AsType[*readonly.Error](err); ok {
		return e.Code
	}
	return ""
}

// reply gives the rows as JSON, or the code and the message.
func reply(result *readonly.Result, err error) string {
	if err != nil {
		return string(codeOf(err)) + ": " + err.Error()
	}
	rows, err := json.Marshal(result.Rows)
	if err != nil {
		return err.Error()
	}
	return string(rows)
}

// expect takes pairs of a query and the start of its reply.
func expect(t *testing.T, r *readonly.Reader, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		got := reply(r.Query(t.Context(), pairs[i]))
		if !strings.HasPrefix(got, pairs[i+1]) || strings.Contains(got, "secret") {
			t.Errorf("%.200s\n got %.300s\nwant %s", pairs[i], got, pairs[i+1])
		}
	}
}

// endless keeps the server busy for hours without sending a row.
const endless = `WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i % 2 FROM n) SELECT count(*) AS endless FROM n`

const countEndless = `SELECT count(*) FROM pg_stat_activity
	WHERE state = 'active' AND query LIKE 'WITH%endless%' AND now() - query_start > '50 ms'`

func awaitIdle(tb testing.TB, d *testdb.Database) {
	tb.Helper()
	awaitValue(tb, d, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
		AND backend_type = 'client backend' AND state <> 'idle' AND pid <> pg_backend_pid()`, "0")
}

func awaitValue(tb testing.TB, d *testdb.Database, query, want string) {
	tb.Helper()
	for deadline := time.Now().Add(20 * time.Second); testdb.Value(tb, d.Admin, query) != want; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("%s never gave %s", query, want)
		}
	}
}
