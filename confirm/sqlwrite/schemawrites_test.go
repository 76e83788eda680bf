package sqlwrite_test

import (
	"maps"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/confirm/sqlwrite"
)

// This file generates writes to a generated schema.

type genWrite struct {
	op             sqlwrite.Operation
	table          *genTable
	withDependents bool
	// inserted is for an INSERT, and set for an UPDATE.
	inserted []tuple
	set      tuple
	// An UPDATE or DELETE takes the rows that have one of the values in the column.
	column string
	values []string
}

func (w genWrite) matches(row tuple) bool { return slices.Contains(w.values, row[w.column]) }

func (w genWrite) plain() genWrite {
	w.withDependents = false
	return w
}

func (w genWrite) sql() string {
	where := " WHERE " + w.column + " IN (" + strings.Join(w.values, ", ") + ")"
	switch w.op {
	case sqlwrite.Insert:
		return w.table.insertSQL(w.inserted)
	case sqlwrite.Delete:
		return "DELETE FROM " + w.table.name + where
	}
	var assignments []string
	for _, name := range slices.Sorted(maps.Keys(w.set)) {
		assignments = append(assignments, name+" = "+w.set.literal(name))
	}
	return "UPDATE " + w.table.name + " SET " + strings.Join(assignments, ", ") + where
}

func (g *genSchema) generateWrite(rows snapshot) genWrite {
	w := genWrite{table: g.tables[g.IntN(len(g.tables))]}
	if len(w.table.primary) == 0 && !g.oneIn(4) {
		w.table = g.tables[0]
	}
	switch choice := g.IntN(10); {
	case choice == 0 || len(rows[w.table]) == 0:
		w.op, w.inserted = sqlwrite.Insert, g.rowsToInsert(w.table, rows)
		return w
	case choice < 4:
		w.op, w.set = sqlwrite.Update, g.valuesToSet(w.table, rows)
	default:
		w.op, w.withDependents = sqlwrite.Delete, g.oneIn(2)
	}
	w.column = "n"
	if len(w.table.primary) > 0 && !g.oneIn(4) {
		w.column = "id"
	}
	for range 1 + g.IntN(2) {
		w.values = append(w.values, rows[w.table][g.IntN(len(rows[w.table]))][w.column])
	}
	return w
}

func (g *genSchema) rowsToInsert(t *genTable, rows snapshot) (inserted []tuple) {
	// A row may refer to one before it in the statement.
	rows = maps.Clone(rows)
	for range 1 + g.IntN(3) {
		row := g.newRow(g.fresh(), oneOf(g.Rand, "1", "2"))
		for _, key := range t.keys {
			g.refer(row, key, rows)
		}
		inserted, rows[t] = append(inserted, row), append(slices.Clip(rows[t]), row)
	}
	last := inserted[len(inserted)-1]
	switch g.IntN(8) {
	case 0:
		g.damage(t, last)
	case 1:
		last["code"] = rows[t][0]["code"]
	case 2, 3: // orphans get a parent, which an undo has to take from them again
		last["id"], last["code"] = lostParent, lostParent
	}
	return inserted
}

func (g *genSchema) valuesToSet(t *genTable, rows snapshot) tuple {
	set := tuple{}
	for len(set) == 0 || g.oneIn(3) {
		switch choice := g.IntN(12); {
		case choice < 3:
			set["n"] = g.fresh()
		case choice < 5:
			set["grade"] = oneOf(g.Rand, goodGrades...)
		case choice == 5:
			g.damage(t, set)
		case choice < 8 && len(t.primary) > 0:
			set["code"] = oneOf(g.Rand, "c"+g.fresh(), "NULL", lostParent)
		case len(t.keys) > 0:
			g.refer(set, t.keys[g.IntN(len(t.keys))], rows)
		}
	}
	return set
}
