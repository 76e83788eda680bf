package testdb

import (
	"strings"
	"testing"
)

func TestMySQLFamilyKeepsDataOverRestart(t *testing.T) {
	for name, open := range map[string]func(testing.TB) *Database{"MySQL": MySQL, "MariaDB": MariaDB} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := open(t)
			db.Exec(t, "CREATE TABLE t (n int); INSERT INTO t VALUES (7)")
			db.Server.Restart(t)
			var n int
			var version string
			if err := db.Admin.QueryRow("SELECT n, version() FROM t").Scan(&n, &version); err != nil || n != 7 {
				t.Fatalf("got %d, %v; want 7", n, err)
			}
			if strings.Contains(version, "MariaDB") != (name == "MariaDB") {
				t.Fatalf("the server is %s", version)
			}
		})
	}
}
