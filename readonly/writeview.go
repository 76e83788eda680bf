package readonly

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/mcp/trail"
	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/internal/sql/policyview"
	"github.com/mcpguard/mcpguard/internal/sql/sqlfault"
)

// This file lets package sqlwrite preview a write under the caller's policy.

func (p planner) View(ctx context.Context) (policyview.View, error) {
	s, err := p.reader.load(ctx)
	if err != nil {
		return nil, p.reader.forModel(ctx, err)
	}
	v, err := s.viewpointOf(callerFrom(ctx))
	return writeView{v, p.reader, s}, err
}

// closeJournal keeps the undo journal from every caller, also through views that
// the policy trusts.
func (a *access) closeJournal() {
	isJournal := func(table string) bool { return strings.EqualFold(table, engine.JournalTable) }
	for _, r := range a.relations {
		if isJournal(r.Table) {
			r.denied, a.protectsUnseen = true, true
		}
	}
	namesJournal := func(r *relation) bool {
		return isJournal(r.Table) || strings.Contains(strings.ToLower(r.SQL), engine.JournalTable)
	}
	for _, r := range a.relations {
		if r.View && r.allowed && slices.ContainsFunc(a.behind(r), namesJournal) {
			r.denied = true
			a.warn("%s is closed: it reads %s", r, engine.JournalTable)
		}
	}
}

type writeView struct {
	viewpoint
	reader   *Reader
	snapshot *snapshot
}

func (v writeView) Engine() engine.Engine { return v.engine }

func (v writeView) Pool() *sql.DB { return v.reader.handle.DB }

func (v writeView) Migrated() bool { return v.drift.Breaks() }

func (v writeView) UsesClaim(name string) bool { return v.snapshot.claims[name] }

func (v writeView) Find(name string) (*engine.Relation, error) {
	var exact, alike []*engine.Relation
	for _, r := range v.catalog.Relations {
		if !strings.EqualFold(name, r.Table) && !strings.EqualFold(name, r.String()) || !v.snapshot.namesSchema(r.Schema) {
			continue
		}
		alike = append(alike, r)
		if name == r.Table || name == r.String() {
			exact = append(exact, r)
		}
	}
	switch {
	case len(exact) == 1:
		return exact[0], nil
	case len(alike) == 1:
		return alike[0], nil
	case len(alike) == 0:
		return nil, sqlfault.Errorf("%s is no table in the policy's schemas", sqlfault.About(sqlfault.Anywhere, name))
	}
	return nil, sqlfault.Errorf("%s is ambiguous; write %s or %s", sqlfault.About(sqlfault.Anywhere, name), alike[0], alike[1])
}

func (s *snapshot) namesSchema(schema string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(s.roles)), func(a *access) bool { return slices.Contains(a.schemas, schema) })
}

func (v writeView) Table(schema, name string) (*policyview.Table, error) {
	r, err := v.tableNamed(schema, name)
	if unknown, ok := errors.AsType[unknownTable](err); ok {
		return nil, unknown.refusal
	} else if err != nil {
		return nil, err
	}
	table := &policyview.Table{Binding: r.binding, Claims: map[engine.Placeholder][]engine.Value{}}
	for _, use := range r.rows.claims {
		table.Claims[use.placeholder], err = v.claimValues(v.caller, use)
		if err != nil {
			return nil, err
		}
		for _, value := range table.Claims[use.placeholder] {
			table.Terms = append(table.Terms, ":"+use.name+"="+value.Text)
		}
	}
	for _, f := range r.filters {
		table.Terms = append(table.Terms, f.sql)
	}
	table.Terms = slices.Compact(slices.Sorted(slices.Values(table.Terms)))
	return table, nil
}

func (v writeView) Survey(name engine.Name) (seen, filtered bool) {
	for _, a := range v.snapshot.roles {
		if r := a.relation(name.Schema, name.Table); r != nil && r.binding != nil {
			seen, filtered = true, filtered || r.binding.Filter != ""
		}
	}
	return seen, filtered
}

func (v writeView) Claim(name string, column *engine.Column) (engine.Value, error) {
	values, err := v.claimValues(v.caller, claimUse{parameter{name: name}, column})
	if err != nil {
		return engine.Value{}, err
	}
	return values[0], nil
}

func (v writeView) Settings() (map[string]string, error) {
	return (&plan{viewpoint: v.viewpoint}).settings()
}

func (v writeView) SpendLookups(ctx context.Context, count int) error {
	return v.reader.spendLookups(ctx, v.viewpoint, count)
}

func (v writeView) WithoutData(sql string) string {
	tokens, _ := engine.CheckSize(sql, v.engine.Tokens)
	return (&call{sql: sql, tokens: tokens, access: v.access}).withoutData()
}

func (v writeView) Select(ctx context.Context, query policyview.Query) (*policyview.Rows, error) {
	c := &call{Reader: v.reader, sql: query.SQL}
	if query.Arguments != nil {
		declared := &Statement{reader: v.reader, sql: query.SQL, params: slices.Collect(maps.Keys(query.Arguments))}
		declared.parameters = findParameters(query.SQL, v.engine.Tokens)
		var err error
		c, err = declared.newCall(v.dialect, query.Arguments)
		if err != nil {
			return nil, err
		}
	}
	var kept *exactRows
	var lookups map[string]int
	c.adjust = func(p *plan) error {
		lookups = p.lookups
		if query.Repeat {
			p.lookups = nil
		}
		kept = &exactRows{Statement: p.stmt, maxRows: int64(query.MaxRows)}
		p.stmt = kept
		return p.checkUnmasked(query.ClearItems)
	}
	var notes trail.Trail
	result, err := c.answer(trail.With(ctx, &notes))
	if err != nil {
		return nil, err
	}
	if len(result.Notices) > 0 {
		return nil, errorf(CodePolicy, "A write cannot depend on a value that the server may have changed. %s", result.Notices[0])
	}
	facts := trail.SQL{Tables: notes.Facts().SQL.Tables, Lookups: lookups}
	return &policyview.Rows{Values: kept.rows, Truncated: result.Truncated, Facts: facts}, nil
}

// checkUnmasked refuses a plan in which a mask bears on which rows there are, or on
// one of the first items of the select list.
func (p *plan) checkUnmasked(items int) error {
	if len(p.notices) > 0 {
		return errorf(CodePolicy, "A write cannot depend on masks. %s", p.notices[0])
	}
	stmt, err := parse(p.engine, p.text, p.policy.Functions)
	if err != nil {
		return err
	}
	t := &tracer{access: p.access, relationNamed: p.boundTable, maxSize: maxExpansion}
	outputs := t.query(stmt.Query(), nil, nil)
	for _, c := range outputs[:min(items, len(outputs))] {
		if c.mask != engine.Clear {
			return errorf(CodePolicy, "The column %q is masked, so no value can be computed from it.", c.source.Name)
		}
	}
	return t.err
}

// exactRows keeps a statement's values before a Result makes JSON of them.
type exactRows struct {
	engine.Statement
	maxRows int64
	rows    [][]any
}

func (e *exactRows) Query() *engine.Query {
	q := *e.Statement.Query()
	if !q.HasLimit || q.Limit > e.maxRows {
		q.Limit, q.HasLimit = e.maxRows, true
	}
	return &q
}

func (e *exactRows) Run(ctx context.Context, req *engine.Request) ([]string, error) {
	teed := *req
	teed.Row = func(values []any) bool {
		if !req.Row(values) {
			return false
		}
		row := slices.Clone(values)
		for i, v := range row {
			if blob, ok := v.([]byte); ok {
				row[i] = append([]byte{}, blob...)
			} else if raw, ok := v.(json.RawMessage); ok {
				row[i] = string(raw)
			}
		}
		e.rows = append(e.rows, row)
		return true
	}
	return e.Statement.Run(ctx, &teed)
}
