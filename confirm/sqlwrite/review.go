package sqlwrite

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly"
)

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
		if seen, _ := a.view.Survey(found.Name); !seen {
			warnings = append(warnings, fmt.Sprintf("no caller sees %s, so every write to it would be refused, and so would a DELETE that reaches its rows", name))
		}
		for _, op := range a.rules.Tables[name].Allow {
			if err := a.db.within(ctx, looking, nil, func(s *session) error { return a.try(s, found.Name, op) }); err != nil {
				warnings = append(warnings, fmt.Sprintf("%s on %s would be refused: %s", op, name, forOperator(err)))
			}
		}
		// If the table cannot be inspected, that has just been said.
		_ = a.db.within(ctx, looking, nil, func(s *session) error {
			ofParents, err := a.reviewParents(s, found.Name)
			warnings = append(warnings, ofParents...)
			return err
		})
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
	c := &change{parts: []*part{p}}
	if _, err := a.addDependents(s, c); err != nil {
		return err
	}
	losses, err := a.foresee(s, c)
	if err == nil && len(losses) > 0 && !c.mayBeIrreversible() {
		err = refuse(readonly.CodePolicy, "It could not be undone. %s", describe(losses))
	}
	return err
}

// reviewParents warns of the tables with a row filter that a table refers to, and whose
// rows the account cannot hold.
func (a *author) reviewParents(s *session, name engine.Name) (warnings []string, err error) {
	t, err := s.definition(name)
	if err != nil {
		return nil, err
	}
	for _, key := range t.parents {
		if _, filtered := a.view.Survey(key.parent); !key.parentSecured && !filtered {
			continue
		}
		holdable, err := s.mayHold(key, &target{})
		if err != nil {
			return nil, err
		} else if !holdable {
			warnings = append(warnings, fmt.Sprintf("%s refers to %s, whose rows the writing account may not read and lock: a write that sets that key "+
				"would be refused, and an undo cannot make sure that such a row is still the caller's", name.Table, key.parent.Table))
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(warnings))), nil
}
