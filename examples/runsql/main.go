// Runsql is the server before: one convenient tool that runs any SQL. Do not
// deploy it. It also shows the two smallest fixes: MCP_READ_ONLY=1, a connection
// that cannot write, and -allowlist, which can take the tool away.
package main

import (
	"context"
	"database/sql"
	"flag"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/allowlist"
	"github.com/mcpguard/mcpguard/examples/internal/shop"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/cli/serve"
	"github.com/mcpguard/mcpguard/readonly/sqlite"
)

func main() { serve.Main(run) }

func run(ctx context.Context) error {
	dbFile := flag.String("db", "", "SQLite `file`, created if absent (default: a temporary one)")
	addr := flag.String("http", "", "serve Streamable HTTP on `addr` instead of stdio; loopback unless it has a host")
	listFile := flag.String("allowlist", "", "allowlist `file` (default: none, so run_sql exists)")
	serve.ParseFlags()
	readOnly, err := shop.ReadOnlyMode()
	if err != nil {
		return err
	}
	path, cleanup, err := shop.Prepare(*dbFile)
	if err != nil {
		return err
	}
	defer cleanup()

	var db *sql.DB
	var guards []guard.Guard
	if readOnly {
		handle, err := sqlite.Open(path, nil)
		if err != nil {
			return err
		}
		db, guards = handle.DB, append(guards, guard.ReadOnlyConn(handle))
	} else {
		db, err = shop.OpenWritable(path)
		if err != nil {
			return err
		}
	}
	defer db.Close()
	if *listFile != "" {
		guards = append(guards, guard.Allowlist(allowlist.File(*listFile, nil)))
	}

	server := newServer(db)
	if len(guards) > 0 {
		installed, err := guard.Protect(ctx, server, guards...)
		if err != nil {
			return err
		}
		defer installed.Close()
	}
	return serve.Run(ctx, server, *addr)
}

type statement struct {
	SQL string `json:"sql" jsonschema:"the SQL to run"`
}

type table struct {
	Columns []string `json:"columns"`
	Rows    [][]any  `json:"rows"`
}

func newServer(db *sql.DB) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "runsql", Version: "1.0.0"}, nil)
	mcp.AddTool(server, &mcp.Tool{
		Name:        "run_sql",
		Description: "Run SQL on the shop database.",
		Annotations: &mcp.ToolAnnotations{DestructiveHint: new(true)},
	}, func(ctx context.Context, _ *mcp.CallToolRequest, in statement) (*mcp.CallToolResult, table, error) {
		result, err := queryUntilCanceled(ctx, db, in.SQL)
		return nil, result, err
	})
	return server
}

// queryUntilCanceled leaves a canceled query behind. The driver can interrupt
// one only up to its first row, and an endless one would hold up the shutdown.
func queryUntilCanceled(ctx context.Context, db *sql.DB, text string) (table, error) {
	var result table
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = query(ctx, db, text)
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return table{}, ctx.Err()
	}
}

func query(ctx context.Context, db *sql.DB, text string) (table, error) {
	rows, err := db.QueryContext(ctx, text)
	if err != nil {
		return table{}, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return table{}, err
	}
	result := table{Columns: columns, Rows: [][]any{}}
	for rows.Next() {
		row, targets := make([]any, len(columns)), make([]any, len(columns))
		for i := range row {
			targets[i] = &row[i]
		}
		if err := rows.Scan(targets...); err != nil {
			return table{}, err
		}
		result.Rows = append(result.Rows, row)
	}
	return result, rows.Err()
}
