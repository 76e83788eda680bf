package sqlwrite

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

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

// Review tries the writing account. It fails if that cannot read the journal, and
// warns of each operation that would be refused whatever the rows, and of a reading
// account that can read the journal.
func (w *Writer) Review(ctx context.Context) (warnings []string, err error) {
	a, err := w.asOperator(ctx)
	if err != nil {
		return nil, err
	}
	var schema string
	if err := a.db.within(ctx, looking, nil, func(s *session) (err error) {
		schema, err = s.journalSchema()
		return err
	}); err != nil {
		return nil, errors.New(forOperator(err))
	}
	if schema != "" {
		name := a.db.qualified(engine.Name{Schema: schema, Table: engine.JournalTable})
		var count int
		if a.view.Pool().QueryRowContext(ctx, "SELECT count(content) FROM "+name+" WHERE 1 = 0").Scan(&count) == nil {
			warnings = append(warnings, "the reading account can read "+engine.JournalTable+", which holds unmasked rows; revoke that")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(a.rules.Tables)) {
		found, err := a.view.Find(name)
		if err != nil {
			return nil, err
		}
		for _, op := range a.rules.Tables[name].Allow {
			if err := a.db.within(ctx, looking, nil, func(s *session) error { return a.try(s, found.Name, op) }); err != nil {
				warnings = append(warnings, fmt.Sprintf("%s on %s would be refused: %s", op, name, forOperator(err)))
			}
		}
	}
	return warnings, nil
}

// journalSchema returns "" on SQLite, which has no accounts to keep from it.
func (s *session) journalSchema() (string, error) {
	if _, err := s.entries("1 = 0", true); err != nil || s.is("sqlite") {
		return "", err
	}
	sql := "SELECT DATABASE()"
	if s.is("postgres") {
		sql = "SELECT n.nspname::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = 'mcpguard_undo'::regclass"
	}
	found, err := s.records(s.query(sql))
	if err != nil {
		return "", err
	}
	return found[0][0], nil
}

// try makes the checks of a write that has no rows.
func (a *author) try(s *session, name engine.Name, op Operation) error {
	t, err := a.permit(name.Schema, name.Table, op)
	if err != nil {
		return err
	}
	t.seen, _ = a.view.Table(name.Schema, name.Table) // nil if that depends on the caller
	if err := t.inspectOwn(s, op); err != nil {
		return err
	}
	p := &part{op: op, target: t}
	if op != Delete {
		set, _ := t.columnsNamed(t.rules.Columns)
		p.set = slices.DeleteFunc(set, func(c *column) bool { return c == nil || op == Update && slices.Contains(t.key, c) })
	}
	// The undo of an INSERT deletes.
	deleting := &part{op: Delete, target: t}
	if op == Update {
		deleting = p
	}
	var in obstacles
	if err := a.checkUnreferenced(s, deleting, &in); err != nil {
		return err
	}
	return in.refusal(p)
}
