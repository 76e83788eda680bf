package main

import (
	"database/sql"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/examples/internal/exampletest"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

const password = "p#ss: @w/rd?"

// grants returns the block of docs/sql.md that starts with the comment, for the test's database.
func grants(t *testing.T, comment string, db *testdb.Database) string {
	block := regexp.MustCompile("(?s)```sql\\s+-- " + comment + "(.*?)```").FindStringSubmatch(readFile(t, testenv.Root(t), "docs/sql.md"))
	if block == nil {
		t.Fatalf("docs/sql.md has no grants for %s", comment)
	}
	return strings.NewReplacer("shop", db.Name, "reader", "reader_"+db.Name, "…", password, "10.0.0.%", "127.0.0.1").Replace(block[1])
}

// Each server is used through the account that the manual recommends.
func TestServerEngines(t *testing.T) {
	for _, engine := range []struct {
		name, grants, admin string
		start               func(testing.TB) *testdb.Database
	}{
		{"postgres", "PostgreSQL", "postgres", testdb.Postgres},
		{"mysql", "MySQL and MariaDB", "root", testdb.MySQL},
		{"mariadb", "MySQL and MariaDB", "root", testdb.MariaDB},
	} {
		t.Run(engine.name, func(t *testing.T) {
			db, dir := engine.start(t), t.TempDir()
			db.Exec(t, shopTables)
			db.Exec(t, grants(t, engine.grants, db))
			user, schema := "reader_"+db.Name, db.Name
			driver, dsn := "mysql", fmt.Sprintf("%s:%s@tcp(%s)/%s", user, password, db.Server.Addr(), db.Name)
			if engine.name == "postgres" {
				schema, driver, dsn = "public", "pgx", testdb.PostgresURL(db.Server, user, db.Name)
			}
			testenv.Files(t, dir, map[string]string{"safedb.yaml": fmt.Sprintf(
				"database:\n type: %s\n url: %[1]s://${DB_USER}:${DB_PASSWORD}@%s/%s\n require_read_only_account: ${STRICT:-true}%s",
				engine.name, db.Server.Addr(), db.Name, shopPolicy)})
			asReader := []string{"SCHEMA=" + schema, "DB_USER=" + user, "DB_PASSWORD=" + password}
			asAdmin := []string{"SCHEMA=" + schema, "DB_USER=" + engine.admin, "DB_PASSWORD="}

			if output := wantExit(t, dbserver(t, dir, append(asReader, "test-connection")...), 0, "Connected to "+engine.name); strings.Contains(output, "WARN") {
				t.Error(output)
			}
			useShop(t, exampletest.Connect(t, mcptest.New, dbserver(t, dir, asReader...), nil), db.Admin)

			wantExit(t, dbserver(t, dir, append(asAdmin, "STRICT=false", "test-connection")...), 0, "account can write", "Connected")
			wantExit(t, dbserver(t, dir, asAdmin...), 1, "database.require_read_only_account")
			if output := wantExit(t, dbserver(t, dir, append(asReader, "DB_USER=nobody", "test-connection")...), 1); strings.Contains(output, "w/rd") || strings.Contains(output, "w%2Frd") {
				t.Errorf("the password shows: %s", output)
			}

			direct, err := sql.Open(driver, dsn)
			check(t, err)
			defer direct.Close()
			_, err = direct.Exec("SELECT * FROM orders")
			check(t, err)
			for _, statement := range []string{"DELETE FROM orders", "CREATE TABLE t (a integer)", "CREATE TEMPORARY TABLE t (a integer)", "SELECT * FROM api_keys"} {
				if _, err := direct.Exec(statement); !strings.Contains(fmt.Sprint(err), "denied") {
					t.Errorf("with the account alone, %s: %v", statement, err)
				}
			}
		})
	}
}
