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

// A request is a statement to preview.
type request struct {
	sql string
	// arguments is nil unless the statement is a declared tool's.
	arguments map[string]any
	// withDependents is that of the change.
	withDependents bool
	// asks says that a person is shown the preview.
	asks bool
	// earlier is what the last preview of the same call found, if there was one.
	earlier *memo
}

// A draft is a change while it is being worked out.
type draft struct {
	*author
	request
	// part is the statement's own, and the first of whole.
	*part
	whole *change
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
	if req.withDependents && s.op != Delete {
		return nil, refuse(readonly.CodeSyntax, "with_dependents is for a DELETE.")
	}
	for range attempts {
		a.release()
		d := &draft{author: a, request: req, statement: s, part: &part{op: s.op}}
		d.whole = &change{parts: []*part{d.part}, withDependents: req.withDependents}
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
	catalog := newKnown()
	look := func(f func(*session) error) error {
		return d.db.within(ctx, looking, d.settings, func(s *session) error {
			s.known = catalog
			return f(s)
		})
	}
	if err := look(func(s *session) error { return d.inspectOwn(s, d.part.op) }); err != nil {
		return err
	}
	if err := d.assign(); err != nil {
		return err
	}
	find := d.findRows
	if d.part.op == Insert {
		find = d.computeRows
	}
	if err := find(ctx); err != nil || len(d.rows) == 0 {
		return err
	}
	if err := look(func(s *session) error {
		if d.part.op != Insert {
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
	var walked *walk
	err := look(func(s *session) (err error) {
		walked, err = d.addDependents(s, d.whole)
		if err != nil {
			return err
		}
		return d.checkUndoable(s)
	})
	if walked == nil || err != nil && !isRefusal(err) {
		return err
	}
	// Not even a refusal may tell of rows that row security hides.
	seen, readErr := d.readerSeesAll(ctx, walked)
	if readErr != nil {
		return readErr
	} else if !seen {
		return errOthersDepend(d.part)
	}
	for _, p := range d.whole.parts {
		d.facts.Tables = append(d.facts.Tables, p.String())
	}
	return err
}

// checkUndoable refuses a write that could not be undone, unless its tables allow that
// and a person can be told.
func (d *draft) checkUndoable(s *session) error {
	if err := d.checkHoldable(s, d.part); err != nil {
		return err
	}
	if err := d.checkJournal(s); err != nil {
		return err
	}
	losses, err := d.foresee(s, d.whole)
	if err != nil {
		return err
	}
	why := describe(losses)
	if why == "" && d.earlier != nil && d.earlier.Selection == d.selection() {
		why = d.earlier.Failed
	}
	if why != "" && (!d.asks || !d.whole.mayBeIrreversible()) {
		return errIrreversible(d.whole, why)
	}
	d.whole.irreversible = why
	if d.asks {
		d.whole.reused, err = s.reusedKeys(d.whole)
	}
	return err
}

// assign pairs columns with expressions: the statement's, and then those of the rules.
func (d *draft) assign() error {
	op, rules := d.part.op, d.target.rules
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
	for _, expressions := range d.expressions {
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
