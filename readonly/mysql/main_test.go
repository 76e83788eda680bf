package mysql

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/test/testdb"
	"github.com/mcpguard/mcpguard/readonly"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// A fixture is a fresh database on one of the two servers.
type fixture struct {
	*testdb.Database
	mariaDB bool
}

const shop = `
	CREATE TABLE users (id int PRIMARY KEY AUTO_INCREMENT, name varchar(50), email varchar(50), ssn varchar(20), KEY by_email (email));
	INSERT INTO users VALUES (1, 'Ann', 'zoe.secret@example.com', '111-22-3333'), (2, 'Bob', 'amy.secret@example.org', NULL), (3, 'Cy', NULL, '999-88-7777');
	CREATE TABLE orders (id int PRIMARY KEY, user_id int, total decimal(8,2), note text, placed date, FULLTEXT (note));
	INSERT INTO orders VALUES (1, 1, 10.50, 'green teapot', '2024-01-05'), (2, 1, 20, 'blue kettle', '2024-02-01'), (3, 2, 5, NULL, '2024-02-29');
	CREATE TABLE secrets (token varchar(50));
	INSERT INTO secrets VALUES ('top.secret');`

func onBothServers(t *testing.T, test func(*testing.T, fixture)) {
	t.Helper()
	for _, name := range []string{"MariaDB", "MySQL"} {
		t.Run(name, func(t *testing.T) { test(t, newFixture(t, name == "MariaDB")) })
	}
}

func newFixture(tb testing.TB, mariaDB bool) fixture {
	tb.Helper()
	start := testdb.MySQL
	if mariaDB {
		start = testdb.MariaDB
	}
	f := fixture{start(tb), mariaDB}
	tb.Cleanup(func() { f.Exec(tb, "DROP DATABASE "+f.Name) })
	f.Exec(tb, shop)
	return f
}

// open returns a handle with one connection, so that what a statement leaves
// behind meets the next one.
func open(tb testing.TB, url string) *readonly.DB {
	tb.Helper()
	db, err := Open(url, &readonly.Options{MaxConns: 1, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { db.Close() })
	return db
}

// account makes one with the given GRANT statements, less their TO, and returns its URL.
func (f fixture) account(tb testing.TB, name string, grants ...string) string {
	tb.Helper()
	const password = "p@ss:w/rd#?"
	user := name + "_" + f.Name
	f.Exec(tb, "CREATE USER "+user+"@localhost IDENTIFIED BY '"+password+"'")
	for _, grant := range grants {
		f.Exec(tb, grant+" TO "+user+"@localhost")
	}
	return testdb.MySQLURL(f.Server, user, password, f.Name)
}

func codeOf(err error) readonly.Code {
	if e, ok := errors.AsType[*readonly.Error](err); ok {
		return e.Code
	}
	return ""
}

// endless keeps a server busy for hours without sending a row.
const endless = `WITH RECURSIVE n AS (SELECT 1 AS i UNION ALL SELECT i + 1 FROM n WHERE i < 900)
	SELECT sum(a.i + b.i + c.i + d.i) AS endless FROM n a, n b, n c, n d`

func (f fixture) awaitEndless(tb testing.TB, want string) {
	tb.Helper()
	const count = "SELECT count(*) FROM information_schema.processlist WHERE info LIKE '%AS endless%' AND id <> connection_id()"
	for deadline := time.Now().Add(20 * time.Second); testdb.Value(tb, f.Admin, count) != want; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("the server does not show %s running statements", want)
		}
	}
}
