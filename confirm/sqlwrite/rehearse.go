package sqlwrite

import (
	"errors"
	"slices"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly"
)

// This file makes sure that a write can be undone. Before a person is asked nothing may
// be written, so foresee only reads. The write's transaction then runs the undo itself.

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
	for _, col := range t.columns {
		if mentions(e, condition, col.name) {
			c.columns = append(c.columns, col.name)
		}
	}
	return c
}

// foresee returns the rows that would not come back, as far as reading can tell.
func (a *author) foresee(s *session, c *change) (losses []conflict, err error) {
	for _, p := range c.parts {
		if slices.ContainsFunc(p.triggers, func(t trigger) bool { return t.lasting && t.actsOn(p.op) }) {
			losses = append(losses, conflict{part: p, why: whyLasting})
		}
		if p.op == Insert {
			continue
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

// An irreversibleError refuses a write whose undo would fail.
type irreversibleError struct {
	error
	why string
}

func (e irreversibleError) Unwrap() error { return e.error }

func errIrreversible(c *change, why string) error {
	var closed []string
	for _, p := range c.parts {
		if !p.rules.AllowIrreversible && !slices.Contains(closed, p.Table) {
			closed = append(closed, p.Table)
		}
	}
	advice := "Only a person who is told so can approve it."
	if len(closed) > 0 {
		advice = "Leave those rows out, or ask the server's operator about allow_irreversible on " + listed(closed) + "."
	}
	return irreversibleError{refuse(readonly.CodePolicy, "This write could not be undone. %s %s", why, advice), why}
}

// mayBeIrreversible asks every table, since a row cannot come back without its parent.
func (c *change) mayBeIrreversible() bool {
	return !slices.ContainsFunc(c.parts, func(p *part) bool { return !p.rules.AllowIrreversible })
}

// errRehearsed rolls back an undo that has worked.
var errRehearsed = errors.New("the undo was only rehearsed")

// rehearse undoes a write from its journal entry, as its author later would, and takes
// that undo back.
func (a *author) rehearse(s *session, written *change, e *entry) error {
	if err := s.become(restoring); err != nil {
		return err
	}
	var conflicts []conflict
	err := s.attempt(func() error {
		undo, found, err := a.reverse(s, e)
		conflicts = found
		if err == nil && len(conflicts) == 0 {
			conflicts, err = a.restore(s, undo, maxNamed+1)
		}
		if err != nil {
			return err
		}
		return errRehearsed
	})
	switch {
	case errors.Is(err, errRehearsed) && len(conflicts) > 0:
		return errIrreversible(written, describe(conflicts))
	case errors.Is(err, errRehearsed):
		return s.checkRolledBack(written)
	case isRefusal(err):
		return errIrreversible(written, "Its undo would be refused: "+forOperator(err))
	case s.isAboutRows(err):
		return errIrreversible(written, "Its undo would fail: "+s.explain(err)+".")
	}
	return err
}

// mysqlIncompleteRollback is the code of a warning.
const mysqlIncompleteRollback = "1196"

// checkRolledBack refuses a write of whose rehearsal something has stayed. What stays
// after the refusal is both the write and its undo, which cancel out.
func (s *session) checkRolledBack(written *change) error {
	if !s.isMySQL() || !written.hasTriggers() {
		return nil
	}
	warnings, err := s.records(s.query("SHOW WARNINGS"))
	if slices.ContainsFunc(warnings, func(w record) bool { return w[1] == mysqlIncompleteRollback }) {
		return errIrreversible(written, describe([]conflict{{part: written.own(), why: whyLasting}}))
	}
	return err
}
