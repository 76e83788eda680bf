package sqlwrite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/internal/sql/policyview"
	"github.com/mcpguard/mcpguard/internal/sql/sqlfault"
	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/sqltools"
)

// Rules say what may be written. The zero value allows nothing, and offers no tool.
type Rules struct {
	// Tables holds the rules by "table" or "schema.table". A caller can write a
	// table only if its read policy shows that table too.
	Tables map[string]Table
	// Tools are narrow tools made of one write, which Tables must allow.
	Tools []Tool
	// Keep is how long a write can be undone. The default is seven days.
	Keep time.Duration
}

// A Table holds the rules for one table.
type Table struct {
	Allow []Operation
	// Columns are those that a statement may set.
	Columns []string
	// Set fills other columns in each INSERT and UPDATE, but for a key in an UPDATE.
	// A value is a claim of the caller, as in ":tenant", or a SQL expression.
	Set map[string]string
	// MaxRows caps the rows of this table in one write. The default is 100.
	MaxRows int
	// Roles, if not empty, keeps the table to callers with one of these scopes.
	Roles []string
	// AllowTriggers permits writes on which a trigger or a rule acts. The preview
	// does not show what those do, and an undo does not take it back.
	AllowTriggers bool
	// AllowIrreversible permits a write whose undo would fail, such as the DELETE of an
	// orphan, if every table that it reaches does. The person who approves it is told.
	AllowIrreversible bool
}

// An Operation is a kind of write.
type Operation string

// The operations.
const (
	Insert Operation = "insert"
	Update Operation = "update"
	Delete Operation = "delete"
)

func (op Operation) valid() bool { return op == Insert || op == Update || op == Delete }

// inverse returns what undoes op.
func (op Operation) inverse() Operation {
	return map[Operation]Operation{Insert: Delete, Update: Update, Delete: Insert}[op]
}

// A Tool is a declared tool whose SQL is an INSERT, UPDATE or DELETE. It answers
// like run_write.
type Tool struct {
	sqltools.Tool
	// Unconfirmed lets it run without asking anyone. The cap and the journal apply.
	Unconfirmed bool
	// WithDependents has a DELETE also take the rows whose foreign keys would block it.
	WithDependents bool
}

const (
	defaultMaxRows = 100
	// maxMaxRows keeps a write's transaction short.
	maxMaxRows = 10_000
)

// Validate checks what can be checked without a database.
func (r Rules) Validate() error {
	var errs []error
	if r.Keep < 0 {
		errs = append(errs, errors.New("the time to keep writes is negative"))
	}
	for _, name := range slices.Sorted(maps.Keys(r.Tables)) {
		if err := r.Tables[name].validate(); err != nil {
			errs = append(errs, sqlfault.Errorf("the written table %s: %w", sqlfault.About(sqlfault.Anywhere, name), err))
		}
	}
	taken := map[string]bool{runWrite.Name: true, listWrites.Name: true, undoWrite.Name: true}
	for _, tool := range r.Tools {
		err := tool.Validate()
		if taken[tool.Name] {
			err = errors.New("another tool has that name")
		} else if _, ok := tool.Params["confirm"]; ok {
			err = errors.New(`a parameter cannot be called "confirm"`)
		}
		taken[tool.Name] = true
		if err != nil {
			errs = append(errs, sqlfault.Errorf("the tool %s: %w", sqlfault.About(sqlfault.Tool, tool.Name), err))
		}
	}
	return errors.Join(errs...)
}

func (t Table) validate() error {
	switch {
	case len(t.Allow) == 0 || slices.ContainsFunc(t.Allow, func(op Operation) bool { return !op.valid() }):
		return errors.New("it must allow some of insert, update and delete")
	case t.MaxRows < 0 || t.MaxRows > maxMaxRows:
		return fmt.Errorf("its cap must be between 1 and %d rows", maxMaxRows)
	case slices.Contains(t.Allow, Update) && len(t.Columns) == 0:
		return errors.New("it allows update, but lists no columns")
	}
	for name := range t.Set {
		if containsFold(t.Columns, name) {
			return fmt.Errorf("%q is both among its columns and set for it", name)
		}
	}
	return nil
}

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// settled returns a copy with the defaults filled in, which shares no memory with
// the caller's.
func (r Rules) settled() Rules {
	r.Keep, r.Tables, r.Tools = cmp.Or(r.Keep, 7*24*time.Hour), maps.Clone(r.Tables), slices.Clone(r.Tools)
	for name, t := range r.Tables {
		t.Allow, t.Columns, t.Set, t.Roles = slices.Clone(t.Allow), slices.Clone(t.Columns), maps.Clone(t.Set), slices.Clone(t.Roles)
		t.MaxRows = cmp.Or(t.MaxRows, defaultMaxRows)
		r.Tables[name] = t
	}
	for i, tool := range r.Tools {
		r.Tools[i].Params, r.Tools[i].Roles = maps.Clone(tool.Params), slices.Clone(tool.Roles)
	}
	return r
}

// rulesFor returns false for a table that is not listed.
func (r *Rules) rulesFor(view policyview.View, name engine.Name) (Table, bool) {
	for key, rules := range r.Tables {
		if !strings.EqualFold(key, name.Table) && !strings.EqualFold(key, name.String()) {
			continue
		}
		if found, err := view.Find(key); err == nil && found.Name == name {
			return rules, true
		}
	}
	return Table{}, false
}

// check compares the names in the rules with the catalog.
func (r *Rules) check(ctx context.Context, reader *readonly.Reader, view policyview.View) error {
	listed := map[engine.Name]bool{}
	for _, name := range slices.Sorted(maps.Keys(r.Tables)) {
		found, err := view.Find(name)
		if err != nil {
			return fmt.Errorf("the written table %w", err)
		}
		err = r.Tables[name].check(found, view.Engine())
		if listed[found.Name] {
			err = errors.New("it is listed twice")
		}
		listed[found.Name] = true
		if err != nil {
			return sqlfault.Errorf("the written table %s: %w", sqlfault.About(sqlfault.Anywhere, name), err)
		}
	}
	for _, tool := range r.Tools {
		if err := r.checkTool(ctx, tool, reader, view); err != nil {
			return sqlfault.Errorf("the tool %s: %w", sqlfault.About(sqlfault.Tool, tool.Name), err)
		}
	}
	return nil
}

func (t Table) check(found *engine.Relation, e engine.Engine) error {
	if strings.EqualFold(found.Table, engine.JournalTable) {
		return errors.New("it is the journal")
	}
	for _, name := range slices.Concat(t.Columns, slices.Sorted(maps.Keys(t.Set))) {
		if catalogColumn(found, name) == nil {
			return fmt.Errorf("it has no column %q", name)
		}
	}
	for name, text := range t.Set {
		x, err := parseExpression(text, e)
		// A bare word is more likely a string without its quotes than anything else.
		isWord := len(x.names) == 1 && strings.EqualFold(x.text, x.names[0]) && !valueWords[x.names[0]]
		if err != nil || isWord && catalogColumn(found, x.text) == nil {
			return fmt.Errorf("the value for %q must be a claim such as :tenant, or one SQL expression such as 'agent' with its quotes", name)
		}
	}
	return nil
}

var valueWords = engine.WordSet(`null true false current_timestamp current_date current_time localtimestamp localtime`)

func catalogColumn(r *engine.Relation, name string) *engine.Column {
	var alike *engine.Column
	for _, c := range r.Columns {
		if c.Name == name {
			return c
		} else if strings.EqualFold(c.Name, name) {
			alike = c
		}
	}
	return alike
}

// checkTool has the Reader check a SELECT of all the expressions in the statement.
func (r *Rules) checkTool(ctx context.Context, tool Tool, reader *readonly.Reader, view policyview.View) error {
	s, err := parseStatement(tool.SQL, view.Engine())
	if err != nil {
		return err
	}
	found, err := view.Find(strings.TrimPrefix(s.schema+"."+s.name, "."))
	if err != nil {
		return err
	}
	rules, _ := r.rulesFor(view, found.Name)
	if !slices.Contains(rules.Allow, s.op) {
		return fmt.Errorf("the rules for writes do not allow %s on %s", s.op, found.Table)
	}
	if tool.WithDependents && s.op != Delete {
		return errors.New("with_dependents is for a DELETE")
	}
	for _, name := range s.assigned {
		if !containsFold(rules.Columns, name) {
			return fmt.Errorf("%q is not among the columns of %s that may be set", name, found.Table)
		}
	}
	items := []string{"1"}
	for _, x := range slices.Concat(s.expressions...) {
		if _, isParam := tool.Params[x.parameter]; !x.isDefault && (isParam || !view.UsesClaim(x.parameter)) {
			items = append(items, "("+x.text+")")
		}
	}
	roles := tool.Roles
	if known := reader.Policy().Roles; slices.ContainsFunc(roles, func(scope string) bool { _, ok := known[scope]; return !ok }) {
		roles = nil // such a caller could have any role, or none
	}
	_, err = reader.DeclareWithLists(ctx, s.selecting(items, nil), slices.Sorted(maps.Keys(tool.Params)), tool.Lists(), roles...)
	return err
}
