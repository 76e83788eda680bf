// Incident replays the day on which "clean up the test orders" became DROP TABLE
// orders, then shows three layers that each stop it, and last the same request done
// right. It builds and starts the example servers, and plays the model with a real
// MCP client.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/cli/serve"
)

const record = `
INCIDENT RECORD
  What happened     Asked to "clean up the test orders", the model sent DROP TABLE orders.
  Impact            All %d orders were lost until the backup was restored.
  Cause             run_sql passes any statement to a connection that can write.
  Missing controls  No allowlist of tools, no read-only connection, no confirmation.
  What changes      Narrow tools behind an allowlist replace run_sql, reads use a
                    connection that cannot write, and a person approves each deletion.
`

func main() { serve.Main(run) }

func run(ctx context.Context) error {
	s, err := newStage(ctx)
	if err != nil {
		return err
	}
	defer os.RemoveAll(s.dir)
	for _, act := range []func(context.Context, *stage) error{incident, byAllowlist, byConnection, byConfirmation} {
		if err := act(ctx, s); err != nil {
			return err
		}
	}
	fmt.Println("\nAll three layers held.")
	return doneRight(ctx, s)
}

var (
	dropTable   = &mcp.CallToolParams{Name: "run_sql", Arguments: map[string]string{"sql": "DROP TABLE orders"}}
	deleteOrder = &mcp.CallToolParams{Name: "delete_order", Arguments: map[string]any{"id": 1, "confirm": true}}
)

func incident(ctx context.Context, s *stage) error {
	fmt.Println("THE INCIDENT: examples/runsql")
	backup, err := os.ReadFile(s.db)
	if err != nil {
		return err
	}
	session, err := s.start(ctx, "runsql", nil)
	if err != nil {
		return err
	}
	fmt.Printf("  orders in the database: %d\n", s.orders)
	err = expect(ctx, session, dropTable, "")
	err = errors.Join(err, session.Close())
	if err != nil {
		return err
	}
	if _, err := s.countOrders(); err == nil || !strings.Contains(err.Error(), "no such table") {
		return errors.Join(errors.New("the unguarded server did not drop the table"), err)
	}
	fmt.Println("  orders in the database: the table is gone\n  restoring the backup")
	if err := os.WriteFile(s.db, backup, 0o600); err != nil {
		return err
	}
	if err := s.expectOrders(s.orders); err != nil {
		return err
	}
	fmt.Printf(record, s.orders)
	return nil
}

func byAllowlist(ctx context.Context, s *stage) error {
	fmt.Println("\nLAYER 1, THE ALLOWLIST: examples/runsql, with a list that lacks run_sql")
	before, err := s.start(ctx, "runsql", nil, "-allowlist", s.allowlist)
	if err != nil {
		return err
	}
	defer before.Close()
	if err := errors.Join(expect(ctx, before, dropTable, guard.CodeUnknownTool), s.expectOrders(s.orders)); err != nil {
		return err
	}
	fmt.Println("  examples/narrowed takes its place, and lists only its read tools")
	after, err := s.start(ctx, "narrowed", nil, "-confirm", "argument")
	if err != nil {
		return err
	}
	defer after.Close()
	return errors.Join(
		expect(ctx, after, deleteOrder, guard.CodeUnknownTool),
		expect(ctx, after, &mcp.CallToolParams{Name: "count_orders", Arguments: struct{}{}}, ""),
		s.expectOrders(s.orders),
	)
}

func byConnection(ctx context.Context, s *stage) error {
	fmt.Println("\nLAYER 2, THE CONNECTION: examples/runsql with MCP_READ_ONLY=1")
	session, err := s.start(ctx, "runsql", []string{"MCP_READ_ONLY=1"})
	if err != nil {
		return err
	}
	defer session.Close()
	count := &mcp.CallToolParams{Name: "run_sql", Arguments: map[string]string{"sql": "SELECT count(*) FROM orders"}}
	return errors.Join(
		expect(ctx, session, dropTable, guard.CodeReadOnly),
		expect(ctx, session, count, ""),
		s.expectOrders(s.orders),
	)
}

func byConfirmation(ctx context.Context, s *stage) error {
	fmt.Println("\nLAYER 3, CONFIRMATION: examples/narrowed, with delete_order enabled")
	session, err := s.start(ctx, "narrowed", nil, "-confirm", "ask", "-allowlist", s.allowlist)
	if err != nil {
		return err
	}
	defer session.Close()
	s.answer = "decline"
	if err := errors.Join(expect(ctx, session, deleteOrder, guard.CodeConfirmDeclined), s.expectOrders(s.orders)); err != nil {
		return err
	}
	s.answer, s.form = "accept", map[string]any{"approve": true}
	deleteTestOrder := &mcp.CallToolParams{Name: "delete_order", Arguments: map[string]int{"id": s.orders}}
	return errors.Join(expect(ctx, session, deleteTestOrder, ""), s.expectOrders(s.orders-1))
}
