package postgres

import (
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/engine"
)

// A scan of an index that holds a protected column returns rows in that column's
// order. PostgreSQL has no hint against one index, and its settings cover every
// table of a statement, so they are the last resort.
//
// The planner scans an index for two reasons. It may hold all that the statement
// reads, which noIndexOnlyScansSQL rules out at little cost. Or a condition or an
// order may name one of its columns, and of those only the clear ones are in sight.
const (
	noIndexOnlyScansSQL = `SET LOCAL enable_indexonlyscan = off`
	// Bitmap scans remain, which use every index but return rows in the table's order.
	noIndexScansSQL = `SET LOCAL enable_indexscan = off`
)

// A scanPlan keeps the rows of one statement out of the order of a protected column.
type scanPlan struct {
	setting string
	opaque  map[*engine.Table][]string // the clear columns to hide from the planner
	order   map[*engine.Table]string   // an ORDER BY to put inside a fence
}

func (s *statement) planScans(d *details) *scanPlan {
	p := &scanPlan{}
	for _, t := range s.tables {
		if t.Binding == nil || len(t.Binding.RevealingIndexes) == 0 {
			continue
		}
		if p.setting == "" {
			*p = scanPlan{noIndexOnlyScansSQL, map[*engine.Table][]string{}, map[*engine.Table]string{}}
		}
		if !p.avoidIndexes(s, t, d) {
			return &scanPlan{setting: noIndexScansSQL}
		}
	}
	return p
}

// avoidIndexes reports whether it found a way that touches this table alone.
func (p *scanPlan) avoidIndexes(s *statement, t tableUse, d *details) bool {
	b := t.Binding
	var indexed []string
	for _, index := range b.RevealingIndexes {
		if len(index.Columns) > 1 {
			indexed = append(indexed, index.Columns...)
		}
	}
	isIndexed := func(column string) bool { return slices.Contains(indexed, column) }
	isClear := func(column string) bool {
		return slices.ContainsFunc(b.Columns, func(c engine.BoundColumn) bool { return c.Name == column && c.Mask == engine.Clear })
	}
	key := b.Relation.PrimaryKey
	switch {
	case len(indexed) == 0:
		return true
	case b.Relation.View && !b.Relation.Stored, !b.Protected:
		return false // the view's own conditions see the raw columns
	case b.Fenced:
		// Inside the fence nothing of the query's can fail, so only the final order tells.
		p.order[t.Table] = "ORDER BY " + quoteAll(key) + " "
		return len(key) > 0 && all(key, isClear) && !d.hasHeirs[b.Relation.Name]
	case d.rowSecurity[b.Relation.Name],
		slices.ContainsFunc(b.Conditions, func(c engine.Condition) bool { return isIndexed(c.Column.Name) }):
		return false
	case len(key) > 0 && all(key, isIndexed), len(s.tables) == 1 && s.compares(isIndexed):
		return false // a bitmap scan serves better than no index
	}
	p.opaque[t.Table] = indexed
	return true
}

// compares reports whether one of the columns is an operand of a comparison.
func (s *statement) compares(column func(string) bool) bool {
	for _, n := range s.comparisons {
		operands := slices.Concat(n.GetAExpr().GetLexpr().GetColumnRef().GetFields(), n.GetAExpr().GetRexpr().GetColumnRef().GetFields())
		if slices.ContainsFunc(names(operands), column) {
			return true
		}
	}
	return false
}

// binding returns the table's binding, with its opaque columns marked.
func (p *scanPlan) binding(t tableUse) *engine.Binding {
	if len(p.opaque[t.Table]) == 0 {
		return t.Binding
	}
	b := *t.Binding
	b.Columns = slices.Clone(b.Columns)
	for i, c := range b.Columns {
		if c.Mask == engine.Clear && c.Lookup == nil && slices.Contains(p.opaque[t.Table], c.Name) {
			b.Columns[i].Mask = opaque
		}
	}
	return &b
}

func all(columns []string, test func(string) bool) bool {
	return !slices.ContainsFunc(columns, func(column string) bool { return !test(column) })
}

func quoteAll(columns []string) string {
	quoted := make([]string, len(columns))
	for i, column := range columns {
		quoted[i] = quote(column)
	}
	return strings.Join(quoted, ", ")
}
