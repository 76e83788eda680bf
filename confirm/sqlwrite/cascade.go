package sqlwrite

import (
	"errors"
	"fmt"
	"slices"
)

// This file follows foreign keys from the rows of a DELETE to all that it reaches. It
// reads only keys, and goes on past an obstacle so that one refusal names them all.

// A walk is the search for one DELETE's dependent rows.
type walk struct {
	*author
	s      *session
	change *change
	// tables are in the order in which they were reached.
	tables []*group
	obstacles
}

// A group is a table, and the nodes that a walk has found in it.
type group struct {
	*target
	nodes []*node
	byKey map[string]*node
	// fresh are deleted, and their children have not been looked for yet. waiting have
	// a parent that they would block.
	fresh, waiting []*node
	rowCount       int
}

// A node is a row, or in a table without a primary key all that have the same foreign keys.
type node struct {
	*group
	primary []value
	copies  int
	// own is the statement's row, if it names this one.
	own *row
	// rows stand for it in the change.
	rows    []*row
	deleted bool
	// parents lead to the deleted rows that this one refers to, and children back.
	parents, children []*edge
	wave              int
}

type edge struct {
	child, parent *node
	*foreignKey
	// broken says that the order of the rows does not follow this edge.
	broken bool
	// canWait says that its rows can go in any order once its check is deferred.
	canWait bool
}

func connect(child, parent *node, key *foreignKey) *edge {
	e := &edge{child: child, parent: parent, foreignKey: key}
	child.parents, parent.children = append(child.parents, e), append(parent.children, e)
	return e
}

// effect is the key's action, or restrict if that action could only fail.
func (e *edge) effect() action {
	if e.onDelete == noAction || e.onDelete == setNull && !e.child.nullable(e.nulled) {
		return restrict
	}
	return e.onDelete
}

// findDependents walks from the statement's own rows. With none it finds what would be
// in the way of any.
func (a *author) findDependents(s *session, c *change) (*walk, error) {
	w := &walk{author: a, s: s, change: c}
	start := w.addGroup(c.own().target)
	for _, r := range c.own().rows {
		n := start.node(r.primary, 1)
		n.own = r
		n.delete()
	}
	if err := w.followAll(start); err != nil {
		return nil, err
	}
	for {
		// Cascades go first, since a row that one of them takes blocks nothing.
		i := slices.IndexFunc(w.tables, func(t *group) bool { return len(t.fresh) > 0 })
		if i >= 0 {
			if err := w.followAll(w.tables[i]); err != nil {
				return nil, err
			}
		} else if !w.takeBlocking() {
			break
		}
	}
	for _, t := range w.tables {
		w.judge(t)
	}
	return w, nil
}

func (w *walk) addGroup(t *target) *group {
	r := &group{target: t, byKey: map[string]*node{}}
	w.tables = append(w.tables, r)
	return r
}

// node returns the one with this key, which stands for at least that many rows.
func (t *group) node(key []value, copies int) *node {
	id := identity(key)
	n := t.byKey[id]
	if n == nil {
		n = &node{group: t, primary: key}
		t.byKey[id], t.nodes = n, append(t.nodes, n)
	}
	if copies > n.copies {
		t.rowCount += copies - n.copies
		n.copies = copies
	}
	return n
}

func (n *node) delete() {
	if !n.deleted {
		n.deleted, n.fresh = true, append(n.fresh, n)
	}
}

func (t *group) isOverCap() bool { return t.rowCount > t.rules.MaxRows }

// takeBlocking deletes the rows that would block the others, and reports whether there were any.
func (w *walk) takeBlocking() (took bool) {
	for _, t := range w.tables {
		for _, n := range t.waiting {
			took = took || !n.deleted
			n.delete()
		}
		if len(t.fresh) > 0 && !w.change.withDependents {
			w.add(t.Name, "Those of %s would block the DELETE: delete or change them first, or take them along under with_dependents.")
		}
		t.waiting = nil
	}
	return took
}

// followAll looks for the children of a table's fresh rows.
func (w *walk) followAll(t *group) error {
	keys := make([][]value, len(t.fresh))
	for i, n := range t.fresh {
		keys[i] = n.primary
	}
	t.fresh = nil
	links, err := w.links(w.s, t.table)
	if errors.Is(err, errBlind) {
		w.addBlind(t.Name, nil)
		return nil
	} else if err != nil {
		return err
	}
	for _, l := range links {
		err := w.follow(t, l, keys)
		if errors.Is(err, errBlind) {
			w.addBlind(t.Name, l)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (w *walk) follow(from *group, l *link, keys [][]value) error {
	if l.partial && !l.visible && !l.blocks() {
		return errBlind
	} else if l.partial {
		if err := w.change.watch(l); err != nil {
			return err
		}
	}
	found, err := w.s.anyChild(l, keys, anyones)
	if err != nil || !found {
		return err
	}
	if !l.visible {
		w.addUnseen(l)
		return nil
	}
	allowed, err := w.s.ifAllowed(func() error { return w.collect(from, l, keys) })
	if err != nil && !errors.Is(err, errBlind) {
		return err
	}
	if err != nil || !allowed {
		return w.addUnreadable(l, keys)
	}
	if !l.to.filtered() {
		return nil
	}
	found, err = w.s.anyChild(l, keys, others)
	if found {
		w.addUnseen(l)
	}
	return err
}

// addUnreadable is for a table of which the account can read no more than the foreign key.
func (w *walk) addUnreadable(l *link, keys [][]value) error {
	named, err := w.s.mayName(l, keys)
	if named {
		w.add(l.to.Name, "The writing account may not read and write all of %s.")
	} else {
		w.addUnseen(l)
	}
	return err
}

// collect adds the author's rows that refer through l to those with these keys.
func (w *walk) collect(from *group, l *link, keys [][]value) error {
	to, err := w.groupOf(l.to)
	if err != nil || to.isOverCap() {
		return err
	}
	copies := map[string]int{}
	return w.s.eachChild(l, to.table, keys, authors, to.rules.MaxRows+1, func(parentKey, childKey []value) {
		parent := from.byKey[identity(parentKey)]
		if parent == nil || !parent.deleted {
			w.addUnseen(l) // it equals one of the keys only by its collation
			return
		}
		pair := identity(slices.Concat(parentKey, childKey))
		copies[pair]++
		child := to.node(childKey, copies[pair])
		if copies[pair] > 1 {
			return
		}
		e := connect(child, parent, l.foreignKey)
		if effect := e.effect(); effect == cascade {
			child.delete()
		} else if effect == restrict {
			to.waiting = append(to.waiting, child)
		}
	})
}

func (w *walk) groupOf(t *target) (*group, error) {
	for _, known := range w.tables {
		if known.Name == t.Name {
			return known, nil
		}
	}
	definition, err := w.s.definition(t.Name)
	if err != nil {
		return nil, err
	} else if len(definition.key) == 0 {
		return nil, errBlind // the catalog hides its columns
	}
	return w.addGroup(&target{table: definition, rules: t.rules, seen: t.seen}), nil
}

// judge notes what keeps a table's dependent rows from being written.
func (w *walk) judge(t *group) {
	var deletes bool
	var nulled []string
	for _, n := range t.nodes {
		if n.deleted {
			deletes = deletes || n.own == nil
			continue
		}
		for _, e := range n.parents {
			switch e.effect() {
			case setNull:
				nulled = append(nulled, e.nulled...)
			case setDefault:
				w.add(t.Name, "Those of %s would be set to a default, which a preview cannot show: change them first.")
			default:
				w.add(t.Name, "The writing account cannot see what a foreign key of %s does on a DELETE.")
			}
		}
	}
	if deletes {
		w.judgeWrite(t, Delete, nil)
	}
	if len(nulled) > 0 {
		w.judgeWrite(t, Update, slices.Compact(slices.Sorted(slices.Values(nulled))))
	}
	if t.isOverCap() && len(t.rules.Allow) > 0 {
		w.addAs(t.Name, overCap, fmt.Sprintf("%s (%d)", t.Table, t.rules.MaxRows))
	}
}

func (w *walk) judgeWrite(t *group, op Operation, nulled []string) {
	unlisted := slices.IndexFunc(nulled, func(name string) bool { return !containsFold(t.rules.Columns, name) })
	cause := t.unfitFor(op)
	switch {
	case !slices.Contains(t.rules.Allow, op) && op == Update:
		w.add(t.Name, "The rules do not allow update on %s, which SET NULL needs.")
	case !slices.Contains(t.rules.Allow, op):
		w.add(t.Name, "The rules do not allow delete on %s.")
	case unlisted >= 0:
		w.addAs(t.Name, "The rules do not let %s be set, as SET NULL would.", t.Table+"."+nulled[unlisted])
	case cause != "":
		w.add(t.Name, "Those of %s cannot be written: "+cause+".")
	}
}
