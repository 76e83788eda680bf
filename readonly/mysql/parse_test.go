package mysql

import (
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/sqlc-dev/marino/parser"

	"github.com/mcpguard/mcpguard/internal/test/testdb"
	"github.com/mcpguard/mcpguard/readonly"
)

// The parser has keywords of its own, and must not refuse a function or a name
// that a server takes.
func TestParserKnowsTheServersWords(t *testing.T) {
	onBothServers(t, func(t *testing.T, f fixture) {
		direct, err := f.Admin.Conn(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		defer direct.Close()
		accepted := 0
		compare := func(query string) {
			if _, err := direct.ExecContext(t.Context(), query); err != nil {
				return
			}
			accepted++
			if _, err := parse(query, rules{}); err != nil {
				t.Errorf("%s: %v", query, err)
			}
		}
		for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(commonFunctions)), maps.Keys(optionalFunctions)) {
			for _, args := range []string{"", "NULL", "NULL, NULL", "NULL, NULL, NULL"} {
				compare(fmt.Sprintf("SELECT %s(%s)", name, args))
			}
		}
		for _, word := range keywords(t, f.Admin) {
			compare(fmt.Sprintf("SELECT 0 + %[1]s, max(%[1]s) AS %[1]s FROM (SELECT 1 AS %[1]s) AS t GROUP BY %[1]s", word))
			compare(fmt.Sprintf("WITH %[1]s AS (SELECT 1 AS a) SELECT %[1]s.a FROM %[1]s", word))
		}
		if accepted < 1000 {
			t.Errorf("the server accepted only %d queries", accepted)
		}
	})
}

func keywords(t *testing.T, db *sql.DB) []string {
	t.Helper()
	words := testdb.Value(t, db, "SELECT json_arrayagg(word) FROM information_schema.keywords WHERE word REGEXP '^[A-Z_]+$'")
	list := strings.FieldsFunc(words, func(r rune) bool { return strings.ContainsRune(`[]", `, r) })
	for _, keyword := range parser.Keywords {
		if keyword.Word != "CURRENT_ROLE" { // a name to MySQL, but a refused function to MariaDB
			list = append(list, keyword.Word)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(list)))
}

// Each of these would take the parser minutes or more.
func TestSlowShapesAreRefusedUnparsed(t *testing.T) {
	nest := func(open, inner, end string, n int) string {
		return "SELECT " + strings.Repeat(open, n) + inner + strings.Repeat(end, n)
	}
	for _, shape := range []struct{ open, inner, end string }{
		{"((SELECT ", "1", ")+1)"},
		{"1 IN ((SELECT ", "1", "))"},
		{"* FROM ((SELECT ", "1", ") a JOIN b)"},
		{"json_value(", "'1'", ", '$')"},
		{"`jſon_value`(", "'1'", ", '$')"},
		{"a + INTERVAL ", "1", " DAY"},
		{"a + INTERVAL max(a) OVER day + ", "1", " DAY"},
		{"a + INTERVAL day + INTERVAL NOT day + ", "1", " DAY DAY"},
		{"INTERVAL(", "1", ", 2)"},
	} {
		if _, err := parse(nest(shape.open, shape.inner+" !", shape.end, 24), rules{}); codeOf(err) != readonly.CodeLimit {
			t.Errorf("%s: got %v", shape.open, err)
		}
		if _, err := parse(nest(shape.open, shape.inner, shape.end, 3), rules{}); codeOf(err) == readonly.CodeLimit {
			t.Errorf("%s, three deep: got %v", shape.open, err)
		}
	}
	hidden := "SELECT MATCH (a) AGAINST (" + strings.Repeat("a + INTERVAL mode day + ", 40) + "!)"
	if _, err := parse(hidden, rules{}); codeOf(err) != readonly.CodeLimit {
		t.Errorf("behind words that the parser is not shown: got %v", err)
	}
	for _, long := range []string{
		"SELECT 1" + strings.Repeat(", a + INTERVAL 1 DAY", 3000),
		"SELECT 1 IN (1" + strings.Repeat(",(1)", 16000) + ")",
		"SELECT 1" + strings.Repeat(" UNION SELECT 1 FROM a JOIN b ON c JOIN d ON e", 700),
		nest("(", "1", ")", 50),
	} {
		if _, err := parse(long, rules{}); err != nil {
			t.Errorf("%.40s: %v", long, err)
		}
	}
}

func TestSyntaxErrorsQuoteTheQuery(t *testing.T) {
	for query, want := range map[string]string{
		"SELECT a.b, 1.5 FROM t WHERE ORDER BY x":           `"ORDER BY x"`,
		"SELECT ) " + strings.Repeat(", 'long text'", 1000): `") , 'long`,
		"SELECT 1 +":   "ends too early",
		"SELECT 'open": `"'open"`,
	} {
		if _, err := parse(query, rules{}); codeOf(err) != readonly.CodeSyntax || !strings.Contains(err.Error(), want) {
			t.Errorf("%.50s: got %v, want %s", query, err, want)
		}
	}
}
