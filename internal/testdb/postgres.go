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

	"github.com/mcpguard/mcpguard/internal/testenv"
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
	s, err := NewServer("postgres")
	if err != nil {
		return nil, err
	}
	if err := s.dropRoot(); err != nil { // PostgreSQL refuses to run as root
		return nil, err
	}
	data := filepath.Join(s.Dir, "data")
	if err := s.Run(initdb, "-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"); err != nil {
		return nil, err
	}
	s.Command = []string{
		postgres, "-D", data, "-p", strconv.Itoa(s.Port),
		"-c", "listen_addresses=127.0.0.1", "-c", "unix_socket_directories=",
		"-c", "fsync=off", "-c", "full_page_writes=off", "-c", "timezone=UTC",
		// Shared memory that a killed server cannot leave behind.
		"-c", "dynamic_shared_memory_type=mmap",
	}
	s.StopSignal = os.Interrupt // fast shutdown: does not wait for clients
	s.Ready = func(ctx context.Context) error {
		return postgresExec(ctx, PostgresURL(s, "postgres", "postgres"), "SELECT 1")
	}
	return s, s.Start()
}

func postgresExec(ctx context.Context, url, statement string) error {
	conn, err := pgconn.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return conn.Exec(ctx, statement).Close()
}
