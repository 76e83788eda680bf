package sqlwrite

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/internal/sql/policyview"
	"github.com/mcpguard/mcpguard/readonly"
)

// This file follows foreign keys both ways from the rows of a change.

// checkChildren refuses a change to rows that other rows depend on, in any tenant.
// It returns the order in which to write them: a row that another of the same
// DELETE depends on goes after it. That is nil if any order will do.
func (a *author) checkChildren(s *session, c *change) (order []int, err error) {
	changes := func(col *column) bool {
		return col == nil || c.op == Delete || col.generated || col.onUpdate ||
			slices.ContainsFunc(c.set, func(set *column) bool { return set.index == col.index })
	}
	// Only a column in an index can be referenced.
	if c.op == Insert || !slices.ContainsFunc(c.columns, func(col *column) bool { return col.indexed && changes(col) }) {
		return nil, nil
	}
	keys, complete, err := s.children(s, c.table)
	if err != nil {
		return nil, err
	}
	errUnseen := askOperator(readonly.CodePolicy, "The writing account cannot be shown to see every foreign key to %s and every row that depends on it, "+
		"so it may not delete there or update a column that could be referenced.", c.Table)
	if !complete {
		return nil, errUnseen
	}
	dependsOn := map[int][]int{}
	for _, key := range keys {
		if referenced, _ := c.columnsNamed(key.parentColumns); !slices.ContainsFunc(referenced, changes) {
			continue
		}
		if key.hidesRows {
			return nil, errUnseen
		}
		found, err := s.findChildren(c, key, dependsOn)
		switch {
		case s.faults.WriteFault(err).Kind == engine.PrivilegeFault:
			return nil, errUnseen
		case err != nil:
			return nil, err
		case found && a.sees(key.child):
			return nil, refuse(readonly.CodePolicy, "Rows of %s depend on these rows of %s. Delete or change those first.", key.child.Table, c.Table)
		case found:
			return nil, refuse(readonly.CodePolicy, "Other rows depend on these rows of %s.", c.Table)
		}
	}
	return childrenFirst(len(c.rows), dependsOn)
}

// findChildren reports whether a row depends on one of c's through key. Rows that
// the same DELETE removes do not count, and are added to dependsOn.
func (s *session) findChildren(c *change, key foreignKey, dependsOn map[int][]int) (found bool, err error) {
	terms := make([]string, len(key.childColumns))
	for i, name := range key.childColumns {
		terms[i] = "p." + s.quote(key.parentColumns[i]) + " = c." + s.quote(name)
	}
	keys, places := c.keys(), map[string]int{}
	items, limit := "1", 1
	if key.child == c.Name && c.op == Delete {
		items, limit = s.exactList("c.", c.key)+", "+s.exactList("p.", c.key), len(keys)+1
		for i, key := range keys {
			places[identity(key)] = i
		}
	}
	for some := range slices.Chunk(keys, keysPerStatement) {
		q := s.query("SELECT " + items + " FROM " + s.qualified(c.Name) + " AS p JOIN " + s.qualified(key.child) + " AS c ON " + strings.Join(terms, " AND "))
		q.add(" WHERE ", s.hasKey(q, "p.", c.table, some), fmt.Sprint(" LIMIT ", limit))
		if err := s.each(q, func(read []any) error {
			child, isDeleted := 0, false
			if len(places) > 0 {
				child, isDeleted = places[identity(s.decodeAll(c.key, read))]
			}
			if !isDeleted {
				found = true
			} else if parent := places[identity(s.decodeAll(c.key, read[len(c.key):]))]; parent != child {
				dependsOn[child] = append(dependsOn[child], parent)
			}
			return nil
		}); err != nil || found {
			return found, err
		}
	}
	return false, nil
}

func childrenFirst(count int, dependsOn map[int][]int) (order []int, err error) {
	if len(dependsOn) == 0 {
		return nil, nil
	}
	children := make([]int, count)
	for _, parents := range dependsOn {
		for _, parent := range parents {
			children[parent]++
		}
	}
	for i, n := range children {
		if n == 0 {
			order = append(order, i)
		}
	}
	for i := 0; i < len(order); i++ {
		for _, parent := range dependsOn[order[i]] {
			children[parent]--
			if children[parent] == 0 {
				order = append(order, parent)
			}
		}
	}
	if len(order) < count {
		return nil, refuse(readonly.CodePolicy, "The rows depend on each other in a circle, so they could not be restored. Update one of them first.")
	}
	return order, nil
}

// parentsPerQuery bounds the subqueries in one SELECT.
const parentsPerQuery = 50

// checkParents refuses a foreign key that the statement sets to a row which the
// caller does not see. It asks under the read policy, so the answer is the same for
// another tenant's row and for none.
func (d *draft) checkParents(ctx context.Context) error {
	for _, key := range d.parents {
		columns, _ := d.columnsNamed(key.childColumns)
		if !slices.ContainsFunc(columns, func(c *column) bool {
			return c != nil && slices.Contains(d.set, c) && containsFold(d.target.rules.Columns, c.name)
		}) {
			continue
		}
		errUnseen := refuse(readonly.CodePolicy, "A foreign key of %s must name a row that you can see, and a value for it names none.", d.Table)
		if d.sees(key.parent) {
			errUnseen = refuse(readonly.CodePolicy, "A foreign key of %s must name a row of %s that you can see, and a value for it names none.", d.Table, key.parent.Table)
		}
		wanted, err := d.referencesOf(key, columns)
		if err != nil {
			return err
		}
		if len(wanted) > 0 && !d.sees(key.parent) {
			return errUnseen
		}
		for some := range slices.Chunk(wanted, parentsPerQuery) {
			rows, err := d.selectRows(ctx, d.parentsQuery(key, some))
			if err != nil {
				return err
			}
			if slices.ContainsFunc(rows.Values[0], func(exists any) bool { return valueOf(exists).text != "1" }) {
				return errUnseen
			}
		}
	}
	return nil
}

// referencesOf returns the distinct values that the change gives a foreign key,
// but for those that name a row which it inserts itself.
func (d *draft) referencesOf(key foreignKey, columns []*column) ([][]value, error) {
	references := map[string][]value{}
	for _, r := range d.change.rows {
		values := pick(d.after(r), columns)
		switch {
		case slices.Contains(values, value{}):
		case !slices.ContainsFunc(values, func(v value) bool { return v.kind == byDefault }):
			references[identity(values)] = values
		case slices.ContainsFunc(values, value.given):
			return nil, refuse(readonly.CodePolicy, "Give all columns of a foreign key a value, or none of them.")
		}
	}
	if referenced, ok := d.columnsNamed(key.parentColumns); ok && key.parent == d.Name && d.change.op == Insert {
		for _, r := range d.change.rows {
			delete(references, identity(pick(d.after(r), referenced)))
		}
	}
	return slices.Collect(maps.Values(references)), nil
}

func (d *draft) parentsQuery(key foreignKey, references [][]value) policyview.Query {
	arguments := map[string]any{}
	sql := "SELECT " + joined(references, ", ", func(values []value) string {
		terms := make([]string, len(values))
		for i, v := range values {
			name := fmt.Sprint("v", len(arguments))
			operand := ":" + name
			switch v.kind {
			case blob:
				operand = "x'" + hex.EncodeToString([]byte(v.text)) + "'"
			case integer, float:
				arguments[name] = json.Number(v.text)
			default:
				arguments[name] = v.text
			}
			terms[i] = "p." + d.db.quote(key.parentColumns[i]) + " = " + operand
		}
		return "CASE WHEN EXISTS (SELECT 1 FROM " + d.db.qualified(key.parent) + " AS p WHERE " + strings.Join(terms, " AND ") + ") THEN 1 ELSE 0 END"
	})
	return policyview.Query{SQL: sql, Arguments: arguments, MaxRows: 1, Repeat: d.earlier != nil}
}

// after returns the whole row as far as it is known before it is written.
func (c *change) after(r row) []value {
	whole := slices.Clone(r.before)
	if whole == nil {
		whole = slices.Repeat([]value{{kind: byDefault}}, len(c.columns))
	}
	for i, col := range c.set {
		whole[col.index] = r.values[i]
	}
	return whole
}
