package postgres

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// A grouping is a SELECT with GROUP BY.
type grouping struct {
	query     *engine.Query
	terms     []*engine.Expr // those that are a column or a position
	lastToken int            // where the last of them ends
}

// dependents returns columns to add to GROUP BY. A query that groups on a table's
// primary key may use the table's other columns, but a derived table has no key.
// Grouping on those columns as well gives the same groups.
func (g *grouping) dependents() []string {
	var columns []string
	var grouped, used columnSet
	for _, src := range protectedSources(nil, g.query.From...) {
		if grouped == nil {
			grouped, used = g.groupedColumns(), columnSet{}
			used.addOutput(g.query)
		}
		binding, table := src.Table.Binding, cmp.Or(src.Alias, src.Table.Name)
		key := binding.Relation.PrimaryKey
		keyColumns := 0
		for _, c := range binding.Columns {
			if slices.Contains(key, c.Name) && grouped.has(table, c.Name) && (c.Mask == engine.Clear || c.Mask == engine.Hash) {
				keyColumns++
			}
		}
		if keyColumns == 0 || keyColumns < len(key) {
			continue
		}
		for _, c := range binding.Columns {
			needed := (used.has(table, c.Name) || used.has(table, "") || used.has("", table)) && !slices.Contains(key, c.Name)
			if needed && (c.Mask != engine.Clear || !ungroupable[strings.TrimSuffix(c.Type, "[]")]) {
				columns = append(columns, quote(table)+"."+quote(c.Name))
			}
		}
	}
	return columns
}

// protectedSources appends the protected tables whose columns keep their names.
func protectedSources(found []*engine.Source, sources ...*engine.Source) []*engine.Source {
	for _, src := range sources {
		switch {
		case src.Join != nil && src.Alias == "":
			found = protectedSources(found, src.Join.Left, src.Join.Right)
		case src.Table != nil && src.Table.Binding != nil && src.Table.Binding.Protected && len(src.Columns) == 0:
			found = append(found, src)
		}
	}
	return found
}

func (g *grouping) groupedColumns() columnSet {
	items, aliases := g.query.Items, map[string]*engine.Expr{}
	firstStar := len(items)
	for i, item := range slices.Backward(items) {
		aliases[item.Alias] = item.Expr
		if item.Expr != nil && item.Expr.Kind == engine.Star {
			firstStar = i
		}
	}
	set := columnSet{}
	add := func(e *engine.Expr) {
		if e != nil && e.Kind == engine.ColumnRef {
			set.add(e)
		}
	}
	for _, term := range g.terms {
		add(term)
		if term.Kind == engine.Position && term.Position <= firstStar {
			add(items[term.Position-1].Expr)
		} else if term.Kind == engine.ColumnRef && term.Table == "" {
			add(aliases[term.Name])
		}
	}
	return set
}

// A columnSet holds pairs of a qualifier, which may be empty, and a column's
// name, which is empty for a star.
type columnSet map[[2]string]bool

func (s columnSet) has(table, column string) bool {
	return s[[2]string{table, column}] || s[[2]string{"", column}]
}

func (s columnSet) add(exprs ...*engine.Expr) {
	for _, e := range exprs {
		if e == nil {
			continue
		}
		if e.Kind == engine.ColumnRef || e.Kind == engine.Star {
			s[[2]string{e.Table, e.Name}] = true
		}
		s.add(e.Args...)
		s.addQueries(e.Query)
	}
}

// addQueries adds every column that subqueries name, since any may be an outer one.
func (s columnSet) addQueries(queries ...*engine.Query) {
	for _, q := range queries {
		if q == nil {
			continue
		}
		s.addOutput(q)
		s.add(q.Where)
		s.add(q.GroupBy...)
		s.addQueries(q.Arms...)
		s.addSources(q.From...)
		for _, cte := range q.With {
			s.addQueries(cte.Query)
		}
	}
}

func (s columnSet) addSources(sources ...*engine.Source) {
	for _, src := range sources {
		s.add(src.Args...)
		s.addQueries(src.Query)
		if src.Join != nil {
			s.add(src.Join.On)
			s.addSources(src.Join.Left, src.Join.Right)
		}
	}
}

// addOutput adds the columns that a query uses after it has grouped its rows.
func (s columnSet) addOutput(q *engine.Query) {
	for _, item := range q.Items {
		s.add(item.Expr)
	}
	s.add(q.Having)
	s.add(q.OrderBy...)
	s.add(q.Other...)
}
