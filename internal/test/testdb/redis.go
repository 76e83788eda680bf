package testdb

import (
	"context"
	"os"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

// Redis starts a redis-server for one test, with more arguments if given. It
// saves nothing unless told to, and needs no TestMain.
func Redis(tb testing.TB, args ...string) *Server {
	tb.Helper()
	program := testenv.Program(tb, "redis-server")
	s, err := NewServer("redis")
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(s.Close)
	s.Command = append([]string{program, "--bind", "127.0.0.1", "--port", strconv.Itoa(s.Port), "--dir", s.Dir, "--save", ""}, args...)
	s.StopSignal = os.Interrupt
	s.Ready = func(ctx context.Context) error {
		client := redis.NewClient(&redis.Options{Addr: s.Addr(), MaxRetries: -1, DialerRetries: 1})
		defer client.Close()
		return client.Ping(ctx).Err()
	}
	if err := s.Start(); err != nil {
		tb.Fatal(err)
	}
	return s
}
