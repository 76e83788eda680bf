package sqlite_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	modernc "modernc.org/sqlite"

	"github.com/mcpguard/mcpguard/internal/mcp/trail"
	"github.com/mcpguard/mcpguard/internal/test/testenv"
	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/sqlite"
)

const shop = `
	CREATE TABLE orders (id INTEGER PRIMARY KEY, status TEXT, created DATETIME);
	CREATE INDEX by_status ON orders (status);
	INSERT INTO orders VALUES (1, 'new', '2024-01-02 03:04:05'), (2, 'paid', NULL), (3, 'paid', NULL);
	CREATE VIRTUAL TABLE docs USING fts5(body);
	INSERT INTO docs VALUES ('hello world');
	CREATE VIRTUAL TABLE boxes USING rtree(id, x0, x1);
	INSERT INTO boxes VALUES (1, 0, 10);`

// create makes a database file and returns its path and a writable handle.
func create(tb testing.TB, script string) (string, *sql.DB) {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "shop.db")
	admin, err := sql.Open("sqlite", path+"?_sync=off")
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { admin.Close() })
	exec(tb, admin, script)
	return path, admin
}

func exec(tb testing.TB, admin *sql.DB, script string) {
	tb.Helper()
	if _, err := admin.Exec(script); err != nil {
		tb.Fatal(err)
	}
}

// open uses one connection, so that whatever a statement does to it shows in the next.
func open(tb testing.TB, path string) *readonly.DB {
	tb.Helper()
	db, err := sqlite.Open(path, &readonly.Options{MaxConns: 1})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { db.Close() })
	return db
}

func wantValue(t *testing.T, db *readonly.DB, query, want string, args ...any) {
	t.Helper()
	var got string
	if err := db.QueryRow(query, args...).Scan(&got); err != nil || got != want {
		t.Errorf("%s = %q, %v; want %q", query, got, err, want)
	}
}

func code(err error) readonly.Code {
	if e, ok := errors.AsType[*readonly.Error](err); ok {
		return e.Code
	}
	return ""
}

func filesIn(t *testing.T, dir string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			t.Fatal(err)
		}
		files[entry.Name()] = string(data)
	}
	return files
}

func drain(rows *sql.Rows, err error) error {
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		continue
	}
	return rows.Err()
}

func TestWritesLeaveEveryFileAsItWas(t *testing.T) {
	path, _ := create(t, shop)
	dir := filepath.Dir(path)
	db, before := open(t, path), filesIn(t, dir)
	ways := map[string]func(context.Context, string) error{
		"exec":  func(ctx context.Context, q string) error { _, err := db.ExecContext(ctx, q); return err },
		"query": func(ctx context.Context, q string) error { return drain(db.QueryContext(ctx, q)) },
		"prepare": func(ctx context.Context, q string) error {
			stmt, err := db.PrepareContext(ctx, q)
			if err != nil {
				return err
			}
			defer stmt.Close()
			return drain(stmt.QueryContext(ctx))
		},
		"transaction": func(ctx context.Context, q string) error {
			tx, err := db.BeginTx(ctx, nil)
			if err != nil {
				t.Fatal(err)
			}
			_, err = tx.ExecContext(ctx, q)
			return errors.Join(err, tx.Commit())
		},
	}
	for _, query := range []string{
		"DROP TABLE orders", "DELETE FROM orders", "DELETE FROM orders WHERE 0", "UPDATE orders SET status = 'x' RETURNING id",
		"REPLACE INTO orders (id) VALUES (1)", "WITH old AS (SELECT 1) DELETE FROM orders WHERE id IN old",
		"ALTER TABLE orders ADD x", "CREATE TABLE t (x)", "CREATE INDEX i ON orders (id)", "ANALYZE", "REINDEX",
		"INSERT INTO docs (docs) VALUES ('rebuild')", "DELETE FROM boxes",
		"SELECT 1; DROP TABLE orders", "SELECT 1; SELECT 2", "SELECT 1\x00; DROP TABLE orders", "; DROP TABLE orders",
		"PRAGMA query_only = 0; DELETE FROM orders",
		"ATTACH '" + path + "' AS again", "ATTACH '" + filepath.Join(dir, "new.db") + "' AS new", "ATTACH ':memory:' AS m",
		"VACUUM", "VACUUM INTO '" + filepath.Join(dir, "copy.db") + "'",
		"CREATE TEMP TABLE t (x)", "CREATE TABLE temp.t (x)", "CREATE TEMP VIEW orders AS SELECT 1",
		"CREATE VIRTUAL TABLE temp.t USING fts5(x)",
		"PRAGMA query_only = 0", "PRAGMA query_only(0)", "pragma main.QUERY_ONLY = off", "PRAGMA query_only = ''",
		`PRAGMA query_only("")`, "EXPLAIN PRAGMA query_only = []", "PRAGMA journal_mode = WAL", "PRAGMA user_version = 7",
		"PRAGMA writable_schema = 1", "PRAGMA locking_mode = EXCLUSIVE", "PRAGMA case_sensitive_like = 1",
		"PRAGMA hard_heap_limit = 1", "PRAGMA optimize", "PRAGMA wal_checkpoint", "PRAGMA incremental_vacuum",
		"SELECT * FROM pragma_optimize", "BEGIN", "BEGIN EXCLUSIVE", "SAVEPOINT s", "COMMIT",
		"SELECT load_extension('" + filepath.Join(dir, "none") + "')", "SELECT mcpguard_mask('hash', 0, 'x')",
	} {
		for way, send := range ways {
			if way == "transaction" && strings.HasPrefix(query, "VACUUM") {
				continue // SQLite rejects it there before it asks anyone
			}
			var notes trail.Trail
			err := send(trail.With(t.Context(), &notes), query)
			if code(err) != readonly.CodeReadOnly || code(notes.Facts().DBRefusal) != readonly.CodeReadOnly {
				t.Errorf("%s %q: got %v and noted %v, want a read_only refusal", way, query, err, notes.Facts().DBRefusal)
			}
			if !maps.Equal(filesIn(t, dir), before) {
				t.Fatalf("%s %q changed the directory", way, query)
			}
			wantValue(t, db, "PRAGMA query_only", "1")
			wantValue(t, db, "SELECT count(*) FROM orders", "3")
		}
	}
}

func TestReadsWork(t *testing.T) {
	path, _ := create(t, shop)
	db := open(t, path)
	for query, want := range map[string]string{
		"SELECT 'DROP TABLE orders; --';  -- done":                  "DROP TABLE orders; --",
		"SELECT name FROM pragma_table_info('orders') WHERE pk":     "id",
		"SELECT body FROM docs WHERE docs MATCH 'hello'":            "hello world",
		"SELECT id FROM boxes WHERE x0 < 5":                         "1",
		"SELECT sum(value) FROM json_each('[1,2]')":                 "3",
		"SELECT count(*) FROM sqlite_master WHERE name = 'orders'":  "1",
		"SELECT '' || count(*) AS pragma FROM orders WHERE '' = ''": "3",
		"PRAGMA integrity_check":                                    "ok",
		"PRAGMA journal_mode":                                       "delete",
	} {
		wantValue(t, db, query, want)
	}
	wantValue(t, db, "SELECT count(*) FROM orders WHERE status = ? AND id > :id", "1", "paid", sql.Named("id", 2))
	for _, query := range []string{"PRAGMA table_info(orders)", "EXPLAIN QUERY PLAN SELECT * FROM orders"} {
		if err := drain(db.Query(query)); err != nil {
			t.Errorf("%s: %v", query, err)
		}
	}

	rows, err := db.QueryContext(t.Context(), "SELECT created FROM orders")
	if err != nil {
		t.Fatal(err)
	}
	defer rows.Close()
	if types, err := rows.ColumnTypes(); err != nil || rows.Err() != nil || types[0].DatabaseTypeName() != "DATETIME" {
		t.Errorf("column types: %v, %v", types, err)
	}
}

func TestOrdinaryErrorIsNoRefusal(t *testing.T) {
	path, _ := create(t, shop)
	var notes trail.Trail
	err := drain(open(t, path).QueryContext(trail.With(t.Context(), &notes), "SELECT nope FROM orders"))
	if _, ok := errors.AsType[*modernc.Error](err); !ok || notes.Facts().DBRefusal != nil {
		t.Errorf("got %v and noted %v, want the driver's error and no note", err, notes.Facts().DBRefusal)
	}
}

func TestSeesWritesToWALDatabase(t *testing.T) {
	path, admin := create(t, "PRAGMA journal_mode = WAL;"+shop)
	db := open(t, path)
	wantValue(t, db, "SELECT count(*) FROM orders", "3")
	exec(t, admin, "INSERT INTO orders (id) VALUES (4)")
	wantValue(t, db, "SELECT count(*) FROM orders", "4")
	if _, err := db.Exec("DELETE FROM orders"); code(err) != readonly.CodeReadOnly {
		t.Errorf("delete: %v", err)
	}
	wantValue(t, db, "SELECT count(*) FROM orders", "4")
}

func TestAwkwardPaths(t *testing.T) {
	names := []string{"my shop.db", "a#b.db", "100%25.db", "größe.db", "a&mode=rw"}
	if runtime.GOOS != "windows" {
		names = append(names, "a?b.db", "a?mode=rwc", ":memory:", "file:x.db")
	}
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			path, admin := create(t, shop)
			admin.Close()
			dir := t.TempDir()
			if err := os.Rename(path, filepath.Join(dir, name)); err != nil {
				t.Fatal(err)
			}
			before := filesIn(t, dir)
			t.Chdir(dir)
			db := open(t, name)
			// The pool's next connection must find the same file.
			t.Chdir(t.TempDir())
			db.SetMaxIdleConns(0)
			if _, err := db.Exec("DELETE FROM orders"); code(err) != readonly.CodeReadOnly {
				t.Errorf("delete: %v", err)
			}
			wantValue(t, db, "SELECT count(*) FROM orders", "3")
			if !maps.Equal(filesIn(t, dir), before) {
				t.Error("the directory changed")
			}
		})
	}
}

func TestRelativePathFromALinkedDirectory(t *testing.T) {
	path, _ := create(t, shop)
	other, _ := create(t, shop+"DELETE FROM orders")
	testenv.Files(t, filepath.Dir(path), map[string]string{"work/a": ""})
	link := filepath.Join(filepath.Dir(other), "work")
	testenv.Symlink(t, filepath.Join(filepath.Dir(path), "work"), link)
	t.Chdir(link)
	want := "3"
	if runtime.GOOS == "windows" { // which drops ".." as text
		want = "0"
	}
	wantValue(t, open(t, "../shop.db"), "SELECT count(*) FROM orders", want)
}

func TestOpenFails(t *testing.T) {
	dir := t.TempDir()
	if _, err := sqlite.Open(filepath.Join(dir, "missing.db"), nil); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("missing file: %v", err)
	}
	if len(filesIn(t, dir)) != 0 {
		t.Error("the missing file was created")
	}
	text := filepath.Join(dir, "notes.txt")
	if err := os.WriteFile(text, []byte(strings.Repeat("not a database\n", 20)), 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{dir: "not a regular file", text: "not a database"} {
		if _, err := sqlite.Open(path, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
	if _, err := sqlite.Open(text, &readonly.Options{MaxConns: -1}); err == nil || !strings.Contains(err.Error(), "MaxConns") {
		t.Errorf("negative pool size: %v", err)
	}
}

func TestRemovedFileIsNotCreatedAgain(t *testing.T) {
	path, admin := create(t, shop)
	db := open(t, path)
	admin.Close()
	db.SetMaxIdleConns(0)
	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	if err := db.Ping(); err == nil || len(filesIn(t, filepath.Dir(path))) != 0 {
		t.Errorf("got %v and the files %v", err, filesIn(t, filepath.Dir(path)))
	}
}

func TestNoWayAroundTheWrapper(t *testing.T) {
	path, _ := create(t, shop)
	db := open(t, path)
	if _, err := db.Driver().Open(path); err == nil {
		t.Error("the pool's driver opened a connection")
	}
	conn, err := db.Conn(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	err = conn.Raw(func(raw any) error {
		switch raw.(type) {
		case modernc.AuthorizerRegisterer, interface{ Unwrap() driver.Conn }:
			return errors.New("Raw reaches the real driver")
		}
		return nil
	})
	if err != nil {
		t.Error(err)
	}
}

const rowThenLoop = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n WHERE i = 1"

func TestCancelAfterTheFirstRow(t *testing.T) {
	path, _ := create(t, shop)
	db := open(t, path)
	stmt, err := db.Prepare(rowThenLoop)
	if err != nil {
		t.Fatal(err)
	}
	defer stmt.Close()
	for _, send := range []func(context.Context) error{
		func(ctx context.Context) error { return drain(db.QueryContext(ctx, rowThenLoop)) },
		func(ctx context.Context) error { return drain(stmt.QueryContext(ctx)) },
		func(ctx context.Context) error { _, err := db.ExecContext(ctx, rowThenLoop); return err },
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		if err := send(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v, want the deadline", err)
		}
		cancel()
		wantValue(t, db, "SELECT count(*) FROM orders", "3")
	}
}
