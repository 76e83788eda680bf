package readonly

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// A Statement is a SELECT of the operator's own, with parameters. It runs under
// the caller's policy, like any other query.
type Statement struct {
	reader        *Reader
	sql           string
	params, roles []string
	// lists are the params that are known to take a list.
	lists []string

	// Finding the parameters needs the engine, which may not have started yet.
	once       sync.Once
	parameters []parameter
}

// Declare checks a SELECT in which :name stands for one of params, or else for a
// claim that the policy uses. With roles, only their callers may run it.
//
// If the database has not been reached yet, or a migration has dropped or altered
// something in the lock, the check is left to each call.
func (r *Reader) Declare(ctx context.Context, sql string, params []string, roles ...string) (*Statement, error) {
	return r.DeclareWithLists(ctx, sql, params, nil, roles...)
}

// DeclareWithLists is [Reader.Declare], and also checks that those of params which
// are in lists can take a list wherever they stand.
func (r *Reader) DeclareWithLists(ctx context.Context, sql string, params, lists []string, roles ...string) (*Statement, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	stmt := &Statement{reader: r, sql: sql, params: slices.Clone(params), lists: slices.Clone(lists), roles: slices.Clone(roles)}
	s := r.current.Load()
	for _, role := range roles {
		if _, ok := s.policy.Roles[role]; !ok {
			return nil, fmt.Errorf("%q is no role of the policy", role)
		}
	}
	if s.catalog == nil {
		return stmt, nil
	}
	if err := stmt.checkParameters(s); err != nil {
		return nil, err
	}
	var first error
	for _, role := range slices.Sorted(maps.Keys(s.roles)) {
		if len(roles) > 0 && !slices.Contains(roles, role) {
			continue
		}
		// Each role that is named must be able to run it. With none named, one will do.
		err := stmt.check(viewpoint{s.roles[role], &nobody})
		if err == nil && len(roles) == 0 {
			return stmt, nil
		}
		first = cmp.Or(first, err)
	}
	if first == nil {
		return stmt, nil
	}
	misfit := errors.New(withNames(first.Error(), stmt.parameters))
	if !s.drift.Breaks() {
		return nil, misfit
	}
	r.logger.Warn("SQL policy: the schema has changed, and a declared statement is refused", "statement", sql, "error", misfit)
	return stmt, nil
}

// checkParameters keeps parameters and claims apart, so that no argument passes for a
// claim, and refuses a place that cannot take its parameter.
func (s *Statement) checkParameters(snap *snapshot) error {
	e := s.reader.handle.Engine()
	s.once.Do(func() { s.parameters = findParameters(s.sql, e.Tokens) })
	for _, name := range s.params {
		if snap.claims[name] {
			return errorf(CodePolicy, "the parameter %q has the name of a claim", name)
		}
		if !slices.ContainsFunc(s.parameters, func(p parameter) bool { return p.name == name }) {
			return errorf(CodePolicy, "the parameter %q is not in the statement, where it would be :%[1]s", name)
		}
	}
	for _, p := range s.parameters {
		if !snap.claims[p.name] && !slices.Contains(s.params, p.name) {
			return errorf(CodePolicy, "the statement has :%s, which is neither a parameter nor a claim that the policy uses", p.name)
		}
		if err := p.checkPlace(e.Dialect(), slices.Contains(s.lists, p.name)); err != nil {
			return err
		}
	}
	return nil
}

func (s *Statement) check(v viewpoint) error {
	c, err := s.newCall(v.dialect, s.sampleArguments())
	if err != nil {
		return err
	}
	p, err := c.admit(v)
	if err != nil {
		return err
	}
	if err := p.resolve(p.text, nil); err != nil {
		return err
	}
	if err := p.settleCasts(); err != nil {
		return err
	}
	if t := p.tracer; t.absent != "" && !t.openEnded {
		return fmt.Errorf("the column %q does not exist or is hidden", t.absent)
	}
	_, err = p.tracer.claimUses(c.claims)
	if err := cmp.Or(p.tracer.misuse, err); err != nil {
		return err
	}
	if slices.ContainsFunc(s.parameters, func(p parameter) bool { return p.array.cast != "" }) {
		// Only the rewrite knows which types a statement may cast to.
		_, err = p.stmt.Text(&engine.Request{Catalog: p.catalog})
	}
	return err
}

// sampleArguments returns arguments that give the statement the text that calls will.
func (s *Statement) sampleArguments() map[string]any {
	args := map[string]any{}
	for _, p := range s.parameters {
		switch {
		case slices.Contains(s.lists, p.name):
			args[p.name] = []any{nil}
		case p.count:
			args[p.name] = 1
		case args[p.name] == nil:
			args[p.name] = ""
		}
	}
	return args
}

// Query runs the statement. An argument is a string, number, boolean or nil, or a
// slice of those for IN (:name). On PostgreSQL a slice also fits ANY(:name), ALL(:name)
// and a cast to an array. An argument that is missing is NULL.
func (s *Statement) Query(ctx context.Context, args map[string]any) (*Result, error) {
	snap := s.reader.current.Load()
	if snap.catalog == nil {
		var err error
		snap, err = s.reader.load(ctx)
		if err != nil {
			return nil, s.reader.forModel(ctx, err)
		}
	}
	role, err := snap.policy.roleOf(callerFrom(ctx).Scopes)
	if err != nil {
		return nil, err
	}
	if len(s.roles) > 0 && !slices.Contains(s.roles, role) {
		return nil, errorf(CodePolicy, "This statement is not for the caller's role.")
	}
	if err := s.checkParameters(snap); err != nil {
		return nil, err
	}
	c, err := s.newCall(s.reader.handle.Engine().Dialect(), args)
	if err != nil {
		return nil, err
	}
	result, err := c.answer(ctx)
	if err != nil {
		return nil, err
	}
	for i, name := range result.Columns {
		result.Columns[i] = withNames(name, s.parameters)
	}
	return result, nil
}

func (s *Statement) newCall(dialect engine.Dialect, args map[string]any) (*call, error) {
	c := &call{Reader: s.reader, arguments: map[engine.Placeholder][]engine.Value{}}
	edits := make([]engine.Edit, len(s.parameters))
	for i, p := range s.parameters {
		if !slices.Contains(s.params, p.name) {
			c.claims, edits[i] = append(c.claims, p), p.replacedBy(string(p.placeholder))
			continue
		}
		if err := p.checkPlace(dialect, isList(args[p.name])); err != nil {
			return nil, err
		}
		var err error
		edits[i], err = c.addArgument(p, args[p.name])
		if err != nil {
			return nil, err
		}
	}
	c.sql = engine.Apply(s.sql, edits)
	return c, nil
}

// addArgument gives p its value, and returns the edit that takes :name out of the text.
func (c *call) addArgument(p parameter, given any) (engine.Edit, error) {
	values, ok := valuesFrom(given, true)
	if !ok && isList(given) {
		return engine.Edit{}, errorf(CodePolicy, "The argument %q must be a list of at most %d strings, numbers or booleans.", p.name, maxListValues)
	} else if !ok {
		return engine.Edit{}, errorf(CodePolicy, "The argument %q is not a value that this statement can take.", p.name)
	}
	edit := p.replacedBy(string(p.placeholder))
	// In ANY(:name), a string is PostgreSQL's own text for an array.
	_, isText := given.(string)
	switch {
	case p.count && (values[0].Kind != engine.Integer || strings.HasPrefix(values[0].Text, "-")):
		return engine.Edit{}, errorf(CodePolicy, "The argument %q must be a whole number that is not negative.", p.name)
	case p.count:
		// The row cap has to read a LIMIT, so these digits go into the text.
		return p.replacedBy(values[0].Text), nil
	case p.list:
		c.lists = append(c.lists, listArgument{parameter: p})
	case p.array.membership != nil && !isText:
		c.lists = append(c.lists, listArgument{parameter: p, isNull: given == nil})
		edit = p.array.membership.asIn(p.placeholder)
	case isList(given), p.array.quantified && !isText && given != nil:
		values = []engine.Value{arrayOf(values)}
	}
	c.arguments[p.placeholder] = values
	return edit, nil
}

// claimNames returns the claims that a policy uses, in any role.
func claimNames(p *Policy, tokenize func(string) []engine.Token) map[string]bool {
	names := map[string]bool{callerClaim: true}
	for _, name := range p.ClaimSettings {
		names[name] = true
	}
	for _, rules := range p.allRules() {
		for _, sql := range rules.RowFilters {
			for _, found := range findParameters(sql, tokenize) {
				names[found.name] = true
			}
		}
	}
	return names
}
