package sqlwrite

import (
	"errors"
	"slices"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// This file finds the rows that an undo would not bring back. Nothing may be written
// before a person has approved, so it only reads.

// A check finds stored rows that the database would not take back as they are.
type check struct {
	// broken is a condition from the catalog, on the columns of table or of a partition of it.
	broken  string
	table   engine.Name
	columns []string
	// why may name the check and its columns.
	why string
	// silent says that the undo would not fail, but store something else that reads the same.
	silent bool
}

// constraint returns the check for a CHECK constraint, whose name may be empty.
func constraint(e engine.Engine, t *table, name, condition string) check {
	c := check{broken: "NOT (" + condition + ")", table: t.Name, why: "the row breaks a check of the table"}
	if name != "" {
		c.why = "the row breaks the check " + name
	}
	names := namesIn(e, condition)
	for _, col := range t.columns {
		if containsFold(names, col.name) {
			c.columns = append(c.columns, col.name)
		}
	}
	return c
}

// foresee returns the rows that would not come back, as far as reading can tell. It marks
// those that are inexact.
func (a *author) foresee(s *session, c *change) (losses []conflict, err error) {
	for _, p := range c.parts {
		if slices.ContainsFunc(p.triggers, func(t trigger) bool { return t.lasting && t.actsOn(p.op) }) {
			losses = append(losses, conflict{part: p, why: whyLasting})
		}
		if slices.Contains(p.denied, p.op.inverse()) {
			losses = append(losses, conflict{part: p, why: "the writing account may not " + string(p.op.inverse()) + " there"})
		}
		if p.op == Insert {
			return a.foreseeInsert(s, p, losses)
		}
		broken, err := s.brokenRows(p)
		if err != nil {
			return nil, err
		}
		losses = append(losses, broken...)
		for _, key := range p.parents {
			orphans, err := s.orphans(p, p.changing(key.childColumns), key)
			if err != nil {
				return nil, err
			}
			why := "the row refers to one that does not exist"
			if a.sees(key.parent) {
				why = "the row refers to one of " + key.parent.Table + " that does not exist"
			}
			losses = append(losses, conflictsOf(p, orphans, why)...)
		}
	}
	return losses, nil
}

// foreseeInsert adds a loss if the undo, which deletes, could not tell what depends on the new rows.
func (a *author) foreseeInsert(s *session, p *part, losses []conflict) ([]conflict, error) {
	err := a.eachReferenced(s, &change{}, &part{op: Delete, target: p.target}, nil)
	if errors.Is(err, errBlind) {
		return append(losses, conflict{part: p, why: "the writing account cannot be shown to see every foreign key to the table and every row that depends on it"}), nil
	}
	return losses, err
}

const whyLasting = "a trigger writes to a table without transactions, so the undo cannot be tried out"

func (s *session) brokenRows(p *part) (losses []conflict, err error) {
	checks, err := s.checks(s, p.table)
	if err != nil {
		return nil, err
	}
	for _, check := range checks {
		if p.op == Update && !p.sets(check.columns) {
			continue
		}
		var rows []*row
		err := s.attempt(func() (err error) {
			rows, err = s.rowsWhere(p.table, p.rows, p.Table, func(q *query) string {
				return "(" + check.broken + ")" + s.inPartition(q, "", p.Name, check.table)
			})
			return err
		})
		// A check that cannot be run here is left to the rehearsal, if that would notice.
		if err != nil && (check.silent || !s.isAboutRows(err)) {
			return nil, err
		}
		for _, r := range rows {
			r.inexact = r.inexact || check.silent
		}
		why := check.why
		if columns, _ := p.columnsNamed(check.columns); slices.ContainsFunc(columns, p.protects) {
			why = "the database would not take the row back as it is"
		}
		losses = append(losses, conflictsOf(p, rows, why)...)
	}
	return losses, nil
}

// orphans returns those of some stored rows whose parent does not exist. It finds none
// where the account does not see all parents.
func (s *session) orphans(p *part, rows []*row, key *foreignKey) (found []*row, err error) {
	if key.parentSecured || len(rows) == 0 {
		return nil, nil
	}
	_, err = s.ifAllowed(func() (err error) {
		found, err = s.lackingParent(p, rows, key, &target{})
		return err
	})
	if s.faults.WriteFault(err).Kind == engine.NoTableFault {
		return nil, nil // the engine itself says what becomes of a key to a dropped table
	}
	return found, err
}

// reusedKeys names the tables whose highest key a change deletes. That is the highest
// which the caller sees, so that it tells nothing of other rows.
func (s *session) reusedKeys(c *change) (tables []string, err error) {
	for _, p := range c.parts {
		if p.op != Delete || !p.reusesKeys {
			continue
		}
		key := s.quote(p.key[0].name)
		q := s.query("SELECT " + key + " FROM " + s.qualified(p.Name))
		if p.filtered() {
			q.add(" AS ", s.quote(p.seen.Alias), " WHERE ", s.filter(q, p.target))
		}
		highest, err := s.records(q.add(" ORDER BY ", key, " DESC LIMIT 1"))
		if err != nil {
			return nil, err
		}
		if len(highest) > 0 && slices.ContainsFunc(p.rows, func(r *row) bool { return r.primary[0].text == highest[0][0] }) {
			tables = append(tables, p.Table)
		}
	}
	return tables, nil
}
