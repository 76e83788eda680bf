package sqlwrite

import (
	"slices"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// This file makes an undo's rows from those in the journal, and compares them with the table's.

// reversed returns the part that takes a saved one back. Columns that have been added
// since are left to their defaults.
func (e *entry) reversed(saved *savedPart, t *target) (*part, error) {
	p := &part{op: saved.Operation.inverse(), target: t}
	for _, name := range slices.Concat(saved.Key, saved.Saved, saved.Compared) {
		if t.column(name) == nil {
			return nil, errCannotUndo("The columns of " + t.Table + " have changed since: one that it needs is gone or renamed.")
		}
	}
	p.set, _ = t.columnsNamed(saved.Saved)
	p.incidental, _ = t.columnsNamed(saved.Incidental)
	if slices.ContainsFunc(p.incidental, func(c *column) bool { return !slices.Contains(p.set, c) }) {
		return nil, errDamaged()
	}
	key, _ := t.columnsNamed(saved.Key)
	if p.op == Insert && t.keyless {
		// Foreign keys may have come and gone since.
		t.table = new(*t.table)
		t.key = key
	}
	for i, name := range saved.Columns {
		if c := t.column(name); c != nil && (saved.Types == nil || saved.Types[i] != c.declared) {
			p.retyped = append(p.retyped, c)
		}
	}
	isKnown := !slices.ContainsFunc(t.key, func(c *column) bool { return !slices.Contains(p.set, c) })
	if p.op == Insert && !isKnown || p.op != Insert && (!slices.Equal(key, t.key) || t.keyless) {
		return nil, errCannotUndo("The primary key of " + t.Table + " has changed since.")
	}
	var backfills []value
	for _, c := range t.columns {
		// Some frameworks add a column with a default, and then drop the default.
		if p.op == Insert && p.needs(c) && c.backfill.given() {
			p.set, p.incidental, backfills = append(p.set, c), append(p.incidental, c), append(backfills, c.backfill)
		}
	}
	for i := range saved.Rows {
		stored := &saved.Rows[i]
		if e.undoID != "" && !stored.Left {
			continue
		}
		r := &row{primary: stored.Key, values: slices.Concat(stored.Before, backfills), wave: stored.Wave, saved: stored}
		r.detached, _ = t.columnsNamed(stored.Detached)
		if slices.Contains(r.detached, nil) {
			return nil, errDamaged()
		}
		if p.op == Insert {
			r.primary = pick(p.expected(r), t.key)
		}
		p.rows = append(p.rows, r)
	}
	return p, nil
}

// needs reports whether an INSERT must fail for want of a value in a column.
func (p *part) needs(c *column) bool {
	return c.notNull && !c.hasDefault && !c.generated && !c.numbered && !slices.Contains(p.set, c) && !p.hasTrigger(Insert)
}

// linkSavedRows gives the rows of an undo their parents from the journal.
func (c *change) linkSavedRows() {
	bySaved := map[*savedRow]*row{}
	for _, p := range c.parts {
		for _, r := range p.rows {
			bySaved[r.saved] = r
		}
	}
	var numbered []*row
	for _, p := range c.undoes.content.Parts {
		for i := range p.Rows {
			numbered = append(numbered, bySaved[&p.Rows[i]])
		}
	}
	for _, r := range bySaved {
		for _, n := range r.saved.Parents {
			if numbered[n] != nil {
				r.parents = append(r.parents, numbered[n])
			}
		}
	}
	// Of a DELETE in format 1 it is known only that children came before their parents.
	p := c.own()
	refersToItself := slices.ContainsFunc(p.parents, func(key *foreignKey) bool { return key.parent == p.Name })
	if p.op == Insert && refersToItself && !c.undoes.notesParents() {
		for i := 1; i < len(p.rows); i++ {
			p.rows[i-1].parents = p.rows[i : i+1]
		}
	}
}

// readPresent reads the rows as they are now, and returns those that are not as the
// write left them.
func (a *author) readPresent(s *session, p *part, saved *savedPart) (conflicts []conflict, err error) {
	raw, err := a.holdRows(s, p.table, keysOf(p.rows))
	if err != nil {
		return nil, err
	}
	compared, _ := p.columnsNamed(saved.Compared)
	// Nobody but the application can have filled a new column that has no default.
	added := slices.DeleteFunc(slices.Clone(p.columns), func(c *column) bool {
		return p.op != Delete || c.hasDefault || c.notNull || c.backfill.given() || c.followsOthers() || containsFold(saved.Columns, c.name)
	})
	lacking := slices.IndexFunc(p.columns, func(c *column) bool { return p.needs(c) && c.family != "enum" }) // MySQL takes the first label
	for i, r := range p.rows {
		var why string
		switch {
		case p.op == Insert && raw[i] != nil:
			why = "another row has taken the key since"
		case p.op != Insert && raw[i] == nil:
			why = "the row has been deleted since"
		case p.op != Insert && rowDigest(pick(raw[i], p.written(r, compared))) != r.saved.Digest, slices.ContainsFunc(pick(raw[i], added), value.given):
			why = "the row has changed since"
		case p.op == Insert && lacking >= 0 && p.maskOn(p.columns[lacking]) != engine.Hide:
			why = "the new column " + p.columns[lacking].name + " cannot be NULL, and has no default"
		case p.op == Insert && lacking >= 0:
			why = "a new column cannot be NULL, and has no default"
		case r.saved.Inexact:
			why = "the row's JSON would not come back the same from its text"
		}
		if why != "" {
			conflicts = append(conflicts, conflict{p, r, why})
		}
		if p.op != Insert && raw[i] != nil {
			r.before = raw[i]
			p.spareIncidental(r)
		}
	}
	return conflicts, nil
}

// spareIncidental leaves out of an undo what has been set again since, as part of a later change.
func (p *part) spareIncidental(r *row) {
	for i, written := range r.saved.Incidental {
		if c := p.incidental[i]; rowDigest(r.before[c.index:c.index+1]) != written {
			r.values[slices.Index(p.set, c)] = value{kind: unchanged}
		}
	}
}
