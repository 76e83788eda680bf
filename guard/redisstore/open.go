package redisstore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// Open is [New] with a client of its own, for a lone server, a cluster or Sentinel.
// It does not connect. Call [Store.Close] when you are done.
func Open(address Address, service string, opts *Options) (*Store, error) {
	options, hosts, err := address.parse()
	l := &link{options: options, hosts: hosts, sentinel: address.Sentinel}
	if err == nil {
		options.Dialer, err = newDialer(options, hosts, address.CAFile, &l.closed)
	}
	if err != nil {
		return nil, fmt.Errorf("redisstore: %w", err)
	}
	switch {
	case l.sentinel.Master != "":
		l.client = l.newFailoverClient()
	case len(hosts) > 1:
		l.client = l.newClusterClient()
	default:
		l.seed = redis.NewClient(l.optionsFor(hosts[0]))
		l.client, l.undecided = l.seed, true
	}
	store, err := New(l.client, service, opts)
	if err != nil {
		return nil, errors.Join(err, l.close())
	}
	store.link = l
	return store, nil
}

// Close closes the client that [Open] made, and leaves one that [New] was given.
func (s *Store) Close() error { return s.link.close() }

// A link holds a store's client, and replaces one for a single host that turns out to be in a cluster.
type link struct {
	// These are unset if the client is the user's own.
	options  *redis.Options
	hosts    []string
	sentinel Sentinel
	seed     *redis.Client // for a URL with one host

	mu        sync.Mutex
	client    redis.UniversalClient
	undecided bool // whether the seed is in a cluster
	closed    atomic.Bool
}

// current returns the client to use. At first it asks a single host for its cluster,
// so that the other nodes are known before that one fails.
func (l *link) current(ctx context.Context) (redis.UniversalClient, error) {
	l.mu.Lock()
	client, undecided := l.client, l.undecided
	l.mu.Unlock()
	if !undecided {
		return client, nil
	}
	slots, err := l.seed.ClusterSlots(ctx).Result() //nolint:staticcheck // this right is enough for the cluster's client too, so the user needs no other
	// A lone server refuses the command, and so may a proxy or the user's rights.
	_, refused := errors.AsType[redis.Error](err)
	if err != nil && (!refused || redis.IsAuthError(err) || redis.IsLoadingError(err)) {
		return nil, err
	}
	if nodeCount(slots) > 1 {
		return l.useCluster(), nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.undecided = false
	return l.client, nil
}

func nodeCount(slots []redis.ClusterSlot) int {
	addresses := map[string]bool{}
	for _, slot := range slots {
		for _, node := range slot.Nodes {
			addresses[node.Addr] = true
		}
	}
	return len(addresses)
}

// redirected returns a cluster's client if err sends the seed's client to another node, and else nil.
func (l *link) redirected(from redis.UniversalClient, err error) redis.UniversalClient {
	isRedirect := redis.HasErrorPrefix(err, "MOVED ") || redis.HasErrorPrefix(err, "ASK ")
	if !isRedirect || l.seed == nil || from != l.seed {
		return nil
	}
	return l.useCluster()
}

// useCluster leaves the seed's client open, for the commands that are on their way.
func (l *link) useCluster() redis.UniversalClient {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.client == l.seed && !l.closed.Load() {
		l.client, l.undecided = l.newClusterClient(), false
	}
	return l.client
}

func (l *link) close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.options == nil || l.closed.Swap(true) {
		return nil
	}
	if l.seed != nil && l.client != l.seed {
		return errors.Join(l.seed.Close(), l.client.Close())
	}
	return l.client.Close()
}

func (l *link) optionsFor(host string) *redis.Options {
	options := *l.options
	options.Addr = host
	return &options
}

func (l *link) newClusterClient() *redis.ClusterClient {
	return redis.NewClusterClient(&redis.ClusterOptions{
		Addrs: l.hosts,
		NewClient: func(node *redis.Options) *redis.Client {
			options := l.optionsFor(node.Addr)
			options.Network = "tcp"
			// A node that is down should be given up for its successor, not tried again.
			options.MaxRetries, options.DialerRetries = -1, 1
			return redis.NewClient(options)
		},
	})
}

func (l *link) newFailoverClient() *redis.Client {
	o := l.options
	return redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: l.sentinel.Master, SentinelAddrs: l.hosts, SentinelUsername: l.sentinel.Username, SentinelPassword: l.sentinel.Password,
		// All that a URL can set.
		Username: o.Username, Password: o.Password, DB: o.DB, Dialer: o.Dialer, Protocol: o.Protocol, ClientName: o.ClientName,
		MaxRetries: o.MaxRetries, MinRetryBackoff: o.MinRetryBackoff, MaxRetryBackoff: o.MaxRetryBackoff,
		DialTimeout: o.DialTimeout, ReadTimeout: o.ReadTimeout, WriteTimeout: o.WriteTimeout,
		PoolFIFO: o.PoolFIFO, PoolSize: o.PoolSize, PoolTimeout: o.PoolTimeout, MaxConcurrentDials: o.MaxConcurrentDials,
		MinIdleConns: o.MinIdleConns, MaxIdleConns: o.MaxIdleConns, MaxActiveConns: o.MaxActiveConns,
		ConnMaxIdleTime: o.ConnMaxIdleTime, ConnMaxLifetime: o.ConnMaxLifetime, ConnMaxLifetimeJitter: o.ConnMaxLifetimeJitter,
		// Each dial asks the sentinels, which are retried themselves.
		DialerRetries: 1,
	})
}

// explain adds the likely cause to the errors of a set-up that does not fit the servers.
func (l *link) explain(err error) error {
	switch {
	case l.sentinel.Master != "" && errors.Is(err, redis.Nil):
		return fmt.Errorf("no sentinel that answers knows the master %q", l.sentinel.Master)
	case redis.HasErrorPrefix(err, "unknown command"):
		return fmt.Errorf("the server lacks a command; if it is a sentinel, name its master: %w", withoutArguments(err))
	case redis.HasErrorPrefix(err, "This instance has cluster support disabled"):
		return fmt.Errorf("several hosts must be the nodes of a cluster, or sentinels: %w", err)
	case redis.HasErrorPrefix(err, "MOVED "):
		return fmt.Errorf("the server is in a cluster, which needs redisstore.Open or a cluster's client: %w", err)
	}
	return err
}

// withoutArguments cuts Redis's echo of an unknown command, which may be AUTH.
func withoutArguments(err error) error {
	message, _, _ := strings.Cut(err.Error(), ", with args")
	return errors.New(message)
}
