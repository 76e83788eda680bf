package redisstore_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpguard/mcpguard/guard/redisstore"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/test/statetest"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
)

func keepsContractOn(t *testing.T, client redis.UniversalClient) {
	statetest.Run(t, func(t *testing.T) state.Store {
		store, err := redisstore.New(client, t.Name(), patient)
		must(t, err)
		return store
	})
}

// addUser grants the permissions that the package comment lists for every set-up, and the extra ones.
func addUser(t *testing.T, admin *redis.Client, extra ...string) {
	rules := strings.Fields("on >secret ~mcpguard:* +eval +evalsha +time +info +get +set +hget +hgetall +hset +hdel +pexpireat")
	must(t, admin.ACLSetUser(t.Context(), "guard", append(rules, extra...)...).Err())
}

// recordCommands are those that records and the cache need as well.
var recordCommands = []string{"+hincrby", "+zadd", "+zrem", "+zscore", "+zrange", "+zremrangebyrank"}

// A ring gives up a shard that fails three pings.
func TestLimitsAndTicketsOnARing(t *testing.T) {
	server := testdb.Redis(t)
	admin := dial(t, server)
	addUser(t, admin, "+ping")
	var pings atomic.Int64
	client := redis.NewRing(&redis.RingOptions{
		Addrs: map[string]string{"only": server.Addr()}, Username: "guard", Password: "secret", HeartbeatFrequency: time.Millisecond,
		HeartbeatFn: func(ctx context.Context, shard *redis.Client) bool {
			defer pings.Add(1)
			return shard.Ping(ctx).Err() == nil
		},
	})
	defer client.Close()
	eventually(t, "the ring has pinged", func() bool { return pings.Load() > 4 })
	store := newStore(t, client, patient)
	wantEqual(t, "admitted", admitted(t, store.Per("calls", 2, time.Hour), "a", 3), 2)
	put(t, store, "a", "k", "v")
	wantTicket(t, store, "a", "k", "v")
}

func TestRecordsRefuseARedisThatEvicts(t *testing.T) {
	admin := dial(t, testdb.Redis(t, "--maxmemory", "100mb", "--maxmemory-policy", "volatile-lru"))
	store, key := newStore(t, admin, patient), state.Key{Kind: "mark"}
	if err := state.Set(t.Context(), store, key, []byte("v"), time.Hour); err == nil || !strings.Contains(err.Error(), "noeviction") {
		t.Errorf("got %v", err)
	}
	must(t, admin.ConfigSet(t.Context(), "maxmemory-policy", "noeviction").Err())
	must(t, state.Set(t.Context(), store, key, []byte("v"), time.Hour))
}

func TestAKindOfRecordIsBounded(t *testing.T) {
	statetest.FillKind(t, newStore(t, dial(t, testdb.Redis(t)), patient))
}

func TestContractOnRedis(t *testing.T) {
	server := testdb.Redis(t)
	admin := dial(t, server)
	addUser(t, admin, recordCommands...)
	client := redis.NewClient(&redis.Options{Addr: server.Addr(), Username: "guard", Password: "secret"})
	defer client.Close()
	keepsContractOn(t, client)

	put(t, newStore(t, client, patient), "a", "k", "v")
	keys, err := admin.Keys(t.Context(), "*").Result()
	must(t, err)
	for _, key := range keys {
		if admin.PTTL(t.Context(), key).Val() == -1 {
			t.Errorf("%s never expires", key)
		}
	}
	if all := strings.Join(keys, " "); !strings.Contains(all, ":limit:") || !strings.Contains(all, "mcpguard:shop:tickets:") {
		t.Errorf("keys: %s", all)
	}
}

func TestNamesKeepStateApart(t *testing.T) {
	server := testdb.Redis(t)
	shop, replica := newStore(t, dial(t, server), patient), newStore(t, dial(t, server), patient)
	other, err := redisstore.New(dial(t, server), "other", patient)
	must(t, err)
	take(t, shop.Per("calls", 1, time.Hour), "a")
	wantEqual(t, "on a replica", admitted(t, replica.Per("calls", 1, time.Hour), "a", 1), 0)
	wantEqual(t, "in another service", admitted(t, other.Per("calls", 1, time.Hour), "a", 1), 1)
	wantEqual(t, "under another name", admitted(t, shop.Per("writes", 1, time.Hour), "a", 1), 1)
	wantEqual(t, "at another rate", admitted(t, shop.Per("calls", 1, time.Minute), "a", 1), 1)
	put(t, shop, "a", "k", "v")
	wantTicket(t, other, "a", "k", absent)
	wantTicket(t, replica, "a", "k", "v")
}

func TestNewRefusesAFaultySetUp(t *testing.T) {
	client := redis.NewClient(&redis.Options{Addr: "unused.invalid:1"}) // never dialed
	defer client.Close()
	_, noClient := redisstore.New(nil, "shop", nil)
	_, noName := redisstore.New(client, "", nil)
	_, negative := redisstore.New(client, "shop", &redisstore.Options{Timeout: -1})
	for want, err := range map[string]error{"client is nil": noClient, "name is empty": noName, "negative": negative} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
