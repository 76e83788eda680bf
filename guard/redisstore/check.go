package redisstore

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/redis/go-redis/v9"
)

// Needs says what a service keeps in Redis besides rate limits.
type Needs struct {
	Tickets bool
	// Records stands for the cache too.
	Records bool
}

// The probe runs each command of the other scripts on a key of its own, and leaves
// nothing: Redis deletes a key at once when it is empty or its expiry has passed.
var probe = newScript(evictionFunctions + ticketFunctions + `
local tickets, records = ARGV[1] == '1', ARGV[2] == '1'
local function try(commands)
	for _, command in ipairs(commands) do
		local reply = redis.pcall(command[1], KEYS[1], unpack(command, 2))
		if type(reply) == 'table' and reply.err then
			redis.pcall('PEXPIREAT', KEYS[1], 1)
			error('Redis refuses ' .. command[1] .. ': ' .. reply.err, 0)
		end
	end
end

if mayEvict() then return 'evicts' end
-- A full Redis refuses a script only at its first write, so that one must add something.
try({{'SET', 0, 'PX', 1}, {'GET'}, {'PEXPIREAT', 1}})
if tickets then
	era()
	try({{'HSET', 'f', 0}, {'HGET', 'f'}, {'HGETALL'}, {'HDEL', 'f'}})
end
if records then
	try({{'HSET', 'f', 0}, {'HINCRBY', 'f', 1}, {'HGET', 'f'}, {'HDEL', 'f'}})
	try({{'ZADD', 0, 'm'}, {'ZSCORE', 'm'}, {'ZRANGE', 0, -1}, {'ZREMRANGEBYRANK', 1, -1}, {'ZREM', 'm'}})
end
return 'ok'
`)

// Check fails unless Redis answers and can keep what is needed: it must not evict
// keys, be full or read-only, or withhold a command. In a cluster that goes for each
// master. There and under Sentinel, no replica that answers may be set to evict keys.
// Check leaves no key behind.
func (s *Store) Check(ctx context.Context, needs Needs) error {
	newKeys := []func() string{func() string { return s.key("check", rand.Text()) }}
	if needs.Records {
		newKeys = append(newKeys, func() string { return s.recordKeys(rand.Text())[0] }) // whose names begin differently
	}
	for _, newKey := range newKeys {
		keys, err := replyAs[map[string]string](s.withClient(ctx, func(ctx context.Context, client redis.UniversalClient) (any, error) {
			return keyOnEachMaster(ctx, client, newKey)
		}))
		if err != nil {
			return err
		}
		for master, key := range keys {
			err := s.probe(ctx, key, needs)
			if err != nil && master != "" {
				err = fmt.Errorf("%w, on the node %s", err, master)
			}
			if err != nil {
				return err
			}
		}
	}
	_, err := s.withClient(ctx, func(ctx context.Context, client redis.UniversalClient) (any, error) {
		return nil, s.link.checkReplicas(ctx, client)
	})
	return err
}

func (s *Store) probe(ctx context.Context, key string, needs Needs) error {
	// Under a hash that Redis lacks, it takes both EVALSHA and EVAL, as after a restart.
	unloaded := script{source: probe.source, hash: "0000000000000000000000000000000000000000"}
	outcome, err := replyAs[string](s.run(ctx, unloaded, []string{key}, needs.Tickets, needs.Records))
	if outcome == "evicts" {
		return fmt.Errorf("redisstore: %w", errEvicts)
	}
	return err
}
