package testdb

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	_ "github.com/jackc/pgx/v5/stdlib" // the "pgx" driver

	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

// A Database is a fresh, empty database that lasts for one test.
type Database struct {
	Server *Server
	Name   string
	URL    string  // for an account that may do anything
	Admin  *sql.DB // that account, unguarded; Exec takes several statements
}

// Exec runs a script as the administrator.
func (d *Database) Exec(tb testing.TB, script string) {
	tb.Helper()
	if _, err := d.Admin.Exec(script); err != nil {
		tb.Fatalf("%v\nin: %.500s", err, script)
	}
}

var sharedPostgres struct {
	once      sync.Once
	server    *Server
	err       error
	databases atomic.Int64
}

// Postgres returns a new database on the test binary's PostgreSQL server,
// which it starts on first use. The server trusts every role.
func Postgres(tb testing.TB) *Database {
	tb.Helper()
	skipUnlessChosen(tb, "postgres")
	initdb, postgres := testenv.Program(tb, "initdb"), testenv.Program(tb, "postgres")
	shared := &sharedPostgres
	shared.once.Do(func() { shared.server, shared.err = startPostgres(initdb, postgres) })
	if shared.err != nil {
		tb.Fatal(shared.err)
	}
	s, name := shared.server, fmt.Sprintf("test%d", shared.databases.Add(1))
	if err := postgresExec(tb.Context(), PostgresURL(s, "postgres", "postgres"), "CREATE DATABASE "+name); err != nil {
		tb.Fatal(err)
	}
	return postgresDatabase(tb, s, name)
}

func postgresDatabase(tb testing.TB, s *Server, name string) *Database {
	tb.Helper()
	url := PostgresURL(s, "postgres", name)
	admin, err := sql.Open("pgx", url)
	if err != nil {
		tb.Fatal(err)
	}
	admin.SetMaxIdleConns(0) // no stale connection after a restart
	tb.Cleanup(func() { admin.Close() })
	return &Database{Server: s, Name: name, URL: url, Admin: admin}
}

// PostgresURL returns the URL of a database for one role.
func PostgresURL(s *Server, role, database string) string {
	return fmt.Sprintf("postgres://%s@%s/%s?sslmode=disable", role, s.Addr(), database)
}

func startPostgres(initdb, postgres string) (*Server, error) {
	s, err := newPostgres(postgres)
	if err != nil {
		return nil, err
	}
	if err := s.Run(initdb, "-D", s.DataDir(), "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"); err != nil {
		return nil, err
	}
	return s, s.Start()
}

// DataDir returns the directory that holds a PostgreSQL server's data and settings.
func (s *Server) DataDir() string { return filepath.Join(s.Dir, "data") }

func newPostgres(postgres string, settings ...string) (*Server, error) {
	s, err := NewServer("postgres")
	if err != nil {
		return nil, err
	}
	s.Command = []string{postgres, "-D", s.DataDir(), "-p", strconv.Itoa(s.Port)}
	for _, setting := range append(settings,
		"listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", "full_page_writes=off", "timezone=UTC",
		"dynamic_shared_memory_type=mmap", // shared memory that a killed server cannot leave behind
	) {
		s.Command = append(s.Command, "-c", setting)
	}
	s.StopSignal = os.Interrupt // fast shutdown: does not wait for clients
	s.Ready = func(ctx context.Context) error {
		return postgresExec(ctx, PostgresURL(s, "postgres", "postgres"), "SELECT 1")
	}
	return s, s.dropRoot() // PostgreSQL refuses to run as root
}

// PostgresPair starts a server and its standby for one test, which may change or stop
// them. The standby ends a query as soon as it conflicts with recovery.
func PostgresPair(tb testing.TB) (primary, standby *Database) {
	tb.Helper()
	skipUnlessChosen(tb, "postgres")
	initdb, postgres := testenv.Program(tb, "initdb"), testenv.Program(tb, "postgres")
	must := func(err error) {
		tb.Helper()
		if err != nil {
			tb.Fatal(err)
		}
	}
	first, err := startPostgres(initdb, postgres)
	must(err)
	tb.Cleanup(first.Close)
	second, err := newPostgres(postgres, "max_standby_streaming_delay=0", "primary_conninfo="+PostgresURL(first, "postgres", ""))
	must(err)
	tb.Cleanup(second.Close)
	first.Stop()
	must(second.Run("cp", "-Rp", first.DataDir(), second.DataDir()))
	must(second.Run("touch", filepath.Join(second.DataDir(), "standby.signal")))
	must(first.Start())
	must(second.Start())
	return postgresDatabase(tb, first, "postgres"), postgresDatabase(tb, second, "postgres")
}

func postgresExec(ctx context.Context, url, statement string) error {
	conn, err := pgconn.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return conn.Exec(ctx, statement).Close()
}

// PostgresValue returns the one value of a query on a new connection, where it
// prepares and sets nothing.
func PostgresValue(tb testing.TB, url, query string) string {
	tb.Helper()
	db, err := sql.Open("pgx", url+"&default_query_exec_mode=simple_protocol")
	if err != nil {
		tb.Fatal(err)
	}
	defer db.Close()
	return Value(tb, db, query)
}
