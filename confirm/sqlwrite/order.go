package sqlwrite

import (
	"slices"

	"github.com/mcpguard/mcpguard/internal/text"
	"github.com/mcpguard/mcpguard/readonly"
)

// This file orders the rows of a DELETE so that each goes before those that it refers
// to, and comes back after them.

// markWaiting finds the edges that can wait. A deferred key still cascades at once, and
// so out of order, which is harmless only if no key blocks at once.
func markWaiting(nodes []*node) {
	isOnlyChecked := func(e *edge) bool { return e.deferrable && e.onDelete == noAction }
	blocksAtOnce := func(e *edge) bool { return e.effect() == restrict && !isOnlyChecked(e) }
	anyBlocks := slices.ContainsFunc(nodes, func(n *node) bool { return slices.ContainsFunc(n.parents, blocksAtOnce) })
	for _, n := range nodes {
		for _, e := range n.parents {
			e.canWait = isOnlyChecked(e) || e.deferrable && !anyBlocks
		}
	}
}

// detachable returns the columns whose NULL would take the edge away, if there are such.
func (e *edge) detachable() []*column {
	columns, known := e.child.columnsNamed(e.childColumns)
	if !known || e.child.keyless || e.child.unfitFor(Update) != "" {
		return nil
	}
	return slices.DeleteFunc(columns, func(c *column) bool { return c.notNull || c.generated })
}

func (e *edge) breakable() bool { return e.canWait || len(e.detachable()) > 0 }

// A backlog counts a node's children that have no wave yet.
type backlog struct {
	breakable, fixed int
	placed           bool
}

// arrange gives each node its wave, and breaks edges where they form a circle. On MySQL
// a row that refers to itself blocks its own deletion, so with selfBlocks that is a circle too.
func arrange(nodes []*node, selfBlocks bool) error {
	backlogs := make(map[*node]*backlog, len(nodes))
	for _, n := range nodes {
		backlogs[n] = &backlog{}
	}
	markWaiting(nodes)
	counts := func(e *edge) bool {
		isHarmless := e.child == e.parent && (!selfBlocks || e.effect() != restrict)
		return !e.broken && !isHarmless && backlogs[e.child] != nil
	}
	// A free node has no child left. A loose one has only those whose edges can be broken.
	var free, loose []*node
	count := func(e *edge, by int) {
		if b := backlogs[e.parent]; e.breakable() {
			b.breakable += by
		} else {
			b.fixed += by
		}
	}
	file := func(n *node) {
		if b := backlogs[n]; b.fixed == 0 && b.breakable == 0 {
			free = append(free, n)
		} else if b.fixed == 0 {
			loose = append(loose, n)
		}
	}
	for _, n := range nodes {
		for _, e := range n.children {
			if counts(e) {
				count(e, 1)
			}
		}
		file(n)
	}
	for left := len(nodes); left > 0; {
		var n *node
		switch {
		case len(free) > 0:
			n, free = free[len(free)-1], free[:len(free)-1]
		case len(loose) > 0:
			n, loose = loose[len(loose)-1], loose[:len(loose)-1]
		default:
			return errCircle(nodes, backlogs)
		}
		if backlogs[n].placed {
			continue
		}
		for _, e := range n.children {
			if counts(e) && !backlogs[e.child].placed {
				e.broken = true
			}
		}
		backlogs[n].placed = true
		left--
		for _, e := range n.parents {
			if counts(e) {
				e.parent.wave = max(e.parent.wave, n.wave+1)
				count(e, -1)
				file(e.parent)
			}
		}
	}
	return nil
}

func errCircle(nodes []*node, backlogs map[*node]*backlog) error {
	var tables []string
	for _, n := range nodes {
		if !backlogs[n].placed {
			tables = appendNew(tables, n.Table)
		}
	}
	return refuse(readonly.CodePolicy, "Rows of %s depend on each other in a circle, in which no foreign key can wait or be set to NULL, "+
		"so they could not be restored. Update one of them first.", text.Listed(tables))
}

// maxEngineDepth stays within the 15 levels through which MySQL cascades.
const maxEngineDepth = 12

// cascades reports whether the node can be left to the engine, whose triggers then act
// as they would without us. MySQL's cascades fire none.
func (n *node) cascades(firesNoTriggers bool) bool {
	onlyCascades := !slices.ContainsFunc(n.parents, func(e *edge) bool { return e.broken || e.effect() != cascade })
	byOther := slices.ContainsFunc(n.parents, func(e *edge) bool { return e.parent != n })
	// The undo fires the trigger on INSERT, which the one on DELETE is there to balance.
	unbalanced := firesNoTriggers && n.hasTrigger(Insert) && n.hasTrigger(Delete)
	return n.own == nil && onlyCascades && byOther && !unbalanced && n.wave < maxEngineDepth
}

// waits reports whether the node needs the checks of foreign keys deferred.
func (n *node) waits() bool {
	return slices.ContainsFunc(n.parents, func(e *edge) bool { return e.broken && e.canWait })
}

// detached returns the columns that must be NULL while the node's circles are open.
func (n *node) detached() (columns []*column) {
	for _, e := range n.parents {
		if e.broken && !e.canWait {
			columns = append(columns, e.detachable()...)
		}
	}
	slices.SortFunc(columns, func(x, y *column) int { return x.index - y.index })
	return slices.Compact(columns)
}
