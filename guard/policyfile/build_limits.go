package policyfile

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/mcp/setup"
)

// owner is the name under which a limit is kept.
func owner(call *guard.Call, shared bool) string {
	if shared {
		return "(everyone)"
	}
	return call.Caller
}

func (b *builder) rateLimits(rates []rate) guard.Guard {
	var guards []guard.Guard
	for _, r := range rates {
		take, takeQuestion := b.taker(r, "calls"), b.taker(r, "questions")
		takeNewQuestion := b.oncePerCall(r, takeQuestion)
		guards = append(guards, shadowedIf(r.shadow, admit(r.name, func(ctx context.Context, call *guard.Call) error {
			questions := setup.QuestionsOf(ctx)
			if !questions.MayAsk {
				return take(ctx, call)
			}
			// A confirmed call takes two rounds, and must count once. So it counts when it
			// runs, and a second bucket keeps the questions to the same rate.
			call.BeforeHandler(func(ctx context.Context) error { return take(ctx, call) })
			switch {
			case call.Request.Params.RequestState != "":
				return nil
			case questions.ByRepeating:
				return takeNewQuestion(ctx, call)
			}
			return takeQuestion(ctx, call)
		})))
	}
	return guard.Chain(guards...)
}

// oncePerCall is for approvers under which the model repeats a call until it is
// approved. A repeat is no new question.
func (b *builder) oncePerCall(r rate, take func(context.Context, *guard.Call) error) func(context.Context, *guard.Call) error {
	const kind, longestWait = "asked", 25 * time.Hour // a day in the inbox, and an hour to use the approval
	store := b.store()
	return func(ctx context.Context, call *guard.Call) error {
		question, err := json.Marshal([]any{r.name, call.Name(), call.Arguments})
		if err != nil {
			return err
		}
		members := []string{string(question)}
		if asked, err := store.Recall(ctx, kind, call.Caller, members); err != nil || asked[0] {
			return err
		}
		if err := take(ctx, call); err != nil {
			return err
		}
		return store.Remember(ctx, kind, call.Caller, members, longestWait)
	}
}

func (b *builder) taker(r rate, bucket string) func(context.Context, *guard.Call) error {
	limiter := b.store().Per(fmt.Sprintf("%s of %s shared=%t shadow=%t", bucket, r.within, r.shared, r.shadow), r.calls, r.period)
	return func(ctx context.Context, call *guard.Call) error {
		wait, err := limiter.Take(ctx, owner(call, r.shared))
		if err != nil || wait <= 0 {
			return err
		}
		refused := refusal(guard.CodeRateLimited, r.place, "allows no more calls for now; retry in "+wholeSeconds(wait), r.message)
		refused.RetryAfter = wait
		return refused
	}
}

func wholeSeconds(wait time.Duration) string {
	return (wait + time.Second - 1).Truncate(time.Second).String()
}

func (b *builder) argumentSize() guard.Guard {
	if b.maxArguments == 0 {
		return guard.Chain()
	}
	p := place{name: "defaults.max_arguments"}
	return shadowedIf(b.shadow, admit(p.name, func(_ context.Context, call *guard.Call) error {
		if n := len(call.Request.Params.Arguments); n > b.maxArguments {
			return refusal(guard.CodeArgumentsTooLarge, p, fmt.Sprintf("allows %d bytes of arguments, and these are %d; send less", b.maxArguments, n), "")
		}
		return nil
	}))
}

// whileRunning returns the limits that wrap the handler. They come after any
// question, so a person's time is not counted. None can run in shadow mode.
func (b *builder) whileRunning(s settings) guard.Guard {
	if b.shadow {
		return guard.Chain()
	}
	var guards []guard.Guard
	if c := s.concurrency; c.limit > 0 {
		guards = append(guards, b.reuse(fmt.Sprintf("concurrency %v", c), func() guard.Guard {
			opts := &guard.ConcurrencyOptions{Key: func(call *guard.Call) string { return owner(call, c.shared) }}
			return setBy(concurrencyKey, guard.MaxConcurrent(c.limit, opts))
		}))
	}
	if s.maxOutput > 0 {
		guards = append(guards, setBy(maxOutputKey, guard.MaxOutput(s.maxOutput)))
	}
	if s.timeout > 0 {
		guards = append(guards, setBy(timeoutKey, guard.Timeout(s.timeout)))
	}
	return guard.Chain(guards...)
}
