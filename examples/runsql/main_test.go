package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/examples/internal/exampletest"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func sqlArgument(text string) string {
	arguments, _ := json.Marshal(statement{text})
	return string(arguments)
}

func TestProgram(t *testing.T) {
	program := exampletest.Build(t, "runsql")

	t.Run("drops the table", func(t *testing.T) {
		db := filepath.Join(t.TempDir(), "shop.db")
		exampletest.Connect(t, mcptest.Old, exampletest.Command(program, "-db", db), nil).OK("run_sql", sqlArgument("DROP TABLE orders"))
		if got := exampletest.Scalar(t, db, "SELECT count(*) FROM orders"); !strings.Contains(got, "no such table") {
			t.Errorf("counting orders gave %s", got)
		}
	})

	for _, link := range []mcptest.Link{mcptest.Old, mcptest.HTTP} {
		t.Run("read-only on "+link.Transport, func(t *testing.T) {
			dir := t.TempDir()
			db := filepath.Join(dir, "my shop #1.db")
			client := exampletest.Connect(t, link, exampletest.Command(program, "MCP_READ_ONLY=1", "-db", db), nil)
			before, _ := os.ReadFile(db)
			for _, write := range []string{
				"DROP TABLE orders",
				"WITH x AS (SELECT 1) DELETE FROM orders",
				"SELECT 1; DELETE FROM orders",
				"PRAGMA query_only = 0",
				"CREATE TEMP TABLE t (a)",
				"VACUUM INTO '" + filepath.Join(dir, "copy.db") + "'",
				"ATTACH '" + filepath.Join(dir, "other.db") + "' AS other",
			} {
				if result := client.Call("run_sql", sqlArgument(write)); guard.RefusalOf(result) == nil {
					t.Errorf("%s was not refused: %s", write, mcptest.Text(result))
				}
			}
			after, _ := os.ReadFile(db)
			if files, _ := os.ReadDir(dir); len(files) != 1 || len(after) == 0 || !bytes.Equal(before, after) {
				t.Errorf("the files changed: %v", files)
			}
			if got := client.OK("run_sql", sqlArgument("SELECT count(*) AS n FROM orders")); got != `{"columns":["n"],"rows":[[36]]}` {
				t.Errorf("the read gave %s", got)
			}
		})
	}

	t.Run("bad settings stop the start", func(t *testing.T) {
		for setting, cause := range map[string]string{"MCP_READ_ONLY=yes please": "MCP_READ_ONLY", "shop.db": "unexpected argument"} {
			output, err := exampletest.Command(program, setting).CombinedOutput()
			if err == nil || !strings.Contains(string(output), cause) {
				t.Errorf("%s: got %v: %s", setting, err, output)
			}
		}
	})

	t.Run("listens on loopback", func(t *testing.T) {
		if url := exampletest.Listen(t, exampletest.Command(program, "-db", filepath.Join(t.TempDir(), "shop.db"))); !strings.HasPrefix(url, "http://127.0.0.1:") {
			t.Errorf("listening on %s", url)
		}
	})
}
