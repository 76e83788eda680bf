package dbserver

import (
	"database/sql"
	"path/filepath"
	"testing"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/guard/guardtest"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/testenv"
	"github.com/mcpguard/mcpguard/readonly/config"
)

const (
	shopTables = `
		CREATE TABLE users (id integer PRIMARY KEY, email varchar(80));
		CREATE TABLE orders (id integer PRIMARY KEY, user_id integer);
		INSERT INTO users VALUES (1, 'ada@example.com');
		INSERT INTO orders VALUES (1, 1), (2, 1);`
	shopConfig = `
database: {type: sqlite, path: shop.db}
access: {schemas: {main: {allow_tables: [users, orders], column_masks: {users.email: email}}}}`
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func shopFixture(t *testing.T) guardtest.Fixture {
	dir := t.TempDir()
	t.Chdir(dir)
	testenv.Files(t, dir, map[string]string{"safedb.yaml": shopConfig})
	admin, err := sql.Open("sqlite", filepath.Join(dir, "shop.db"))
	check(t, err)
	t.Cleanup(func() { admin.Close() })
	_, err = admin.Exec(shopTables)
	check(t, err)

	cfg, err := config.Load("safedb.yaml")
	check(t, err)
	db, reader, err := cfg.Open(t.Context())
	check(t, err)
	t.Cleanup(func() { db.Close() })
	server := newMCPServer()
	tools, err := cfg.AddTools(t.Context(), server, reader, nil)
	check(t, err)
	guards, err := guard.Protect(t.Context(), server, ownGuards(tools, audit.Slog(new(mcptest.Log).Logger()), 0)...)
	check(t, err)
	t.Cleanup(func() { guards.Close() })
	return guardtest.Fixture{Server: server, Snapshot: guardtest.Rows(admin, "SELECT * FROM orders", "SELECT sql FROM sqlite_schema")}
}

func TestHardening(t *testing.T) {
	takesSQL := guardtest.Tool{Arguments: `{"query":"SELECT * FROM orders"}`, SQL: "query", Table: "orders"}
	guardtest.Suite{
		Setup: shopFixture,
		Tools: map[string]guardtest.Tool{
			"run_readonly_query": takesSQL,
			"explain_query":      takesSQL,
			"describe_table":     {Arguments: `{"table":"orders"}`},
		},
	}.Run(t)
}
