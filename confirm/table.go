package confirm

// This file lays a table out as lines of plain text.

import (
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/mcpguard/mcpguard/internal/text"
)

type table struct {
	columns []string
	rows    [][]Cell
}

// rectangular pads the table, so that no cell is lost for want of a column.
func (t table) rectangular() table {
	width := len(t.columns)
	for _, row := range t.rows {
		width = max(width, len(row))
	}
	rows := make([][]Cell, len(t.rows))
	for i, row := range t.rows {
		rows[i] = slices.Concat(row, make([]Cell, width-len(row)))
	}
	return table{slices.Concat(t.columns, make([]string, width-len(t.columns))), rows}
}

// A view is the part of a table that is shown: its first rows and columns, and at most
// width characters of each value.
type view struct{ rows, columns, width int }

const (
	// maxNamedRows is how many rows each name their columns, which reads better than a heading.
	maxNamedRows = 10
	leastWidth   = 40
	// leastColumns is the key and one more. If even those do not fit, rows go and usualColumns stay.
	leastColumns, usualColumns = 2, 4
	cellSeparator              = " | "
)

func (t table) namesCells() bool { return len(t.rows) <= maxNamedRows }

// fit shortens long values first, then leaves out columns, and last rows.
func (t table) fit(room int) view {
	v := view{len(t.rows), len(t.columns), noLimit}
	if room == noLimit {
		return v
	}
	for v.width = room; v.width > leastWidth && t.rowsIn(room, v) < len(t.rows); {
		v.width = max(leastWidth, v.width*3/4)
	}
	v.columns = sort.Search(len(t.columns), func(n int) bool { return t.rowsIn(room, view{v.rows, n + 1, v.width}) < v.rows })
	if v.columns < leastColumns {
		v.columns = min(len(t.columns), usualColumns)
	}
	v.rows = t.rowsIn(room, v)
	return v
}

// rowsIn returns how many rows fit, when columns and values are cut as in v.
func (t table) rowsIn(room int, v view) int {
	for n := range t.rows {
		if n == 0 && !t.namesCells() {
			room -= length(t.heading(v) + gutter)
		}
		room -= length(t.row(n, v, new(omissions)) + gutter)
		if room < 0 {
			return n
		}
	}
	return len(t.rows)
}

func (t table) lines(v view, left *omissions) (lines []string) {
	if !t.namesCells() && v.rows > 0 {
		lines = append(lines, t.heading(v))
	}
	for n := range v.rows {
		lines = append(lines, t.row(n, v, left))
	}
	var more []string
	if n := len(t.rows) - v.rows; n > 0 {
		left.rows, more = left.rows+n, append(more, text.Count(n, "more row"))
	}
	if n := len(t.columns) - v.columns; n > 0 && v.rows > 0 {
		left.columns, more = left.columns+n, append(more, text.Count(n, "more column"))
	}
	if more != nil {
		lines = append(lines, "…and "+text.Listed(more))
	}
	return lines
}

func (t table) heading(v view) string {
	names := make([]string, v.columns)
	for i := range names {
		names[i] = inCell(t.columns[i])
	}
	return strings.Join(names, cellSeparator)
}

func (t table) row(n int, v view, left *omissions) string {
	cells := make([]string, v.columns)
	for i, cell := range t.rows[n][:v.columns] {
		if cell.Changes && max(length(cell.Value), length(cell.New)) > v.width {
			cell = left.aroundChange(cell)
		}
		cells[i] = inCell(left.clipCell(cell.Value, v.width))
		if cell.Changes {
			cells[i] = fmt.Sprint(cells[i], " ", text.Arrow, " ", inCell(left.clipCell(cell.New, v.width)))
		}
		if t.namesCells() {
			cells[i] = inCell(t.columns[i]) + " = " + cells[i]
		}
	}
	return strings.Join(cells, cellSeparator)
}

// aroundChange leaves out the start and the end that two long values share, or a small
// edit would be lost with their middle.
func (o *omissions) aroundChange(cell Cell) Cell {
	const context = 40
	start, end := text.Common(cell.Value, cell.New)
	shorten := func(s string) string {
		before, changed, after := []rune(s[:start]), s[start:len(s)-end], []rune(s[len(s)-end:])
		if cut := len(before) - context; cut > 0 {
			o.characters, before = o.characters+cut, append([]rune("…"), before[cut:]...)
		}
		if cut := len(after) - context; cut > 0 {
			o.characters, after = o.characters+cut, append(after[:context], '…')
		}
		return string(before) + changed + string(after)
	}
	return Cell{Value: shorten(cell.Value), Changes: true, New: shorten(cell.New)}
}

// clipCell spares a value that the mark of a cut would only make longer.
func (o *omissions) clipCell(s string, width int) string {
	if length(s)-markLength/2 <= width {
		return s
	}
	return o.clip(s, width)
}

// inCell keeps a value from passing for two cells.
func inCell(s string) string { return oneLine(strings.ReplaceAll(s, "|", `\|`)) }
