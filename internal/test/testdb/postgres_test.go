package testdb

import "testing"

func TestMain(m *testing.M) { Main(m) }

func TestPostgresKeepsDataOverRestart(t *testing.T) {
	db := Postgres(t)
	db.Exec(t, "CREATE TABLE t (n int); INSERT INTO t VALUES (7)")
	db.Server.Restart(t)
	var n int
	if err := db.Admin.QueryRow("SELECT n FROM t").Scan(&n); err != nil || n != 7 {
		t.Fatalf("got %d, %v; want 7", n, err)
	}
	if _, err := Postgres(t).Admin.Exec("SELECT n FROM t"); err == nil {
		t.Fatal("a second database sees the first one's table")
	}
}
