package sqlwrite

import (
	"slices"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly"
)

// This file sends a write's statements, and checks that they did what was shown.

func (a *author) write(s *session, c *change) error {
	if err := s.deferChecks(c, true); err != nil {
		return err
	}
	if c.own().op == Insert {
		if err := s.insertRows(c.own()); err != nil {
			return err
		}
	}
	err := s.watching(c.watches, c.planned, func() error {
		if err := s.sendAll(c, slices.Concat(c.deletes(), c.updates())); err != nil {
			return err
		}
		// MySQL 9.6 stops a cascade that comes back to a table, and leaves orphans.
		if rest := c.unfinished(); rest != nil {
			return s.sendAll(c, slices.Concat(rest.updates(), rest.deletes()))
		}
		return nil
	})
	if c.own().op == Delete && s.isBlocked(err) {
		return errOthersDepend(c.own())
	} else if err != nil {
		return err
	}
	for _, p := range c.parts {
		if err := s.checkWritten(c, p); err != nil {
			return err
		}
	}
	return a.holdNewParents(s, c.own())
}

// sendAll leaves each row of c with its state afterwards.
func (s *session) sendAll(c *change, single []batch) error {
	for _, b := range merged(single) {
		if err := s.send(c, b); err != nil {
			return err
		}
	}
	if err := s.runDeferredChecks(); err != nil {
		return err
	}
	for _, p := range c.parts {
		if err := s.readAfter(p); err != nil {
			return err
		}
	}
	return nil
}

// unfinished returns the rows that the engine should have written and has not, or nil.
func (c *change) unfinished() *change {
	rest := &change{}
	for _, p := range c.parts {
		kept := slices.DeleteFunc(slices.Clone(p.columns), func(col *column) bool { return !col.onUpdate })
		left := &part{op: p.op, target: p.target, set: slices.Concat(p.set, kept)}
		for _, r := range p.rows {
			isDone := r.after == nil || p.op == Update && slices.Equal(pick(r.after, p.set), pick(p.expected(r), p.set))
			if r.byEngine && !isDone {
				left.rows = append(left.rows, &row{primary: r.primary, wave: r.wave, values: slices.Concat(r.values, pick(r.after, kept))})
			}
		}
		rest.parts = append(rest.parts, left)
	}
	if rest.rowCount() == 0 {
		return nil
	}
	return rest
}

// deferChecks has what can wait checked after the last row, always if the change needs that.
func (s *session) deferChecks(c *change, wanted bool) (err error) {
	switch {
	case s.is("postgres") && (wanted || c.deferred):
		_, err = s.exec(s.query("SET CONSTRAINTS ALL DEFERRED"))
	case s.is("postgres"):
		err = s.runDeferredChecks()
	case s.is("sqlite") && c.deferred:
		_, err = s.exec(s.query("PRAGMA defer_foreign_keys = ON")) // until the transaction ends
	}
	return err
}

// runDeferredChecks cannot on SQLite, which makes them only at the commit.
func (s *session) runDeferredChecks() (err error) {
	if s.is("postgres") {
		_, err = s.exec(s.query("SET CONSTRAINTS ALL IMMEDIATE"))
	}
	return err
}

func (s *session) checkWritten(c *change, p *part) error {
	for _, r := range p.rows {
		if difference := c.difference(p, r); difference != "" {
			return errNotAsShown(difference)
		}
	}
	if p.op == Delete {
		return nil
	}
	outside, err := s.outsideFilter(p)
	if err == nil && len(outside) > 0 {
		err = errOutsideFilter(p)
	}
	return err
}

func (s *session) readAfter(p *part) error {
	after, err := s.rawRows(p.table, keysOf(p.rows))
	if err != nil {
		return err
	}
	for i, r := range p.rows {
		r.after = after[i]
	}
	return nil
}

func errOutsideFilter(p *part) error {
	return refuse(readonly.CodePolicy, "A row would then be outside the rows of %s that you can see.", p.Table)
}

func errNotAsShown(what string) error {
	return refuse(readonly.CodeDatabase, "The database would store %s than the preview showed.", what)
}

// difference says how a row is not stored as it was shown, or returns "".
func (c *change) difference(p *part, r *row) string {
	if (r.after == nil) != (p.op == Delete) {
		return "other rows"
	} else if p.op == Delete {
		return ""
	}
	shown := p.expected(r)
	for i, col := range p.columns {
		switch {
		case r.after[i] == shown[i] || shown[i].kind == byDefault || c.isTheDatabases(p, col):
		case p.maskOn(col) == engine.Hide:
			return "another value"
		default:
			return "another value in " + col.name
		}
	}
	return ""
}

// isTheDatabases reports whether a column may hold what the database has made of it.
// A permitted trigger may change any but those that a write sets, or that its undo sets back.
func (c *change) isTheDatabases(p *part, col *column) bool {
	isRestored := c.undoes != nil && p.op == Insert
	if isRestored && slices.Contains(p.incidental, col) {
		return true // a backfill, which is spelled as a literal and not as it is read
	}
	isWritten := slices.Contains(p.set, col) && !slices.Contains(p.incidental, col) && !isRestored
	byTrigger := p.rules.AllowTriggers && c.hasTriggers()
	if isRestored && p.protects(col) && !col.marksChanges() { // nobody would notice its loss
		byTrigger = false
	}
	if slices.Contains(p.retyped, col) { // it may have been cut to fit
		byTrigger = byTrigger && slices.Contains(p.setByTriggers(p.op), col)
	}
	return col.generated || !isWritten && (byTrigger || col.onUpdate && !isRestored)
}

// insertRows gives the rows of an INSERT their keys.
func (s *session) insertRows(p *part) (err error) {
	for _, r := range p.rows {
		q, whole := s.query("INSERT INTO "+s.qualified(p.Name)), p.expected(r)
		given := slices.DeleteFunc(slices.Clone(p.set), func(c *column) bool { return whole[c.index].kind == byDefault || c.generated })
		if len(given) == 0 && !s.isMySQL() {
			q.add(" DEFAULT VALUES")
		} else {
			q.add(" (", joined(namesOf(given), ", ", s.quote), ")")
			q.add(" VALUES (", joined(given, ", ", func(c *column) string { return s.bind(q, c, whole[c.index]) }), ")")
		}
		r.primary, err = s.insertRow(q, p.table, pick(whole, p.key))
		if err != nil {
			return err
		}
	}
	return nil
}

// insertRow fills in the parts of the key that were left to the database.
func (s *session) insertRow(q *query, t *table, key []value) ([]value, error) {
	missing := slices.IndexFunc(key, func(v value) bool { return v.kind == byDefault })
	if missing >= 0 && !s.is("mysql") {
		key = nil
		err := s.each(q.add(" RETURNING ", s.exactList("", t.key)), func(read []any) error {
			key = s.decodeAll(t.key, read)
			return nil
		})
		if err == nil && key == nil {
			err = errNotAsShown("other rows")
		}
		return key, err
	}
	result, err := s.conn.ExecContext(s.ctx, q.text.String(), q.args...)
	if err != nil {
		return nil, err
	}
	if count, _ := result.RowsAffected(); count != 1 { // every driver here knows it
		return nil, errNotAsShown("other rows")
	}
	if missing >= 0 {
		number, err := result.LastInsertId()
		key[missing] = valueOf(uint64(number)) //nolint:gosec // the driver passes an unsigned number in an int64
		return key, err
	}
	return key, nil
}
