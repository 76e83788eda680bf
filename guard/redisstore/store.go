// Package redisstore keeps the guards' state in Redis or Valkey, so that the
// replicas of a server share it. [Open] takes the URL of a lone server, a cluster
// or sentinels, and [New] a client of your own.
//
// Each operation is one script in one cluster slot, timed by the Redis server's
// clock, and every key expires. If Redis is down or slow the call is refused.
//
// # Restores and failovers
//
// An older copy of the data holds tickets that have since been used. So a ticket
// is good only on the Redis process that stored it, and only until that process
// changes its role or has data loaded into it. Questions that are open at such a
// moment must be asked again. This cannot see a whole machine resumed from a
// memory image, or old values written back with ordinary commands such as HSET:
// after either, wait out the confirmation time-out before you serve calls.
//
// Limits and records have no such protection: they are as the data has them. So
// turn on persistence. A failover loses what the replica had not yet received.
// Records are refused by a Redis that is set to evict keys.
//
// # Permissions
//
// The Redis user needs the keys "mcpguard:*" and the commands EVAL, EVALSHA,
// TIME, INFO, GET, SET, HGET, HGETALL, HSET, HDEL and PEXPIREAT. Records and the
// cache also need HINCRBY, ZADD, ZREM, ZSCORE, ZRANGE and ZREMRANGEBYRANK. A
// database other than 0 needs SELECT, a ring PING, and a cluster CLUSTER SLOTS
// and ASKING.
package redisstore

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/mcpguard/mcpguard/guard/state"
)

// Options configures a [Store].
type Options struct {
	// Timeout bounds each operation, whatever the client's own time-outs and
	// retries are. The default is half a second.
	Timeout time.Duration
}

var _ state.Store = (*Store)(nil)

// A Store is a [state.Store], and so a confirm.Store.
type Store struct {
	link    *link
	service string
	timeout time.Duration
	clocks  *clocks
}

// New returns the store of one service. Replicas give the same name, and
// services that share a Redis must differ in it, or one would accept the
// other's tickets. It does not connect, and closing client is up to you. opts
// may be nil.
func New(client redis.UniversalClient, service string, opts *Options) (*Store, error) {
	timeout := cmp.Or(cmp.Or(opts, &Options{}).Timeout, 500*time.Millisecond)
	switch {
	case client == nil:
		return nil, errors.New("redisstore: the client is nil")
	case service == "":
		return nil, errors.New("redisstore: the service name is empty")
	case timeout < 0:
		return nil, errors.New("redisstore: the time-out is negative")
	}
	return &Store{link: &link{client: client}, service: service, timeout: timeout, clocks: &clocks{}}, nil
}

// key hashes what tells keys apart, so that no caller's name can pick a cluster
// slot, collide with another or take up memory.
func (s *Store) key(kind string, names ...string) string {
	return fmt.Sprintf("mcpguard:%s:%s:%x", s.service, kind, sha256.Sum256(fmt.Appendf(nil, "%q %q", s.service, names)))
}

// A script is Lua with the server's time, in microseconds, in "now".
type script struct{ source, hash string }

func newScript(body string) script {
	source := `
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
-- Lua would write numbers this large with an exponent.
local function integer(n) return string.format('%.0f', n) end
local function milliseconds(us) return integer(math.ceil(us / 1000)) end
` + body
	return script{source, redis.NewScript(source).Hash()}
}

// microseconds rounds up.
func microseconds(d time.Duration) int64 {
	if d%time.Microsecond > 0 {
		return d.Microseconds() + 1
	}
	return d.Microseconds()
}

func (s *Store) run(ctx context.Context, script script, keys []string, args ...any) (any, error) {
	return s.withClient(ctx, func(ctx context.Context, client redis.UniversalClient) (any, error) {
		// Each of these replies means that the script has not run.
		for {
			value, err := send(ctx, client, "evalsha", script.hash, keys, args)
			if redis.HasErrorPrefix(err, "NOSCRIPT") {
				value, err = send(ctx, client, "eval", script.source, keys, args)
			}
			if cluster := s.link.redirected(client, err); cluster != nil && cluster != client {
				client = cluster
				continue
			}
			if !redis.HasErrorPrefix(err, "TRYAGAIN") { // the keys' slot is on its way to another node
				return value, err
			}
			select {
			case <-ctx.Done():
				return nil, err
			case <-time.After(10 * time.Millisecond):
			}
		}
	})
}

// withClient returns within the time-out. By default go-redis ignores a context while
// it reads, so the command waits on a goroutine, which ends with the client's
// own read time-out or Close. Only those that hold a connection wait that long.
func (s *Store) withClient(ctx context.Context, use func(context.Context, redis.UniversalClient) (any, error)) (any, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	var value any
	done := make(chan error, 1)
	go func() {
		defer func() {
			if p := recover(); p != nil { // in a hook, out of reach of the guards' own recovery
				done <- fmt.Errorf("panic: %v", p)
			}
		}()
		client, err := s.link.current(ctx)
		if err == nil {
			value, err = use(ctx, client)
		}
		// A cluster client looks for a failed node's successor only when it retries.
		if cluster, ok := client.(*redis.ClusterClient); ok && err != nil {
			cluster.ReloadState(ctx)
		}
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil {
			return nil, fmt.Errorf("redisstore: %w", s.link.explain(err))
		}
		return value, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("redisstore: no answer from Redis: %w", ctx.Err())
	}
}

func send(ctx context.Context, client redis.UniversalClient, command, script string, keys []string, args []any) (any, error) {
	words := []any{command, script, len(keys)}
	for _, key := range keys {
		words = append(words, key)
	}
	cmd := redis.NewCmd(ctx, append(words, args...)...)
	// Without these a cluster client sends COMMAND, and again for each script if the user may not.
	cmd.SetFirstKeyPos(3)
	cmd.SetStepCount(1)
	if err := client.Process(ctx, sentOnce{cmd}); err != nil {
		return nil, err
	}
	return cmd.Val(), nil
}

// sentOnce stops go-redis from repeating a command whose reply was lost. The
// script may have run, and again would count a call twice or put back a ticket
// that has been used since.
type sentOnce struct{ *redis.Cmd }

func (sentOnce) NoRetry() bool { return true }

// replyAs returns a script's reply, which must be a T.
func replyAs[T any](reply any, err error) (T, error) {
	value, ok := reply.(T)
	if err == nil && !ok {
		err = fmt.Errorf("redisstore: unexpected reply of type %T", reply)
	}
	return value, err
}
