package testdb

import (
	"context"
	"crypto/tls"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

// Redis starts a redis-server for one test, with more arguments if given. It
// saves nothing unless told to, and needs no TestMain.
func Redis(tb testing.TB, args ...string) *Server {
	tb.Helper()
	return RedisSetup{}.Start(tb, args...).Server
}

// A RedisSetup says how servers are reached. The zero value has no password and no TLS.
type RedisSetup struct {
	Password, SentinelPassword string
	TLS                        *Certificate
}

// A RedisNode is a server, and a client that may do everything on it.
type RedisNode struct {
	*Server
	Admin *redis.Client
}

// Start is [Redis] with this set-up.
func (setup RedisSetup) Start(tb testing.TB, args ...string) RedisNode {
	tb.Helper()
	common := []string{"--save", "", "--repl-diskless-sync-delay", "0", "--masterauth", setup.Password}
	return setup.start(tb, "", setup.Password, slices.Concat(common, args))
}

func (setup RedisSetup) start(tb testing.TB, config, password string, args []string) RedisNode {
	tb.Helper()
	program := testenv.Program(tb, "redis-server")
	s, err := NewServer("redis")
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(s.Close)
	s.WriteFile(tb, "redis.conf", config)
	options := redis.Options{Addr: s.Addr(), Password: password, MaxRetries: -1, DialerRetries: 1}
	listen := []string{"--port", strconv.Itoa(s.Port)}
	if c := setup.TLS; c != nil {
		options.TLSConfig = &tls.Config{RootCAs: c.pool, ServerName: "localhost"}
		listen = []string{
			"--port", "0", "--tls-port", strconv.Itoa(s.Port), "--tls-auth-clients", "no", "--tls-cluster", "yes", "--tls-replication", "yes",
			"--tls-cert-file", c.File, "--tls-key-file", c.keyFile, "--tls-ca-cert-file", c.File,
		}
	}
	s.Command = slices.Concat([]string{program, "redis.conf", "--bind", "127.0.0.1", "--dir", s.Dir, "--requirepass", password}, listen, args)
	s.StopSignal = os.Interrupt
	s.Ready = func(ctx context.Context) error {
		client := redis.NewClient(new(options))
		defer client.Close()
		return client.Ping(ctx).Err()
	}
	if err := s.Start(); err != nil {
		tb.Fatal(err)
	}
	admin := redis.NewClient(new(options))
	tb.Cleanup(func() { admin.Close() })
	return RedisNode{s, admin}
}

// Do runs a command that must succeed, and returns its reply.
func (n RedisNode) Do(tb testing.TB, words ...any) any {
	tb.Helper()
	reply, err := n.Admin.Do(tb.Context(), words...).Result()
	if err != nil {
		tb.Fatalf("%v: %v", words, err)
	}
	return reply
}

// Crash ends the server without the farewell in which a master waits for its replicas.
func (n RedisNode) Crash() {
	n.StopSignal = nil
	n.Stop()
}
