package sqlwrite

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// This file looks for the rows that refer to those of a write, in any tenant.

// A link is a foreign key to a table that is written, with the table through which
// its rows are read.
type link struct {
	*foreignKey
	from *table
	// to has no definition yet. visible says that the author sees it, and the foreign key.
	to      *target
	visible bool
	sight
}

// errBlind says that rows may depend on others without the writing account's knowledge.
var errBlind = errors.New("the writing account may not see every dependent row")

// links returns errBlind if there may be more.
func (a *author) links(s *session, t *table) ([]*link, error) {
	keys, complete, err := s.keysTo(t)
	if err != nil {
		return nil, err
	} else if !complete {
		return nil, errBlind
	}
	links := make([]*link, len(keys))
	for i, key := range keys {
		l := &link{foreignKey: key, from: t, sight: key.childSight}
		name := key.child
		if a.readsThroughRoot(key, t) {
			name, l.sight = key.root, key.rootSight
		}
		l.to, l.visible = a.targetOf(name)
		// Which rows have this parent is the very thing that a mask on the key keeps back.
		l.visible = l.visible && !slices.ContainsFunc(key.childColumns, func(name string) bool {
			mask := l.to.maskOn(&column{name: name})
			return mask != engine.Clear && mask != engine.Hash
		})
		links[i] = l
	}
	return links, nil
}

// readsThroughRoot chooses between a partition and its table: the one that may be
// written, or else the one that can be read.
func (a *author) readsThroughRoot(key *foreignKey, written *table) bool {
	if key.root.Table == "" || key.child == written.Name {
		return false
	}
	if _, listed := a.rules.rulesFor(a.view, key.root); listed {
		return true
	}
	_, listed := a.rules.rulesFor(a.view, key.child)
	return !listed && !key.rootSight.unreadable
}

// whose chooses among the rows of a link by the author's filter.
type whose int

const (
	anyones whose = iota
	authors
	others
)

// children returns a SELECT of items from the parents p that have these keys, and
// their children c. Of those it reads the foreign key and the given columns.
func (s *session) children(l *link, items string, columns []*column, keys [][]value, rows whose) *query {
	names := slices.Compact(slices.Sorted(slices.Values(slices.Concat(l.childColumns, namesOf(columns)))))
	q := s.query("SELECT " + items + " FROM " + s.qualified(l.from.Name) + " AS p JOIN (SELECT " + joined(names, ", ", s.quote) + " FROM " + s.qualified(l.to.Name))
	switch {
	case !l.to.filtered() || rows == anyones:
		q.add(" WHERE TRUE")
	case rows == authors:
		q.add(" AS ", s.quote(l.to.seen.Alias), " WHERE ", s.filter(q, l.to))
	default:
		q.add(" AS ", s.quote(l.to.seen.Alias), " WHERE ", s.filter(q, l.to), " IS NOT TRUE")
	}
	q.add(s.inPartition(q, "", l.to.Name, l.child), ") AS c ON ", s.refersTo(l.foreignKey, "c", "p"))
	return q.add(" WHERE ", s.hasKey(q, "p.", l.from, keys), s.inPartition(q, "p.", l.from.Name, l.parent))
}

// anyChild reports whether a row refers through l to one that has one of these keys. It
// returns errBlind if the account may not look, also when there are no keys.
func (s *session) anyChild(l *link, keys [][]value, rows whose) (found bool, err error) {
	if l.unreadable {
		return false, errBlind
	}
	allowed, err := s.ifAllowed(func() error {
		if len(keys) == 0 {
			_, err := s.records(s.query("SELECT " + joined(l.childColumns, ", ", s.quote) + " FROM " + s.qualified(l.to.Name) + " LIMIT 0"))
			return err
		}
		for some := range slices.Chunk(keys, keysPerStatement) {
			first, err := s.records(s.children(l, "1", nil, some, rows).add(" LIMIT 1"))
			found = len(first) > 0
			if found || err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil && !allowed {
		err = errBlind
	}
	return found, err
}

// noLimit is more rows than any write has.
const noLimit = math.MaxInt32

// eachChild visits the keys of a parent and of its child, for at most limit children.
func (s *session) eachChild(l *link, child *table, keys [][]value, rows whose, limit int, visit func(parent, child []value)) error {
	items := s.exactList("p.", l.from.key) + ", " + s.exactList("c.", child.key)
	for some := range slices.Chunk(keys, keysPerStatement) {
		err := s.each(s.children(l, items, child.key, some, rows).add(fmt.Sprint(" LIMIT ", limit)), func(read []any) error {
			limit--
			visit(s.decodeAll(l.from.key, read), s.decodeAll(child.key, read[len(l.from.key):]))
			return nil
		})
		if err != nil || limit == 0 {
			return err
		}
	}
	return nil
}

// secured reports whether row security keeps rows from the author, which a writing
// account that bypasses it would see.
func (t *target) secured() bool {
	return t.seen != nil && t.seen.Relation.RowSecurity && t.seen.Relation.RowSecurityHolds
}

// mayName reports whether one of the children is surely the author's, so that a
// refusal can name their table. There must be some.
func (s *session) mayName(l *link, keys [][]value) (bool, error) {
	if !l.visible || l.to.secured() {
		return false, nil
	} else if !l.to.filtered() {
		return true, nil
	}
	found, err := s.anyChild(l, keys, authors)
	if errors.Is(err, errBlind) {
		return false, nil
	}
	return found, err
}

// mayBeReferenced spares most UPDATEs the search, since only a column in an index can be.
func (p *part) mayBeReferenced() bool {
	return p.op == Delete || p.op == Update && slices.ContainsFunc(p.columns, func(c *column) bool {
		return c.indexed && (c.followsOthers() || slices.Contains(p.set, c))
	})
}

// eachReferenced visits the links through which other rows depend on what a part of c
// deletes or changes, with the part's rows that are in question.
func (a *author) eachReferenced(s *session, c *change, p *part, visit func(*link, []*row) error) error {
	if !p.mayBeReferenced() {
		return nil
	}
	links, err := a.links(s, p.table)
	if err != nil {
		return err
	}
	for _, l := range links {
		if !p.mayChange(l.parentColumns) {
			continue
		}
		rows := p.changing(l.parentColumns)
		found, err := s.anyChild(l, keysOf(rows), anyones)
		if errors.Is(err, errBlind) || err == nil && l.partial {
			err = errBlind
			if p.op == Delete {
				err = c.watch(l)
			}
		}
		if err == nil && found {
			err = visit(l, rows)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkUnreferenced adds to in what keeps an UPDATE from changing its columns.
func (a *author) checkUnreferenced(s *session, p *part, in *obstacles) error {
	err := a.eachReferenced(s, &change{}, p, func(l *link, rows []*row) error {
		named, err := s.mayName(l, keysOf(rows))
		if named {
			in.add(l.to.Name, "Those of %s refer to a column that would change: delete or change them first.")
		} else {
			in.addUnseen(l)
		}
		return err
	})
	if errors.Is(err, errBlind) {
		in.addBlind(p.Name, nil)
		return nil
	}
	return err
}
