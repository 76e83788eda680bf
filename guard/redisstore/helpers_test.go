package redisstore_test

import (
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/mcpguard/mcpguard/guard/redisstore"
	"github.com/mcpguard/mcpguard/internal/test/statetest"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
)

func TestMain(m *testing.M) {
	logging.Disable() // go-redis logs each failed dial
	os.Exit(m.Run())
}

func dial(t testing.TB, server *testdb.Server) *redis.Client {
	// A small pool, so that how full it is does not show in the soak test's heap.
	client := redis.NewClient(&redis.Options{Addr: server.Addr(), PoolSize: 10, ReadBufferSize: 4096, WriteBufferSize: 4096})
	t.Cleanup(func() { client.Close() })
	return client
}

// patient keeps a busy machine from failing tests that are not about time-outs.
var patient = &redisstore.Options{Timeout: 30 * time.Second}

func newStore(t testing.TB, client redis.UniversalClient, opts *redisstore.Options) *redisstore.Store {
	t.Helper()
	store, err := redisstore.New(client, "shop", opts)
	must(t, err)
	return store
}

const absent = statetest.Absent

var (
	must       = statetest.Must
	put        = statetest.Put
	wantTicket = statetest.WantTicket
	take       = statetest.Take
	admitted   = statetest.Admitted
	atOnce     = statetest.AtOnce
)

func wantEqual[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	statetest.WantEqual(t, what, got, want)
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting until %s", what)
		}
	}
}
