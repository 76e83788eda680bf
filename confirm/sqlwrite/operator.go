package sqlwrite

import (
	"context"
	"errors"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// This file has what an operator does, outside any call.

// CreateJournal creates the table mcpguard_undo, unless it exists. The writing
// account must be allowed to create a table.
func (w *Writer) CreateJournal(ctx context.Context) error {
	a, err := w.asOperator(ctx)
	if err != nil {
		return err
	}
	statements, err := engine.JournalSQL(a.db.engine.Dialect().Name)
	for i := 0; err == nil && i < len(statements); i++ {
		_, err = a.db.pool.ExecContext(ctx, statements[i])
	}
	return err
}

// Undo takes back any caller's write, without asking and under no read policy, and
// returns how many rows it had. The journal records by as who did it. Like a caller's
// undo it works once, and only if nothing that was written has changed since.
func (w *Writer) Undo(ctx context.Context, id, by string) (rowCount int, err error) {
	rowCount, _, err = w.undo(ctx, id, by, false)
	return rowCount, err
}

// UndoSkippingConflicts is [Writer.Undo] for the rows that can be put back. It names each
// of the others with its cause, and leaves them for a later undo of the same id. It
// fails if it can restore none.
func (w *Writer) UndoSkippingConflicts(ctx context.Context, id, by string) (rowCount int, skipped []string, err error) {
	return w.undo(ctx, id, by, true)
}

func (w *Writer) undo(ctx context.Context, id, by string, skip bool) (rowCount int, skipped []string, err error) {
	if off, err := readOnlyMode(); off {
		return 0, nil, errors.Join(errors.New("MCP_READ_ONLY is set"), err)
	}
	a, err := w.asOperator(ctx)
	if err != nil {
		return 0, nil, err
	}
	a.id = by
	defer a.release()
	e, err := a.find(ctx, id)
	if err != nil {
		return 0, nil, w.forModel(ctx, a, err)
	}
	c, left, err := a.applyUndo(ctx, e, nil, skip)
	if err != nil {
		return 0, nil, w.forModel(ctx, a, err)
	}
	for _, conflict := range left {
		skipped = append(skipped, conflict.String())
	}
	a.facts.RowCount = c.rowCount()
	a.note(ctx)
	return c.rowCount(), skipped, nil
}

// UndoSQL returns the statements of [Writer.Undo] as a script, with a comment on each
// row that has changed since. It writes nothing. The script holds unmasked values.
func (w *Writer) UndoSQL(ctx context.Context, id string) (script string, err error) {
	a, err := w.asOperator(ctx)
	if err != nil {
		return "", err
	}
	defer a.release()
	e, err := a.find(ctx, id)
	if err != nil {
		return "", w.forModel(ctx, a, err)
	}
	err = a.db.within(ctx, looking, e.settings(a), func(s *session) (err error) {
		script, err = a.script(s, e)
		return err
	})
	a.facts.RowCount = e.rowCount
	a.note(ctx)
	return script, w.forModel(ctx, a, err)
}
