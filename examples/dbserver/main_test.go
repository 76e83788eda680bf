package main

import (
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/mcpguard/mcpguard/examples/internal/exampletest"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// The programs are slow to link, so they are built once, in a directory that
// testdb.Main removes.
var build = sync.OnceValues(func() (string, error) {
	place, err := testdb.NewServer("dbserver")
	if err != nil {
		return "", err
	}
	cmd := exec.Command("go", "build", "-ldflags=-s", "-o", place.Dir, ".", "./testdata/bare", "../narrowed")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return place.Dir, os.Chmod(place.Dir, 0o755)
})

func program(tb testing.TB, name string) string {
	dir, err := build()
	check(tb, err)
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	return filepath.Join(dir, name)
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func wantIn(tb testing.TB, got string, want ...string) {
	tb.Helper()
	for _, part := range want {
		if !strings.Contains(got, part) {
			tb.Errorf("want %s in:\n%s", part, got)
		}
	}
}

// dbserver returns a command that runs in dir.
func dbserver(tb testing.TB, dir string, words ...string) *exec.Cmd {
	cmd := exampletest.Command(program(tb, "dbserver"), append([]string{"MCP_AUDIT_KEY=" + testKey}, words...)...)
	cmd.Dir = dir
	return cmd
}

func wantExit(t *testing.T, cmd *exec.Cmd, code int, want ...string) string {
	t.Helper()
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code {
		t.Fatalf("%v: %v, want exit status %d\n%s", cmd.Args[1:], err, code, output)
	}
	wantIn(t, string(output), want...)
	return string(output)
}

func readFile(tb testing.TB, path ...string) string {
	data, err := os.ReadFile(filepath.Join(path...))
	check(tb, err)
	return string(data)
}

const (
	testKey    = "0123456789abcdef0123456789abcdef"
	shopTables = `
		CREATE TABLE users (id integer PRIMARY KEY, name varchar(40), email varchar(80));
		CREATE TABLE orders (id integer PRIMARY KEY, user_id integer);
		CREATE TABLE api_keys (token varchar(40));
		INSERT INTO users VALUES (1, 'Ada', 'ada@example.com');
		INSERT INTO orders VALUES (1, 1), (2, 1);
		INSERT INTO api_keys VALUES ('sk-live');`
	shopPolicy = `
access:
  schemas:
    ${SCHEMA:-main}:
      allow_tables: [users, orders]
      column_masks: {users.email: email}
audit: {path: ${AUDIT:-logs/audit.jsonl}}
`
)

// shopDir returns a directory with shop.db and safedb.yaml, and a writable handle.
func shopDir(t *testing.T) (string, *sql.DB) {
	dir := t.TempDir()
	testenv.Files(t, dir, map[string]string{"safedb.yaml": "database: {type: sqlite, path: shop.db}" + shopPolicy})
	db, err := sql.Open("sqlite", filepath.Join(dir, "shop.db"))
	check(t, err)
	t.Cleanup(func() { db.Close() })
	_, err = db.Exec(shopTables)
	check(t, err)
	return dir, db
}

func query(sql string) string { return fmt.Sprintf(`{"query":%q}`, sql) }

// useShop calls every tool, and checks through admin that nothing changed.
func useShop(t *testing.T, c *mcptest.Client, admin *sql.DB) {
	t.Helper()
	wantIn(t, c.OK("list_schemas", `{}`), `{"schemas":["`)
	wantIn(t, c.OK("list_tables", `{}`), `"orders"`, `"users"`)
	wantIn(t, c.OK("describe_table", `{"table":"users"}`), `"mask":"email"`)
	wantIn(t, c.OK("get_safedb_policy", `{}`), `"max_limit":1000`)
	wantIn(t, c.OK("explain_query", query("SELECT * FROM orders")), "orders")
	wantIn(t, c.OK("run_readonly_query", query("SELECT o.id, email AS e FROM users u JOIN orders o ON user_id = u.id WHERE name = 'Ada' ORDER BY 1")),
		`{"columns":["id","e"],"rows":[[1,"a***@example.com"],[2,"a***@example.com"]],"row_count":2,"truncated":false}`)
	for _, sql := range []string{"DELETE FROM orders", "SELECT (SELECT token FROM api_keys)", "SELECT upper(email) FROM users"} {
		if refusal := guard.RefusalOf(c.Call("run_readonly_query", query(sql))); refusal == nil || refusal.Code != "sql_policy" {
			t.Errorf("%s: %v", sql, refusal)
		}
	}
	var orders int
	check(t, admin.QueryRow("SELECT count(*) FROM orders").Scan(&orders))
	if orders != 2 {
		t.Errorf("%d orders are left", orders)
	}
}

func TestServesAndAudits(t *testing.T) {
	dir, admin := shopDir(t)
	for link, words := range map[mcptest.Link][]string{mcptest.Old: nil, mcptest.New: {"serve", "-c", "safedb.yaml"}} {
		c := exampletest.Connect(t, link, dbserver(t, dir, words...), nil)
		useShop(t, c, admin)
		check(t, c.Close())
	}
	log := readFile(t, dir, "logs/audit.jsonl")
	wantIn(t, log, `WHERE name = ? ORDER BY`, `"tables":["main.orders","main.users"],"row_count":2`, `"rejected":true,"code":"sql_policy"`)
	if strings.Contains(log, "'Ada'") || strings.Contains(log, "example.com") {
		t.Errorf("the log holds data:\n%s", log)
	}

	wantExit(t, dbserver(t, dir, "verify-audit", "logs/audit.jsonl"), 0, "36 records")
	wantExit(t, dbserver(t, dir, "MCP_AUDIT_KEY=another"+testKey, "verify-audit", "logs/audit.jsonl"), 1, "line 1:")
	lines := strings.SplitAfter(log, "\n")
	testenv.Files(t, dir, map[string]string{
		"old": strings.Join(lines[:4], ""), "new": strings.Join(lines[4:], ""),
		"edited": strings.Replace(strings.Join(lines[4:], ""), "get_safedb_policy", "list_tables", 1),
	})
	head := regexp.MustCompile(`36:\w+`).FindString(wantExit(t, dbserver(t, dir, "verify-audit", "old", "new"), 0, "36 records"))
	wantExit(t, dbserver(t, dir, "verify-audit", "old", "new", "--head", head), 0)
	wantExit(t, dbserver(t, dir, "verify-audit", "old", "--head", head), 1, "old: line 5:")
	wantExit(t, dbserver(t, dir, "verify-audit", "old", "edited"), 1, "edited: line 3:")
	wantExit(t, dbserver(t, dir, "verify-audit", "absent"), 1, "absent")
}

func TestRate(t *testing.T) {
	dir, _ := shopDir(t)
	c := exampletest.Connect(t, mcptest.New, dbserver(t, dir, "--rate", "1"), nil)
	c.OK("list_schemas", `{}`)
	if refusal := guard.RefusalOf(c.Call("list_schemas", `{}`)); refusal == nil || refusal.Code != guard.CodeRateLimited {
		t.Errorf("the second call: %v", refusal)
	}
}

func TestInit(t *testing.T) {
	dir := t.TempDir()
	const url = "DATABASE_URL=postgres://reader@db.invalid/shop"
	wantExit(t, dbserver(t, dir, "init"), 0, "safedb.yaml")
	wantExit(t, dbserver(t, dir, url, "validate-config"), 0, "valid")
	wantExit(t, dbserver(t, dir, "DATABASE_URL=", "validate-config"), 1, "safedb.yaml: line 3: database.url")

	testenv.Files(t, dir, map[string]string{"mine.json": "mine"})
	wantExit(t, dbserver(t, dir, "init", "-o", "mine.json"), 1, "--force")
	if got := readFile(t, dir, "mine.json"); got != "mine" {
		t.Fatalf("the file was overwritten: %s", got)
	}
	wantExit(t, dbserver(t, dir, "init", "--output=mine.json", "--force"), 0)
	wantExit(t, dbserver(t, dir, url, "--config", "mine.json", "validate-config"), 0, "mine.json is valid")
	wantExit(t, dbserver(t, dir, "-c", "other.yml", "init"), 0)
	wantExit(t, dbserver(t, dir, url, "validate-config", "-c", "other.yml"), 0, "other.yml is valid")
}

func TestFaultsStopTheStart(t *testing.T) {
	dir, _ := shopDir(t)
	testenv.Files(t, dir, map[string]string{"typo.yaml": strings.Replace(readFile(t, dir, "safedb.yaml"), "users.email", "users.emial", 1)})
	wantExit(t, dbserver(t, dir), 0) // the end of stdin is no fault
	wantExit(t, dbserver(t, dir, "--rate", "-1"), 1, "RateLimit")
	wantExit(t, dbserver(t, dir, "test-connection"), 0, "Connected to sqlite. Visible tables: 2. Masked columns: 1.")
	wantExit(t, dbserver(t, dir, "test-connection", "-c", "typo.yaml"), 1, `"users.emial" (line 6)`)
	wantExit(t, dbserver(t, dir, "-c", "typo.yaml"), 1, "users.emial")
	wantExit(t, dbserver(t, dir, "-c", "absent.yaml"), 1, filepath.Join(filepath.Base(dir), "absent.yaml"), "init --from-database")
	wantExit(t, dbserver(t, dir, "AUDIT=shop.db/audit.jsonl"), 1, "audit.path")
	for _, words := range [][]string{{"start"}, {"verify-audit"}, {"validate-config", "typo.yaml"}} {
		wantExit(t, dbserver(t, dir, words...), 1, "Usage:")
	}
}

func TestFlagOfAnotherCommandIsRefused(t *testing.T) {
	dir, _ := shopDir(t)
	testenv.Files(t, dir, map[string]string{"policy.yaml": "version: 1\ntools: {list_tables: {}}"})
	for _, line := range []string{
		"test-connection --policy policy.yaml", "init-writes --policy policy.yaml", "validate-config --http 0",
		"serve --from-database shop.db", "pin --print", "serve --skip-conflicts", "serve --all-signed",
	} {
		words := strings.Fields(line)
		wantExit(t, dbserver(t, dir, words...), 1, "and not with "+words[0])
	}
	wantExit(t, dbserver(t, dir, "validate-config", "--policy", "policy.yaml"), 0)
	wantExit(t, dbserver(t, dir, "--policy", "policy.yaml"), 0)
	wantExit(t, dbserver(t, dir, "--rate", "5", "test-connection"), 0)
}
