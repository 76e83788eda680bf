package policyfile

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/state"
)

// owner is the name under which a limit is kept.
func owner(call *guard.Call, shared bool) string {
	if shared {
		return "(everyone)"
	}
	return call.Caller
}

// rateLimits takes the tool that they are for, or nil for resources and prompts.
func (b *builder) rateLimits(rates []rate, t *tool) guard.Guard {
	var guards []guard.Guard
	for _, r := range rates {
		take := b.taker(r, "calls")
		admit := take
		if t != nil && b.mayAsk(t) {
			// A confirmed call takes two rounds, and must count once. So it counts when it
			// runs, and a second bucket keeps the questions to the same rate.
			takeQuestion := b.taker(r, "questions")
			if t.approver != "ask" {
				takeQuestion = b.oncePerCall(r, takeQuestion)
			}
			admit = func(ctx context.Context, call *guard.Call) error {
				call.BeforeHandler(func(ctx context.Context) error { return take(ctx, call) })
				if call.Request.Params.RequestState != "" {
					return nil
				}
				return takeQuestion(ctx, call)
			}
		}
		guards = append(guards, shadowedIf(r.shadow, guard.Admit(r.name, admit)))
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
	return shadowedIf(b.shadow, guard.Admit(p.name, func(_ context.Context, call *guard.Call) error {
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
			return guard.MaxConcurrent(c.limit, &guard.ConcurrencyOptions{Key: func(call *guard.Call) string { return owner(call, c.shared) }})
		}))
	}
	if s.maxOutput > 0 {
		guards = append(guards, guard.MaxOutput(s.maxOutput))
	}
	if s.timeout > 0 {
		guards = append(guards, guard.Timeout(s.timeout))
	}
	return guard.Chain(guards...)
}

// budgets checks before anyone is asked, and spends once every guard has agreed.
func (b *builder) budgets(t *tool) guard.Guard {
	if t.budgets == nil {
		return guard.Chain()
	}
	guards := []guard.Guard{guard.Observe("budget", b.refundIfRefused)}
	for _, rule := range t.budgets {
		store := b.store()
		guards = append(guards, shadowedIf(rule.shadow, guard.Admit(rule.name, func(ctx context.Context, call *guard.Call) error {
			amount, err := rule.spend.Amount(ctx, b.facts(ctx, call.Caller, call.Arguments))
			if err != nil {
				return refusal(CodeDenied, rule.place, "cannot tell what this call would spend, because "+err.Error(), rule.message)
			}
			who := owner(call, rule.shared)
			if err := rule.Check(ctx, store, who, amount); err != nil {
				return rule.refusalOf(err, amount)
			}
			call.BeforeHandler(func(ctx context.Context) error {
				refund, err := rule.Spend(ctx, store, who, amount)
				if err != nil {
					return rule.refusalOf(err, amount)
				}
				if spent, ok := ctx.Value(refundsKey{}).(*refunds); ok {
					*spent = append(*spent, refund)
				}
				return nil
			})
			return nil
		})))
	}
	return guard.Chain(guards...)
}

func (rule budget) refusalOf(err error, amount float64) error {
	exceeded, ok := errors.AsType[*state.ExceededError](err)
	if !ok {
		return err
	}
	what := fmt.Sprintf("has %s left, and this call would spend %s; ", decimal(exceeded.Left), decimal(amount))
	if exceeded.RetryAfter > 0 {
		what += "retry in " + wholeSeconds(exceeded.RetryAfter) + " or "
	}
	refused := refusal(CodeBudgetExceeded, rule.place, what+"tell the user", rule.message)
	refused.RetryAfter = exceeded.RetryAfter
	return refused
}

func decimal(n float64) string { return strconv.FormatFloat(n, 'f', -1, 64) }

type (
	refunds    []func(context.Context) error
	refundsKey struct{}
)

// refundIfRefused gives back what a call spent if it is refused afterwards, by a
// second budget or by its handler. A failure keeps it: the action may have happened.
func (b *builder) refundIfRefused(ctx context.Context, _ *guard.Call) (context.Context, func(guard.Outcome), error) {
	spent := &refunds{}
	return context.WithValue(ctx, refundsKey{}, spent), func(outcome guard.Outcome) {
		if outcome.Refusal == nil {
			return
		}
		for _, refund := range *spent {
			if err := refund(context.WithoutCancel(ctx)); err != nil {
				b.logger.ErrorContext(ctx, "a refused call stays charged to its budget", "error", err)
			}
		}
	}, nil
}
