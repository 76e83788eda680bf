package sqlwrite

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/readonly"
)

// This file turns a journal entry into the change that takes it back.

var idForm = regexp.MustCompile(`^[A-Z2-7]{26}$`)

// errNoSuchWrite is also the answer about another caller's write.
func errNoSuchWrite() error {
	return refuse(readonly.CodePolicy, "No write with this id can be undone: it is unknown, has expired or is not yours.")
}

func errNoLongerAllowed() error {
	return refuse(readonly.CodePolicy, "Your policy no longer covers that write. The server's operator can undo it.")
}

// find returns an entry that has rows for the author to restore.
func (a *author) find(ctx context.Context, id string) (e *entry, err error) {
	id = strings.ToUpper(strings.TrimSpace(id))
	if !idForm.MatchString(id) {
		return nil, errNoSuchWrite()
	}
	if err := a.db.within(ctx, looking, nil, func(s *session) (err error) {
		e, err = a.load(s, id)
		return err
	}); err != nil {
		return nil, err
	}
	a.facts.Statement = "UNDO " + strings.ToUpper(string(e.op))
	for i := range e.content.Parts {
		t, err := a.permitUndo(&e.content.Parts[i])
		if err != nil {
			return nil, err
		}
		a.facts.Tables = append(a.facts.Tables, t.String())
	}
	guard.Note(ctx, "write_id", id)
	a.note(ctx)
	if e.undoID != "" && e.rowsLeft() == 0 {
		return nil, errUndone()
	} else if e.undoID != "" && !a.operator {
		return nil, askOperator(readonly.CodePolicy, "That write has been undone already, but for %d rows with conflicts.", e.rowsLeft())
	}
	return e, a.hold(int64(e.size))
}

func (a *author) load(s *session, id string) (*entry, error) {
	condition, args := "id = ? AND expires_at > ?", []any{id, time.Now().UnixMilli()}
	if !a.operator {
		condition, args = condition+" AND owner = ?", append(args, a.owner)
	}
	found, err := s.entries(condition, true, args...)
	if err == nil && len(found) == 0 {
		err = errNoSuchWrite()
	}
	if err != nil {
		return nil, err
	}
	return found[0], nil
}

func (a *author) permitUndo(saved *savedPart) (*target, error) {
	t, err := a.permit(saved.Schema, saved.Table, saved.Operation)
	if err != nil {
		return nil, errNoLongerAllowed()
	}
	// The rules for a table can be gone by the time the operator needs its rows.
	t.rules.AllowTriggers = t.rules.AllowTriggers || a.operator && saved.Triggers
	return t, nil
}

func (a *author) previewUndo(ctx context.Context, id string) (c *change, err error) {
	e, err := a.find(ctx, id)
	if err != nil {
		return nil, err
	}
	err = a.db.within(ctx, looking, e.settings(a), func(s *session) error {
		undo, conflicts, err := a.reverse(s, e)
		if err == nil && len(conflicts) > 0 {
			return errConflicts(conflicts)
		}
		c = undo
		return err
	})
	return c, err
}

// reverse returns the undo of an entry, and the conflicts that reading can find. Those
// rows are still in it.
func (a *author) reverse(s *session, e *entry) (c *change, conflicts []conflict, err error) {
	c = &change{undoes: e, deferred: e.content.Deferred}
	for i := range e.content.Parts {
		saved := &e.content.Parts[i]
		t, err := a.permitUndo(saved)
		if err != nil {
			return nil, nil, err
		}
		if len(saved.Rows) > t.rules.MaxRows {
			return nil, nil, t.errTooManyRows(len(saved.Rows))
		}
		if err := t.inspect(s, saved.Operation.inverse()); err != nil {
			return nil, nil, err
		}
		p, err := e.reversed(saved, t)
		if err != nil {
			return nil, nil, err
		}
		c.parts = append(c.parts, p)
		found, err := a.readPresent(s, p, saved)
		if err != nil {
			return nil, nil, err
		}
		covered, err := a.covers(s, e, p, saved)
		if err != nil {
			return nil, nil, err
		} else if !covered {
			return nil, nil, errNoLongerAllowed()
		}
		conflicts = append(conflicts, found...)
	}
	c.linkSavedRows()
	for _, p := range c.parts {
		found, err := a.dependedOn(s, c, p)
		if err != nil {
			return nil, nil, err
		}
		conflicts = append(conflicts, found...)
	}
	return c, conflicts, nil
}

// dependedOn returns the rows that an undo would delete, or change, under others. It
// orders those that only depend on each other.
func (a *author) dependedOn(s *session, c *change, p *part) (conflicts []conflict, err error) {
	own := &group{target: p.target, byKey: map[string]*node{}}
	for _, r := range p.rows {
		n := own.node(r.primary, 1)
		n.own, n.rows = r, []*row{r}
	}
	err = a.eachReferenced(s, c, p, func(l *link, rows []*row) error {
		blocked, err := s.blocked(own, l, rows, p.op)
		if err != nil || len(blocked) == 0 {
			return err
		}
		named, err := s.mayName(l, keysOf(blocked))
		why := whyDependedOn
		if named {
			why = "rows of " + l.to.Table + " depend on the row"
		}
		conflicts = append(conflicts, conflictsOf(p, blocked, why)...)
		return err
	})
	if errors.Is(err, errBlind) {
		var in obstacles
		in.addBlind(p.Name, nil)
		return nil, in.refusal(p)
	} else if err != nil || p.op != Delete {
		return conflicts, err
	}
	if err := arrange(own.nodes, s.isMySQL()); err != nil {
		return nil, err
	}
	own.linkRows()
	for _, n := range own.nodes {
		n.own.wave, n.own.detached = n.wave, n.detached()
		c.deferred = c.deferred || n.waits()
	}
	return conflicts, nil
}

// blocked returns those of some rows to which others refer through l. If both are
// deleted, it gives their nodes an edge instead.
func (s *session) blocked(own *group, l *link, rows []*row, op Operation) ([]*row, error) {
	if op != Delete || l.to.Name != own.Name {
		return s.rowsWhere(own.table, rows, "p", func(q *query) string {
			return "EXISTS (SELECT 1 FROM " + s.qualified(l.to.Name) + " AS c WHERE " + s.refersTo(l.foreignKey, "c", s.quote("p")) +
				s.inPartition(q, "c.", l.to.Name, l.child) + ")" + s.inPartition(q, "p.", own.Name, l.parent)
		})
	}
	isBlocked := map[*row]bool{}
	err := s.eachChild(l, own.table, keysOf(rows), anyones, noLimit, func(parentKey, childKey []value) {
		parent, child := own.byKey[identity(parentKey)], own.byKey[identity(childKey)]
		switch {
		case parent == nil: // its key has changed case, which is a conflict already
		case child == nil:
			isBlocked[parent.own] = true
		default:
			connect(child, parent, l.foreignKey)
		}
	})
	return slices.DeleteFunc(slices.Clone(rows), func(r *row) bool { return !isBlocked[r] }), err
}
