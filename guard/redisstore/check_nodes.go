package redisstore

// This file finds the servers that Check must try.

import (
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// replicaTimeout is short, since a replica that is down is no fault.
const replicaTimeout = 500 * time.Millisecond

// keyOnEachMaster returns keys that newKey made, by the address of their server in a cluster.
func keyOnEachMaster(ctx context.Context, client redis.UniversalClient, newKey func() string) (map[string]string, error) {
	cluster, ok := client.(*redis.ClusterClient)
	if !ok {
		return map[string]string{"": newKey()}, nil
	}
	masters, err := nodesOf(ctx, cluster.ForEachMaster)
	if err != nil {
		return nil, err
	}
	if len(masters) == 0 {
		return nil, errors.New("no node of the cluster serves a slot")
	}
	keys := map[string]string{}
	for len(keys) < len(masters) && ctx.Err() == nil {
		key := newKey()
		master, err := cluster.MasterForKey(ctx, key)
		if err != nil {
			return nil, err
		}
		keys[master.Options().Addr] = key
	}
	return keys, ctx.Err()
}

func nodesOf(ctx context.Context, forEach func(context.Context, func(context.Context, *redis.Client) error) error) (nodes []*redis.Client, err error) {
	var mu sync.Mutex
	err = forEach(ctx, func(_ context.Context, node *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		nodes = append(nodes, node)
		return nil
	})
	return nodes, err
}

// checkReplicas fails for one that would evict keys once it took over.
func (l *link) checkReplicas(ctx context.Context, client redis.UniversalClient) error {
	ctx, cancel := context.WithTimeout(ctx, replicaTimeout)
	defer cancel()
	if cluster, ok := client.(*redis.ClusterClient); ok {
		return cluster.ForEachSlave(ctx, checkReplica)
	}
	if l.sentinel.Master == "" {
		return nil
	}
	for _, found := range replicaLine.FindAllStringSubmatch(client.Info(ctx, "replication").Val(), -1) {
		replica := redis.NewClient(l.optionsFor(net.JoinHostPort(found[1], found[2])))
		if err := errors.Join(checkReplica(ctx, replica), replica.Close()); err != nil {
			return err
		}
	}
	return nil
}

var replicaLine = regexp.MustCompile(`(?m)^slave\d+:ip=([^,]+),port=(\d+),`)

func checkReplica(ctx context.Context, replica *redis.Client) error {
	memory := replica.WithTimeout(replicaTimeout).InfoMap(ctx, "memory")
	limit, policy := memory.Item("Memory", "maxmemory"), memory.Item("Memory", "maxmemory_policy")
	if memory.Err() == nil && limit != "0" && policy != "noeviction" {
		return fmt.Errorf("%w, on the replica %s", errEvicts, replica.Options().Addr)
	}
	return nil
}
