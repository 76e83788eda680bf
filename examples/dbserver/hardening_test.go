package main

import (
	"testing"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/guard/guardtest"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/readonly/config"
)

func shopFixture(t *testing.T) guardtest.Fixture {
	dir, admin := shopDir(t)
	t.Chdir(dir)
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
	takesSQL := guardtest.Tool{Arguments: query("SELECT * FROM orders"), SQL: "query", Table: "orders"}
	guardtest.Suite{
		Setup: shopFixture,
		Tools: map[string]guardtest.Tool{
			"run_readonly_query": takesSQL,
			"explain_query":      takesSQL,
			"describe_table":     {Arguments: `{"table":"orders"}`},
		},
	}.Run(t)
}
