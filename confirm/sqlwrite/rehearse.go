package sqlwrite

import (
	"errors"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/text"
	"github.com/mcpguard/mcpguard/readonly"
)

// This file runs a write's undo in the write's own transaction, and takes it back.

// An irreversibleError refuses a write whose undo would fail.
type irreversibleError struct {
	error
	why string
}

func (e irreversibleError) Unwrap() error { return e.error }

func errIrreversible(c *change, why string) error {
	closed := c.alwaysReversible()
	advice := "Only a person who is told so can approve it."
	if len(closed) > 0 {
		advice = "Leave those rows out, or ask the server's operator about allow_irreversible on " + text.Listed(closed) + "."
	}
	return irreversibleError{refuse(readonly.CodePolicy, "This write could not be undone. %s %s", why, advice), why}
}

// alwaysReversible names the tables that allow no irreversible write. Every table is
// asked, since a row cannot come back without its parent.
func (c *change) alwaysReversible() (tables []string) {
	for _, p := range c.parts {
		if !p.rules.AllowIrreversible {
			tables = appendNew(tables, p.Table)
		}
	}
	return tables
}

func (c *change) mayBeIrreversible() bool { return len(c.alwaysReversible()) == 0 }

// errRehearsed rolls back an undo that has worked.
var errRehearsed = errors.New("the undo was only rehearsed")

// rehearse undoes a write from its journal entry, as its author later would, and takes
// that undo back.
func (a *author) rehearse(s *session, written *change, e *entry) error {
	if err := s.become(restoring); err != nil {
		return err
	}
	var conflicts []conflict
	err := s.attempt(func() (err error) {
		conflicts, err = a.tryUndo(s, e)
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

func (a *author) tryUndo(s *session, e *entry) ([]conflict, error) {
	undo, conflicts, err := a.reverse(s, e)
	if err != nil || len(conflicts) > 0 {
		return conflicts, err
	}
	if !s.is("postgres") || undo.parts[len(undo.parts)-1].op != Update {
		return a.restore(s, undo, maxNamed+1)
	}
	// PostgreSQL checks all the foreign keys of a row that one transaction updates twice.
	// So an orphan fails here for a key that the real undo leaves alone.
	conflicts, err = a.restore(s, undo, noLimit)
	if err != nil || len(conflicts) == 0 {
		return nil, err
	}
	var failed []conflict
	for _, c := range conflicts {
		rechecked, err := s.isOnlyRechecked(c)
		if err != nil {
			return nil, err
		} else if !rechecked {
			failed = append(failed, c)
		}
		if len(failed) > maxNamed {
			break
		}
	}
	if len(failed) > 0 {
		return failed, nil
	}
	undo.leaveOut(conflicts)
	return a.restore(s, undo, maxNamed+1)
}

// isOnlyRechecked reports whether an update has failed for a foreign key although each
// key that it changes is shown to have its parent.
func (s *session) isOnlyRechecked(c conflict) (bool, error) {
	if c.part.op != Update || c.why != whyNoParent {
		return false, nil
	} else if len(c.row.parents) > 0 {
		return true, nil // it was set to NULL, and the same undo restores its parents
	}
	alone := &part{op: Update, target: c.part.target, set: c.part.set, rows: []*row{c.row}}
	for _, key := range alone.parents {
		columns, _ := alone.columnsNamed(key.childColumns)
		values := pick(alone.expected(c.row), columns)
		if len(alone.changing(key.childColumns)) == 0 || slices.Contains(values, value{}) {
			continue
		}
		q, terms := s.query("SELECT 1 FROM "+s.qualified(key.parent)+" WHERE "), make([]string, len(columns))
		for i, column := range columns {
			terms[i] = s.quote(key.parentColumns[i]) + " = " + s.bind(q, column, values[i])
		}
		var parent []record
		_, err := s.ifAllowed(func() (err error) {
			parent, err = s.records(q.add(strings.Join(terms, " AND ")))
			return err
		})
		if len(parent) == 0 || err != nil {
			return false, err
		}
	}
	return true, nil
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
