package sqlwrite

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// This file turns a change into statements, in an order that its foreign keys allow.

// A batch is one statement.
type batch struct {
	*part
	// op is Update also for the rows of a circle, which the part deletes or inserts.
	op   Operation
	rows []*row
	// assigned has the value of an UPDATE for each column of the table.
	assigned []value
}

// valuesPerInsert keeps a statement short: SQLite's driver binds them in quadratic time.
const valuesPerInsert = 500

// merged joins neighbours that one statement can write.
func merged(single []batch) (batches []batch) {
	for _, b := range single {
		if len(batches) > 0 && batches[len(batches)-1].takes(b) {
			last := &batches[len(batches)-1]
			last.rows = append(last.rows, b.rows...)
		} else {
			batches = append(batches, b)
		}
	}
	return batches
}

func (b batch) takes(next batch) bool {
	limit := keysPerStatement
	if b.op == Insert {
		limit = min(limit, valuesPerInsert/len(b.set))
	}
	// Rows with the same key can only be deleted together.
	hasRoom := len(b.rows) < limit || b.op == Delete && slices.Equal(b.rows[len(b.rows)-1].primary, next.rows[0].primary)
	return b.part == next.part && b.op == next.op && hasRoom &&
		b.rows[0].wave == next.rows[0].wave && slices.Equal(b.assigned, next.assigned)
}

// singly returns a batch for every row of the parts with op that the engine does not
// write by itself. An undo goes through them backwards, so that unique values fit.
func (c *change) singly(op Operation) (batches []batch) {
	for _, p := range c.parts {
		for _, r := range p.rows {
			if p.op == op && !r.byEngine {
				batches = append(batches, batch{part: p, op: op, rows: []*row{r}})
			}
		}
	}
	if c.undoes != nil {
		slices.Reverse(batches)
	}
	return batches
}

// deletes opens the circles, and then takes children before their parents.
func (c *change) deletes() []batch {
	var detaching []batch
	deleting := c.singly(Delete)
	for _, b := range deleting {
		if r := b.rows[0]; len(r.detached) > 0 {
			detaching = append(detaching, b.update(r, r.detached, make([]value, len(r.detached))))
		}
	}
	slices.SortStableFunc(deleting, func(x, y batch) int { return cmp.Compare(x.rows[0].wave, y.rows[0].wave) })
	return append(detaching, deleting...)
}

// inserts takes parents before their children, and leaves the circles open.
func (c *change) inserts() []batch {
	batches := c.singly(Insert)
	slices.SortStableFunc(batches, func(x, y batch) int { return cmp.Compare(y.rows[0].wave, x.rows[0].wave) })
	return batches
}

func (c *change) updates() []batch {
	batches := c.singly(Update)
	for i, b := range batches {
		batches[i] = b.update(b.rows[0], b.set, b.rows[0].values)
	}
	return batches
}

// reattachments closes the circles that inserts has left open.
func (c *change) reattachments() []batch {
	detached := map[*row][]*column{}
	for _, b := range c.singly(Insert) {
		detached[b.rows[0]] = b.rows[0].detached
	}
	return c.amendments(detached)
}

// amendments gives some columns of restored rows their values from the journal.
func (c *change) amendments(amended map[*row][]*column) (batches []batch) {
	for _, b := range c.singly(Insert) {
		r := b.rows[0]
		columns := slices.Clone(amended[r])
		if len(columns) == 0 {
			continue
		}
		columns = append(columns, slices.DeleteFunc(slices.Clone(b.set), func(c *column) bool { return !c.onUpdate })...)
		batches = append(batches, b.update(r, columns, pick(b.expected(r), columns)))
	}
	return batches
}

func (p *part) update(r *row, columns []*column, values []value) batch {
	assigned := slices.Repeat([]value{{kind: unchanged}}, len(p.columns))
	for i, c := range columns {
		assigned[c.index] = values[i]
	}
	return batch{part: p, op: Update, rows: []*row{r}, assigned: assigned}
}

// statement adds the text and values of a batch to q.
func (db *database) statement(q *query, b batch) *query {
	switch b.op {
	case Insert:
		return db.reinsert(q, b)
	case Update:
		var assignments []string
		for i, v := range b.assigned {
			if c := b.columns[i]; v.kind == byDefault {
				assignments = append(assignments, db.quote(c.name)+" = DEFAULT")
			} else if v.kind != unchanged {
				assignments = append(assignments, db.quote(c.name)+" = "+db.bind(q, c, v))
			}
		}
		q.add("UPDATE ", db.qualified(b.Name), " SET ", strings.Join(assignments, ", "))
	case Delete:
		q.add("DELETE FROM ", db.qualified(b.Name))
	}
	return q.add(" WHERE ", db.hasKey(q, "", b.table, distinct(keysOf(b.rows))))
}

// reinsert is the INSERT of an undo, whose rows all have a value for each column that is set.
func (db *database) reinsert(q *query, b batch) *query {
	columns := slices.DeleteFunc(slices.Clone(b.set), func(c *column) bool { return c.generated })
	q.add("INSERT INTO ", db.qualified(b.Name), " (", joined(namesOf(columns), ", ", db.quote), ")")
	if db.is("postgres") {
		q.add(" OVERRIDING SYSTEM VALUE")
	}
	return q.add(" VALUES (", joined(b.rows, "), (", func(r *row) string {
		whole := b.expected(r)
		for _, c := range r.detached {
			whole[c.index] = value{}
		}
		return joined(columns, ", ", func(c *column) string { return db.bind(q, c, whole[c.index]) })
	}), ")")
}

// errSkipped is a statement that did not write its rows, though it did not fail.
var errSkipped = errors.New("the database skipped a row")

func (s *session) send(c *change, b batch) error {
	count, err := s.exec(s.statement(s.query(""), b))
	asPlanned := count == len(b.rows)
	switch {
	case b.op == Insert:
		// A trigger may skip a row, which is named when the rows are read.
		asPlanned = true
	case b.op == Delete && (c.deferred || c.hasTriggers()):
		// A cascade in a circle, or a trigger, may have taken some already.
		asPlanned = count <= len(b.rows)
	}
	if err == nil && !asPlanned {
		return errSkipped
	}
	return err
}

// isBlocked reports whether a DELETE has failed for rows that depend on its own.
func (db *database) isBlocked(err error) bool {
	return errors.Is(err, errUnseenRows) || db.faults.WriteFault(err).Kind == engine.ForeignKeyFault
}
