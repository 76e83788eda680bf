package sqlwrite

import (
	"context"
	"crypto/rand"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/readonly"
)

// This file has the transactions of a write and of an undo.

// applyWrite returns the write's id, and the change as it was made.
func (a *author) applyWrite(ctx context.Context, previewed *change) (id string, c *change, err error) {
	s, err := a.db.open(ctx, writing, a.settings)
	if err != nil {
		return "", nil, err
	}
	defer s.close()
	c, err = a.lock(s, previewed)
	if err != nil {
		return "", nil, err
	}
	if err := a.write(s, c); err != nil {
		return "", nil, err
	}
	e, err := s.record(a, rand.Text(), c)
	if err != nil {
		return "", nil, err
	}
	if c.irreversible == "" {
		if err := a.rehearse(s, c, e); err != nil {
			return "", nil, err
		}
	}
	return e.id, c, s.finish(ctx, e.id, e.id)
}

// lock works a write out again with its rows locked, so that all which the preview
// found holds until the transaction ends.
func (a *author) lock(s *session, previewed *change) (*change, error) {
	// No row can come to refer to a locked one, so the search after this is complete.
	for _, p := range previewed.parts {
		now, err := s.definition(p.Name)
		if err != nil {
			return nil, err
		} else if now.layout() != p.layout() {
			return nil, errRowsChanged
		}
		if p.op == Delete {
			if err := s.lockRows(now, keysOf(p.rows)); err != nil {
				return nil, err
			}
		}
	}
	own, err := s.lockOwn(previewed.own())
	if err != nil {
		return nil, err
	}
	c := &change{parts: []*part{own}, withDependents: previewed.withDependents, irreversible: previewed.irreversible}
	if _, err := a.addDependents(s, c); err != nil {
		return nil, err
	}
	if c.selection() != previewed.selection() || c.fixedValues() != previewed.fixedValues() {
		return nil, errRowsChanged
	}
	for _, p := range c.parts {
		if err := a.holdAsSeen(s, p); err != nil {
			return nil, err
		}
	}
	losses, err := a.foresee(s, c)
	if err == nil && len(losses) > 0 && c.irreversible == "" {
		err = errIrreversible(c, describe(losses))
	}
	return c, err
}

// lockOwn returns the rows that the statement names, as they are now.
func (s *session) lockOwn(previewed *part) (*part, error) {
	p := &part{op: previewed.op, target: new(*previewed.target)}
	if err := p.inspectOwn(s, p.op); err != nil {
		return nil, err
	}
	p.set, _ = p.columnsNamed(namesOf(previewed.set)) // the layout is the same
	rows := slices.DeleteFunc(slices.Clone(previewed.rows), func(r *row) bool { return r.dependent })
	for _, r := range rows {
		p.rows = append(p.rows, &row{primary: r.primary, values: r.values})
	}
	if p.op == Insert {
		return p, nil
	}
	raw, err := s.rawRows(p.table, keysOf(rows))
	if err != nil {
		return nil, err
	}
	for i, r := range rows {
		if raw[i] == nil {
			return nil, s.errMissing(p.table, r)
		} else if !slices.Equal(raw[i], r.before) {
			return nil, errRowsChanged
		}
		p.rows[i].before = r.before
	}
	return p, nil
}

// holdAsSeen keeps the rows within the caller's filter, which can depend on other tables.
func (a *author) holdAsSeen(s *session, p *part) error {
	if p.op == Insert {
		return nil
	}
	if err := a.holdOldParents(s, p); err != nil {
		return err
	}
	outside, err := s.outsideFilter(p)
	if err == nil && len(outside) > 0 {
		err = errRowsChanged
	}
	return err
}

// applyUndo returns the undo as it was made. If skip is set it leaves out the rows
// that it cannot put back, and returns them. previewed is nil if nobody was asked.
func (a *author) applyUndo(ctx context.Context, e *entry, previewed *change, skip bool) (c *change, left []conflict, err error) {
	s, err := a.db.open(ctx, restoring, e.settings(a))
	if err != nil {
		return nil, nil, err
	}
	defer s.close()
	// An undo's own id tells it from another undo of the same write.
	own := rand.Text()
	if err := s.markUndone(e, own, a.id); err != nil {
		return nil, nil, err
	}
	c, conflicts, err := a.reverse(s, e)
	if err != nil {
		return nil, nil, err
	}
	if previewed != nil && len(conflicts) == 0 && c.selection() != previewed.selection() {
		return nil, nil, errRowsChanged
	}
	enough := maxNamed + 1
	if skip {
		enough = math.MaxInt
	}
	for {
		if len(conflicts) > 0 && !skip {
			return nil, nil, errConflicts(conflicts)
		} else if len(conflicts) > 0 {
			left = append(left, c.leaveOut(conflicts)...)
		}
		if c.rowCount() == 0 {
			return nil, nil, errConflicts(left)
		}
		conflicts, err = a.restore(s, c, enough)
		if err != nil {
			return nil, nil, err
		} else if len(conflicts) == 0 {
			break
		}
	}
	if err := s.markLeft(e, left); err != nil {
		return nil, nil, err
	}
	return c, left, s.finish(ctx, e.id, own)
}

// finish commits. own is id for a write, and the undo's own id for an undo.
func (s *session) finish(ctx context.Context, id, own string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := s.commit(); err != nil {
		return s.settle(context.WithoutCancel(ctx), id, own, err)
	}
	return nil
}

// settlePatience outlasts a transaction whose client is gone.
const settlePatience = 2 * abandonedAfter

// settle finds out from the journal how a commit ended that gave an error. It never
// repeats the write.
func (db *database) settle(ctx context.Context, id, own string, cause error) error {
	ctx, cancel := context.WithTimeout(ctx, settlePatience)
	defer cancel()
	for {
		var committed bool
		err := db.within(ctx, writing, nil, func(s *session) (err error) {
			committed, err = s.hasCommitted(id, own)
			return err
		})
		switch {
		case err == nil && committed:
			return nil
		case err == nil:
			return cause
		}
		select {
		case <-time.After(200 * time.Millisecond):
		case <-ctx.Done():
			return &guard.Failure{Code: guard.Code(readonly.CodeDatabase), Message: fmt.Sprintf("The database stopped answering during the commit, so this may "+
				"have happened. Do not repeat it: look up the write %s in the list of writes once the database is back.", id)}
		}
	}
}
