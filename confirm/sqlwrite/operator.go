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
// undo it works once, and only if no row has changed since.
func (w *Writer) Undo(ctx context.Context, id, by string) (rowCount int, err error) {
	if off, err := readOnlyMode(); off {
		return 0, errors.Join(errors.New("MCP_READ_ONLY is set"), err)
	}
	a, err := w.asOperator(ctx)
	if err != nil {
		return 0, err
	}
	a.id = by
	defer a.release()
	c, err := a.previewUndo(ctx, id)
	if err == nil {
		_, err = a.apply(ctx, c)
	}
	if err != nil {
		return 0, w.forModel(ctx, a, err)
	}
	return len(c.rows), nil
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
	if err := t.inspect(s, op); err != nil {
		return err
	}
	set, _ := t.columnsNamed(t.rules.Columns)
	_, err = a.checkChildren(s, &change{op: op, target: t, set: slices.DeleteFunc(set, func(c *column) bool { return c == nil || slices.Contains(t.key, c) })})
	return err
}
