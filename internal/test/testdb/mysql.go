package testdb

import (
	"context"
	"database/sql"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/go-sql-driver/mysql"

	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

// A mysqlFamily is one of the two servers that speak the MySQL protocol.
type mysqlFamily struct {
	once      sync.Once
	server    *Server
	err       error
	databases atomic.Int64
}

var sharedMySQL, sharedMariaDB mysqlFamily

// MariaDB returns a new database on the test binary's MariaDB server, which it
// starts on first use.
func MariaDB(tb testing.TB) *Database {
	tb.Helper()
	skipUnlessChosen(tb, "mariadb")
	install, mariadbd := testenv.Program(tb, "mariadb-install-db"), testenv.Program(tb, "mariadbd")
	return sharedMariaDB.database(tb, func() (*Server, error) {
		return startMySQL("mariadb",
			[]string{install, "--no-defaults", "--auth-root-authentication-method=normal", "--skip-test-db"},
			[]string{mariadbd, "--no-defaults", "--character-set-server=utf8mb4"})
	})
}

// MySQL returns a new database on the test binary's MySQL server, which it
// starts on first use.
func MySQL(tb testing.TB) *Database {
	tb.Helper()
	skipUnlessChosen(tb, "mysql")
	mysqld := findMySQL()
	if mysqld == "" {
		testenv.Missing(tb, "a program mysqld that is MySQL's, not MariaDB's,")
	}
	return sharedMySQL.database(tb, func() (*Server, error) {
		// Some builds have another default than MySQL's own utf8mb4.
		lean := []string{mysqld, "--no-defaults", "--skip-log-bin", "--performance-schema=OFF", "--character-set-server=utf8mb4", "--collation-server=utf8mb4_0900_ai_ci"}
		return startMySQL("mysql", append(slices.Clip(lean), "--initialize-insecure"), append(lean, "--mysqlx=OFF"))
	})
}

// findMySQL looks through all of PATH, as MariaDB installs a mysqld too.
var findMySQL = sync.OnceValue(func() string {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		path := filepath.Join(dir, "mysqld")
		if out, err := exec.Command(path, "--version").Output(); err == nil && !strings.Contains(string(out), "MariaDB") {
			return path
		}
	}
	return ""
})

// MySQLURL returns the URL of a MySQL or MariaDB database for one account.
func MySQLURL(s *Server, user, password, database string) string {
	u := url.URL{Scheme: "mysql", User: url.User(user), Host: s.Addr(), Path: database}
	if password != "" {
		u.User = url.UserPassword(user, password)
	}
	return u.String()
}

func (f *mysqlFamily) database(tb testing.TB, start func() (*Server, error)) *Database {
	tb.Helper()
	f.once.Do(func() { f.server, f.err = start() })
	if f.err != nil {
		tb.Fatal(f.err)
	}
	s, name := f.server, fmt.Sprintf("test%d", f.databases.Add(1))
	if err := mysqlExec(tb.Context(), s, "CREATE DATABASE "+name); err != nil {
		tb.Fatal(err)
	}
	admin, err := mysqlAdmin(s, name)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { admin.Close() })
	return &Database{Server: s, Name: name, URL: MySQLURL(s, "root", "", name), Admin: admin}
}

func startMySQL(name string, install, serve []string) (*Server, error) {
	s, err := NewServer(name)
	if err != nil {
		return nil, err
	}
	common := []string{
		"--datadir=" + filepath.Join(s.Dir, "data"), "--tmpdir=" + s.Dir,
		"--innodb-buffer-pool-size=64M", "--innodb-flush-log-at-trx-commit=0",
		"--innodb-flush-method=nosync", "--innodb-doublewrite=0",
	}
	if os.Geteuid() == 0 {
		common = append(common, "--user=root")
	}
	if err := s.Run(append(install, common...)...); err != nil {
		return nil, err
	}
	s.Command = append(append(serve, common...),
		"--bind-address=127.0.0.1", "--port="+strconv.Itoa(s.Port),
		"--socket="+filepath.Join(s.Dir, "socket"), "--pid-file="+filepath.Join(s.Dir, "pid"),
		"--secure-file-priv="+s.Dir, "--default-time-zone=+00:00")
	s.StopSignal = syscall.SIGTERM
	s.Ready = func(ctx context.Context) error { return mysqlExec(ctx, s, "SELECT 1") }
	return s, s.Start()
}

func mysqlAdmin(s *Server, database string) (*sql.DB, error) {
	config := mysql.NewConfig()
	config.User, config.Net, config.Addr, config.DBName = "root", "tcp", s.Addr(), database
	config.MultiStatements = true
	config.Logger = &mysql.NopLogger{}
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector)
	db.SetMaxIdleConns(0) // no stale connection after a restart
	return db, nil
}

func mysqlExec(ctx context.Context, s *Server, statement string) error {
	db, err := mysqlAdmin(s, "")
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.ExecContext(ctx, statement)
	return err
}
