package sqlwrite

// This file picks what a person is shown of each row: its key, what changes, and a few
// columns to know it by.

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/internal/text"
)

// A grid holds the visible columns of a part as the caller may see them. Everything is
// chosen from it, so that no choice depends on a masked value.
type grid struct {
	*part
	visible []gridColumn
}

type gridColumn struct {
	*column
	cells []confirm.Cell // one for each row
}

const byDatabase = "(set by the database)"

func (c *change) gridOf(p *part) grid {
	g := grid{part: p}
	for _, col := range p.visibleColumns() {
		mask, set := p.maskOn(col), slices.Index(p.set, col)
		cells := make([]confirm.Cell, len(p.rows))
		for i, r := range p.rows {
			cells[i] = cellOf(col, r, mask, c.newValue(p, r, col, mask, set))
		}
		g.visible = append(g.visible, gridColumn{col, cells})
	}
	return g
}

func cellOf(col *column, r *row, mask engine.Mask, newValue string) confirm.Cell {
	cell := confirm.Cell{Changes: newValue != "", New: newValue}
	if shown, ok := r.masked[col.name]; ok {
		cell.Value = literal(&column{}, shown, false)
	} else if r.before != nil {
		cell.Value = masked(col, r.before[col.index], mask, false)
	} else {
		return confirm.Cell{Value: newValue}
	}
	return cell
}

// newValue returns "" if the column keeps its value. set is its place in p.set, or -1.
func (c *change) newValue(p *part, r *row, col *column, mask engine.Mask, set int) string {
	isIncidental := slices.Contains(p.incidental, col)
	// Whether a trigger changed a masked value is part of that value.
	isSet := set >= 0 && r.values[set].kind != unchanged && (mask == engine.Clear || !isIncidental)
	switch {
	case isSet && mask == engine.Clear && r.before != nil && r.before[col.index] == r.values[set] && !isIncidental:
		return ""
	case isSet && isIncidental && col.marksChanges() && p.staysTheTriggers(Update, col):
		return byDatabase
	case isSet:
		return masked(col, r.values[set], mask, c.undoes == nil)
	case p.op == Insert, p.op == Update && (col.generated || col.onUpdate && !r.byEngine):
		return byDatabase
	}
	return ""
}

// changes sums up an UPDATE, as in "status → 'cancelled' in 40 rows".
func (g grid) changes(nameTable bool) (lines []string) {
	const maxValues, maxLength = 3, 80
	for _, col := range g.visible {
		var values []string
		rows, total := map[string]int{}, 0
		for _, cell := range col.cells {
			if !cell.Changes {
				continue
			}
			if rows[cell.New] == 0 {
				values = append(values, cell.New)
			}
			rows[cell.New]++
			total++
		}
		name := showName(col.column)
		if nameTable {
			name = g.Table + "." + name
		}
		add := func(value string, count int) {
			lines = append(lines, fmt.Sprint(name, " ", text.Arrow, " ", value, " in ", text.Count(count, "row")))
		}
		if len(values) > maxValues {
			add(fmt.Sprint(len(values), " different values"), total)
			continue
		}
		for _, value := range values {
			shown := value
			if utf8.RuneCountInString(value) > maxLength {
				shown = "a long value" // the rows have it
			}
			add(shown, rows[value])
		}
	}
	if lines == nil && g.op == Update {
		return []string{"none that is shown, in " + g.Table}
	}
	return lines
}

func (g grid) detail() confirm.Detail {
	shown := g.chosen()
	names, rows := make([]string, len(shown)), make([][]confirm.Cell, len(g.rows))
	for i, col := range shown {
		names[i] = showName(col.column)
		for j, cell := range col.cells {
			rows[j] = append(rows[j], cell)
		}
	}
	label := "rows of " + g.Table
	if len(shown) < len(g.visible) {
		label += fmt.Sprintf(" (%d of %d columns)", len(shown), len(g.visible))
	}
	return confirm.Table(label, names, rows)
}

// chosen returns the columns to show, the most telling first.
func (g grid) chosen() []gridColumn {
	var key, written, others []gridColumn
	for _, col := range g.visible {
		isLeftToDatabase := g.op == Insert && !slices.Contains(g.set, col.column)
		switch {
		case isLeftToDatabase:
		case slices.Contains(g.key, col.column):
			key = append(key, col)
		case g.op == Insert, slices.ContainsFunc(col.cells, func(c confirm.Cell) bool { return c.Changes }):
			written = append(written, col)
		default:
			others = append(others, col)
		}
	}
	if len(key)+len(written)+len(others) == 0 {
		return g.visible // the database sets them all
	}
	few := 3
	if g.op == Delete {
		few = 5 // nothing else says what is lost
	}
	return slices.Concat(key, written, identifying(others, few))
}

// naming matches the columns by which people know a row.
var naming = regexp.MustCompile(`(?i)name|title|e_?mail|subject|label|slug|sku|login|(^|_)(code|number|no|ref|reference)$`)

// identifying returns the few that best tell the rows apart.
func identifying(columns []gridColumn, few int) []gridColumn {
	if len(columns) <= few {
		return columns
	}
	scores := map[*column]float64{}
	for _, col := range columns {
		scores[col.column] = col.score()
	}
	slices.SortStableFunc(columns, func(a, b gridColumn) int { return cmp.Compare(scores[b.column], scores[a.column]) })
	return columns[:few]
}

// score is higher for short values that differ from row to row, and for a name.
func (col gridColumn) score() float64 {
	const longValue = 60
	distinct, size := map[string]bool{}, 0
	for _, cell := range col.cells {
		size += len(cell.Value)
		if cell.Value != "NULL" && cell.Value != quoted("") && cell.Value != quoted(engine.Redacted) {
			distinct[cell.Value] = true
		}
	}
	score := float64(len(distinct)) / float64(len(col.cells))
	switch {
	case len(distinct) == 0, size > longValue*len(col.cells):
		return score - 2
	case naming.MatchString(col.name):
		return score + 1
	}
	return score
}
