package testdb

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"
)

// MasterName is that under which the sentinel of [RedisSetup.Sentinel] knows the master.
const MasterName = "mymaster"

// Cluster starts masters that share the slots evenly, and then replicas of the first.
func (setup RedisSetup) Cluster(tb testing.TB, masters, replicas int) []RedisNode {
	tb.Helper()
	var nodes []RedisNode
	for i := range masters + replicas {
		bus, err := NewServer("bus") // for its free port
		if err != nil {
			tb.Fatal(err)
		}
		bus.Close()
		node := setup.Start(tb, "--cluster-enabled", "yes", "--cluster-port", strconv.Itoa(bus.Port), "--cluster-announce-ip", "127.0.0.1")
		node.Do(tb, "cluster", "set-config-epoch", i+1)
		if i < masters {
			node.Do(tb, "cluster", "addslotsrange", 16384*i/masters, 16384*(i+1)/masters-1)
		}
		for _, earlier := range nodes {
			earlier.Do(tb, "cluster", "meet", "127.0.0.1", node.Port, bus.Port)
		}
		nodes = append(nodes, node)
	}
	ctx, first := tb.Context(), nodes[0].Do(tb, "cluster", "myid")
	for _, replica := range nodes[masters:] {
		await(tb, "the replica knows its master", func() bool { return replica.Admin.Do(ctx, "cluster", "replicate", first).Err() == nil })
		replica.awaitSync(tb)
	}
	for _, node := range nodes {
		await(tb, "the cluster is up", func() bool {
			known := node.Admin.ClusterNodes(ctx).Val()
			return strings.Contains(node.Admin.ClusterInfo(ctx).Val(), "cluster_state:ok") && strings.Count(known, "slave") == replicas
		})
	}
	return nodes
}

// Sentinel starts a master, its replica and one sentinel, which fails over by itself.
func (setup RedisSetup) Sentinel(tb testing.TB) (master, replica, sentinel RedisNode) {
	tb.Helper()
	master = setup.Start(tb)
	replica = setup.Start(tb, "--replicaof", "127.0.0.1", strconv.Itoa(master.Port))
	replica.awaitSync(tb)
	config := fmt.Sprintf("sentinel monitor %s 127.0.0.1 %d 1\nsentinel failover-timeout %[1]s 2000\n", MasterName, master.Port)
	if setup.Password != "" {
		config += fmt.Sprintf("sentinel auth-pass %s %q\n", MasterName, setup.Password)
	}
	sentinel = setup.start(tb, config, setup.SentinelPassword, []string{"--sentinel"})
	await(tb, "the sentinel knows the replica", func() bool {
		return strings.Contains(fmt.Sprint(sentinel.Do(tb, "sentinel", "replicas", MasterName)), "master-link-status:ok")
	})
	return master, replica, sentinel
}

func (n RedisNode) awaitSync(tb testing.TB) {
	tb.Helper()
	await(tb, "the replica is in sync", func() bool {
		return strings.Contains(n.Admin.Info(tb.Context(), "replication").Val(), "master_link_status:up")
	})
}

func await(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(startTimeout); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("still waiting until %s", what)
		}
	}
}
