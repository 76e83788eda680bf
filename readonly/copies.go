package readonly

import "github.com/mcpguard/mcpguard/internal/sql/engine"

// warnOfCopies finds protected columns whose values the catalog shows to be
// readable in another place.
func (a *access) warnOfCopies() {
	// check warns if x can be read and y is protected.
	check := func(x *relation, xColumn, link string, y *relation, yColumn string) {
		if x.binding != nil && a.columnIndex(x, xColumn) >= 0 && a.maskOf(x, xColumn) == engine.Clear && a.maskOf(y, yColumn) != engine.Clear {
			a.warn("%s.%s has no mask, but %s the protected column %s.%s", x, xColumn, link, y, yColumn)
		}
	}
	for _, r := range a.relations {
		for _, fk := range r.ForeignKeys {
			target := a.byName[a.key(fk.Target)]
			if target == nil {
				continue
			}
			const link = "a foreign key gives it the values of"
			for i := range min(len(fk.Columns), len(fk.TargetColumns)) {
				check(r, fk.Columns[i], link, target, fk.TargetColumns[i])
				check(target, fk.TargetColumns[i], link, r, fk.Columns[i])
			}
		}
		for i, column := range r.Columns {
			// A column that is computed from a protected one is protected for that reason.
			if !a.anyProtected(r, column.ComputedFrom) {
				for _, source := range column.ComputedFrom {
					check(r, source, "it is a source of", r, column.Name)
				}
			}
			if r.binding == nil || r.shape.outputs == nil {
				continue
			}
			if from := r.shape.outputs[i]; from.source != nil && from.relation != nil {
				check(r, column.Name, "the view shows in it", from.relation, from.source.Name)
				check(from.relation, from.source.Name, "it is a source of", r, column.Name)
			}
		}
	}
}
