package main

import (
	"context"
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/examples/internal/exampletest"
	"github.com/mcpguard/mcpguard/guard/policyfile"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

const (
	writesConfig = `database: {type: sqlite, path: shop.db}
access:
  schemas:
    main: {allow_tables: [orders]}
tools:
  cancel: {sql: "UPDATE orders SET status = 'cancelled' WHERE id = :id", params: {id: {type: integer}}, confirm: false}
writes:
  tables:
    orders: {allow: [update, delete], columns: [status], max_rows: 2}
`
	deletePaid = `{"statement": "DELETE FROM orders WHERE status = 'paid'"}`
)

func writesDir(t *testing.T) (dir string, wantOrders func(string)) {
	dir, _ = tenantDir(t)
	testenv.Files(t, dir, map[string]string{"safedb.yaml": writesConfig})
	return dir, func(want string) {
		t.Helper()
		if got := exampletest.Scalar(t, filepath.Join(dir, "shop.db"), "SELECT group_concat(status) FROM orders"); got != want {
			t.Errorf("the orders are %s, want %s", got, want)
		}
	}
}

func idOf(t *testing.T, answer string) string {
	var write struct{ ID string }
	check(t, json.Unmarshal([]byte(answer), &write))
	return write.ID
}

func TestWritesOnStdio(t *testing.T) {
	dir, wantOrders := writesDir(t)
	wantExit(t, dbserver(t, dir, "init-writes", "--print"), 0, "CREATE TABLE IF NOT EXISTS mcpguard_undo")
	wantExit(t, dbserver(t, dir, "test-connection"), 1, "init-writes")
	for range 2 {
		wantExit(t, dbserver(t, dir, "init-writes"), 0, "is ready")
	}
	wantExit(t, dbserver(t, dir, "test-connection"), 0, "Connected")

	var form map[string]any
	c := exampletest.Connect(t, mcptest.New, dbserver(t, dir), &mcptest.Options{ClientOptions: mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: form}, nil
		},
	}})
	form = map[string]any{"approve": false}
	wantIn(t, mcptest.Text(c.Call("run_write", deletePaid)), "not ticked")
	form = map[string]any{"approve": true}
	id := idOf(t, c.OK("run_write", deletePaid))
	c.OK("cancel", `{"id": 3}`)
	wantOrders("cancelled")
	wantIn(t, readFile(t, dir, "safedb-audit.jsonl"), `"write_id":"`+id+`"`, `"statement":"DELETE FROM orders WHERE status = ?"`, `"row_count":2`)

	wantExit(t, dbserver(t, dir, "MCP_READ_ONLY=1", "undo", id), 1, "MCP_READ_ONLY")
	wantExit(t, dbserver(t, dir, "undo", id), 0, "Rows: 2")
	wantExit(t, dbserver(t, dir, "undo", id), 1, "already")
	wantOrders("paid,paid,cancelled")

	readOnly := exampletest.Connect(t, mcptest.New, dbserver(t, t.TempDir(), "MCP_READ_ONLY=1", "-c", absoluteConfig(t, dir)), nil)
	for _, tool := range []string{"run_write", "list_writes", "undo_write", "cancel"} {
		readOnly.Unknown(tool)
	}
}

// absoluteConfig serves the same database from another directory, with another log.
func absoluteConfig(t *testing.T, dir string) string {
	testenv.Files(t, dir, map[string]string{"absolute.yaml": strings.Replace(writesConfig, "shop.db", filepath.Join(dir, "shop.db"), 1)})
	return filepath.Join(dir, "absolute.yaml")
}

func TestWritesWaitInThePolicysInboxAndFollowEdits(t *testing.T) {
	dir, wantOrders := writesDir(t)
	testenv.Files(t, dir, map[string]string{"policy.yaml": "version: 1\nstate: state.db\napprover: inbox\ninbox: {wait: 1ms}\ntools: {run_write: {confirm: true}, cancel: {confirm: true}}\n"})
	wantExit(t, dbserver(t, dir, "init-writes"), 0, "is ready")
	c := exampletest.Connect(t, mcptest.Old, dbserver(t, dir, "--policy", "policy.yaml"), nil)
	wantIn(t, mcptest.Text(c.Call("run_write", deletePaid)), "waits for a person")
	wantOrders("paid,paid,pending")

	policy, err := policyfile.Load(filepath.Join(dir, "policy.yaml"), nil)
	check(t, err)
	defer policy.Close()
	box, err := policy.Inbox()
	check(t, err)
	calls, err := box.Pending(t.Context())
	if err != nil || len(calls) != 1 {
		t.Fatalf("%d calls are pending: %v", len(calls), err)
	}
	wantIn(t, calls[0].Preview.Summary, "Delete 2 rows")
	check(t, box.Approve(t.Context(), calls[0].ID, "ann"))
	c.OK("run_write", deletePaid)
	wantIn(t, mcptest.Text(c.Call("cancel", `{"id": 3}`)), "waits for a person") // it has no preview of its own
	wantOrders("pending")

	testenv.Files(t, dir, map[string]string{"safedb.yaml": strings.Replace(writesConfig, "update, delete", "update", 1)})
	for deadline := time.Now().Add(time.Minute); !strings.Contains(mcptest.Text(c.Call("run_write", deletePaid)), "does not allow delete"); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the edit took no effect")
		}
	}
}

func TestInitWritesOnAServer(t *testing.T) {
	d := testdb.Postgres(t)
	d.Exec(t, "CREATE TABLE orders (id int PRIMARY KEY, status text)")
	dir := t.TempDir()
	file := strings.NewReplacer("type: sqlite, path: shop.db", `url: "`+d.URL+`"`, "main", "public").Replace(writesConfig) + `  url: "` + d.URL + `"`
	testenv.Files(t, dir, map[string]string{"safedb.yaml": file})
	wantExit(t, dbserver(t, dir, "init-writes"), 0, "is ready")
	wantExit(t, dbserver(t, dir, "test-connection"), 0, "the reading account can read mcpguard_undo")
}
