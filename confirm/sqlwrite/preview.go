package sqlwrite

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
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
	parts := []string{string(c.op), c.String(), c.layout()}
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
	*author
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

func (a *author) preview(ctx context.Context, req request) (*draft, error) {
	a.facts.Statement = a.view.WithoutData(req.sql)
	defer a.note(ctx)
	s, err := parseStatement(req.sql, a.db.engine)
	if err != nil {
		return nil, err
	}
	for range attempts {
		d := &draft{author: a, request: req, statement: s, change: change{op: s.op}}
		d.target, err = a.permit(s.schema, s.name, s.op)
		if err != nil {
			return nil, err
		}
		a.facts.Tables = append(a.facts.Tables, d.String())
		err = d.workOut(ctx)
		if !errors.Is(err, errRowsChanged) {
			return d, err
		}
		req.earlier = cmp.Or(req.earlier, &memo{}) // its lookups are paid for
	}
	return nil, refuse(readonly.Code(CodeRowsChanged), "The reading and the writing account do not see the same rows: either those keep changing, "+
		"or the reader is on a replica, or row security differs between the two. Try again, or ask the server's operator.")
}

// workOut holds none of the few writing connections while the Reader works, or one
// caller's slow queries would keep all others from writing.
func (d *draft) workOut(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, sessionTimeout)
	defer cancel()
	look := func(f func(*session) error) error { return d.db.within(ctx, looking, d.settings, f) }
	if err := look(func(s *session) error { return d.inspect(s, d.change.op) }); err != nil {
		return err
	}
	if err := d.assign(); err != nil {
		return err
	}
	find := d.findRows
	if d.change.op == Insert {
		find = d.computeRows
	}
	if err := find(ctx); err != nil || len(d.change.rows) == 0 {
		return err
	}
	if err := look(func(s *session) error {
		if d.change.op != Insert {
			if err := d.addRawRows(s); err != nil {
				return err
			}
		}
		return d.convertValues(s)
	}); err != nil {
		return err
	}
	d.keepEarlierValues()
	if err := d.spendOnMasked(ctx); err != nil {
		return err
	}
	if err := d.checkParents(ctx); err != nil {
		return err
	}
	return look(func(s *session) error {
		if _, err := d.checkChildren(s, &d.change); err != nil {
			return err
		}
		return d.checkJournal(s)
	})
}

// assign pairs columns with expressions: the statement's, and then those of the rules.
func (d *draft) assign() error {
	op, rules := d.change.op, d.target.rules
	if op == Delete {
		return nil
	}
	names := d.assigned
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
			return askOperator(readonly.CodePolicy, "The rules for %s no longer fit it.", d.Table)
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
			cells[i], err = d.cellFor(d.set[i], x, x.parameter != "" && d.arguments != nil && !isArgument)
			if err != nil {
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
