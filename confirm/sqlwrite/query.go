package sqlwrite

import (
	"slices"
	"strconv"
	"strings"
)

// A query is a statement of this package's own, with its values apart. They must
// be added in the order in which they stand in the text.
type query struct {
	text     strings.Builder
	args     []any
	numbered bool
	// inline, if set, spells each value in the text instead. Such a query is only printed.
	inline func(any) string
}

func (db *database) query(text string, args ...any) *query {
	q := &query{args: args, numbered: db.is("postgres")}
	return q.add(text)
}

func (q *query) add(parts ...string) *query {
	for _, part := range parts {
		q.text.WriteString(part)
	}
	return q
}

// addBound adds text in which each ? stands for the next of args.
func (q *query) addBound(text string, args ...any) *query {
	for _, arg := range args {
		before, rest, _ := strings.Cut(text, "?")
		q.add(before, q.arg(arg))
		text = rest
	}
	return q.add(text)
}

// arg returns the marker for a new argument.
func (q *query) arg(v any) string {
	if q.inline != nil {
		return q.inline(v)
	}
	q.args = append(q.args, v)
	if q.numbered {
		return "$" + strconv.Itoa(len(q.args))
	}
	return "?"
}

// exec returns how many rows the statement wrote.
func (s *session) exec(q *query) (int, error) {
	result, err := s.conn.ExecContext(s.ctx, q.text.String(), q.args...)
	if err != nil {
		return 0, err
	}
	count, _ := result.RowsAffected() // every driver here knows it
	return int(count), nil
}

func (s *session) each(q *query, visit func(row []any) error) error {
	rows, err := s.conn.QueryContext(s.ctx, q.text.String(), q.args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	names, err := rows.Columns()
	if err != nil {
		return err
	}
	row, targets := make([]any, len(names)), make([]any, len(names))
	for i := range row {
		targets[i] = &row[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		if err := visit(row); err != nil {
			return err
		}
	}
	return rows.Err()
}

// A record is a row as text, with "" for NULL.
type record []string

func (r record) flag(i int) bool { return r[i] == "1" || r[i] == "true" }

// flagsFrom returns a function that reads one flag after the other.
func (r record) flagsFrom(i int) func() bool {
	return func() bool {
		i++
		return r.flag(i - 1)
	}
}

func (r record) number(i int) int64 {
	n, _ := strconv.ParseInt(r[i], 10, 64) // NULL counts as 0
	return n
}

func (s *session) records(q *query) (records []record, err error) {
	err = s.each(q, func(row []any) error {
		r := make(record, len(row))
		for i, v := range row {
			r[i] = valueOf(v).text
		}
		records = append(records, r)
		return nil
	})
	return records, err
}

// evaluate returns what the database makes of an expression over each value.
func (s *session) evaluate(c *column, values []value, expression func(*query, value) string) ([]value, error) {
	results := make([]value, 0, len(values))
	for some := range slices.Chunk(values, keysPerStatement) {
		q := s.query("SELECT ")
		q.add(joined(some, ", ", func(v value) string { return expression(q, v) }))
		if err := s.each(q, func(row []any) error {
			for _, read := range row {
				results = append(results, s.decode(c, read))
			}
			return nil
		}); err != nil {
			return nil, err
		}
	}
	return results, nil
}

func joined[T any](items []T, separator string, spell func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = spell(item)
	}
	return strings.Join(parts, separator)
}
