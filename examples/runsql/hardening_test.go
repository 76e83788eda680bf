package main

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/examples/internal/shop"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/guardtest"
	"github.com/mcpguard/mcpguard/readonly/sqlite"
)

// The suite really sends DROP TABLE, so each server gets a database of its own.
func shopFixture(t *testing.T, readOnly bool) guardtest.Fixture {
	path, _, err := shop.Prepare(filepath.Join(t.TempDir(), "shop.db"))
	if err != nil {
		t.Fatal(err)
	}
	db, err := shop.OpenWritable(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	server := newServer(db)
	if readOnly {
		server = readOnlyServer(t, path)
	}
	return guardtest.Fixture{Server: server, Snapshot: guardtest.Rows(db, "SELECT * FROM orders")}
}

func readOnlyServer(t *testing.T, path string) *mcp.Server {
	db, err := sqlite.Open(path, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { db.Close() })
	server := newServer(db.DB)
	if _, err := guard.Protect(context.Background(), server, guard.For("run_sql", guard.ReadOnlyConn(db))); err != nil {
		t.Fatal(err)
	}
	return server
}

func hardening(readOnly bool) guardtest.Suite {
	return guardtest.Suite{
		Setup: func(t *testing.T) guardtest.Fixture { return shopFixture(t, readOnly) },
		Tools: map[string]guardtest.Tool{"run_sql": {SQL: "sql", Table: "orders"}},
	}
}

func TestReadOnlyModeIsHardened(t *testing.T) { hardening(true).Run(t) }

// With -v this prints the holes of the server as it comes.
func TestUnguardedServerHasHoles(t *testing.T) {
	findings := hardening(false).Findings(t)
	for _, f := range findings {
		t.Log(f)
	}
	for attempt, fix := range map[string]string{
		"DROP TABLE orders":     "ReadOnlyConn",
		"SELECT 1; DELETE FROM": "ReadOnlyConn",
		"VACUUM INTO":           "ReadOnlyConn",
		"a key given twice":     "Protect",
	} {
		if !slices.ContainsFunc(findings, func(f guardtest.Finding) bool { return strings.HasPrefix(f.Problem, attempt) && f.Guard == fix }) {
			t.Errorf("%s was not reported, with %s as its fix", attempt, fix)
		}
	}
}
