package redisstore

import (
	"context"
	"time"

	"github.com/mcpguard/mcpguard/guard/internal/stores"
)

// A set is a sorted set of hashed members, by expiry.
var rememberMembers = newScript(`
local expiry, room = integer(now + tonumber(ARGV[1])), tonumber(ARGV[2])
for i = 3, #ARGV do redis.call('ZADD', KEYS[1], expiry, ARGV[i]) end
redis.call('ZREMRANGEBYRANK', KEYS[1], 0, -room - 1)
local last = redis.call('ZRANGE', KEYS[1], -1, -1, 'WITHSCORES')[2]
return redis.call('PEXPIREAT', KEYS[1], milliseconds(tonumber(last or 0)))
`)

var recallMembers = newScript(`
local known = {}
for i, member in ipairs(ARGV) do
	known[i] = tonumber(redis.call('ZSCORE', KEYS[1], member) or 0) > now and 'y' or 'n'
end
return table.concat(known)
`)

// Remember implements [state.Cache].
func (s *Store) Remember(ctx context.Context, kind, caller string, members []string, ttl time.Duration) error {
	args := appendHashes([]any{microseconds(max(ttl, 0)), stores.MaxMembers}, stores.Fitting(members))
	_, err := s.run(ctx, rememberMembers, []string{s.key("cache-v1", kind, caller)}, args...)
	return err
}

// Recall implements [state.Cache].
func (s *Store) Recall(ctx context.Context, kind, caller string, members []string) ([]bool, error) {
	answers, err := replyAs[string](s.run(ctx, recallMembers, []string{s.key("cache-v1", kind, caller)}, appendHashes(nil, members)...))
	if err != nil {
		return nil, err
	}
	known := make([]bool, len(members))
	for i := range min(len(known), len(answers)) {
		known[i] = answers[i] == 'y'
	}
	return known, nil
}

func appendHashes(args []any, members []string) []any {
	for _, member := range members {
		args = append(args, stores.Hash(member))
	}
	return args
}
