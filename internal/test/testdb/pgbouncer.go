package testdb

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

// PgBouncer starts a pooler before a PostgreSQL server, for one test. It trusts
// the given role. Its settings are the defaults but for those given, such as
// "pool_mode = transaction".
func PgBouncer(tb testing.TB, server *Server, role string, settings ...string) *Server {
	tb.Helper()
	program := testenv.Program(tb, "pgbouncer")
	s, err := NewServer("pgbouncer")
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if tb.Failed() {
			log := s.Log(tb)
			tb.Logf("PgBouncer's log ends:\n%s", log[max(0, len(log)-2000):])
		}
		s.Close()
	})
	if err := s.dropRoot(); err != nil { // PgBouncer refuses to run as root
		tb.Fatal(err)
	}
	testenv.Files(tb, s.Dir, map[string]string{
		"users.txt": fmt.Sprintf("%q \"\"\n", role),
		"pgbouncer.ini": fmt.Sprintf(`[databases]
* = host=127.0.0.1 port=%d
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = trust
auth_file = users.txt
%s
`, server.Port, s.Port, strings.Join(settings, "\n")),
	})
	s.Command = []string{program, "pgbouncer.ini"}
	s.Ready = func(ctx context.Context) error {
		return postgresExec(ctx, PostgresURL(s, role, "postgres"), "SELECT 1")
	}
	if err := s.Start(); err != nil {
		tb.Fatal(err)
	}
	return s
}
