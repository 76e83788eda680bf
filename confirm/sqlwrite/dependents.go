package sqlwrite

import (
	"slices"

	"github.com/mcpguard/mcpguard/readonly"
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
		deletes, updates = append(deletes, t.deletes(w.s.isMySQL())), append(updates, t.updates())
	}
	for _, t := range w.tables {
		t.linkRows()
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
func (t *group) sortNodes() {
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

func (t *group) deletes(onMySQL bool) *part {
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
			r.wave, r.byEngine, r.detached = n.wave, n.cascades(onMySQL), n.detached()
			p.rows, n.rows = append(p.rows, r), append(n.rows, r)
		}
	}
	return p
}

// updates returns the part for the rows that stay, and lose a reference.
func (t *group) updates() *part {
	p := &part{op: Update, target: t.target}
	staying := slices.DeleteFunc(slices.Clone(t.nodes), func(n *node) bool { return n.deleted })
	p.set = slices.DeleteFunc(slices.Clone(t.columns), func(c *column) bool {
		return !slices.ContainsFunc(staying, func(n *node) bool { return n.loses(c) })
	})
	for _, n := range staying {
		r := &row{primary: n.primary, dependent: true, byEngine: true, nullings: len(n.parents), values: make([]value, len(p.set))}
		for i, c := range p.set {
			if !n.loses(c) {
				r.values[i].kind = unchanged
			}
		}
		p.rows, n.rows = append(p.rows, r), append(n.rows, r)
	}
	return p
}

// linkRows gives the rows their nodes' parents.
func (t *group) linkRows() {
	for _, n := range t.nodes {
		for _, r := range n.rows {
			for _, e := range n.parents {
				r.parents = append(r.parents, e.parent.rows...)
			}
		}
	}
}

func (n *node) loses(c *column) bool {
	return slices.ContainsFunc(n.parents, func(e *edge) bool { return containsFold(e.nulled, c.name) })
}

// readDependents fetches the whole of those rows that the statement does not name.
func (w *walk) readDependents(p *part) error {
	rows := slices.DeleteFunc(slices.Clone(p.rows), func(r *row) bool { return !r.dependent })
	if err := w.checkDistinguishable(p, keysOf(rows)); err != nil {
		return err
	}
	raw, err := w.holdRows(w.s, p.table, keysOf(rows))
	if err != nil {
		return err
	}
	for i, r := range rows {
		if raw[i] == nil {
			return w.s.errMissing(p.table, r)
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

// checkDistinguishable refuses keys that other rows have too. That takes a table without
// a primary key, or on SQLite a NULL in one.
func (w *walk) checkDistinguishable(p *part, keys [][]value) error {
	hasNull := slices.ContainsFunc(keys, func(key []value) bool { return slices.Contains(key, value{}) })
	if !p.keyless && !hasNull {
		return nil
	}
	count, err := w.s.countRows(p.table, keys)
	switch {
	case err != nil:
		return err
	case count > len(keys) && len(w.unseen) > 0:
		return w.refusal(w.change.own())
	case count > len(keys):
		return refuse(readonly.CodePolicy, "Rows of %s depend on these rows, and have no primary key that tells them from others.", p.Table)
	}
	return nil
}
