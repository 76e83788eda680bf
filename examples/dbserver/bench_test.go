package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/examples/internal/benchpeer"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

// Both servers read this file, each in a directory of its own.
const benchConfig = `
database: {%s}
safety: {default_limit: 100}
access: {schemas: {%s: {allow_tables: [users], column_masks: {users.email: email}}}}
audit: {path: audit.jsonl}
`

func benchFile(b *testing.B) (path, config string) {
	path = benchpeer.SQLiteFile(b)
	return path, fmt.Sprintf(benchConfig, fmt.Sprintf("type: sqlite, path: %q", path), "main")
}

func BenchmarkAgainstBare(b *testing.B) {
	path, config := benchFile(b)
	compare(b, config, program(b, "bare"), path)
}

// SAFEDB names SafeDB's program, safedb-mcp or dist/cli.js. The npm package of
// version 0.5.0 has the PostgreSQL driver only; SQLite needs a build of its source.
func BenchmarkAgainstSafeDB(b *testing.B) {
	safedb := os.Getenv("SAFEDB")
	if safedb == "" {
		b.Skip("SAFEDB does not name SafeDB's program")
	}
	b.Run("sqlite", func(b *testing.B) {
		_, config := benchFile(b)
		if output, err := configured(b, config, "node", safedb, "validate-config").CombinedOutput(); err != nil {
			b.Skipf("this build of SafeDB does not take a SQLite database: %s", strings.Join(strings.Fields(string(output)), " "))
		}
		compare(b, config, "node", safedb)
	})
	b.Run("postgres", func(b *testing.B) {
		db := testdb.Postgres(b)
		db.Exec(b, benchpeer.Table+"; ANALYZE; CREATE ROLE "+db.Name+" LOGIN; GRANT SELECT ON users TO "+db.Name)
		compare(b, fmt.Sprintf(benchConfig, fmt.Sprintf("url: %q", testdb.PostgresURL(db.Server, db.Name, db.Name)), "public"), "node", safedb)
	})
}

func configured(b *testing.B, config string, command ...string) *exec.Cmd {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Env = b.TempDir(), append(os.Environ(), "MCP_AUDIT_KEY="+testKey)
	testenv.Files(b, cmd.Dir, map[string]string{"safedb.yaml": config})
	return cmd
}

// compare reports dbserver's time and memory as the subject's.
func compare(b *testing.B, config string, baseline ...string) {
	benchpeer.CompareQueries(b, func(b *testing.B) (*exec.Cmd, *exec.Cmd) {
		return configured(b, config, program(b, "dbserver")), configured(b, config, baseline...)
	})
}
