package sqlsuite

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/readonly"
)

// A table is a result as a driver gives it.
type table struct {
	Columns []string
	Rows    [][]any
}

func readAll(ctx context.Context, db *sql.DB, query string) (t table, err error) {
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return t, err
	}
	defer rows.Close()
	if t.Columns, err = rows.Columns(); err != nil {
		return t, err
	}
	for rows.Next() {
		row, targets := make([]any, len(t.Columns)), make([]any, len(t.Columns))
		for i := range row {
			targets[i] = &row[i]
		}
		if err := rows.Scan(targets...); err != nil {
			return t, err
		}
		t.Rows = append(t.Rows, row)
	}
	return t, rows.Err()
}

func (d database) direct(tb testing.TB, query string) table {
	tb.Helper()
	t, err := readAll(tb.Context(), d.Admin, d.expand(query))
	if err != nil {
		tb.Fatalf("%s: %v", query, err)
	}
	return t
}

func (t table) without(column string) table {
	for i := slices.Index(t.Columns, column); i >= 0; i = slices.Index(t.Columns, column) {
		t.Columns = slices.Delete(t.Columns, i, i+1)
		for j, row := range t.Rows {
			t.Rows[j] = slices.Delete(row, i, i+1)
		}
	}
	return t
}

// differs says how a result differs from a direct connection's, or returns "".
func differs(got, want table) string {
	switch x, y := plainRows(got.Rows), plainRows(want.Rows); {
	case !slices.Equal(got.Columns, want.Columns):
		return fmt.Sprintf("got the columns %q, want %q", got.Columns, want.Columns)
	case !slices.Equal(x, y):
		return fmt.Sprintf(" got %.600s\nwant %.600s", fmt.Sprint(x), fmt.Sprint(y))
	}
	return ""
}

func plainRows(rows [][]any) []string {
	lines := make([]string, len(rows))
	for i, row := range rows {
		lines[i] = plain(row)
	}
	return lines
}

var timeLayouts = []string{time.DateOnly, time.DateTime, time.DateTime + "-07", time.RFC3339}

// plain gives the same text for a value from a driver and from a Reader, which
// choose different Go types.
func plain(value any) string {
	switch v := value.(type) {
	case nil:
		return "NULL"
	case []byte, json.RawMessage:
		return plain(fmt.Sprintf("%s", v))
	case time.Time:
		return v.UTC().Format(time.RFC3339Nano)
	case float32:
		return strconv.FormatFloat(float64(v), 'f', -1, 32)
	case float64:
		if float64(float32(v)) == v { // pgx widens a real
			return plain(float32(v))
		}
		return strconv.FormatFloat(v, 'f', -1, 64)
	case []any:
		elements := make([]string, len(v))
		for i := range v {
			elements[i] = plain(v[i])
		}
		return "{" + strings.Join(elements, ",") + "}"
	case string:
		for _, layout := range timeLayouts {
			if t, err := time.Parse(layout, v); err == nil {
				return plain(t)
			}
		}
	}
	return fmt.Sprint(value)
}

// plainAndRewriting returns a reader without masks, and one that hides a column
// of every table and so has to rewrite them all.
func (d database) plainAndRewriting(t *testing.T, tables map[string][]string) (readers []reader) {
	plain, rewriting := readonly.Policy{DefaultRows: 100_000, Timeout: time.Minute}, map[string]readonly.SchemaPolicy{}
	plain.Schemas = map[string]readonly.SchemaPolicy{}
	for schema, names := range tables {
		for _, name := range names {
			if strings.Contains(name, " ") {
				name = d.quoted(`"` + name + `"`)
			}
			d.run(t, fmt.Sprintf("ALTER TABLE %s.%s ADD %s int DEFAULT 0", schema, name, extraColumn))
		}
		plain.Schemas[schema] = readonly.SchemaPolicy{Allow: names}
		rewriting[schema] = readonly.SchemaPolicy{Allow: names, Masks: masks{extraColumn: readonly.MaskHide}}
	}
	hiding := plain
	hiding.Schemas = rewriting
	return []reader{d.reader(t, plain), d.reader(t, hiding)}
}

const extraColumn = "extra_column"

// answersAsDirect returns the error of a reader that does not run the query, and
// fails the test if one gives other rows than a direct connection.
func (d database) answersAsDirect(t *testing.T, readers []reader, query string) error {
	t.Helper()
	for i, r := range readers {
		var difference string
		for range 5 { // a query may read the clock
			got, err := r.Query(t.Context(), d.expand(query))
			if err != nil {
				return fmt.Errorf("reader %d: %w", i, err)
			}
			if difference = differs(table{got.Columns, got.Rows}.without(extraColumn), d.direct(t, query).without(extraColumn)); difference == "" {
				break
			}
		}
		if difference != "" {
			t.Errorf("reader %d: %s\n%s", i, query, difference)
		}
	}
	return nil
}
