package sqlite_test

import (
	"database/sql"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/sqlite"
)

func readerOn(t *testing.T, db *readonly.DB, timeout time.Duration) *readonly.Reader {
	t.Helper()
	r, err := readonly.NewReader(t.Context(), db, readonly.Policy{
		Timeout: timeout, AllowExplain: true, Schemas: map[string]readonly.SchemaPolicy{"main": {AllowAllButDenied: true}},
	})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func ask(t *testing.T, r *readonly.Reader, query string) string {
	result, err := r.Query(t.Context(), query)
	if err != nil {
		return fmt.Sprintf("%s: %v", code(err), err)
	}
	return fmt.Sprint(result.Rows)
}

const counting = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "

// text is n times the letter a, and then end.
func text(n int, end string) string { return fmt.Sprintf("(printf('%%.*c', %d, 'a') || '%s')", n, end) }

// The time-out is far away, so each refusal comes from a bound.
func TestOneStatementIsBounded(t *testing.T) {
	const (
		memory = "sql_limit: The query needs too much memory"
		disk   = "sql_limit: The query needs too much temporary space"
		value  = "sql_limit: The query or a value in it is too large"
		row    = "sql_limit: A row of the result is too large"
	)
	path, admin := create(t, shop)
	db := open(t, path)
	r := readerOn(t, db, time.Hour)
	wide, long, other := "SELECT b"+strings.Repeat(", b", 54), text(3_000_000, ""), text(1_000_000, "b")
	for query, want := range map[string]string{
		wide + " FROM (SELECT zeroblob(16000000) b)":                                                       "sql_limit",
		wide + " FROM (SELECT zeroblob(500000) b)":                                                         row,
		"SELECT length(max(b || 1, b || 2, b || 3, b || 4, b || 5)) FROM (SELECT zeroblob(15000000) b)":    memory,
		counting + "SELECT json_group_array(" + text(10_000, "") + ") FROM n":                              memory,
		counting + "SELECT group_concat(" + text(10_000, "") + ") FROM (SELECT i FROM n LIMIT 9000)":       "sql_limit",
		counting + "SELECT count(*) FROM (SELECT DISTINCT i, zeroblob(500000) FROM n)":                     disk,
		"SELECT instr(" + long + ", " + other + ")":                                                        value,
		"SELECT replace(" + long + ", " + other + ", '')":                                                  value,
		"SELECT trim(" + long + ", " + other + ")":                                                         value,
		"SELECT json_extract(json_quote(" + text(1_000_000, "") + ")" + strings.Repeat(", '$'", 200) + ")": value,
		"SELECT unhex(" + long + ", " + other + ")":                                                        value,
		"SELECT json_patch(json_quote(" + long + "), json_quote(" + other + "))":                           value,
		"SELECT " + long + " LIKE '%' || " + text(40_000, "b"):                                             value,
		"SELECT " + long + " GLOB '*' || " + text(40_000, "b"):                                             value,
		"SELECT 0" + strings.Repeat(", length(b)", 1500) + " FROM (SELECT " + text(9_000_000, "") + " b)":  value,

		"SELECT length(upper(" + text(8_000_000, "") + "))":                                                                                                       "[[8000000]]",
		"SELECT instr(" + text(3_000_000, "needle") + ", 'needle'), " + long + " LIKE '%b%'":                                                                      "[[3000001 0]]",
		"SELECT trim('xax', 'x'), ltrim('xax', 'x'), rtrim('xax', 'x'), 'A' LIKE 'a', 'A' GLOB 'a', '%' LIKE '!%' ESCAPE '!', instr(123, 3), replace(NULL, 1, 2)": "[[a ax xa 1 0 1 3 <nil>]]",
		`SELECT json_array(json_extract('{"a":[1]}', '$.a'), '[[2]]' -> 0, '[3]' ->> 0), json_set('[]', '$[#]', json('{}')), json_insert('[4]', '$[0]', 5)`:       "[[[[1],[2],3] [{}] [4]]]",
		// More than fits in memory is sorted on disk.
		counting + "SELECT count(*) FROM (SELECT DISTINCT i, zeroblob(100000) FROM (SELECT i FROM n LIMIT 600))": "[[600]]",
	} {
		if got := ask(t, r, query); !strings.HasPrefix(got, want) {
			t.Errorf("%.200s\n got %.200s\nwant %s", query, got, want)
		}
	}

	// The program's other statements have no such bounds.
	for _, pool := range []*sql.DB{admin, db.DB} {
		var length int
		if err := pool.QueryRow("SELECT instr(CAST(zeroblob(60000000) || 'x' AS blob), zeroblob(100))").Scan(&length); err != nil || length != 1 {
			t.Errorf("got %d, %v", length, err)
		}
	}
}

func TestBoundedFunctionsStillUseIndexes(t *testing.T) {
	path, _ := create(t, shop+"; CREATE INDEX by_trimmed ON orders (trim(status, 'n'))")
	r := readerOn(t, open(t, path), time.Hour)
	for _, condition := range []string{"status GLOB 'pa*'", "trim(status, 'n') = 'ew'"} {
		plan, err := r.Explain(t.Context(), "SELECT id FROM orders WHERE "+condition)
		if err != nil || !strings.Contains(fmt.Sprint(plan.Rows), "SEARCH") {
			t.Errorf("%s: %v, %v", condition, plan, err)
		}
	}
}

func TestATimeOutEndsTheWorkAndFreesTheLock(t *testing.T) {
	path, admin := create(t, shop)
	admin.SetMaxOpenConns(1)
	exec(t, admin, "PRAGMA busy_timeout = 60000")
	db := open(t, path)
	// One row of this takes minutes, and SQLite looks for an interruption only after it.
	slow := "SELECT id" + strings.Repeat(", instr(a, b)", 300) + " FROM orders, (SELECT " + text(60_000, "") + " a, " + text(17_000, "b") + " b LIMIT 1)"
	if got := ask(t, readerOn(t, db, 50*time.Millisecond), slow); !strings.HasPrefix(got, "sql_limit: The query ran for more") {
		t.Fatal(got)
	}
	exec(t, admin, "DELETE FROM orders WHERE id = 1")
	if got := ask(t, readerOn(t, db, time.Minute), "SELECT count(*) FROM orders"); got != "[[2]]" {
		t.Error(got)
	}
}

func TestAReplacedFileIsReadAtOnce(t *testing.T) {
	path, admin := create(t, "CREATE TABLE t (a); INSERT INTO t VALUES ('old')")
	admin.Close()
	db, err := sqlite.Open(path, &readonly.Options{MaxConns: 3})
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	r := readerOn(t, db, time.Minute)
	for script, want := range map[string]string{"(a); INSERT INTO t VALUES ('new')": "[[new]]", "(a, b); INSERT INTO t VALUES ('wider', 2)": "[[wider 2]]"} {
		var idle []*sql.Conn
		for range 3 {
			c, err := db.Conn(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			idle = append(idle, c)
		}
		for _, c := range idle {
			c.Close()
		}
		next, admin := create(t, "CREATE TABLE t "+script)
		admin.Close()
		if err := os.Rename(next, path); err != nil {
			t.Fatal(err)
		}
		for range 4 {
			if got := ask(t, r, "SELECT * FROM t"); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
			wantValue(t, db, "SELECT a FROM t", strings.Fields(strings.Trim(want, "[]"))[0])
		}
	}
}

func TestAHandlersStatementIsBoundedInDepthOnly(t *testing.T) {
	path, _ := create(t, shop)
	db := open(t, path)
	if _, err := db.ExecContext(t.Context(), "SELECT "+strings.Repeat("((-", 300_000)); code(err) != readonly.CodeLimit {
		t.Errorf("got %v", err)
	}
	wantValue(t, db, "SELECT count(*) FROM orders WHERE id IN (1"+strings.Repeat(", 12345", 30_000)+")", "1")
}
