package sqlwrite

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly"
)

// This file carries out a change, for a write and for an undo alike.

// apply returns the id of the write that it made or undid.
func (a *author) apply(ctx context.Context, c *change) (id string, err error) {
	// An undo's own id tells it from another undo of the same write.
	own, mode, settings := rand.Text(), writing, a.settings
	id = own
	if c.undoes != nil {
		id, mode, settings = c.undoes.id, restoring, c.undoes.settings(a)
	}
	s, err := a.db.open(ctx, mode, settings)
	if err != nil {
		return "", err
	}
	defer s.close()
	if c.undoes != nil {
		if err := s.markUndone(id, own, a.id); err != nil {
			return "", err
		}
	}
	if err := s.lock(a, c); err != nil {
		return "", err
	}
	after, err := s.write(c)
	if err != nil {
		return "", err
	}
	if c.undoes == nil {
		if err := s.record(a, id, c, after); err != nil {
			return "", err
		}
	}
	if err := ctx.Err(); err != nil {
		return "", err
	}
	if err := s.commit(); err != nil {
		return id, a.db.settle(context.WithoutCancel(ctx), id, own, err)
	}
	return id, nil
}

// lock makes sure that all which the preview found holds until the transaction ends.
func (s *session) lock(a *author, c *change) error {
	now := *c.target
	if err := now.inspect(s, c.op); err != nil {
		return err
	}
	if now.layout() != c.layout() {
		return errRowsChanged
	}
	if c.op == Insert {
		return nil
	}
	raw, err := s.rawRows(c.table, c.keys())
	if err != nil {
		return err
	}
	if !slices.EqualFunc(raw, c.rows, func(raw []value, r row) bool { return slices.Equal(raw, r.before) }) {
		return errRowsChanged
	}
	// A filter can depend on other tables.
	if passes, err := s.passFilter(c.target, c.keys()); err != nil {
		return err
	} else if !passes {
		return errRowsChanged
	}
	order, err := a.checkChildren(s, &change{op: c.op, target: &now, set: c.set, rows: c.rows})
	c.inOrder = order != nil
	if c.inOrder {
		unordered := slices.Clone(c.rows)
		for i, from := range order {
			c.rows[i] = unordered[from]
		}
	}
	return err
}

// write returns the whole rows as they are afterwards.
func (s *session) write(c *change) (after [][]value, err error) {
	var keys [][]value
	if c.op == Insert {
		keys, err = s.insertRows(c)
	} else {
		keys, err = c.keys(), s.changeRows(c)
	}
	if err == nil && s.is("postgres") {
		_, err = s.exec(s.query("SET CONSTRAINTS ALL IMMEDIATE"))
	}
	if err != nil {
		return nil, err
	}
	after, err = s.rawRows(c.table, keys)
	if err != nil {
		return nil, err
	}
	for i, r := range c.rows {
		if err := c.compare(r, after[i]); err != nil {
			return nil, err
		}
	}
	passes, err := s.passFilter(c.target, keys)
	if err == nil && !passes {
		err = refuse(readonly.CodePolicy, "A row would then be outside the rows of %s that you can see.", c.Table)
	}
	return after, err
}

func errNotAsShown(what string) error {
	return refuse(readonly.CodeDatabase, "The database would store %s than the preview showed.", what)
}

// compare refuses a row that is not stored as it was shown.
func (c *change) compare(r row, stored []value) error {
	if (stored == nil) != (c.op == Delete) {
		return errNotAsShown("other rows")
	}
	shown := c.after(r)
	for i, v := range stored {
		col := c.columns[i]
		if v == shown[i] || shown[i].kind == byDefault || col.generated {
			continue
		}
		// What a permitted trigger does to other columns is its own affair.
		if !slices.Contains(c.set, col) && (col.onUpdate || c.rules.AllowTriggers) {
			continue
		}
		if c.undoes != nil && c.rules.AllowTriggers && slices.Contains(c.undoes.content.Incidental, col.name) {
			continue
		}
		if c.maskOn(col) == engine.Hide {
			return errNotAsShown("another value")
		}
		return errNotAsShown("another value in " + col.name)
	}
	return nil
}

// changeRows sends one UPDATE or DELETE for each run of rows with the same values.
func (s *session) changeRows(c *change) error {
	keys := c.keys()
	for first := 0; first < len(keys); {
		values, end := c.rows[first].values, first+1
		for !c.inOrder && end < min(len(keys), first+keysPerStatement) && slices.Equal(c.rows[end].values, values) {
			end++
		}
		q := s.query("DELETE FROM " + s.qualified(c.Name))
		if c.op == Update {
			q = s.query("UPDATE " + s.qualified(c.Name) + " SET ")
			assignments := make([]string, len(c.set))
			for i, col := range c.set {
				assignments[i] = s.quote(col.name) + " = DEFAULT"
				if values[i].kind != byDefault {
					assignments[i] = s.quote(col.name) + " = " + s.bind(q, col, values[i])
				}
			}
			q.add(strings.Join(assignments, ", "))
		}
		count, err := s.exec(q.add(" WHERE ", s.hasKey(q, "", c.table, keys[first:end])))
		if err != nil {
			return err
		}
		if count != end-first {
			return errNotAsShown("other rows")
		}
		first = end
	}
	return nil
}

// insertRows returns the keys that the rows got.
func (s *session) insertRows(c *change) (keys [][]value, err error) {
	for _, r := range c.rows {
		q, whole := s.query("INSERT INTO "+s.qualified(c.Name)), c.after(r)
		given := slices.DeleteFunc(slices.Clone(c.set), func(col *column) bool { return whole[col.index].kind == byDefault || col.generated })
		if len(given) == 0 && (s.is("postgres") || s.is("sqlite")) {
			q.add(" DEFAULT VALUES")
		} else {
			q.add(" (", joined(namesOf(given), ", ", s.quote), ")")
			if c.undoes != nil && s.is("postgres") {
				q.add(" OVERRIDING SYSTEM VALUE")
			}
			q.add(" VALUES (", joined(given, ", ", func(col *column) string { return s.bind(q, col, whole[col.index]) }), ")")
		}
		key, err := s.insertRow(q, c.table, pick(whole, c.key))
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	return keys, nil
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

// settlePatience outlasts a transaction whose client is gone.
const settlePatience = 2 * abandonedAfter

// settle finds out from the journal how a commit ended that gave an error. It never
// repeats the write. own is id for a write, and the undo's own id for an undo.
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
