package guard

import (
	"context"
	"fmt"
	"time"
)

// A KeyFunc says which calls share a limit: those with the same key.
type KeyFunc func(*Call) string

// ByCaller gives each caller a limit of its own.
func ByCaller(call *Call) string { return call.Caller }

// ByTool gives each tool a limit that all callers share.
func ByTool(call *Call) string { return call.Tool.Name }

// RateLimitOptions configures [RateLimit].
type RateLimitOptions struct {
	// Key defaults to [ByCaller].
	Key KeyFunc
}

// RateLimit refuses calls that limiter does not admit, and says when to retry.
// Each round of a call that asks for confirmation counts. opts may be nil.
func RateLimit(limiter Limiter, opts *RateLimitOptions) Guard {
	const name = "RateLimit"
	if limiter == nil {
		return misconfigured(name, "the limiter is nil")
	}
	if invalid, ok := limiter.(invalidLimiter); ok {
		return misconfigured(name, string(invalid))
	}
	key := ByCaller
	if opts != nil && opts.Key != nil {
		key = opts.Key
	}
	admit := func(ctx context.Context, r *round) (context.Context, error) {
		wait, err := limiter.Take(ctx, key(&r.call))
		if err != nil || wait <= 0 {
			return ctx, err
		}
		seconds := (wait + time.Second - 1).Truncate(time.Second)
		return ctx, &Refusal{Code: CodeRateLimited, RetryAfter: wait, Message: fmt.Sprintf("Too many calls; retry in %v.", seconds)}
	}
	return newGuard(name, step{scope: allRequests, hooks: hooks{admit: admit}})
}
