package redisstore

import (
	"context"
	"errors"
	"time"

	"github.com/mcpguard/mcpguard/guard/internal/stores"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
)

// A caller's tickets are one hash, of entries "expiry order era value". The order is
// the time of issue, or later if that is needed to keep it rising.
//
// An era is a stretch of time in which the data cannot have gone back. It is
// made of what no snapshot carries: run_id changes with each start and differs
// between servers, master_replid changes when a server that took another's data
// is primary again, and the counters change when data is loaded in place. Its last
// part is the script's last argument, which changes when the clock goes back.
const ticketFunctions = `
local process
local function era()
	process = string.match(redis.call('INFO', 'server'), '\nrun_id:(%x+)')
	local history = string.match(redis.call('INFO', 'replication'), '\nmaster_replid:(%x+)')
	if not process or not history then
		error('INFO has no run_id or master_replid, so restored tickets could not be told from new ones')
	end
	local parts, stats = {process, history}, redis.call('INFO', 'commandstats')
	for _, command in ipairs({'restore', 'restore%-asking', 'debug', 'swapdb', 'flushdb', 'flushall'}) do
		table.insert(parts, string.match(stats, 'cmdstat_' .. command .. ':calls=(%d+)') or '0')
	end
	return redis.sha1hex(table.concat(parts, ' ') .. ARGV[#ARGV])
end

-- live returns nothing for a ticket that has expired, is from another era, or was issued
-- more than a second from now, which only a clock that went back can cause.
local function live(entry, current)
	local expiry, order, born, start = string.match(entry, '^(%d+) (%d+) (%x+) ()')
	if born == current and tonumber(expiry) > now and tonumber(order) <= now + 1000000 then
		return {expiry = tonumber(expiry), order = tonumber(order), start = start}
	end
end
`

var putTicket = newScript(ticketFunctions + `
local key, value, expiry, limit = ARGV[1], ARGV[2], now + tonumber(ARGV[3]), tonumber(ARGV[4])
local current, entries = era(), redis.call('HGETALL', KEYS[1])
local count, newest, last, oldest, oldestKey = 0, 0, expiry, math.huge, nil
for i = 1, #entries, 2 do
	local ticket = entries[i] ~= key and live(entries[i + 1], current)
	if ticket then
		count, newest, last = count + 1, math.max(newest, ticket.order), math.max(last, ticket.expiry)
		if ticket.order < oldest then oldest, oldestKey = ticket.order, entries[i] end
	else
		redis.call('HDEL', KEYS[1], entries[i])
	end
end
if count >= limit then redis.call('HDEL', KEYS[1], oldestKey) end
redis.call('HSET', KEYS[1], key, table.concat({integer(expiry), integer(math.max(newest + 1, now)), current, value}, ' '))
redis.call('PEXPIREAT', KEYS[1], milliseconds(last))
return {0, process, now}
`)

var takeTicket = newScript(ticketFunctions + `
local current, entry = era(), redis.call('HGET', KEYS[1], ARGV[1])
if not entry then return {0, process, now} end
redis.call('HDEL', KEYS[1], ARGV[1])
local ticket = live(entry, current)
return {ticket and string.sub(entry, ticket.start) or 0, process, now}
`)

// runOnTickets also follows the clock of the server that holds them. If that has gone
// back, it voids all tickets and runs the script again, in the new era.
func (s *Store) runOnTickets(ctx context.Context, script script, caller string, args ...any) (any, error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout) // for all scripts together
	defer cancel()
	for {
		step, err := s.lastStepBack(ctx)
		if err != nil {
			return nil, err
		}
		sent := time.Now()
		reply, err := replyAs[[]any](s.run(ctx, script, []string{s.key("tickets", caller)}, append(args, step)...))
		if err != nil {
			return nil, err
		}
		if len(reply) != 3 {
			return nil, errors.New("redisstore: unexpected reply about tickets")
		}
		process, _ := reply[1].(string)
		now, _ := reply[2].(int64)
		clock := s.clocks.of(process)
		if now >= clock.EarliestAt(sent)-stores.ClockSlack.Microseconds() {
			clock.Saw(now)
			return reply[0], nil
		}
		if err := s.noteStepBack(ctx); err != nil {
			return nil, err
		}
		clock.Saw(now)
	}
}

// Put implements confirm.Store.
func (s *Store) Put(ctx context.Context, caller, key string, value []byte, ttl time.Duration) error {
	// The command may outlive this call, so it gets a copy of value.
	_, err := s.runOnTickets(ctx, putTicket, caller, key, string(value), microseconds(max(ttl, 0)), approver.MaxPending)
	return err
}

// Take implements confirm.Store.
func (s *Store) Take(ctx context.Context, caller, key string) (value []byte, ok bool, err error) {
	reply, err := s.runOnTickets(ctx, takeTicket, caller, key)
	if text, ok := reply.(string); ok {
		return []byte(text), true, nil
	}
	return nil, false, err
}
