package sqlwrite

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/internal/sql/policyview"
	"github.com/mcpguard/mcpguard/readonly"
)

// This file selects a statement's rows and new values, under the caller's policy.

// selecting returns a SELECT of items from the rows that the statement names, in
// its own order and then by order.
func (s *statement) selecting(items, order []string) string {
	sql := "SELECT " + strings.Join(items, ", ")
	if s.op == Insert {
		return sql
	}
	sql += " FROM " + s.source
	if s.where != "" {
		sql += " WHERE (" + s.where + ")"
	}
	if s.orderBy != "" {
		order = append([]string{s.orderBy}, order...)
	}
	if len(order) > 0 {
		sql += " ORDER BY " + strings.Join(order, ", ")
	}
	if s.limit != "" {
		sql += " LIMIT " + s.limit
	}
	return sql
}

func (d *draft) itemsFor(cells []cell) (items []string) {
	for i, c := range cells {
		if c.selected() {
			items = append(items, d.db.proposed(d.set[i], c.expression))
		}
	}
	return items
}

// valuesFor takes the values for itemsFor from the start of read.
func valuesFor(cells []cell, read []any) (values []value, rest []any) {
	values = make([]value, len(cells))
	for i, c := range cells {
		switch {
		case c.isDefault:
			values[i] = value{kind: byDefault}
		case c.claim != nil:
			values[i] = *c.claim
		default:
			values[i], read = valueOf(read[0]), read[1:]
		}
	}
	return values, read
}

func (d *draft) query(sql string, maxRows, clearItems int) policyview.Query {
	return policyview.Query{SQL: sql, Arguments: d.arguments, MaxRows: maxRows, ClearItems: clearItems, Repeat: d.earlier != nil}
}

func (t *target) errTooManyRows(count any) error {
	return refuse(readonly.CodeLimit, "This would write %v rows of %s, and the cap for one write is %d. Narrow it.", count, t.Table, t.rules.MaxRows)
}

// itemsPerQuery stays within every engine's width of a select list.
const itemsPerQuery = 500

// computeRows evaluates the rows of an INSERT side by side in one select list. In
// a UNION, the values of a column would be converted to one type.
func (d *draft) computeRows(ctx context.Context) error {
	if len(d.cells) > d.target.rules.MaxRows {
		return d.errTooManyRows(len(d.cells))
	}
	var items []string
	for _, cells := range d.cells {
		items = append(items, d.itemsFor(cells)...)
	}
	var read []any
	for some := range slices.Chunk(items, itemsPerQuery) {
		rows, err := d.selectRows(ctx, d.query(d.selecting(some, nil), 1, len(some)))
		if err != nil {
			return err
		}
		if rows.Truncated || len(rows.Values) != 1 || len(rows.Values[0]) != len(some) {
			return errNotOneValue()
		}
		read = append(read, rows.Values[0]...)
	}
	for _, cells := range d.cells {
		r := &row{}
		r.values, read = valuesFor(cells, read)
		d.rows = append(d.rows, r)
	}
	return nil
}

func errNotOneValue() error {
	return refuse(readonly.CodeSyntax, "Each expression must give one value for each row.")
}

// findRows selects the new values and then the visible columns.
func (d *draft) findRows(ctx context.Context) error {
	var cells []cell
	if d.part.op == Update {
		cells = d.cells[0]
	}
	items, visible := d.itemsFor(cells), d.visibleColumns()
	computed, prefix := len(items), d.db.quote(cmp.Or(d.alias, d.name))+"."
	for _, c := range visible {
		name := prefix + d.db.quote(c.name)
		if d.maskOn(c) == engine.Clear {
			name = d.db.exact(c, name)
		}
		items = append(items, name)
	}
	order := make([]string, len(d.key))
	for i, c := range d.key {
		order[i] = prefix + d.db.quote(c.name)
	}
	found, err := d.selectRows(ctx, d.query(d.selecting(items, order), d.target.rules.MaxRows, computed))
	if err != nil {
		return err
	}
	if found.Truncated {
		return d.explainTruncation(ctx, len(found.Values))
	}
	for _, read := range found.Values {
		if len(read) != len(items) {
			return errNotOneValue()
		}
		r := &row{before: make([]value, len(d.columns)), masked: map[string]value{}}
		r.values, read = valuesFor(cells, read)
		for i, c := range visible {
			if d.maskOn(c) == engine.Clear {
				r.before[c.index] = d.db.decode(c, read[i])
			} else {
				r.masked[c.name] = valueOf(read[i])
			}
		}
		d.rows = append(d.rows, r)
	}
	return nil
}

// explainTruncation counts the rows, of which the preview could hold only some.
func (d *draft) explainTruncation(ctx context.Context, held int) error {
	q := d.query("SELECT count(*) FROM ("+d.selecting([]string{"1"}, nil)+") AS counted", 1, 0)
	q.Repeat = true
	counted, err := d.selectRows(ctx, q)
	count := any(fmt.Sprint("more than ", held))
	if err == nil {
		count = counted.Values[0][0]
	}
	if n, ok := count.(int64); ok && n > int64(d.target.rules.MaxRows) || held == d.target.rules.MaxRows {
		return d.errTooManyRows(count)
	}
	return refuse(readonly.CodeLimit, "This would write %v rows, and the caps on a query's rows and bytes let the preview hold only %d. Narrow it.", count, held)
}

// addRawRows replaces what the caller sees of each row by all of it, once the two
// are known to be the same row at the same moment.
func (d *draft) addRawRows(s *session) error {
	if err := d.respell(s, d.key, nil); err != nil {
		return err
	}
	for _, r := range d.rows {
		r.primary = pick(r.before, d.key)
		if slices.Contains(r.primary, value{}) {
			return refuse(readonly.CodePolicy, "A row has NULL in its primary key, so it cannot be named.")
		}
	}
	keys := keysOf(d.rows)
	if len(distinct(keys)) < len(keys) {
		return errNotOneValue()
	}
	raw, err := d.holdRows(s, d.table, keys)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(raw, func(row []value) bool { return row == nil }) {
		return errRowsChanged
	}
	clearColumns := slices.DeleteFunc(d.visibleColumns(), d.protects)
	if err := d.respell(s, clearColumns, raw); err != nil {
		return err
	}
	for i, r := range d.rows {
		if !slices.Equal(pick(r.before, clearColumns), pick(raw[i], clearColumns)) {
			return errRowsChanged
		}
		r.before = raw[i]
	}
	return nil
}

// respell gives values that were read the spelling of the writing connection, unless
// raw has the same. Only PostgreSQL's can differ, by settings such as the time zone.
func (d *draft) respell(s *session, columns []*column, raw [][]value) error {
	if !s.is("postgres") {
		return nil
	}
	for _, c := range columns {
		var places []*value
		for i, r := range d.rows {
			if raw == nil || raw[i][c.index] != r.before[c.index] {
				places = append(places, &r.before[c.index])
			}
		}
		if err := s.convertInPlace(c, places); err != nil {
			return err
		}
	}
	return nil
}
