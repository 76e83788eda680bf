package sqlwrite

import (
	"context"
	"slices"

	"github.com/mcpguard/mcpguard/internal/sql/policyview"
)

// A writing account may bypass row security, or have other policies than the reading one.
// This file has the reader confirm that the caller sees the dependent rows.

// nodesPerQuery bounds the conditions of one SELECT under the read policy.
const nodesPerQuery = 100

func (d *draft) readerSeesAll(ctx context.Context, w *walk) (bool, error) {
	for _, t := range w.tables {
		if !t.secured() {
			continue
		}
		sees := d.readerSeesByKey
		if t.keyIsProtected() {
			sees = d.readerSeesByParent
		}
		seen, err := sees(ctx, t)
		if !seen || err != nil {
			return false, err
		}
	}
	return true, nil
}

func (d *draft) readerSeesByKey(ctx context.Context, t *group) (bool, error) {
	dependents, want := slices.DeleteFunc(slices.Clone(t.nodes), func(n *node) bool { return n.own != nil }), 0
	for _, n := range dependents {
		want += n.copies
	}
	count, err := d.readerCount(ctx, d.db.qualified(t.Name)+" AS p", dependents)
	return count >= want, err
}

// readerSeesByParent is for rows that no query may name.
func (d *draft) readerSeesByParent(ctx context.Context, t *group) (bool, error) {
	parents, want := map[*foreignKey][]*node{}, map[*foreignKey]int{}
	isNoted := map[edge]bool{}
	for _, n := range t.nodes {
		for _, e := range n.parents {
			want[e.foreignKey] += n.copies
			if once := (edge{parent: e.parent, foreignKey: e.foreignKey}); !isNoted[once] {
				isNoted[once], parents[e.foreignKey] = true, append(parents[e.foreignKey], e.parent)
			}
		}
	}
	for key, nodes := range parents {
		// Rows of other partitions would be counted too.
		if key.child != t.Name || key.parent != nodes[0].Name || nodes[0].keyIsProtected() {
			return false, nil
		}
		from := d.db.qualified(key.parent) + " AS p JOIN " + d.db.qualified(t.Name) + " AS c ON " + d.db.refersTo(key, "c", "p")
		count, err := d.readerCount(ctx, from, nodes)
		if count < want[key] || err != nil {
			return false, err
		}
	}
	return true, nil
}

// readerCount counts the rows of a FROM clause in which p is one of the nodes.
func (d *draft) readerCount(ctx context.Context, from string, nodes []*node) (count int, err error) {
	for some := range slices.Chunk(nodes, nodesPerQuery) {
		arguments := map[string]any{}
		conditions := joined(some, " OR ", func(n *node) string {
			return d.db.isKey("p.", n.table, n.primary, func(_ *column, v value) string { return operand(arguments, v) })
		})
		query := policyview.Query{SQL: "SELECT count(*) FROM " + from + " WHERE " + conditions, Arguments: arguments, MaxRows: 1, Repeat: d.earlier != nil}
		counted, err := d.selectRows(ctx, query)
		if err != nil {
			return 0, err
		}
		n, _ := counted.Values[0][0].(int64)
		count += int(n)
	}
	return count, nil
}
