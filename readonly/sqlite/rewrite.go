package sqlite

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/sqlc-dev/meyer/ast"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/internal/sqlconn"
)

// cteSuffix is added to the name of every CTE. If SQLite should scope a name
// differently from the policy, it then finds nothing, and not a real table.
const cteSuffix = "#cte"

func cteName(name string) string { return " " + quote(name+cteSuffix) + " " }

// An edit replaces a span of the statement's text.
type edit struct {
	span ast.Span
	text string
}

func (s *statement) Text(req *engine.Request) (string, error) { return s.rewrite(req, nil) }

// rewrite returns the text with its tables as the policy shows them.
func (s *statement) rewrite(req *engine.Request, rowCap []edit) (string, error) {
	if s.rebindsBoolean() {
		return "", sqlconn.Errorf(readonly.CodePolicy, "A column cannot be named TRUE or FALSE in this query. Use another name.")
	}
	edits := slices.Clone(s.edits)
	saltNumber := s.db.masks.saltNumber(req.Salt)
	for _, use := range s.tables {
		var text string
		switch t := use.table; {
		case t.CTE != nil:
			text = cteName(t.CTE.Name)
		case t.Binding != nil:
			text = tableSQL(t.Binding, saltNumber)
		default:
			return "", sqlconn.Errorf(readonly.CodePolicy, "The table %.60q could not be checked. Write the query another way.", t.Name)
		}
		if !use.aliased {
			text += "AS " + quote(use.table.Name) + " "
		}
		edits = append(edits, edit{use.span, text})
	}
	edits = append(edits, rowCap...)
	slices.SortStableFunc(edits, func(a, b edit) int {
		return cmp.Or(a.span.Start-b.span.Start, a.span.Stop-b.span.Stop)
	})
	var out strings.Builder
	out.Grow(len(s.sql) + 256)
	at := s.span.Start
	for _, e := range edits {
		out.WriteString(s.sql[at:e.span.Start])
		out.WriteString(e.text)
		at = e.span.Stop
	}
	out.WriteString(s.sql[at:s.span.Stop])
	return out.String(), nil
}

// rowCap lets SQLite sort just the rows that are wanted. Where a LIMIT is
// computed it stays, and reading simply stops at the cap.
func (s *statement) rowCap(limit int) []edit {
	switch {
	case s.last == nil:
	case s.last.Limit == nil:
		return []edit{{ast.Span{Start: s.span.Stop, Stop: s.span.Stop}, " LIMIT " + strconv.Itoa(limit)}}
	case s.query.HasLimit && s.query.Limit > int64(limit):
		count := s.last.Limit.Count
		return []edit{{ast.Span{Start: count.Pos(), Stop: count.End()}, strconv.Itoa(limit)}}
	}
	return nil
}

// rebindsBoolean reports whether a name in the query could take over TRUE or FALSE
// in a row filter. To SQLite those are constants only if no column has that name.
func (s *statement) rebindsBoolean() bool {
	filtered, named := false, s.booleanAlias
	for _, use := range s.tables {
		if b := use.table.Binding; b != nil {
			filtered = filtered || b.Filter != "" || b.Expansion != ""
			named = named || slices.ContainsFunc(b.Columns, func(c engine.BoundColumn) bool { return isBoolean(c.Name) })
		}
	}
	return filtered && named
}

func isBoolean(name string) bool {
	return strings.EqualFold(name, "true") || strings.EqualFold(name, "false")
}

func tableSQL(b *engine.Binding, saltNumber int) string {
	table := mainSchema + "." + quote(b.Relation.Table)
	if b.Protected {
		table = b.DerivedTable(engine.Spelling{
			Dialect: dialect, Table: table, Hints: indexHint(b), Fence: "LIMIT -1 OFFSET 0",
			Mask: func(c engine.BoundColumn) string { return maskSQL(quote(c.Name), c.Mask, saltNumber) },
		})
	}
	return " " + table + " "
}

// indexHint keeps SQLite off the indexes that hold a protected column. It can only
// be told to use one index or none, so this picks the one that serves the table's
// conditions best.
func indexHint(b *engine.Binding) string {
	if len(b.AvoidIndexes) == 0 {
		return ""
	}
	r := b.Relation
	storageOrder := "NOT INDEXED"
	if r.ClusteredIndex != "" { // NOT INDEXED has no effect on a WITHOUT ROWID table
		storageOrder = "INDEXED BY " + quote(r.ClusteredIndex)
	}
	var equal, ranged []string
	for _, c := range b.Conditions {
		switch {
		case slices.Contains(b.FilterColumns, c.Column.Name):
		case c.Op == engine.Equals || c.Op == engine.In:
			equal = append(equal, c.Column.Name)
		default:
			ranged = append(ranged, c.Column.Name)
		}
	}
	for _, columns := range [][]string{equal, b.FilterColumns, ranged} {
		if len(r.OrderedBy) > 0 && slices.Contains(columns, r.OrderedBy[0]) {
			return storageOrder
		}
		if index := bestIndex(b, columns, equal); index != "" {
			return "INDEXED BY " + quote(index)
		}
	}
	return storageOrder
}

// bestIndex returns a permitted index that starts with one of leading, or with a
// column of the filter and then one of leading. It prefers one with many of equal.
func bestIndex(b *engine.Binding, leading, equal []string) (name string) {
	best := -1
	for _, index := range b.Relation.Indexes {
		if index.Leading == "" || slices.Contains(b.AvoidIndexes, index.Name) {
			continue
		}
		second := slices.Contains(b.FilterColumns, index.Leading) && len(index.Columns) > 1 && slices.Contains(leading, index.Columns[1])
		if !second && !slices.Contains(leading, index.Leading) {
			continue
		}
		served := 0
		for served < len(index.Columns) && (slices.Contains(equal, index.Columns[served]) || slices.Contains(b.FilterColumns, index.Columns[served])) {
			served++
		}
		if served > best {
			name, best = index.Name, served
		}
	}
	return name
}
