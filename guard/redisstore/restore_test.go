package redisstore_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpguard/mcpguard/guard/redisstore"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
)

// ticketKey returns the one key that Redis holds, and fails if it has none: a
// restore that brought nothing back would prove nothing.
func ticketKey(t *testing.T, client *redis.Client) string {
	t.Helper()
	keys, err := client.Keys(t.Context(), "*").Result()
	if err != nil || len(keys) != 1 {
		t.Fatalf("want the key of one caller's tickets, got %q, %v", keys, err)
	}
	return keys[0]
}

// wantStaleTicketRefused also checks that new tickets work.
func wantStaleTicketRefused(t *testing.T, client *redis.Client) {
	t.Helper()
	store := newStore(t, client, patient) // a replica that remembers nothing
	ticketKey(t, client)
	wantTicket(t, store, "a", "used", absent)
	put(t, store, "a", "new", "v")
	wantTicket(t, store, "a", "new", "v")
}

func TestRestoreDoesNotReviveATicket(t *testing.T) {
	type backup func(*testing.T, *testdb.Server, *redis.Client) (restore func())
	saved := func(restore func(*testing.T, *testdb.Server, *redis.Client)) backup {
		return func(t *testing.T, s *testdb.Server, c *redis.Client) func() {
			must(t, c.Save(t.Context()).Err())
			return func() { restore(t, s, c) }
		}
	}
	// rewritten empties the database and writes the old entries back.
	rewritten := func(empty ...any) backup {
		return func(t *testing.T, _ *testdb.Server, c *redis.Client) func() {
			key := ticketKey(t, c)
			entries := c.HGetAll(t.Context(), key).Val()
			return func() {
				must(t, c.Do(t.Context(), empty...).Err())
				must(t, c.HSet(t.Context(), key, entries).Err())
			}
		}
	}
	for name, c := range map[string]struct {
		args   string
		backup backup
	}{
		"restart from an RDB": {"", saved(func(t *testing.T, s *testdb.Server, _ *redis.Client) { s.Restart(t) })},
		"reload in place": {"--enable-debug-command local", saved(func(t *testing.T, _ *testdb.Server, c *redis.Client) {
			must(t, c.Do(t.Context(), "debug", "reload", "nosave").Err())
		})},
		"restart from an AOF": {"--appendonly yes --appendfsync always", func(t *testing.T, s *testdb.Server, _ *redis.Client) func() {
			live, old := filepath.Join(s.Dir, "appendonlydir"), t.TempDir()
			must(t, os.CopyFS(old, os.DirFS(live)))
			return func() {
				s.Stop()
				must(t, os.RemoveAll(live))
				must(t, os.CopyFS(live, os.DirFS(old)))
				must(t, s.Start())
			}
		}},
		"DUMP and RESTORE": {"", func(t *testing.T, _ *testdb.Server, c *redis.Client) func() {
			key := ticketKey(t, c)
			dump := c.Dump(t.Context(), key).Val()
			return func() { must(t, c.Restore(t.Context(), key, time.Hour, dump).Err()) }
		}},
		"FLUSHALL and replay": {"", rewritten("flushall")},
		"FLUSHDB and replay":  {"", rewritten("flushdb")},
		"SWAPDB":              {"", rewritten("swapdb", 0, 1)},
	} {
		t.Run(name, func(t *testing.T) {
			server := testdb.Redis(t, strings.Fields(c.args)...)
			client := dial(t, server)
			store := newStore(t, client, patient)
			put(t, store, "a", "used", "v")
			restore := c.backup(t, server, client)
			wantTicket(t, store, "a", "used", "v")
			restore()
			wantStaleTicketRefused(t, client)
		})
	}
}

func TestLostDataApprovesNothing(t *testing.T) {
	server := testdb.Redis(t)
	store := newStore(t, dial(t, server), patient)
	put(t, store, "a", "used", "v")
	wantTicket(t, store, "a", "used", "v")
	server.Restart(t)
	wantTicket(t, store, "a", "used", absent)
}

func TestFailoverDoesNotReviveATicket(t *testing.T) {
	t.Parallel()
	servers := [2]*testdb.Server{testdb.Redis(t, "--repl-diskless-sync-delay", "0"), testdb.Redis(t, "--repl-diskless-sync-delay", "0")}
	first, second := dial(t, servers[0]), dial(t, servers[1])
	follow := func(replica *redis.Client, primary *testdb.Server) {
		must(t, replica.Do(t.Context(), "replicaof", "127.0.0.1", fmt.Sprint(primary.Port)).Err())
		eventually(t, "the replica is in sync", func() bool {
			return strings.Contains(replica.Info(t.Context(), "replication").Val(), "master_link_status:up")
		})
	}
	promote := func(replica *redis.Client) { must(t, replica.Do(t.Context(), "replicaof", "no", "one").Err()) }
	follow(second, servers[0])
	store := newStore(t, first, patient)
	put(t, store, "a", "used", "v")
	put(t, store, "a", "also used", "v")
	put(t, store, "a", "used on both", "v")
	key := ticketKey(t, first)
	eventually(t, "the tickets are replicated", func() bool { return second.HLen(t.Context(), key).Val() == 3 })

	// A replica has its primary's master_replid. It must not hand a ticket out, even if it may write.
	onReplica := newStore(t, second, patient)
	if _, ok, err := onReplica.Take(t.Context(), "a", "used"); ok || err == nil {
		t.Fatalf("a read-only replica: got %v, %v", ok, err)
	}
	must(t, second.ConfigSet(t.Context(), "replica-read-only", "no").Err())
	wantTicket(t, onReplica, "a", "used on both", absent)
	wantTicket(t, store, "a", "used on both", "v")

	promote(second)
	wantTicket(t, store, "a", "used", "v")
	wantTicket(t, store, "a", "also used", "v")
	wantEqual(t, "stale tickets", second.HLen(t.Context(), key).Val(), 2)
	wantTicket(t, onReplica, "a", "also used", absent)

	// And back: the first process gets its own used ticket from the second.
	follow(first, servers[1])
	promote(first)
	wantStaleTicketRefused(t, first)
}

func TestTicketsNeedInfo(t *testing.T) {
	client := dial(t, testdb.Redis(t))
	store, err := redisstore.New(client, "shop", patient)
	must(t, err)
	put(t, store, "a", "k", "v")
	must(t, client.ACLSetUser(t.Context(), "default", "-info").Err())
	if _, ok, err := store.Take(t.Context(), "a", "k"); ok || err == nil {
		t.Errorf("Take: got %v, %v", ok, err)
	}
	if err := store.Put(t.Context(), "a", "k", nil, time.Hour); err == nil {
		t.Error("Put succeeded")
	}
}
