package sqlwrite_test

import (
	"maps"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/confirm/sqlwrite"
)

// This file is a model of what a write does to a generated schema.

// A ground is a reason to refuse a write.
type ground string

const (
	notUndoable  ground = "it could not be undone"
	inACircle    ground = "the rows form a circle"
	setsDefault  ground = "a key sets its default"
	noPrimaryKey ground = "no primary key"
	dependedOn   ground = "rows depend on it"
	noParent     ground = "a parent is missing"
	notUnique    ground = "a value is taken"
	failsCheck   ground = "a check fails"
)

// A forecast says how a write may end.
type forecast struct {
	// after and rowCount hold if it commits.
	after    snapshot
	rowCount int
	// It must be refused if there is a binding ground, and may be for a possible one.
	binding, possible []ground
	// ifEngineRefuses are possible only if the engine refuses the statement too.
	ifEngineRefuses []ground
	// features are the kinds of case that it is an example of.
	features []string
}

// cases returns the grounds on which the write may be refused, or else its features.
func (f *forecast) cases() (names []string) {
	grounds := slices.Concat(f.binding, f.possible)
	if len(grounds) == 0 {
		return f.features
	}
	if len(slices.Compact(grounds)) > 1 { // the refusal could name any
		return nil
	}
	return []string{string(grounds[0])}
}

func (k *genKey) joins(child, parent tuple) bool {
	for i, name := range k.columns {
		if child[name] == "NULL" || !strings.EqualFold(child[name], parent[k.referenced[i]]) {
			return false
		}
	}
	return true
}

func (k *genKey) isOrphan(child tuple, rows snapshot) bool {
	isNull := slices.ContainsFunc(k.columns, func(name string) bool { return child[name] == "NULL" })
	return !isNull && !slices.ContainsFunc(rows[k.parent], func(parent tuple) bool { return k.joins(child, parent) })
}

func (g *genSchema) hasNewOrphans(before, after snapshot) bool {
	return slices.ContainsFunc(g.keys, func(key *genKey) bool {
		return slices.ContainsFunc(after[key.child], func(row tuple) bool { return key.isOrphan(row, after) && !key.isOrphan(row, before) })
	})
}

func (row tuple) breaksCheck() bool { return !slices.Contains(goodGrades, row["grade"]) }

func (row tuple) with(changes tuple) tuple {
	changed := maps.Clone(row)
	maps.Copy(changed, changes)
	return changed
}

func (row tuple) hasAny(columns []string) bool {
	return slices.ContainsFunc(columns, func(name string) bool { return row[name] != "" })
}

func (row tuple) values(columns []string) string {
	var values []string
	for _, name := range columns {
		values = append(values, name+"="+row[name])
	}
	return strings.Join(values, " ")
}

func (g *genSchema) foresee(w genWrite, before snapshot) *forecast {
	f := &forecast{after: snapshot{}}
	for t, rows := range before {
		f.after[t] = slices.Clone(rows)
	}
	if len(w.table.primary) == 0 {
		f.binding = append(f.binding, noPrimaryKey)
	}
	switch w.op {
	case sqlwrite.Insert:
		f.insert(w)
	case sqlwrite.Update:
		f.update(w, before)
	case sqlwrite.Delete:
		g.foreseeDelete(f, w, before)
		return f
	}
	setsKey := slices.ContainsFunc(w.table.keys, func(key *genKey) bool { return w.set.hasAny(key.columns) || w.set.hasAny(key.referenced) })
	for _, row := range before[w.table] {
		if setsKey && w.matches(row) && g.isRechecked(w.table, row, before) {
			f.possible = append(f.possible, noParent)
		}
	}
	f.checkUnique(w.table)
	for _, key := range g.keys {
		if key.parent == w.table {
			f.checkChildren(key, w, before)
		}
	}
	f.features = append(f.features, string(w.op)+" under "+w.table.stamp)
	return f
}

// isRechecked reports an orphan that can fail an UPDATE of another key: SQLite then
// checks the table's keys to itself too.
func (g *genSchema) isRechecked(t *genTable, row tuple, rows snapshot) bool {
	return g.engine == "sqlite" && slices.ContainsFunc(t.keys, func(key *genKey) bool { return key.parent == t && key.isOrphan(row, rows) })
}

func (f *forecast) insert(w genWrite) {
	f.after[w.table], f.rowCount = append(f.after[w.table], w.inserted...), len(w.inserted)
	for _, row := range w.inserted {
		f.checkValues(w.table, row, row)
	}
}

func (f *forecast) update(w genWrite, before snapshot) {
	var changed []tuple
	for i, row := range before[w.table] {
		if !w.matches(row) {
			continue
		}
		f.after[w.table][i] = row.with(w.set)
		changed = append(changed, f.after[w.table][i])
		if row.breaksCheck() && w.set["grade"] != "" {
			f.possible = append(f.possible, notUndoable)
		} else if row.breaksCheck() { // some engines check only the columns that are set
			f.ifEngineRefuses = append(f.ifEngineRefuses, failsCheck)
		}
		for _, key := range w.table.keys {
			if !w.set.hasAny(key.columns) {
				continue
			}
			if key.isOrphan(row, before) {
				f.possible = append(f.possible, notUndoable)
			}
			if key.isOrphan(row.with(w.set), before) { // even if this UPDATE makes the parent
				f.possible = append(f.possible, noParent)
			}
		}
	}
	f.rowCount = len(changed)
	for _, row := range changed {
		f.checkValues(w.table, row, w.set)
	}
}

// checkValues judges the values that a write gives a row.
func (f *forecast) checkValues(t *genTable, row, given tuple) {
	if given["grade"] == badGrade {
		f.binding = append(f.binding, failsCheck)
	}
	for _, key := range t.keys {
		if given.hasAny(key.columns) && key.isOrphan(row, f.after) {
			f.binding = append(f.binding, noParent)
		}
	}
}

func (f *forecast) checkUnique(t *genTable) {
	if len(t.primary) == 0 {
		return
	}
	taken := map[string]bool{}
	for _, row := range f.after[t] {
		key, code := row.values(t.primary), row["code"]
		if taken[key] || taken[code] {
			f.binding = append(f.binding, notUnique)
		}
		taken[key], taken[code] = true, code != "NULL"
	}
}

// checkChildren looks for rows that lose their parent to an INSERT or UPDATE, or gain one.
func (f *forecast) checkChildren(key *genKey, w genWrite, before snapshot) {
	for i, child := range before[key.child] {
		if key.isOrphan(child, before) && !key.isOrphan(f.after[key.child][i], f.after) {
			f.possible = append(f.possible, notUndoable)
		}
		for j, parent := range before[key.parent] {
			if !w.matches(parent) || !w.set.hasAny(key.referenced) {
				continue
			}
			later, laterParent := f.after[key.child][i], f.after[key.parent][j]
			switch {
			case key.joins(child, parent) && !key.joins(later, laterParent) && key.joins(later, parent):
				f.binding = append(f.binding, dependedOn)
			case key.joins(child, parent) || key.joins(later, parent):
				f.possible = append(f.possible, dependedOn)
			}
		}
	}
}
