package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/guard/internal/stores"
	"github.com/mcpguard/mcpguard/guard/state"
)

// The records of a kind are four keys in one cluster slot. A record's id is the
// hash of its caller followed by the hash of its name.
const recordFunctions = `
local entries = KEYS[1]  -- hash: id to entry
local expiries = KEYS[2] -- sorted set: ids by expiry
local ids = KEYS[3]      -- sorted set: ids as text, to find those of a caller
local sizes = KEYS[4]    -- hash: the room taken by each id, each caller and 'all'

local function callerOf(id) return string.sub(id, 1, 64) end
local function expiryOf(id) return tonumber(redis.call('ZSCORE', expiries, id) or 0) end
local function get(id) return expiryOf(id) > now and redis.call('HGET', entries, id) or '' end
`

func (s *Store) recordKeys(kind string) []string {
	// The braces come first, so that none in the service's name picks the slot.
	prefix := fmt.Sprintf("mcpguard:{%s}:%s:records-v1:", stores.Hash(s.service, kind), s.service)
	return []string{prefix + "entries", prefix + "expiries", prefix + "ids", prefix + "sizes"}
}

func recordID(key state.Key) string { return stores.Hash(key.Caller) + stores.Hash(key.Name) }

var getRecord = newScript(recordFunctions + `return get(ARGV[1])`)

// Get implements [state.Records].
func (s *Store) Get(ctx context.Context, key state.Key) ([]byte, error) {
	entry, err := replyAs[string](s.run(ctx, getRecord, s.recordKeys(key.Kind), recordID(key)))
	if err != nil || entry == "" {
		return nil, err
	}
	record, err := decodeEntry(key.Kind, entry)
	return record.Value, err
}

const evictionFunctions = `
local function mayEvict()
	local memory = redis.call('INFO', 'memory')
	return not string.find(memory, '\nmaxmemory:0\r') and not string.find(memory, '\nmaxmemory_policy:noeviction')
end
`

var errEvicts = errors.New("the server may evict keys, which would forget budgets and marks; set maxmemory-policy to noeviction")

var swapRecord = newScript(recordFunctions + evictionFunctions + `
local id, old, entry, expiry = ARGV[1], ARGV[2], ARGV[3], now + tonumber(ARGV[4])
local size, growth, callerRoom, kindRoom = tonumber(ARGV[5]), tonumber(ARGV[6]), tonumber(ARGV[7]), tonumber(ARGV[8])

local function sizeOf(field) return tonumber(redis.call('HGET', sizes, field) or 0) end
local function account(id, change)
	for _, field in ipairs({id, callerOf(id), 'all'}) do
		if redis.call('HINCRBY', sizes, field, integer(change)) <= 0 then redis.call('HDEL', sizes, field) end
	end
end
local function remove(id)
	redis.call('HDEL', entries, id)
	redis.call('ZREM', expiries, id)
	redis.call('ZREM', ids, id)
	account(id, 0 - sizeOf(id))
end
local function removeSomeExpired()
	local expired = redis.call('ZRANGE', expiries, '-inf', integer(now), 'BYSCORE', 'LIMIT', 0, 20)
	for _, id in ipairs(expired) do remove(id) end
	return #expired > 0
end

if mayEvict() then return 'evicts' end
if get(id) ~= old then return 'differs' end
removeSomeExpired()
while growth > 0 and (sizeOf(callerOf(id)) + growth > callerRoom or sizeOf('all') + growth > kindRoom) do
	if not removeSomeExpired() then return 'full' end
end
remove(id)
if entry ~= '' then
	redis.call('HSET', entries, id, entry)
	redis.call('ZADD', expiries, integer(expiry), id)
	redis.call('ZADD', ids, 0, id)
	account(id, size)
	local last = milliseconds(tonumber(redis.call('ZRANGE', expiries, -1, -1, 'WITHSCORES')[2]))
	for _, key in ipairs(KEYS) do redis.call('PEXPIREAT', key, last) end
end
return 'swapped'
`)

// Swap implements [state.Records].
func (s *Store) Swap(ctx context.Context, key state.Key, old, next []byte, ttl time.Duration) (bool, error) {
	size := stores.Size(key.Caller, key.Name, next)
	growth := size - stores.Size(key.Caller, key.Name, old)
	outcome, err := replyAs[string](s.run(ctx, swapRecord, s.recordKeys(key.Kind),
		recordID(key), encodeEntry(key, old), encodeEntry(key, next), microseconds(max(ttl, 0)),
		size, growth, stores.MaxCallerBytes, stores.MaxKindBytes))
	switch outcome {
	case "full":
		return false, state.ErrFull
	case "evicts":
		return false, fmt.Errorf("redisstore: %w", errEvicts)
	}
	return outcome == "swapped", err
}

var listRecords = newScript(recordFunctions + `
local found = {}
for _, id in ipairs(redis.call('ZRANGE', ids, '[' .. ARGV[1], '(' .. ARGV[1] .. '~', 'BYLEX')) do
	local entry = get(id)
	if entry ~= '' then
		table.insert(found, entry)
		table.insert(found, expiryOf(id))
	end
end
return found
`)

// List implements [state.Records].
func (s *Store) List(ctx context.Context, kind, caller string) ([]state.Record, error) {
	return s.list(ctx, kind, stores.Hash(caller))
}

// ListAll implements [state.Records].
func (s *Store) ListAll(ctx context.Context, kind string) ([]state.Record, error) {
	return s.list(ctx, kind, "")
}

func (s *Store) list(ctx context.Context, kind, idPrefix string) (records []state.Record, err error) {
	reply, err := replyAs[[]any](s.run(ctx, listRecords, s.recordKeys(kind), idPrefix))
	if err != nil {
		return nil, err
	}
	for pair := range slices.Chunk(reply, 2) {
		entry, _ := pair[0].(string)
		expiry, _ := pair[len(pair)-1].(int64)
		record, err := decodeEntry(kind, entry)
		if err != nil {
			return nil, err
		}
		record.Expires = time.UnixMicro(expiry)
		records = append(records, record)
	}
	slices.SortFunc(records, func(a, b state.Record) int {
		return cmp.Or(cmp.Compare(a.Caller, b.Caller), cmp.Compare(a.Name, b.Name))
	})
	return records, nil
}

// encodeEntry gives the quoted caller, the quoted name and the value, or "" for no record.
func encodeEntry(key state.Key, value []byte) string {
	if len(value) == 0 {
		return ""
	}
	return fmt.Sprintf("%+q %+q\n%s", key.Caller, key.Name, value)
}

func decodeEntry(kind, entry string) (state.Record, error) {
	names, value, _ := strings.Cut(entry, "\n")
	record := state.Record{Key: state.Key{Kind: kind}, Value: []byte(value)}
	if _, err := fmt.Sscanf(names, "%q %q", &record.Caller, &record.Name); err != nil {
		return state.Record{}, fmt.Errorf("redisstore: a stored record is damaged: %w", err)
	}
	return record, nil
}
