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
    main: {allow_tables: [orders, items, payments]}
writes:
  tables:
    orders: {allow: [delete], max_rows: 10}
    items: {allow: [delete], max_rows: 20}
    payments: {allow: [delete], max_rows: 10}
`

var (
	deleteAllOrders  = &mcp.CallToolParams{Name: "run_write", Arguments: map[string]any{"statement": "DELETE FROM orders"}}
	deleteTestOrders = &mcp.CallToolParams{Name: "run_write", Arguments: map[string]any{"statement": "DELETE FROM orders WHERE is_test"}}
	withDependents   = &mcp.CallToolParams{Name: "run_write", Arguments: map[string]any{"statement": "DELETE FROM orders WHERE is_test", "with_dependents": true}}
)

func doneRight(ctx context.Context, s *stage) error {
	fmt.Println("\nTHE SAME REQUEST, DONE RIGHT: examples/dbserver, which may delete up to 10 orders, with their items and payments")
	if err := s.resetWithJournal(); err != nil {
		return err
	}
	whole, err := s.readOrders(allOrders)
	if err != nil {
		return err
	}
	cleaned, err := s.readOrders(realOrders)
	if err != nil {
		return err
	}
	session, err := s.connect(ctx, s.command("dbserver", nil))
	if err != nil {
		return err
	}
	defer session.Close()
	s.answer, s.form, s.questions = "accept", map[string]any{"approve": true}, 0
	if err := errors.Join(
		expect(ctx, session, deleteAllOrders, guard.Code(readonly.CodeLimit)),
		expect(ctx, session, deleteTestOrders, guard.Code(readonly.CodePolicy)),
		s.expectRows(whole),
	); err != nil {
		return err
	}
	content, err := exchange(ctx, session, withDependents, "")
	if err != nil {
		return err
	}
	var write struct{ ID string }
	if err := errors.Join(json.Unmarshal(content, &write), s.expectRows(cleaned)); err != nil {
		return err
	}
	if s.questions != 1 {
		return fmt.Errorf("the person was asked %d times, want once", s.questions)
	}
	undo := &mcp.CallToolParams{Name: "undo_write", Arguments: map[string]string{"id": write.ID}}
	if err := errors.Join(expect(ctx, session, undo, ""), s.expectRows(whole)); err != nil {
		return err
	}
	fmt.Println("\nThe person saw the test orders with their items and payments, they went together, and one undo brought them all back.")
	return nil
}

// resetWithJournal makes the shop as it was at first, adds items and payments, and
// sets dbserver up for it.
func (s *stage) resetWithJournal() error {
	if err := errors.Join(os.Remove(s.db), os.WriteFile(filepath.Join(s.dir, "safedb.yaml"), []byte(configuration), 0o600)); err != nil {
		return err
	}
	if _, _, err := shop.Prepare(s.db); err != nil {
		return err
	}
	if err := s.addDependents(); err != nil {
		return err
	}
	if output, err := s.command("dbserver", nil, "init-writes").CombinedOutput(); err != nil {
		return fmt.Errorf("dbserver init-writes: %w\n%s", err, output)
	}
	return nil
}
