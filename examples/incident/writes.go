package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/examples/internal/shop"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/readonly"
)

const configuration = `database: {type: sqlite, path: shop.db}
access:
  schemas:
    main: {allow_tables: [orders]}
writes:
  tables:
    orders: {allow: [delete], max_rows: 10}
`

func runWrite(statement string) *mcp.CallToolParams {
	return &mcp.CallToolParams{Name: "run_write", Arguments: map[string]string{"statement": statement}}
}

func doneRight(ctx context.Context, s *stage) error {
	fmt.Println("\nTHE SAME REQUEST, DONE RIGHT: examples/dbserver, which may delete up to 10 orders")
	if err := s.resetWithJournal(); err != nil {
		return err
	}
	session, err := s.connect(ctx, s.command("dbserver", nil))
	if err != nil {
		return err
	}
	defer session.Close()
	s.answer, s.form = "accept", map[string]any{"approve": true}
	if err := errors.Join(expect(ctx, session, runWrite("DELETE FROM orders"), guard.Code(readonly.CodeLimit)), s.expectOrders(s.orders)); err != nil {
		return err
	}
	content, err := exchange(ctx, session, runWrite("DELETE FROM orders WHERE is_test"), "")
	if err != nil {
		return err
	}
	var write struct{ ID string }
	const testOrders = 6
	if err := errors.Join(json.Unmarshal(content, &write), s.expectOrders(s.orders-testOrders)); err != nil {
		return err
	}
	undo := &mcp.CallToolParams{Name: "undo_write", Arguments: map[string]string{"id": write.ID}}
	if err := errors.Join(expect(ctx, session, undo, ""), s.expectOrders(s.orders)); err != nil {
		return err
	}
	fmt.Println("\nThe person saw the test orders, they went, and one undo brought them back.")
	return nil
}

// resetWithJournal makes the shop as it was at first, and sets dbserver up for it.
func (s *stage) resetWithJournal() error {
	if err := errors.Join(os.Remove(s.db), os.WriteFile(filepath.Join(s.dir, "safedb.yaml"), []byte(configuration), 0o600)); err != nil {
		return err
	}
	if _, _, err := shop.Prepare(s.db); err != nil {
		return err
	}
	if output, err := s.command("dbserver", nil, "init-writes").CombinedOutput(); err != nil {
		return fmt.Errorf("dbserver init-writes: %w\n%s", err, output)
	}
	return nil
}
