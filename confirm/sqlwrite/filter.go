package sqlwrite

import (
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// This file applies the caller's row filter on the writing connection. The filter
// is the operator's SQL, and the claims in it are bound.

func (t *target) filtered() bool { return t.seen != nil && t.seen.Filter != "" }

func (s *session) filter(q *query, t *target) string {
	request := &engine.Request{Values: t.seen.Claims}
	return request.Bind(t.seen.Filter, s.engine.Tokens, func(v engine.Value) string {
		switch {
		case v.Kind == engine.Boolean:
			return strconv.FormatBool(v.Text == "true")
		case v.Kind == engine.Text:
			return q.arg(v.Text)
		case v.Kind == engine.Integer && s.is("postgres"):
			return "CAST(" + q.arg(v.Text) + " AS bigint)"
		case v.Kind == engine.Integer:
			return q.arg(value{integer, v.Text}.native())
		}
		return "CAST(" + q.arg(v.Text) + " AS DECIMAL(65, 30))"
	})
}

// anyFails reports whether the filter leaves out one of the rows that a FROM clause,
// with a WHERE or an AND at its end, yields.
func (s *session) anyFails(t *target, from func(*query) string) (bool, error) {
	q := s.query("SELECT 1 FROM ")
	q.add(from(q), " ", s.filter(q, t), " IS NOT TRUE LIMIT 1")
	failing, err := s.records(q)
	return len(failing) > 0, err
}

// passFilter reports whether the caller sees all the rows that have these keys.
func (s *session) passFilter(t *target, keys [][]value) (bool, error) {
	if !t.filtered() {
		return true, nil
	}
	alias := s.quote(t.seen.Alias)
	for some := range slices.Chunk(keys, keysPerStatement) {
		if fails, err := s.anyFails(t, func(q *query) string {
			return s.qualified(t.Name) + " AS " + alias + " WHERE " + s.hasKey(q, alias+".", t.table, some) + " AND"
		}); fails || err != nil {
			return false, err
		}
	}
	return true, nil
}

// wouldPassFilter is passFilter for whole rows that are not in the table.
func (s *session) wouldPassFilter(t *target, rows [][]value) (bool, error) {
	if !t.filtered() {
		return true, nil
	}
	words := strings.ToLower(t.seen.Filter)
	columns := slices.DeleteFunc(slices.Clone(t.columns), func(c *column) bool { return !strings.Contains(words, strings.ToLower(c.name)) })
	if len(columns) == 0 {
		columns = t.key
	}
	var distinct [][]value
	seen := map[string]bool{}
	for _, row := range rows {
		if id := identity(pick(row, columns)); !seen[id] {
			seen[id], distinct = true, append(distinct, row)
		}
	}
	var firstArm string
	if s.is("sqlite") || s.is("postgres") { // it has no rows, and lends the others its collations
		firstArm = "SELECT " + joined(namesOf(columns), ", ", s.quote) + " FROM " + s.qualified(t.Name) + " WHERE 1 = 0 UNION ALL "
	}
	for some := range slices.Chunk(distinct, keysPerStatement) {
		if fails, err := s.anyFails(t, func(q *query) string {
			return "(" + firstArm + joined(some, " UNION ALL ", func(row []value) string {
				return "SELECT " + joined(columns, ", ", func(c *column) string { return s.standIn(q, c, row[c.index]) + " AS " + s.quote(c.name) })
			}) + ") AS " + s.quote(t.seen.Alias) + " WHERE"
		}); fails || err != nil {
			return false, err
		}
	}
	return true, nil
}

// standIn returns a value that compares as it would in its column.
func (s *session) standIn(q *query, c *column, v value) string {
	hasAffinity := v.kind == textual && c.family == "TEXT" || (v.kind == integer || v.kind == float) && (c.family == "NUMERIC" || c.family == "REAL")
	switch {
	case v.kind == null && s.is("sqlite"): // a parameter would take the affinity from the other rows
		return "NULL"
	case hasAffinity && s.is("sqlite"):
		return "CAST(" + s.bind(q, c, v) + " AS " + c.family + ")"
	case c.collation == "":
		return s.bind(q, c, v)
	}
	return "CONVERT(" + s.bind(q, c, v) + " USING " + s.quote(c.charset) + ") COLLATE " + s.quote(c.collation)
}
