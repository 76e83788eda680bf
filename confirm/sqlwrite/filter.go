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

// filterDigest is the same for the same filter with the same claims. It is stored in the journal.
func (t *target) filterDigest() string {
	if !t.filtered() {
		return ""
	}
	return digest(t.seen.Terms...)
}

// outsideFilter returns the stored rows of a part that the caller does not see.
func (s *session) outsideFilter(p *part) ([]*row, error) {
	if !p.filtered() {
		return nil, nil
	}
	return s.rowsWhere(p.table, p.rows, p.seen.Alias, func(q *query) string { return s.filter(q, p.target) + " IS NOT TRUE" })
}

// wouldPassFilter reports whether the caller would see whole rows that are not in the table.
func (s *session) wouldPassFilter(t *target, rows [][]value) (bool, error) {
	if !t.filtered() {
		return true, nil
	}
	words := strings.ToLower(t.seen.Filter)
	columns := slices.DeleteFunc(slices.Clone(t.columns), func(c *column) bool { return !strings.Contains(words, strings.ToLower(c.name)) })
	if len(columns) == 0 {
		columns = t.key
	}
	picked := make([][]value, len(rows))
	for i, row := range rows {
		picked[i] = pick(row, columns)
	}
	var firstArm string
	if s.is("sqlite") || s.is("postgres") { // it has no rows, and lends the others its collations
		firstArm = "SELECT " + joined(namesOf(columns), ", ", s.quote) + " FROM " + s.qualified(t.Name) + " WHERE 1 = 0 UNION ALL "
	}
	for some := range slices.Chunk(distinct(picked), keysPerStatement) {
		q := s.query("SELECT 1 FROM (" + firstArm)
		q.add(joined(some, " UNION ALL ", func(values []value) string {
			items := make([]string, len(columns))
			for i, c := range columns {
				items[i] = s.asInColumn(q, c, values[i]) + " AS " + s.quote(c.name)
			}
			return "SELECT " + strings.Join(items, ", ")
		}))
		failing, err := s.records(q.add(") AS ", s.quote(t.seen.Alias), " WHERE ", s.filter(q, t), " IS NOT TRUE LIMIT 1"))
		if len(failing) > 0 || err != nil {
			return false, err
		}
	}
	return true, nil
}

// asInColumn returns a value that compares as it would in its column.
func (s *session) asInColumn(q *query, c *column, v value) string {
	if v.kind == byDefault { // a column that was added after the row was deleted
		v = value{}
	}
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
