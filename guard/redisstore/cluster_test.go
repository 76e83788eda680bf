package redisstore_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpguard/mcpguard/guard/redisstore"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/test/statetest"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
)

var everything = redisstore.Needs{Tickets: true, Records: true}

func openStore(t *testing.T, address redisstore.Address, service string) *redisstore.Store {
	t.Helper()
	store, err := redisstore.Open(address, service, patient)
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

func keepsContractAt(t *testing.T, address redisstore.Address) {
	statetest.Run(t, func(t *testing.T) state.Store { return openStore(t, address, t.Name()) })
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q and no password", err, part)
		}
	}
}

// localhost names a node as its certificate does.
func localhost(node testdb.RedisNode) string { return fmt.Sprint("localhost:", node.Port) }

// manyNames are enough to reach each node of a small cluster.
var manyNames = strings.Split("abcdefghijklmnopqrstuvwxyz", "")

// A cluster takes two seconds to start, so the parts share one. The last ends a master.
func TestCluster(t *testing.T) {
	t.Parallel()
	certificate := testdb.NewCertificate(t)
	nodes := testdb.RedisSetup{Password: "admin", TLS: certificate}.Cluster(t, 3, 1)
	for _, node := range nodes {
		addUser(t, node.Admin, slices.Concat(recordCommands, []string{"+cluster|slots", "+asking"})...)
	}
	at := func(hosts ...string) redisstore.Address {
		return redisstore.Address{URL: "rediss://guard:secret@" + strings.Join(hosts, ","), CAFile: certificate.File}
	}
	address := at(localhost(nodes[0]))

	t.Run("contract", func(t *testing.T) {
		keepsContractAt(t, address)
		for _, node := range nodes[:3] {
			if node.Admin.DBSize(t.Context()).Val() == 0 {
				t.Errorf("%s holds nothing", node.Addr())
			}
			if denied := fmt.Sprint(node.Do(t, "acl", "log", 128)); strings.Contains(denied, "object:command") {
				t.Errorf("the store sent COMMAND: %s", denied)
			}
		}
	})
	t.Run("a client of the user's own", func(t *testing.T) {
		client := redis.NewClusterClient(&redis.ClusterOptions{
			Addrs: []string{nodes[0].Addr()}, Username: "guard", Password: "secret", TLSConfig: nodes[0].Admin.Options().TLSConfig,
		})
		defer client.Close()
		must(t, newStore(t, client, patient).Check(t.Context(), everything))
		keepsContractOn(t, client)
	})
	t.Run("certificates", func(t *testing.T) {
		wantError(t, openStore(t, at(nodes[0].Addr()), "shop").Check(t.Context(), everything), "certificate")
		untrusted := redisstore.Address{URL: address.URL, CAFile: testdb.NewCertificate(t).File}
		wantError(t, openStore(t, untrusted, "shop").Check(t.Context(), everything), "unknown authority")
	})
	t.Run("check", func(t *testing.T) { checksEachNode(t, nodes, address) })
	t.Run("clocks", func(t *testing.T) { followsEachClock(t, nodes[:3], address) })
	t.Run("resharding", func(t *testing.T) { followsASlot(t, nodes[:3], address) })
	t.Run("failover", func(t *testing.T) {
		survivesFailover(t, address, nodes[0], func() {
			nodes[3].Do(t, "cluster", "failover", "force")
			// Until then, a node may still send the store to the old master.
			for _, node := range nodes[1:] {
				eventually(t, "each node knows the new master", func() bool {
					return !strings.Contains(node.Admin.ClusterNodes(t.Context()).Val(), "slave")
				})
			}
		})
		// A process that starts now has only the other seeds.
		late := openStore(t, at(localhost(nodes[0]), localhost(nodes[1])), "shop")
		eventually(t, "the second seed serves", func() bool { return late.Check(t.Context(), everything) == nil })
	})
}

func checksEachNode(t *testing.T, nodes []testdb.RedisNode, address redisstore.Address) {
	check := func() error { return openStore(t, address, "shop").Check(t.Context(), everything) }
	// A node lists a replica only once it has heard that the replica has received something.
	must(t, check())
	for _, node := range nodes {
		eventually(t, "each node lists the replica", func() bool {
			return strings.Contains(fmt.Sprint(node.Do(t, "cluster", "slots")), fmt.Sprint(" ", nodes[3].Port, " "))
		})
	}
	nodes[3].Do(t, "config", "set", "maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
	wantError(t, check(), "may evict", "replica "+nodes[3].Addr())
	nodes[3].Do(t, "config", "set", "maxmemory", "0")
	for _, node := range nodes[:3] {
		node.Do(t, "config", "set", "maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
		wantError(t, check(), "may evict", node.Addr())
		node.Do(t, "config", "set", "maxmemory", "0")
		node.Do(t, "acl", "setuser", "guard", "-zrem")
		wantError(t, check(), "ZREM", node.Addr())
		node.Do(t, "acl", "setuser", "guard", "+zrem")
		node.Do(t, "script", "flush")
	}
	must(t, check())

	// Without a right to list the nodes, the first redirect names one that helps.
	// That is cluster|slots, or cluster|shards in newer versions of the client.
	nodes[0].Do(t, "acl", "setuser", "guard", "-cluster|slots")
	defer nodes[0].Do(t, "acl", "setuser", "guard", "-cluster|shards", "+cluster|slots")
	takeOnEachNode := func() (err error) {
		limiter := openStore(t, address, "shop").Per("calls", 1, time.Hour)
		for i := 0; err == nil && i < len(manyNames); i++ {
			_, err = limiter.Take(t.Context(), manyNames[i])
		}
		return err
	}
	err := takeOnEachNode()
	wantError(t, err, "NOPERM", "cluster|")
	nodes[0].Do(t, "acl", "setuser", "guard", "+"+regexp.MustCompile(`cluster\|\w+`).FindString(fmt.Sprint(err)))
	must(t, takeOnEachNode())
}

func followsEachClock(t *testing.T, masters []testdb.RedisNode, address redisstore.Address) {
	witness, replica := openStore(t, address, "clocks"), openStore(t, address, "clocks")
	for _, master := range masters {
		put(t, replica, "a", "old", "v")
		witness.StepBack(runID(t, master.Admin), step)
		for _, caller := range manyNames {
			put(t, witness, caller, "new", "v")
			wantTicket(t, replica, caller, "new", "v")
		}
		wantTicket(t, replica, "a", "old", absent)
	}
}

// followsASlot moves the four keys of a kind of records, and uses them at each stage.
func followsASlot(t *testing.T, masters []testdb.RedisNode, address redisstore.Address) {
	ctx, store, key := t.Context(), openStore(t, address, "moving"), state.Key{Kind: "mark"}
	must(t, state.Set(ctx, store, key, []byte("v"), time.Hour))
	holds := func(node testdb.RedisNode) bool { return len(node.Admin.Keys(ctx, "*:moving:*").Val()) > 0 }
	i := slices.IndexFunc(masters, holds)
	from, to := masters[i], masters[(i+1)%len(masters)]
	keys := from.Admin.Keys(ctx, "*:moving:*").Val()
	slot := from.Do(t, "cluster", "keyslot", keys[0])
	move := func(key string) {
		from.Do(t, "migrate", "127.0.0.1", to.Port, key, 0, 10_000, "auth", "admin")
	}
	read := func() {
		if value, err := store.Get(ctx, key); string(value) != "v" {
			t.Errorf("got %q, %v", value, err)
		}
	}
	to.Do(t, "cluster", "setslot", slot, "importing", from.Do(t, "cluster", "myid"))
	from.Do(t, "cluster", "setslot", slot, "migrating", to.Do(t, "cluster", "myid"))
	move(keys[0])
	var reading sync.WaitGroup
	reading.Go(read)
	eventually(t, "the store was told to try again", func() bool {
		return strings.Contains(from.Admin.Info(ctx, "errorstats").Val()+to.Admin.Info(ctx, "errorstats").Val(), "TRYAGAIN")
	})
	for _, key := range from.Admin.ClusterGetKeysInSlot(ctx, int(slot.(int64)), 1000).Val() {
		move(key)
	}
	reading.Wait()
	for _, node := range []testdb.RedisNode{to, from} {
		node.Do(t, "cluster", "setslot", slot, "node", to.Do(t, "cluster", "myid"))
	}
	read()
}

// survivesFailover ends a master once its replica has all data.
func survivesFailover(t *testing.T, address redisstore.Address, master testdb.RedisNode, afterCrash func()) {
	ctx, store := t.Context(), openStore(t, address, "failover")
	limiter := store.Per("calls", 1, time.Hour)
	for _, name := range manyNames {
		take(t, limiter, name)
		must(t, state.Set(ctx, store, state.Key{Kind: name}, []byte("v"), time.Hour))
		put(t, store, name, "used", "v")
		wantTicket(t, store, name, "used", "v")
		put(t, store, name, "open", "v")
	}
	onMaster := len(master.Admin.Keys(ctx, "*:failover:tickets:*").Val())
	written := master.Admin.InfoMap(ctx, "replication").Item("Replication", "master_repl_offset")
	eventually(t, "the replica has everything", func() bool {
		var have, want int
		_, offset, _ := strings.Cut(master.Admin.Info(ctx, "replication").Val(), ",offset=")
		_, err := fmt.Sscanf(written+" "+offset, "%d %d", &want, &have)
		return err == nil && have >= want
	})
	master.Crash()
	afterCrash()

	eventually(t, "the store has found the new master", func() bool { return store.Check(ctx, everything) == nil })
	void := 0
	for _, name := range manyNames {
		wantEqual(t, "calls past the limit", admitted(t, limiter, name, 1), 0)
		value, err := store.Get(ctx, state.Key{Kind: name})
		must(t, err)
		wantEqual(t, "the record", string(value), "v")
		wantTicket(t, store, name, "used", absent)
		_, ok, err := store.Take(ctx, name, "open")
		must(t, err)
		if !ok {
			void++
		}
	}
	if void != onMaster || void == 0 {
		t.Errorf("%d open tickets are void, and the master had %d", void, onMaster)
	}
}
