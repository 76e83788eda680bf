package sqlwrite

import (
	"errors"
	"slices"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// This file sends an undo's statements, and finds out which rows stand in its way.

// A restoration is one try at an undo.
type restoration struct {
	*author
	s *session
	*change
	// careful has each statement tried by itself, so that its failure names a row, and
	// immediate has it checked for what could wait, too. It stops at enough conflicts.
	careful, immediate bool
	enough             int
	conflicts          []conflict
}

// errConflicted rolls a restoration back.
var errConflicted = errors.New("the undo has conflicts")

// restore carries out an undo whole, or not at all and returns why. It looks for no
// more than enough conflicts.
func (a *author) restore(s *session, c *change, enough int) ([]conflict, error) {
	var err error
	for _, r := range []*restoration{{}, {careful: true}, {careful: true, immediate: true}} {
		r.author, r.s, r.change, r.enough = a, s, c, enough
		err = s.attempt(r.run)
		if len(r.conflicts) > 0 && (errors.Is(err, errConflicted) || s.isAboutRows(err)) {
			return firstCauses(r.conflicts), nil
		} else if !s.isAboutRows(err) {
			break
		}
	}
	return nil, err
}

func (r *restoration) run() error {
	if err := r.s.deferChecks(r.change, !r.immediate); err != nil {
		return err
	}
	if err := r.sendAll(r.deletes()); err != nil {
		return err
	}
	if err := r.sendAll(slices.Concat(r.inserts(), r.reattachments(), r.updates())); err != nil {
		return err
	}
	spoilt, err := r.spoilt()
	if err != nil {
		return err
	}
	if err := r.sendAll(r.amendments(spoilt)); err != nil {
		return err
	}
	if len(r.conflicts) > 0 {
		return errConflicted
	}
	return r.check()
}

func (r *restoration) check() error {
	for _, p := range r.parts {
		if err := r.checkParents(p); err != nil {
			return err
		}
	}
	if err := r.s.runDeferredChecks(); err != nil {
		return err
	}
	for _, p := range r.parts {
		if err := r.checkRows(p); err != nil {
			return err
		}
	}
	if len(r.conflicts) > 0 {
		return errConflicted
	}
	return nil
}

func (r *restoration) sendAll(single []batch) error {
	for _, b := range merged(single) {
		if err := r.send(b); err != nil {
			return err
		}
	}
	return nil
}

// send halves a batch that fails until it has the rows that do.
func (r *restoration) send(b batch) error {
	if len(r.conflicts) >= r.enough {
		return errConflicted
	}
	send := func() error {
		return r.s.watching(r.watches, b.planned, func() error { return r.s.send(r.change, b) })
	}
	if !r.careful {
		return send()
	}
	err := r.s.attempt(send)
	if !r.s.isAboutRows(err) {
		return err
	}
	if len(b.rows) == 1 {
		why := r.s.explain(err)
		if b.op == Delete && r.s.isBlocked(err) {
			why = whyDependedOn
		}
		r.conflicts = append(r.conflicts, conflict{b.part, b.rows[0], why})
		return nil
	}
	first, second := b, b
	first.rows, second.rows = b.rows[:len(b.rows)/2], b.rows[len(b.rows)/2:]
	if err := r.send(first); err != nil {
		return err
	}
	return r.send(second)
}

// isAboutRows reports whether an error could be spared by leaving rows out.
func (db *database) isAboutRows(err error) bool {
	fault := db.faults.WriteFault(err)
	return errors.Is(err, errSkipped) || errors.Is(err, errUnseenRows) || fault.Code != "" && fault.Kind != engine.LockFault
}

var conflictCauses = map[engine.WriteFaultKind]string{
	engine.UniqueFault:     "a value must be unique, and another row has it",
	engine.ForeignKeyFault: whyNoParent,
	engine.NotNullFault:    "a column that cannot be NULL would have no value",
	engine.CheckFault:      "a check or a trigger rejects the row",
	engine.ValueFault:      "a value does not fit its column",
	engine.PrivilegeFault:  "the writing account lacks a privilege, or row security rejects the row",
}

const (
	whySkipped    = "a trigger, a rule or row security keeps the row from being written"
	whyDependedOn = "other rows depend on the row"
	// whyNoParent is the same for a parent that is gone and one that is now another tenant's.
	whyNoParent = "a foreign key would name a row that does not exist"
)

func (db *database) explain(err error) string {
	fault := db.faults.WriteFault(err)
	if fault.Code == "" {
		return whySkipped
	} else if why, ok := conflictCauses[fault.Kind]; ok {
		return why
	}
	return "the database refuses the row with the error " + fault.Code
}

// spoilt returns the columns of restored rows that triggers have changed, and that are
// worth an UPDATE: a password must not be hashed again, nor a total count its items twice.
func (r *restoration) spoilt() (map[*row][]*column, error) {
	spoilt := map[*row][]*column{}
	for _, p := range r.parts {
		if p.op != Insert || p.keyless || !r.hasTriggers() {
			continue
		}
		if err := r.s.readAfter(p); err != nil {
			return nil, err
		}
		for _, row := range p.rows {
			for i, c := range p.set {
				stays := c.marksChanges() && p.hasTrigger(Insert) || slices.Contains(p.incidental, c)
				if row.after != nil && row.after[c.index] != row.values[i] && !c.generated && !stays {
					spoilt[row] = append(spoilt[row], c)
				}
			}
		}
	}
	return spoilt, nil
}

// checkParents looks for references to rows that are gone, where the database has not
// yet, and to rows that have left the caller's since the write.
func (r *restoration) checkParents(p *part) error {
	if p.op == Delete {
		return nil
	}
	for _, key := range p.parents {
		rows := p.changing(key.childColumns)
		if key.deferrable {
			orphans, err := r.s.orphans(p, rows, key)
			if err != nil {
				return err
			}
			r.conflicts = append(r.conflicts, conflictsOf(p, orphans, whyNoParent)...)
		}
		rows = slices.DeleteFunc(slices.Clone(rows), func(row *row) bool {
			return !r.undoes.notesParents() || slices.Contains(row.saved.UnseenParents, key.name())
		})
		unseen, _, err := r.holdParents(r.s, p, rows, key)
		if err != nil {
			return err
		}
		r.conflicts = append(r.conflicts, conflictsOf(p, unseen, whyNoParent)...)
	}
	return nil
}

func (r *restoration) checkRows(p *part) error {
	if err := r.s.readAfter(p); err != nil {
		return err
	}
	for _, row := range p.rows {
		if (row.after == nil) != (p.op == Delete) {
			r.conflicts = append(r.conflicts, conflict{p, row, whySkipped})
		} else if difference := r.difference(p, row); difference != "" {
			r.conflicts = append(r.conflicts, conflict{p, row, "the database would store " + difference})
		}
	}
	if p.op == Delete {
		return nil
	}
	outside, err := r.s.outsideFilter(p)
	r.conflicts = append(r.conflicts, conflictsOf(p, outside, "the row would be outside those that you can see")...)
	return err
}
