package guard_test

import (
	"context"
	"database/sql"
	"path/filepath"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/sqlite"
)

func TestReadOnlyConn(t *testing.T) {
	path := filepath.Join(t.TempDir(), "shop.db")
	writable, err := sql.Open("sqlite", path)
	wantEqual(t, err, nil)
	defer writable.Close()
	_, err = writable.Exec("CREATE TABLE orders (id); INSERT INTO orders VALUES (1)")
	wantEqual(t, err, nil)
	db, err := sqlite.Open(path, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()

	everywhere(t, func(t *testing.T, f *fixture, mount mount, link mcptest.Link) {
		mount(f, `{"type":"object"}`, func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			arguments := guard.CallFrom(ctx).Arguments
			handle := guard.DBFrom(ctx)
			if arguments["style"] == "without context" {
				ctx = context.Background()
			}
			var value string
			err := handle.QueryRowContext(ctx, arguments["sql"].(string)).Scan(&value)
			if err != nil && arguments["style"] == "as text" {
				return &mcp.CallToolResult{IsError: true, Content: textResult(err.Error()).Content}, nil
			}
			if arguments["style"] == "ignored" {
				return textResult("paid"), nil
			}
			return textResult(value), err
		}, guard.ReadOnlyConn(db))
		client := f.connect(link)
		for _, style := range []string{"as error", "as text", "without context"} {
			r := wantRefusal(t, client.Call("act", `{"sql":"DELETE FROM orders","style":"`+style+`"}`), guard.CodeReadOnly)
			wantEqual(t, r.Guard, "ReadOnlyConn")
		}
		// Such a handler may have done other things, so "nothing happened" would be a lie.
		wantFailure(t, client.Call("act", `{"sql":"DELETE FROM orders","style":"ignored"}`), guard.CodeReadOnly)
		wantEqual(t, client.OK("act", `{"sql":"SELECT count(*) FROM orders"}`), "1")
	})

	if _, err := guard.Install(mcptest.NewServer(nil), guard.ReadOnlyConn(&readonly.DB{DB: writable})); err == nil {
		t.Error("a writable handle passed for a read-only one")
	}
}
