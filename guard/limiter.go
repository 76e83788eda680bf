package guard

import (
	"time"

	"github.com/mcpguard/mcpguard/guard/internal/stores"
	"github.com/mcpguard/mcpguard/guard/state"
)

// A Limiter counts calls by key, for [RateLimit]. [Per] makes one in memory, and
// a [state.Store] makes one that keeps its counts there.
type Limiter = state.Limiter

// PerMinute is [Per] with a period of one minute.
func PerMinute(calls int) Limiter { return Per(calls, time.Minute) }

// Per returns an in-memory token bucket for each key, which holds that many
// calls and refills evenly over the period. It takes about 12 MB at most,
// however many keys there are. Past 100,000 keys that are all in use, some may
// be limited early; none is ever allowed more.
func Per(calls int, period time.Duration) Limiter {
	return new(state.Memory).Per("", calls, period)
}

type invalidLimiter = stores.InvalidLimiter
