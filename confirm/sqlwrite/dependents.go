package sqlwrite

import (
	"context"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/internal/sql/policyview"
)

// This file turns what a walk has found into the parts of a change.

// addDependents completes a change that has only the statement's own rows, or refuses
// it for the rows that depend on them. It returns the walk, if there was one, also
// with a refusal.
func (a *author) addDependents(s *session, c *change) (*walk, error) {
	own := c.own()
	if own.op != Delete {
		var in obstacles
		if err := a.checkUnreferenced(s, own, &in); err != nil {
			return nil, err
		}
		return nil, in.refusal(own)
	}
	w, err := a.findDependents(s, c)
	if err != nil {
		return nil, err
	}
	if len(w.causes) > 0 || len(own.rows) == 0 {
		return w, w.refusal(own)
	}
	if err := w.addParts(c); err != nil {
		return w, err
	}
	for _, p := range c.parts {
		if p.op != Update {
			continue
		}
		if err := a.checkUnreferenced(s, p, &w.obstacles); err != nil {
			return w, err
		}
	}
	return w, w.refusal(own)
}

func (w *walk) addParts(c *change) error {
	var deleted []*node
	for _, t := range w.tables {
		t.sortNodes()
		deleted = append(deleted, slices.DeleteFunc(slices.Clone(t.nodes), func(n *node) bool { return !n.deleted })...)
	}
	if err := arrange(deleted, w.s.isMySQL()); err != nil {
		return err
	}
	for _, n := range deleted {
		c.deferred = c.deferred || n.waits()
	}
	var deletes, updates []*part
	for _, t := range w.tables {
		deletes, updates = append(deletes, t.deletes()), append(updates, t.updates())
	}
	c.parts = slices.DeleteFunc(slices.Concat(deletes, updates), func(p *part) bool { return len(p.rows) == 0 })
	for _, p := range c.parts {
		if err := w.readDependents(p); err != nil {
			return err
		}
	}
	return nil
}

// sortNodes gives the same order each time. The statement's own rows stay first, and
// the order of a protected key is not shown.
func (t *reached) sortNodes() {
	first := slices.IndexFunc(t.nodes, func(n *node) bool { return n.own == nil })
	if first < 0 {
		return
	}
	sortKeys := make(map[*node][]value, len(t.nodes))
	for _, n := range t.nodes[first:] {
		sortKeys[n] = n.primary
		if t.keyIsProtected() {
			sortKeys[n] = []value{{textual, rowDigest(n.primary)}}
		}
	}
	slices.SortFunc(t.nodes[first:], func(x, y *node) int { return compareValues(sortKeys[x], sortKeys[y]) })
}

func (t *reached) deletes() *part {
	p := &part{op: Delete, target: t.target}
	for _, n := range t.nodes {
		if !n.deleted {
			continue
		}
		for range n.copies {
			r := n.own
			if r == nil {
				r = &row{primary: n.primary, dependent: true}
			}
			r.wave, r.byEngine, r.detached = n.wave, n.cascades(), n.detached()
			p.rows = append(p.rows, r)
		}
	}
	return p
}

// updates returns the part for the rows that stay, and lose a reference.
func (t *reached) updates() *part {
	p := &part{op: Update, target: t.target}
	staying := slices.DeleteFunc(slices.Clone(t.nodes), func(n *node) bool { return n.deleted })
	p.set = slices.DeleteFunc(slices.Clone(t.columns), func(c *column) bool {
		return !slices.ContainsFunc(staying, func(n *node) bool { return n.loses(c) })
	})
	for _, n := range staying {
		r := &row{primary: n.primary, dependent: true, byEngine: true, values: make([]value, len(p.set))}
		for i, c := range p.set {
			if !n.loses(c) {
				r.values[i].kind = unchanged
			}
		}
		p.rows = append(p.rows, r)
	}
	return p
}

func (n *node) loses(c *column) bool {
	return slices.ContainsFunc(n.parents, func(e *edge) bool { return containsFold(e.nulled, c.name) })
}

// readDependents fetches the whole of those rows that the statement does not name.
func (w *walk) readDependents(p *part) error {
	rows := slices.DeleteFunc(slices.Clone(p.rows), func(r *row) bool { return !r.dependent })
	raw, err := w.holdRows(w.s, p.table, keysOf(rows))
	if err != nil {
		return err
	}
	for i, r := range rows {
		if raw[i] == nil {
			return errRowsChanged
		}
		r.before = raw[i]
	}
	if p.op != Update {
		return nil
	}
	passes, err := w.s.wouldPassFilter(p.target, p.expectedRows())
	if err == nil && !passes {
		err = errOutsideFilter(p)
	}
	return err
}

// nodesPerQuery bounds the conditions of one SELECT under the read policy.
const nodesPerQuery = 100

// readerSeesAll reports whether row security shows the caller each dependent row. A
// writing account that bypasses it cannot tell.
func (d *draft) readerSeesAll(ctx context.Context, w *walk) (bool, error) {
	for _, t := range w.tables {
		if !t.secured() {
			continue
		}
		dependents := slices.DeleteFunc(slices.Clone(t.nodes), func(n *node) bool { return n.own != nil })
		if len(dependents) > 0 && slices.ContainsFunc(t.key, func(c *column) bool { return t.maskOn(c) == engine.Hide }) {
			return false, nil
		}
		for some := range slices.Chunk(dependents, nodesPerQuery) {
			counted, err := d.selectRows(ctx, d.countQuery(t, some))
			if err != nil {
				return false, err
			}
			var want int64
			for _, n := range some {
				want += int64(n.copies)
			}
			if valueOf(counted.Values[0][0]) != valueOf(want) {
				return false, nil
			}
		}
	}
	return true, nil
}

func (d *draft) countQuery(t *reached, nodes []*node) policyview.Query {
	arguments := map[string]any{}
	conditions := joined(nodes, " OR ", func(n *node) string {
		terms := make([]string, len(t.key))
		for i, c := range t.key {
			terms[i] = d.db.quote(c.name) + " IS NULL"
			if n.primary[i].kind != null {
				terms[i] = d.db.quote(c.name) + " = " + operand(arguments, n.primary[i])
			}
		}
		return strings.Join(terms, " AND ")
	})
	sql := "SELECT count(*) FROM " + d.db.qualified(t.Name) + " WHERE " + conditions
	return policyview.Query{SQL: sql, Arguments: arguments, MaxRows: 1, Repeat: d.earlier != nil}
}
