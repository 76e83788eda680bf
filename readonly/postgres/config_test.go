package postgres

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/mcpguard/mcpguard/internal/test/testdb"
	"github.com/mcpguard/mcpguard/readonly"
)

func parseConfig(tb testing.TB, url string) *pgx.ConnConfig {
	tb.Helper()
	config, err := pgx.ParseConfig(url)
	if err != nil {
		tb.Fatal(err)
	}
	return config
}

func openConfig(tb testing.TB, config Config) *readonly.DB {
	tb.Helper()
	db, err := OpenConfig(config, &readonly.Options{MaxConns: 1, Logger: quiet})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { db.Close() })
	return db
}

type tracer struct {
	mu      sync.Mutex
	queries []string
}

func (t *tracer) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.queries = append(t.queries, data.SQL)
	return ctx
}

func (*tracer) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func TestOpenConfigRotatesCredentialsAndTraces(t *testing.T) {
	d := newShop(t)
	account(t, d, "first", leastPrivilege)
	account(t, d, "second", leastPrivilege)
	trace, user, connections := &tracer{}, "first_"+d.Name, 0
	config := parseConfig(t, d.URL)
	config.Tracer = trace
	db := openConfig(t, Config{
		ConnConfig: config,
		BeforeConnect: func(_ context.Context, c *pgx.ConnConfig) error {
			c.User, c.RuntimeParams["standard_conforming_strings"] = user, "off"
			return nil
		},
		AfterConnect: func(context.Context, *pgx.Conn) error { connections++; return nil },
	})
	const query = `SELECT current_user || '\'`
	for _, next := range []string{"second_" + d.Name, ""} {
		if got := testdb.Value(t, db.DB, query); got != user+`\` {
			t.Errorf("connected as %s, not as %s", got, user)
		}
		user = next
		db.SetMaxIdleConns(0)
	}
	if !slices.Contains(trace.queries, query) || connections != 2 {
		t.Errorf("%d connections, and the tracer saw %q", connections, trace.queries)
	}
	if config.User != "postgres" || len(config.RuntimeParams) > 0 {
		t.Errorf("the caller's configuration became %s, %v", config.User, config.RuntimeParams)
	}
	for _, bad := range []*pgx.ConnConfig{nil, {}} {
		if _, err := OpenConfig(Config{ConnConfig: bad}, nil); !strings.Contains(fmt.Sprint(err), "pgx.ParseConfig") {
			t.Errorf("got %v", err)
		}
	}
}

var queryModes = []pgx.QueryExecMode{
	pgx.QueryExecModeCacheStatement, pgx.QueryExecModeCacheDescribe, pgx.QueryExecModeDescribeExec,
	pgx.QueryExecModeExec, pgx.QueryExecModeSimpleProtocol,
}

func TestNamedArgumentsAndQueryModes(t *testing.T) {
	d := newShop(t)
	db, before := open(t, d.URL), testdb.Value(t, d.Admin, state)
	const sly = `'; DELETE FROM vault; --`
	for _, mode := range queryModes {
		for _, args := range [][]any{
			{mode, pgx.NamedArgs{"id": 2, "text": sly}}, {pgx.StrictNamedArgs{"id": 2, "text": sly}, mode},
		} {
			if got := testdb.Value(t, db.DB, `SELECT name || @text::text FROM users WHERE id = @id AND '@id' <> ''`, args...); got != "Bob"+sly {
				t.Errorf("%v: got %s", args, got)
			}
		}
		if got := testdb.Value(t, db.DB, `SELECT name FROM users WHERE id = $1`, mode, 2); got != "Bob" {
			t.Errorf("%v: got %s", mode, got)
		}
		for query, code := range map[string]readonly.Code{
			`DELETE FROM vault WHERE @id = 1`: readonly.CodeReadOnly, `SELECT @id; COMMIT; DELETE FROM vault`: readonly.CodeReadOnly,
			`SELECT pg_advisory_lock(@id)`: readonly.CodePolicy,
		} {
			if _, err := db.Exec(query, mode, pgx.NamedArgs{"id": 1}); codeOf(err) != code {
				t.Errorf("%s, %v: got %v", query, mode, err)
			}
		}
	}
	if _, err := db.Exec(`SELECT @a::int`, pgx.StrictNamedArgs{"b": 1}); err == nil {
		t.Error("a strict argument was missing, with no error")
	}
	if _, err := db.Exec(`SELECT 1`, pgx.NamedArgs{}, swap("SELECT pg_advisory_lock(1)")); err == nil {
		t.Error("a second rewriter was taken")
	}
	if after := testdb.Value(t, d.Admin, state); after != before {
		t.Errorf("the database went from %s to %s", before, after)
	}
}

func TestTheAuthorsFunctions(t *testing.T) {
	d := newShop(t, `CREATE SCHEMA util;
		CREATE FUNCTION twice(int) RETURNS int LANGUAGE sql AS 'SELECT 2 * $1';
		CREATE FUNCTION util.thrice(int) RETURNS int LANGUAGE sql AS 'SELECT 3 * $1';
		CREATE FUNCTION thrice(int) RETURNS int LANGUAGE sql AS 'SELECT 0';
		CREATE FUNCTION wipe() RETURNS void LANGUAGE sql AS 'DELETE FROM vault'`)
	db := openConfig(t, Config{ConnConfig: parseConfig(t, d.URL), Functions: []string{"twice", "util.thrice", "wipe"}})
	if got := testdb.Value(t, db.DB, `SELECT twice(1) + public.twice(2) + util.thrice(10)`); got != "36" {
		t.Errorf("got %s", got)
	}
	for query, code := range map[string]readonly.Code{
		`SELECT public.thrice(1)`: readonly.CodePolicy, `SELECT thrice(1)`: readonly.CodePolicy,
		`SELECT pg_advisory_lock(1)`: readonly.CodePolicy, `SELECT wipe()`: readonly.CodeReadOnly,
	} {
		if _, err := db.Exec(query); codeOf(err) != code {
			t.Errorf("%s: got %v, want %s", query, err, code)
		}
	}
	expect(t, newReader(t, db, shopPolicy()), `SELECT twice(1)`, refused)
	if got := testdb.Value(t, d.Admin, `SELECT count(*) FROM vault`); got != "1" {
		t.Errorf("the vault has %s rows", got)
	}
}

const ownOrders = `ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
	CREATE POLICY own ON orders USING (user_id::text = current_setting('app.user_id', true))`

func TestSettingsLastForOneTransaction(t *testing.T) {
	d := newShop(t, ownOrders)
	db := open(t, account(t, d, "reader", leastPrivilege))
	as := func(id string) context.Context {
		return WithSettings(t.Context(), map[string]string{"app.user_id": id})
	}
	const query = `SELECT count(*) FROM orders`
	check := func(name string, row interface{ Scan(...any) error }, want int) {
		t.Helper()
		var got int
		if err := row.Scan(&got); err != nil || got != want {
			t.Errorf("%s: got %d, %v, want %d", name, got, err, want)
		}
	}
	check("one user", db.QueryRowContext(as("1"), query), 2)
	check("no user", db.QueryRow(query), 0)
	check("SQL as a value", db.QueryRowContext(as("1' OR '1' = '1"), query), 0)
	check("added to", db.QueryRowContext(WithSettings(as("2"), map[string]string{"TimeZone": "Asia/Tokyo"}), query), 1)
	stmt, err := db.PrepareContext(as("1"), query)
	if err != nil {
		t.Fatal(err)
	}
	defer stmt.Close()
	check("prepared by another", stmt.QueryRowContext(as("2")), 1)

	tx, err := db.BeginTx(as("1"), nil)
	if err != nil {
		t.Fatal(err)
	}
	check("in a transaction", tx.QueryRow(query), 2)
	if _, err := tx.ExecContext(as("2"), query); err == nil {
		t.Error("a statement ran with its transaction's settings in place of its own")
	}
	if err := tx.Commit(); err != nil {
		t.Fatal(err)
	}
	check("after it", db.QueryRow(query), 0)

	r := newReader(t, db, shopPolicy())
	if got := reply(r.Query(as("2"), query)); got != "[[1]]" {
		t.Errorf("a Reader gets %s", got)
	}
	for _, name := range []string{"transaction_read_only", "Standard_Conforming_Strings", "session_authorization", saltSetting} {
		ctx := WithSettings(t.Context(), map[string]string{name: "off"})
		_, fromReader := r.Query(ctx, query)
		if _, err := db.ExecContext(ctx, query); !strings.Contains(fmt.Sprint(err), "cannot set") || fromReader == nil {
			t.Errorf("%s: got %v and %v", name, err, fromReader)
		}
	}
}

func TestARoleForOneTransaction(t *testing.T) {
	d := newShop(t, `ALTER TABLE orders ENABLE ROW LEVEL SECURITY`)
	account(t, d, "clerk", leastPrivilege+`CREATE POLICY small ON orders TO {role} USING (total < 10)`)
	db := open(t, d.URL)
	r, ctx := newReader(t, db, shopPolicy()), WithSettings(t.Context(), map[string]string{"role": "clerk_" + d.Name})
	if got := reply(r.Query(ctx, `SELECT id FROM orders`)); got != "[[3]]" {
		t.Errorf("the clerk gets %s", got)
	}
	expect(t, r, `SELECT count(*) FROM orders`, `[[3]]`)
}
