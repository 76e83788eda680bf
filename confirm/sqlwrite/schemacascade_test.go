package sqlwrite_test

import (
	"maps"
	"slices"
)

// This file is the model's part for a DELETE.

// A rowAt is a row by its place in a snapshot.
type rowAt struct {
	table *genTable
	index int
}

// A reference is one row's use of a foreign key.
type reference struct {
	*genKey
	from, to rowAt
}

func (g *genSchema) references(rows snapshot) (found []reference) {
	for _, key := range g.keys {
		for i, child := range rows[key.child] {
			for j, parent := range rows[key.parent] {
				if key.joins(child, parent) {
					found = append(found, reference{key, rowAt{key.child, i}, rowAt{key.parent, j}})
				}
			}
		}
	}
	return found
}

// doomed returns the rows that a DELETE removes.
func doomed(w genWrite, rows snapshot, references []reference) map[rowAt]bool {
	gone := map[rowAt]bool{}
	for i, row := range rows[w.table] {
		if w.matches(row) {
			gone[rowAt{w.table, i}] = true
		}
	}
	for known := 0; known < len(gone); {
		known = len(gone)
		for _, r := range references {
			follows := r.action == "CASCADE" || r.blocks() && w.withDependents
			if follows && gone[r.to] {
				gone[r.from] = true
			}
		}
	}
	return gone
}

func (g *genSchema) foreseeDelete(f *forecast, w genWrite, before snapshot) {
	references := g.references(before)
	gone, nulled := doomed(w, before, references), map[rowAt]bool{}
	var inner []reference
	for _, r := range references {
		if !gone[r.to] {
			continue
		}
		f.features = append(f.features, r.features()...)
		if r.action == "CASCADE" && !w.withDependents {
			f.features = append(f.features, plainCascade)
		}
		switch {
		case gone[r.from]:
			inner = append(inner, r)
		case r.blocks():
			f.binding = append(f.binding, dependedOn)
		case r.action == "SET DEFAULT":
			f.binding = append(f.binding, setsDefault)
		default:
			nulled[r.from] = true
			f.setNull(r)
			if g.isRechecked(r.child, before[r.child][r.from.index], before) {
				f.possible = append(f.possible, noParent, dependedOn, notUndoable)
			}
		}
	}
	if len(gone) > len(doomed(w.plain(), before, references)) {
		f.features = append(f.features, "a DELETE that needs with_dependents")
	}
	f.rowCount = len(gone) + len(nulled)
	g.checkOrder(f, inner)

	for t, rows := range f.after {
		f.after[t] = nil
		for i, row := range rows {
			if gone[rowAt{t, i}] {
				f.checkComeback(t, row, before)
			} else {
				f.after[t] = append(f.after[t], row)
			}
		}
	}
	f.features = append(f.features, shapeFeatures(inner, before)...)
}

func (f *forecast) setNull(r reference) {
	row := maps.Clone(f.after[r.child][r.from.index])
	for _, name := range r.columns {
		row[name] = "NULL"
	}
	f.after[r.child][r.from.index] = row
	f.features = append(f.features, "a row set to NULL")
	if len(r.child.primary) == 0 {
		f.possible = append(f.possible, noPrimaryKey)
	}
	if row.breaksCheck() {
		f.possible = append(f.possible, notUndoable, failsCheck)
	}
}

// checkComeback asks whether a deleted row could be inserted again.
func (f *forecast) checkComeback(t *genTable, row tuple, before snapshot) {
	isOrphan := slices.ContainsFunc(t.keys, func(key *genKey) bool { return key.isOrphan(row, before) })
	if isOrphan || row.breaksCheck() {
		f.possible = append(f.possible, notUndoable)
	}
	f.features = append(f.features, "delete under "+t.stamp)
}

// checkOrder judges the references between the rows of one DELETE.
func (g *genSchema) checkOrder(f *forecast, inner []reference) {
	var rigid []reference
	isOnlyChecked := func(r reference) bool { return r.deferrable() && r.action == "NO ACTION" }
	blocksAtOnce := slices.ContainsFunc(inner, func(r reference) bool { return r.blocks() && !isOnlyChecked(r) })
	for _, r := range inner {
		if r.blocks() { // the engine may meet the parent first
			f.ifEngineRefuses = append(f.ifEngineRefuses, dependedOn)
		}
		if r.action == "SET DEFAULT" {
			f.possible = append(f.possible, setsDefault)
		}
		// SQLite can defer any key, and PostgreSQL only its check, not its action. Only on
		// MySQL and MariaDB does a row block itself.
		gives := r.nullable || g.engine == "sqlite" || isOnlyChecked(r) || r.deferrable() && !blocksAtOnce
		harmless := r.from == r.to && (!g.isMySQL() || !r.blocks())
		if !gives && !harmless {
			rigid = append(rigid, r)
		}
	}
	if len(circles(rigid)) > 0 {
		f.possible = append(f.possible, inACircle)
	}
}

// circles returns the references that lie on a circle, or between two.
func circles(references []reference) []reference {
	for {
		children, parents := map[rowAt]bool{}, map[rowAt]bool{}
		for _, r := range references {
			children[r.from], parents[r.to] = true, true
		}
		rest := slices.DeleteFunc(slices.Clone(references), func(r reference) bool { return !children[r.to] || !parents[r.from] })
		if len(rest) == len(references) {
			return rest
		}
		references = rest
	}
}

func (r reference) features() []string {
	features := []string{"ON DELETE " + r.action}
	for feature, holds := range map[string]bool{
		"a composite key":          len(r.columns) > 1,
		"a key to a unique column": r.referenced[0] == "code",
		"a key in the primary key": r.columns[0] == "part",
		"a deferrable key":         r.deferrable(),
		"a self-reference":         r.child == r.parent,
	} {
		if holds {
			features = append(features, feature)
		}
	}
	return features
}

// shapeFeatures names the figures that the rows of one DELETE form.
func shapeFeatures(inner []reference, rows snapshot) (features []string) {
	for _, r := range inner {
		for _, other := range inner {
			row, otherRow := rows[r.child][r.from.index], rows[other.child][other.from.index]
			switch {
			case r.to == other.from && r.child != r.parent && other.parent != r.parent && other.parent != r.child:
				features = append(features, "a chain of three tables")
			case r.from == other.from && r.parent != other.parent:
				features = append(features, "a row that is reached twice")
			case r.from != other.from && r.child == other.child && maps.Equal(row, otherRow):
				features = append(features, "equal rows of a link table")
			}
		}
	}
	for _, r := range circles(slices.DeleteFunc(slices.Clone(inner), func(r reference) bool { return r.from == r.to })) {
		if r.child == r.parent {
			features = append(features, "a circle of rows in a table")
		} else {
			features = append(features, "a circle of rows across tables")
		}
	}
	return features
}
