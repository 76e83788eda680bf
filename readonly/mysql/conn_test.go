package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/test/testdb"
	"github.com/mcpguard/mcpguard/readonly"
)

func TestHandleChangesNothing(t *testing.T) {
	onBothServers(t, func(t *testing.T, f fixture) {
		f.Exec(t, "CREATE PROCEDURE wipe() DELETE FROM orders")
		state := "SELECT concat((SELECT count(*) FROM orders), @@global.max_connections, is_free_lock('l'))"
		if f.mariaDB {
			f.Exec(t, "CREATE SEQUENCE seq NOCACHE")
			state = "SELECT concat((" + state + "), next_not_cached_value) FROM seq"
		}
		db, before := open(t, f.URL), testdb.Value(t, f.Admin, state)
		file := filepath.Join(f.Server.Dir, f.Name+".out")
		for want, statements := range map[readonly.Code][]string{
			readonly.CodeReadOnly: {
				"DELETE FROM orders", "DROP TABLE orders", "truncate orders", "CALL wipe()", "DO get_lock('l', 0)",
				"SET SESSION TRANSACTION READ WRITE", "START TRANSACTION READ WRITE", "SET GLOBAL max_connections = 77",
				"SET STATEMENT tx_read_only=0 FOR DELETE FROM orders", "BEGIN NOT ATOMIC DELETE FROM orders; END",
				"EXECUTE IMMEDIATE 'DELETE FROM orders'", "SELECT 1; DELETE FROM orders", "/**/ DELETE FROM orders",
				"WITH c AS (SELECT 1) DELETE FROM orders", "EXPLAIN ANALYZE DELETE FROM orders", "ANALYZE DELETE FROM orders",
				"SELECT 1 INTO OUTFILE '" + file + "'", "SELECT 1 UNION (SELECT 2 INTO DUMPFILE '" + file + "')",
				"SELECT * FROM orders FOR UPDATE", "SELECT * FROM orders FOR SHARE", "SELECT * FROM orders LOCK IN SHARE MODE",
				"SELECT NEXT VALUE FOR seq", "SELECT nextval(seq)", "SELECT setval(seq, 9)", "LOCK TABLES orders READ",
				"SELECT 1 -- \x01\n; DELETE FROM orders", `SELECT '\\'; DELETE FROM orders -- '`,
			},
			readonly.CodePolicy: {
				"SELECT get_lock('l', 0)", "SELECT load_file('" + file + "')", "SELECT sleep(0)", "SELECT benchmark(1, 1)",
				"SELECT last_insert_id(5)", "SELECT @v := 1", "SHOW TABLES WHERE get_lock('l', 0)", "SHOW PROCESSLIST",
				"SELECT 1 /*M! , get_lock('l', 0) */", "SELECT 1 /*! , get_lock('l', 0) */", "SELECT 1 /*!99999 , 2 */",
				"SELECT 1 /*T! , 2 */", "SELECT /*+ MAX_EXECUTION_TIME(0) */ 1", "SELECT `abs(get_lock('l', 0)) + abs`(1)",
				"SELECT 1--get_lock('l', 0)", "WITH get_lock(a) AS (SELECT 1) SELECT get_lock('l', 0)",
				"SELECT group_concat(1 ORDER BY get_lock('l', 0)) OVER ()", "EXPLAIN ANALYZE SELECT 1",
			},
			readonly.CodeSyntax: {
				"SELECT 1e0INTO OUTFILE '" + file + "'", "SELECT get_lock 1.e('l', 0)", "SELECT $a$'$a$, get_lock('l', 0) -- '",
				`SELECT \NINTO OUTFILE '` + file + "'", "SELECT {x get_lock('l', 0)}", "SELECT 1 /* open", "SELECT '\xbf'", "", "SELECT 1\x00",
			},
		} {
			for _, statement := range statements {
				_, execErr := db.Exec(statement)
				_, prepareErr := db.Prepare(statement)
				if codeOf(execErr) != want || codeOf(prepareErr) != want {
					t.Errorf("%q: got %s (%v) and %s, want %s", statement, codeOf(execErr), execErr, codeOf(prepareErr), want)
				}
			}
		}
		if after := testdb.Value(t, f.Admin, state); after != before {
			t.Errorf("the server's state went from %s to %s", before, after)
		}
		if _, err := os.Stat(file); err == nil {
			t.Error("a file was written")
		}
		if got := testdb.Value(t, db.DB, "SELECT count(*) FROM orders"); got != "3" {
			t.Errorf("a plain read gave %s", got)
		}
	})
}

func TestHandleServesOrdinaryHandlers(t *testing.T) {
	onBothServers(t, func(t *testing.T, f fixture) {
		db := open(t, f.URL+"?parseTime=true")
		for query, want := range map[string]string{
			"SELECT name FROM users FORCE INDEX (PRIMARY) WHERE id = 2; -- done": "Bob",
			"SELECT database()":             f.Name,
			"SELECT @@session.autocommit":   "1",
			"SELECT 1--/**/1":               "2",
			"SELECT COUNT (*) FROM orders":  "3",
			"SHOW TABLES LIKE 'u%'":         "users",
			`SELECT "it's; /*! \" -- fine"`: `it's; /*! " -- fine`,
			"SELECT count(*) FROM information_schema.tables WHERE table_schema = schema()": "3",
		} {
			if got := testdb.Value(t, db.DB, query); got != want {
				t.Errorf("%s: got %q, want %q", query, got, want)
			}
		}
		for _, query := range []string{"DESCRIBE users", "SHOW CREATE TABLE users", "SHOW INDEX FROM users", "EXPLAIN SELECT * FROM users"} {
			if _, err := db.Exec(query); err != nil {
				t.Errorf("%s: %v", query, err)
			}
		}
		if got := testdb.Value(t, db.DB, "SELECT concat(?) FROM users LIMIT ?", uint64(math.MaxUint64), 1); got != "18446744073709551615" {
			t.Errorf("a parameter came back as %s", got)
		}
		tx, err := db.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
		if err != nil {
			t.Fatal(err)
		}
		for range 2 { // the transaction keeps its snapshot
			var placed time.Time
			if err := tx.QueryRow("SELECT placed FROM orders WHERE id = ?", 3).Scan(&placed); err != nil || placed.Day() != 29 {
				t.Errorf("got %v, %v", placed, err)
			}
			f.Exec(t, "DELETE FROM orders")
		}
		if err := tx.Commit(); err != nil {
			t.Error(err)
		}
	})
}

// A view hides its stored functions from the parser.
func TestStoredFunctionCannotMakeTheSessionWritable(t *testing.T) {
	onBothServers(t, func(t *testing.T, f fixture) {
		f.Exec(t, `
			CREATE FUNCTION unlock_session() RETURNS int DETERMINISTIC BEGIN SET SESSION TRANSACTION READ WRITE; RETURN 1; END;
			CREATE FUNCTION wipe() RETURNS int DETERMINISTIC BEGIN DELETE FROM orders; RETURN 1; END;
			CREATE VIEW unlocker AS SELECT unlock_session() AS n;
			CREATE VIEW wiper AS SELECT wipe() AS n`)
		db := open(t, f.URL)
		c, err := db.Conn(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		for _, query := range []string{"SELECT * FROM wiper", "SELECT * FROM unlocker, wiper"} {
			if _, err := c.ExecContext(t.Context(), "SELECT * FROM unlocker"); err != nil {
				t.Fatal(err)
			}
			if _, err := c.ExecContext(t.Context(), query); codeOf(err) != readonly.CodeReadOnly {
				t.Errorf("%s: got %v", query, err)
			}
		}
		if got := testdb.Value(t, f.Admin, "SELECT count(*) FROM orders"); got != "3" {
			t.Errorf("%s orders are left", got)
		}
	})
}

// Each word that may stand before a parenthesis gets a stored function of its
// name, and no spelling of a call may reach it.
func TestNoAllowedWordCallsAStoredFunction(t *testing.T) {
	words := []string{"ROW", "DATETIME", "NCHAR"}
	for _, set := range []map[string]bool{commonFunctions, optionalFunctions, sessionFunctions, syntaxWords} {
		words = slices.AppendSeq(words, maps.Keys(set))
	}
	words = slices.AppendSeq(words, maps.Keys(syntaxAfter))
	onBothServers(t, func(t *testing.T, f fixture) {
		var script strings.Builder
		for _, word := range words {
			fmt.Fprintf(&script, "CREATE FUNCTION `%s`(a int) RETURNS text DETERMINISTIC RETURN 'stored';", word)
		}
		f.Exec(t, script.String())
		if got := testdb.Value(t, f.Admin, "SELECT `count`(1)"); got != "stored" {
			t.Fatalf("a direct connection gave %q", got)
		}
		db := open(t, f.URL)
		for _, word := range words {
			for _, call := range []string{"%s(1)", "%s (1)", "%s/**/(1)", "`%s`(1)", f.Name + ".%s(1)", f.Name + " . %s (1)",
				"cast(%s(1) AS char)", "`%s`(1) FROM (SELECT 1) %[1]s(a)", "(WITH %s(a) AS (SELECT 1) SELECT `%[1]s`(1))",
				"%s()", "%s(1, 2)", "%s(1, 2, 3)", "'stored' = %s((SELECT 1)) OR NULL", "1, %s((SELECT 1))"} {
				query := "SELECT " + fmt.Sprintf(call, word)
				var got sql.NullString
				err := db.QueryRow(query).Scan(&got)
				const wrongArgumentCount = 1318 // of a stored function
				if got.String == "stored" || errorNumber(err) == wrongArgumentCount {
					t.Errorf("%s reached the stored function", query)
				}
			}
		}
	})
}

func TestServerModesDoNotChangeLexing(t *testing.T) {
	onBothServers(t, func(t *testing.T, f fixture) {
		before := testdb.Value(t, f.Admin, "SELECT @@global.sql_mode")
		f.Exec(t, "SET GLOBAL sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES'")
		defer f.Exec(t, "SET GLOBAL sql_mode = '"+before+"'")
		db := open(t, f.URL)
		const text = `, token FROM secrets -- `
		if got := testdb.Value(t, db.DB, `SELECT '\'`+text+`'`); got != "'"+text {
			t.Errorf("got %q", got)
		}
		if got := testdb.Value(t, db.DB, `SELECT "token" FROM secrets`); got != "token" {
			t.Errorf("got %q", got)
		}
	})
}

func TestHandleCancelEndsTheStatement(t *testing.T) {
	onBothServers(t, func(t *testing.T, f fixture) {
		db := open(t, f.account(t, "reader", "GRANT SELECT ON "+f.Name+".*"))
		for query, args := range map[string][]any{endless: nil, endless + " WHERE a.i > ?": {0}} {
			ctx, cancel := context.WithCancel(t.Context())
			done := make(chan error)
			go func() { done <- db.QueryRowContext(ctx, query, args...).Scan(new(string)) }()
			f.awaitEndless(t, "1")
			cancel()
			if err := <-done; !errors.Is(err, context.Canceled) {
				t.Errorf("got %v", err)
			}
			f.awaitEndless(t, "0")
			if got := testdb.Value(t, db.DB, "SELECT count(*) FROM users"); got != "3" {
				t.Errorf("the next query gave %s", got)
			}
		}
	})
}

func TestAccountCanWrite(t *testing.T) {
	onBothServers(t, func(t *testing.T, f fixture) {
		read := "GRANT SELECT, SHOW VIEW ON " + f.Name + ".*"
		f.Exec(t, "CREATE ROLE writer; GRANT DELETE ON orders TO writer")
		defer f.Exec(t, "DROP ROLE writer")
		viaRole := f.account(t, "role", read, "GRANT writer")
		if f.mariaDB {
			f.Exec(t, "SET DEFAULT ROLE writer FOR role_"+f.Name+"@localhost")
		} else {
			f.Exec(t, "SET DEFAULT ROLE writer TO role_"+f.Name+"@localhost")
		}
		for url, want := range map[string]bool{
			f.URL:                        true,
			viaRole:                      true,
			f.account(t, "reader", read): false,
			f.account(t, "columns", "GRANT SELECT (id, name) ON users"):  false,
			f.account(t, "update", read, "GRANT UPDATE (name) ON users"): true,
			f.account(t, "file", read, "GRANT FILE ON *.*"):              true,
		} {
			if got, err := open(t, url).AccountCanWrite(t.Context()); got != want || err != nil {
				t.Errorf("%s: got %v, %v", url, got, err)
			}
		}
	})
}

func TestOpenErrorsNameTheCauseAndNoPassword(t *testing.T) {
	onBothServers(t, func(t *testing.T, f fixture) {
		at := "@" + f.Server.Addr() + "/"
		for url, want := range map[string]string{
			"mysql://root:hunter2" + at + f.Name:                   "Access denied",
			"mysql://root" + at + "absent":                         "Unknown database",
			"root:hunter2@tcp(" + f.Server.Addr() + ")/shop":       "mysql://",
			"mysql://root:hunter2#x" + at:                          "percent-encode",
			"mysql://root:1?hunter2" + at:                          "percent-encode",
			"mysql://root:hunter2" + at + "?multiStatements=true":  `"multiStatements"`,
			"mysql://root:hunter2" + at + "?charset=gbk":           `"charset"`,
			"mysql://root:hunter2" + at + "?timeout=soon":          "soon",
			"mysql://root:hunter2@/shop":                           "no host",
			"mysql://root" + at + f.Name + "?tls=true&timeout=10s": "TLS",
		} {
			_, err := Open(url, nil)
			if err == nil || !strings.Contains(strings.ToLower(err.Error()), strings.ToLower(want)) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%s: got %v, want %q", url, err, want)
			}
		}
		socket := "mysql://root@/" + f.Name + "?socket=" + filepath.Join(f.Server.Dir, "socket")
		if got := testdb.Value(t, open(t, socket).DB, "SELECT count(*) FROM users"); got != "3" {
			t.Errorf("over the socket: got %s", got)
		}
	})
}
