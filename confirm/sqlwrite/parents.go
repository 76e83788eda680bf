package sqlwrite

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/policyview"
	"github.com/mcpguard/mcpguard/readonly"
)

// This file keeps a write from making a foreign key name a row that the caller does
// not see. The preview asks under the read policy, and the transaction asks again
// with the parents locked.

// parentsPerQuery bounds the subqueries in one SELECT.
const parentsPerQuery = 50

// chooses reports whether the statement, and not the rules, gives a foreign key its value.
func (p *part) chooses(key *foreignKey) bool {
	return slices.ContainsFunc(p.set, func(c *column) bool {
		return containsFold(key.childColumns, c.name) && containsFold(p.rules.Columns, c.name)
	})
}

// errUnseenParent is the same for another tenant's row and for none.
func (a *author) errUnseenParent(p *part, key *foreignKey) error {
	if a.sees(key.parent) {
		return refuse(readonly.CodePolicy, "A foreign key of %s must name a row of %s that you can see, and a value for it names none.", p.Table, key.parent.Table)
	}
	return refuse(readonly.CodePolicy, "A foreign key of %s must name a row that you can see, and a value for it names none.", p.Table)
}

func (d *draft) checkParents(ctx context.Context) error {
	for _, key := range d.parents {
		if !d.chooses(key) {
			continue
		}
		wanted, err := d.referencesOf(key)
		if err != nil {
			return err
		}
		if len(wanted) > 0 && !d.sees(key.parent) {
			return d.errUnseenParent(d.part, key)
		}
		for some := range slices.Chunk(wanted, parentsPerQuery) {
			rows, err := d.selectRows(ctx, d.parentsQuery(key, some))
			if err != nil {
				return err
			}
			if slices.ContainsFunc(rows.Values[0], func(exists any) bool { return valueOf(exists).text != "1" }) {
				return d.errUnseenParent(d.part, key)
			}
		}
	}
	return nil
}

// referencesOf returns the distinct values that a part gives a foreign key, but for
// those that name a row which it inserts itself.
func (p *part) referencesOf(key *foreignKey) ([][]value, error) {
	columns, _ := p.columnsNamed(key.childColumns)
	references := map[string][]value{}
	for _, whole := range p.expectedRows() {
		values := pick(whole, columns)
		switch {
		case slices.Contains(values, value{}):
		case !slices.ContainsFunc(values, func(v value) bool { return v.kind == byDefault }):
			references[identity(values)] = values
		case slices.ContainsFunc(values, value.given):
			return nil, refuse(readonly.CodePolicy, "Give all columns of a foreign key a value, or none of them.")
		}
	}
	if referenced, ok := p.columnsNamed(key.parentColumns); ok && key.parent == p.Name && p.op == Insert {
		for _, whole := range p.expectedRows() {
			delete(references, identity(pick(whole, referenced)))
		}
	}
	return slices.Collect(maps.Values(references)), nil
}

func (d *draft) parentsQuery(key *foreignKey, references [][]value) policyview.Query {
	arguments := map[string]any{}
	sql := "SELECT " + joined(references, ", ", func(values []value) string {
		terms := make([]string, len(values))
		for i, v := range values {
			terms[i] = "p." + d.db.quote(key.parentColumns[i]) + " = " + operand(arguments, v)
		}
		return "CASE WHEN EXISTS (SELECT 1 FROM " + d.db.qualified(key.parent) + " AS p WHERE " + strings.Join(terms, " AND ") + ") THEN 1 ELSE 0 END"
	})
	return policyview.Query{SQL: sql, Arguments: arguments, MaxRows: 1, Repeat: d.earlier != nil}
}

// operand returns what stands for v in a query under the read policy, and adds to its arguments.
func operand(arguments map[string]any, v value) string {
	name := fmt.Sprint("v", len(arguments))
	switch v.kind {
	case blob:
		return "x'" + hex.EncodeToString([]byte(v.text)) + "'"
	case integer, float:
		arguments[name] = json.Number(v.text)
	default:
		arguments[name] = v.text
	}
	return ":" + name
}

// guardedParent returns a key's parent if the caller sees only some of its rows.
func (a *author) guardedParent(key *foreignKey) *target {
	parent, visible := a.targetOf(key.parent)
	if visible && (parent.filtered() || key.parentSecured && parent.secured()) {
		return parent
	}
	return nil
}

// childAlias is no name that a row filter could mean.
const childAlias = "child#"

// lackingParent returns those of some stored rows whose foreign key names no row of
// parent that passes its filter.
func (s *session) lackingParent(p *part, rows []*row, key *foreignKey, parent *target) ([]*row, error) {
	child, alias := s.quote(childAlias), "p"
	if parent.filtered() {
		alias = s.quote(parent.seen.Alias)
	}
	return s.rowsWhere(p.table, rows, childAlias, func(q *query) string {
		isSet := joined(key.childColumns, " AND ", func(name string) string { return child + "." + s.quote(name) + " IS NOT NULL" })
		isSet += s.inPartition(q, child+".", p.Name, key.child)
		matches := s.refersTo(key, child, alias)
		if parent.filtered() {
			matches += " AND " + s.filter(q, parent)
		}
		return isSet + " AND NOT EXISTS (SELECT 1 FROM " + s.qualified(key.parent) + " AS " + alias + " WHERE " + matches + ")"
	})
}

// lockParents keeps the parents of some stored rows as they are. On SQLite the file
// is locked, and on MySQL each read locks.
func (s *session) lockParents(p *part, rows []*row, key *foreignKey) error {
	if !s.is("postgres") || key.parentUnlockable {
		return nil
	}
	for some := range slices.Chunk(keysOf(rows), keysPerStatement) {
		q := s.query("SELECT 1 FROM " + s.qualified(key.parent) + " AS p JOIN " + s.qualified(p.Name) + " AS c ON " + s.refersTo(key, "c", "p"))
		if _, err := s.records(q.add(" WHERE ", s.hasKey(q, "c.", p.table, some), " FOR SHARE OF p")); err != nil {
			return err
		}
	}
	return nil
}

// holdParents locks the parents of some stored rows, and returns the rows whose parent
// the caller does not see. held is false if the account may not do both.
func (a *author) holdParents(s *session, p *part, rows []*row, key *foreignKey) (unseen []*row, held bool, err error) {
	parent := a.guardedParent(key)
	if parent == nil || len(rows) == 0 {
		return nil, true, nil
	}
	allowed, err := s.ifAllowed(func() (err error) {
		if err := s.lockParents(p, rows, key); err != nil {
			return err
		}
		unseen, err = s.lackingParent(p, rows, key, parent)
		return err
	})
	return unseen, allowed && !key.parentUnlockable, err
}

// holdOldParents goes before a write. It holds the parents that the write lets go of,
// and those by which a filter finds its rows, and notes for the undo which of them the
// caller does not see.
func (a *author) holdOldParents(s *session, p *part) error {
	for _, key := range p.parents {
		rows := p.changing(key.childColumns)
		if p.filtered() && containsFold(namesIn(s.engine, p.seen.Filter), key.parent.Table) {
			rows = p.rows
		}
		unseen, _, err := a.holdParents(s, p, rows, key)
		if err != nil {
			return err
		}
		for _, r := range unseen {
			r.unseenParents = append(r.unseenParents, key.name())
		}
	}
	return nil
}

// holdNewParents follows a write, and holds the parents that its statement has chosen.
func (a *author) holdNewParents(s *session, p *part) error {
	for _, key := range p.chosenKeys() {
		unseen, held, err := a.holdParents(s, p, p.rows, key)
		switch {
		case err != nil:
			return err
		case !held:
			return errUnheld(p, key)
		case len(unseen) > 0:
			return a.errUnseenParent(p, key)
		}
	}
	return nil
}

// chosenKeys returns the foreign keys that the statement sets, and by which some row
// may refer to a parent afterwards.
func (p *part) chosenKeys() []*foreignKey {
	return slices.DeleteFunc(slices.Clone(p.parents), func(key *foreignKey) bool {
		columns, _ := p.columnsNamed(key.childColumns)
		refers := func(r *row) bool { return !slices.Contains(pick(p.expected(r), columns), value{}) }
		return !p.chooses(key) || !slices.ContainsFunc(p.rows, refers)
	})
}

// checkHoldable refuses, before anyone is asked, what holdNewParents would for its grants.
func (a *author) checkHoldable(s *session, p *part) error {
	for _, key := range p.chosenKeys() {
		holdable, err := s.mayHold(key, a.guardedParent(key))
		if err != nil {
			return err
		} else if !holdable {
			return errUnheld(p, key)
		}
	}
	return nil
}

// mayHold reports whether the account has the grants for holdParents. parent may be nil.
func (s *session) mayHold(key *foreignKey, parent *target) (bool, error) {
	if parent == nil {
		return true, nil
	}
	allowed, err := s.ifAllowed(func() error {
		q := s.query("SELECT " + joined(key.parentColumns, ", ", s.quote) + " FROM " + s.qualified(key.parent))
		if parent.filtered() {
			q.add(" AS ", s.quote(parent.seen.Alias), " WHERE ", s.filter(q, parent))
		}
		_, err := s.records(q.add(" LIMIT 0"))
		return err
	})
	return allowed && !key.parentUnlockable, err
}

func errUnheld(p *part, key *foreignKey) error {
	return askOperator(readonly.CodePolicy, "A foreign key of %s names a row of %s, which could move out of your rows meanwhile, "+
		"and the writing account may not read and lock rows there.", p.Table, key.parent.Table)
}
