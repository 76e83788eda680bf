package sqlite

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/sqlc-dev/meyer/ast"

	"github.com/mcpguard/mcpguard/internal/engine"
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

// rewrite returns the text to run.
func (s *statement) rewrite(req *engine.Request) (string, error) {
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
	if !req.Explain {
		edits = append(edits, s.rowCap(req.Limit)...)
	}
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

func tableSQL(b *engine.Binding, saltNumber int) string {
	table := " " + mainSchema + "." + quote(b.Relation.Table) + " "
	if !b.Protected {
		return table
	}
	var out strings.Builder
	out.WriteString("(SELECT ")
	for i, column := range b.Columns {
		if i > 0 {
			out.WriteString(", ")
		}
		name := quote(column.Name)
		if column.Mask != engine.Clear {
			out.WriteString(maskSQL(name, column.Mask, saltNumber) + " AS ")
		}
		out.WriteString(name)
	}
	out.WriteString(" FROM" + table)
	switch {
	case len(b.AvoidIndexes) == 0:
	case b.Relation.ClusteredIndex != "":
		// NOT INDEXED has no effect on a WITHOUT ROWID table.
		out.WriteString("INDEXED BY " + quote(b.Relation.ClusteredIndex))
	default:
		out.WriteString("NOT INDEXED")
	}
	out.WriteString(") ")
	return out.String()
}
