package sqlwrite

import (
	"maps"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/internal/sql/policyview"
	"github.com/mcpguard/mcpguard/readonly"
)

// A target is a table that an author may write.
type target struct {
	*table
	rules Table
	// seen is nil for the operator.
	seen *policyview.Table
}

// permit finds a table that the author sees, and on which the rules allow op.
func (a *author) permit(schema, name string, op Operation) (*target, error) {
	if a.operator {
		t := &target{table: &table{Name: engine.Name{Schema: schema, Table: name}}}
		t.rules, _ = a.rules.rulesFor(a.view, t.Name)
		t.rules.MaxRows = maxMaxRows
		return t, nil
	}
	seen, err := a.view.Table(schema, name)
	if err != nil {
		return nil, err
	}
	rules, ok := a.rulesOn(seen.Relation.Name)
	if !ok {
		return nil, refuse(readonly.CodePolicy, "The table %s may not be written. These may: %s.", seen.Relation.Table, a.writableTables())
	}
	if !slices.Contains(rules.Allow, op) {
		return nil, refuse(readonly.CodePolicy, "The table %s does not allow %s, only %s.", seen.Relation.Table, op,
			joined(rules.Allow, " and ", func(op Operation) string { return string(op) }))
	}
	return &target{table: &table{Name: seen.Relation.Name}, rules: rules, seen: seen}, nil
}

// targetOf is permit for a table that a foreign key leads to. Its rules allow nothing
// if the author may not write it.
func (a *author) targetOf(name engine.Name) (t *target, visible bool) {
	t = &target{table: &table{Name: name}, rules: Table{MaxRows: defaultMaxRows}}
	if a.operator {
		return t, true
	}
	seen, err := a.view.Table(name.Schema, name.Table)
	if err != nil {
		return t, false
	}
	t.Name, t.seen = seen.Relation.Name, seen
	if rules, ok := a.rulesOn(t.Name); ok {
		t.rules = rules
	}
	return t, true
}

// rulesOn returns false for a table that is not listed, or not for the author's roles.
func (a *author) rulesOn(name engine.Name) (Table, bool) {
	rules, ok := a.rules.rulesFor(a.view, name)
	return rules, ok && holdsOne(a.scopes, rules.Roles)
}

func (a *author) writableTables() string {
	var names []string
	for _, name := range slices.Sorted(maps.Keys(a.rules.Tables)) {
		if found, err := a.view.Find(name); err == nil && a.sees(found.Name) && holdsOne(a.scopes, a.rules.Tables[name].Roles) {
			names = append(names, name)
		}
	}
	return listOrNone(names)
}

func listOrNone(names []string) string {
	if len(names) == 0 {
		return "none"
	}
	return strings.Join(names, ", ")
}

func (a *author) sees(name engine.Name) bool {
	_, err := a.view.Table(name.Schema, name.Table)
	return err == nil || a.operator
}

// maskOn returns Hide for a column that the read policy does not know.
func (t *target) maskOn(c *column) engine.Mask {
	if t.seen == nil {
		return engine.Clear
	}
	for _, bound := range t.seen.Columns {
		if bound.Name == c.name {
			return bound.Mask
		}
	}
	return engine.Hide
}

func (t *target) visibleColumns() []*column {
	return slices.DeleteFunc(slices.Clone(t.columns), func(c *column) bool { return t.maskOn(c) == engine.Hide })
}

func (t *target) protects(c *column) bool { return t.maskOn(c) != engine.Clear }

func (t *target) keyIsProtected() bool { return slices.ContainsFunc(t.key, t.protects) }

// inspect reads the table's definition, and refuses one on which op could not be
// previewed or undone.
func (t *target) inspect(s *session, op Operation) error {
	definition, err := s.definition(t.Name)
	if err != nil {
		return err
	}
	t.table = definition
	if cause := t.unfitFor(op); cause != "" {
		return t.errUnfit(cause)
	}
	return nil
}

// inspectOwn is inspect for the table that a statement names, whose rows are found by
// their keys under the read policy.
func (t *target) inspectOwn(s *session, op Operation) error {
	if err := t.inspect(s, op); err != nil {
		return err
	}
	switch {
	case t.keyless:
		return t.errUnfit("it has no primary key, so its rows can only be deleted with those that they refer to")
	case t.keyIsProtected():
		return t.errUnfit("its primary key is protected")
	}
	return nil
}

func (t *target) errUnfit(cause string) error {
	return askOperator(readonly.CodePolicy, "The table %s cannot be written: %s.", t.Table, cause)
}

// unfitFor says why op could not be previewed or undone, or returns "".
func (t *target) unfitFor(op Operation) string {
	switch {
	case len(t.columns) == 0:
		return "the writing account does not find it"
	case t.unfit != "":
		return t.unfit
	case len(t.key) == 0 || t.keyless && op == Update:
		return "it has no primary key"
	case op == Update && slices.ContainsFunc(t.key, (*column).followsOthers):
		return "the database could change its primary key"
	case slices.Contains(t.denied, op):
		return "the writing account may not " + string(op) + " there"
	case t.rules.AllowTriggers:
		return ""
	case slices.ContainsFunc(t.triggers, func(g trigger) bool { return g.actsOn(op) }):
		return "a trigger or rule acts on this write or on its undo, and a preview cannot show what that does"
	case t.triggersUnknown:
		return "the writing account has no TRIGGER privilege on it, and so cannot see whether it has triggers"
	}
	return ""
}
