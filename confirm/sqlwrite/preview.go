package sqlwrite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/engine"
	"github.com/mcpguard/mcpguard/internal/policyview"
	"github.com/mcpguard/mcpguard/readonly"
)

// This file turns a statement into the change that it would make. It writes nothing.

// A change is exactly what one transaction is to do.
type change struct {
	op Operation
	*target
	// set holds the columns that get values.
	set  []*column
	rows []row
	// inOrder says that the rows must be written one by one.
	inOrder bool
	// undoes is the write that this change takes back, if it is an undo.
	undoes *entry
}

type row struct {
	// before is the whole raw row, and nil for one that is to be inserted.
	before []value
	// values has one for each column that is set.
	values []value
	// masked has what the read policy shows of the masked columns.
	masked map[string]value
}

func (c *change) keys() [][]value {
	keys := make([][]value, len(c.rows))
	for i, r := range c.rows {
		keys[i] = pick(r.before, c.key)
	}
	return keys
}

// selection identifies the rows as they are now, without the new values.
func (c *change) selection() string {
	parts := []string{string(c.op), c.Name.String(), c.layout()}
	for _, r := range c.rows {
		parts = append(parts, rowDigest(r.before))
	}
	return digest(parts...)
}

// A request is a statement to preview.
type request struct {
	sql string
	// arguments is nil unless the statement is a declared tool's.
	arguments map[string]any
	// earlier is what the last preview of the same call found, if there was one.
	earlier *memo
}

// A draft is a change while it is being worked out.
type draft struct {
	*actor
	request
	change
	*statement
	// cells has an expression for each column that is set, once for an UPDATE and
	// for each row of an INSERT.
	cells [][]cell
}

type cell struct {
	expression
	// claim is set if the expression is just one of the caller's claims.
	claim *value
}

func (c cell) selected() bool { return !c.isDefault && c.claim == nil }

// attempts bounds how often work is repeated because rows changed under it.
const attempts = 3

func (a *actor) preview(ctx context.Context, req request) (*draft, error) {
	a.facts.Statement = a.view.WithoutData(req.sql)
	defer a.note(ctx)
	s, err := parseStatement(req.sql, a.db.engine)
	if err != nil {
		return nil, err
	}
	for range attempts {
		d := &draft{actor: a, request: req, statement: s, change: change{op: s.op}}
		if d.target, err = a.permit(s.schema, s.table, s.op); err != nil {
			return nil, err
		}
		a.facts.Tables = append(a.facts.Tables, d.Name.String())
		if err = a.db.within(ctx, looking, a.settings, d.workOut); !errors.Is(err, errRowsChanged) {
			return d, err
		}
		req.earlier = cmp.Or(req.earlier, &memo{}) // its lookups are paid for
	}
	return nil, refuse(readonly.Code(CodeRowsChanged), "The reading and the writing account do not see the same rows: either those keep changing, "+
		"or the reader is on a replica, or row security differs between the two. Try again, or ask the server's operator.")
}

func (d *draft) workOut(s *session) error {
	if err := d.inspect(s, d.change.op); err != nil {
		return err
	}
	if err := d.assign(); err != nil {
		return err
	}
	find := d.findRows
	if d.change.op == Insert {
		find = d.computeRows
	}
	if err := find(s); err != nil || len(d.change.rows) == 0 {
		return err
	}
	if err := d.convertValues(s); err != nil {
		return err
	}
	d.keepEarlierValues()
	if err := d.spendOnMasked(s.ctx); err != nil {
		return err
	}
	if err := d.checkParents(s.ctx); err != nil {
		return err
	}
	if _, err := d.checkChildren(s, &d.change); err != nil {
		return err
	}
	return d.checkJournal(s)
}

// assign pairs columns with expressions: the statement's, and then those of the rules.
func (d *draft) assign() error {
	op, rules := d.change.op, d.target.rules
	if op == Delete {
		return nil
	}
	names := d.statement.columns
	if names == nil {
		names = namesOf(d.visibleColumns())
	}
	settable := slices.DeleteFunc(d.visibleColumns(), func(c *column) bool {
		return !containsFold(rules.Columns, c.name) || c.generated || op == Update && slices.Contains(d.key, c)
	})
	for _, name := range names {
		c := d.column(name)
		if !slices.Contains(settable, c) || d.db.is("postgres") && c.name != name {
			return refuse(readonly.CodePolicy, "An %s of %s may not set %.64q. It may set: %s.", strings.ToUpper(string(op)), d.Table, name, listOrNone(namesOf(settable)))
		}
		if slices.Contains(d.set, c) {
			return refuse(readonly.CodeSyntax, "The column %s is set twice.", c.name)
		}
		d.set = append(d.set, c)
	}
	var filled []cell
	for _, name := range slices.Sorted(maps.Keys(rules.Set)) {
		c := d.column(name)
		if op == Update && slices.Contains(d.key, c) {
			continue
		}
		x, err := parseExpression(rules.Set[name], d.db.engine)
		if c == nil || err != nil {
			return refuse(readonly.CodePolicy, "The rules for %s no longer fit it. Ask the server's operator.", d.Table)
		}
		filling, err := d.cellFor(c, x, x.parameter != "")
		if err != nil {
			return err
		}
		d.set, filled = append(d.set, c), append(filled, filling)
	}
	for _, expressions := range d.statement.rows {
		if len(expressions) != len(names) {
			return refuse(readonly.CodeSyntax, "A row has %d values for the %d columns %s.", len(expressions), len(names), listOrNone(names))
		}
		cells := make([]cell, len(names))
		for i, x := range expressions {
			_, isArgument := d.arguments[x.parameter]
			var err error
			if cells[i], err = d.cellFor(d.set[i], x, x.parameter != "" && d.arguments != nil && !isArgument); err != nil {
				return err
			}
		}
		d.cells = append(d.cells, append(cells, filled...))
	}
	return nil
}

func (d *draft) cellFor(c *column, x expression, isClaim bool) (cell, error) {
	if !isClaim {
		return cell{expression: x}, nil
	}
	claim, err := d.view.Claim(x.parameter, cmp.Or(catalogColumn(d.seen.Relation, c.name), &engine.Column{Type: c.declared}))
	v := value{textual, claim.Text}
	switch {
	case claim.Kind == engine.Integer && d.db.is("sqlite"):
		v.kind = integer
	case claim.Kind == engine.Boolean && !d.db.is("postgres"):
		v = value{integer, map[string]string{"true": "1", "false": "0"}[claim.Text]}
	}
	return cell{x, &v}, err
}

// selecting returns a SELECT of items from the rows that the statement names, in
// its own order and then by order.
func (s *statement) selecting(items, order []string) string {
	sql := "SELECT " + strings.Join(items, ", ")
	if s.op == Insert {
		return sql
	}
	if sql += " FROM " + s.source; s.where != "" {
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
func (d *draft) computeRows(s *session) error {
	if len(d.cells) > d.target.rules.MaxRows {
		return d.errTooManyRows(len(d.cells))
	}
	var items []string
	for _, cells := range d.cells {
		items = append(items, d.itemsFor(cells)...)
	}
	var read []any
	for some := range slices.Chunk(items, itemsPerQuery) {
		rows, err := d.selectRows(s.ctx, d.query(d.selecting(some, nil), 1, len(some)))
		if err != nil {
			return err
		}
		if rows.Truncated || len(rows.Values) != 1 || len(rows.Values[0]) != len(some) {
			return errNotOneValue()
		}
		read = append(read, rows.Values[0]...)
	}
	d.change.rows = make([]row, len(d.cells))
	for i, cells := range d.cells {
		d.change.rows[i].values, read = valuesFor(cells, read)
	}
	return nil
}

func errNotOneValue() error {
	return refuse(readonly.CodeSyntax, "Each expression must give one value for each row.")
}

// findRows selects the new values and then the visible columns.
func (d *draft) findRows(s *session) error {
	var cells []cell
	if d.change.op == Update {
		cells = d.cells[0]
	}
	items, visible := d.itemsFor(cells), d.visibleColumns()
	computed, prefix := len(items), d.db.quote(cmp.Or(d.alias, d.statement.table))+"."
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
	found, err := d.selectRows(s.ctx, d.query(d.selecting(items, order), d.target.rules.MaxRows, computed))
	if err != nil {
		return err
	}
	if found.Truncated {
		return d.explainTruncation(s.ctx, len(found.Values))
	}
	for _, read := range found.Values {
		if len(read) != len(items) {
			return errNotOneValue()
		}
		r := row{before: make([]value, len(d.target.columns)), masked: map[string]value{}}
		r.values, read = valuesFor(cells, read)
		for i, c := range visible {
			if d.maskOn(c) == engine.Clear {
				r.before[c.index] = d.db.decode(c, read[i])
			} else {
				r.masked[c.name] = valueOf(read[i])
			}
		}
		d.change.rows = append(d.change.rows, r)
	}
	return d.addRawRows(s)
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
	keys, distinct := d.keys(), map[string]bool{}
	for _, key := range keys {
		if slices.Contains(key, value{}) {
			return refuse(readonly.CodePolicy, "A row has NULL in its primary key, so it cannot be named.")
		}
		distinct[identity(key)] = true
	}
	if len(distinct) < len(keys) {
		return errNotOneValue()
	}
	raw, err := s.rawRows(d.target.table, keys)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(raw, func(row []value) bool { return row == nil }) {
		return errRowsChanged
	}
	clearColumns := slices.DeleteFunc(d.visibleColumns(), func(c *column) bool { return d.maskOn(c) != engine.Clear })
	if err := d.respell(s, clearColumns, raw); err != nil {
		return err
	}
	for i, r := range d.change.rows {
		if !slices.Equal(pick(r.before, clearColumns), pick(raw[i], clearColumns)) {
			return errRowsChanged
		}
		d.change.rows[i].before = raw[i]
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
		for i, r := range d.change.rows {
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
