package guard_test

import (
	"context"
	"fmt"

	"github.com/mcpguard/mcpguard/allowlist"
	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
)

// A policy is first tried on live traffic, and then enforced.
func Example_rollout() {
	ctx := context.Background()
	tools := allowlist.Of("export")
	// In production: guard.Audit and otelguard.Observe.
	observers := guard.Observe("printer", func(ctx context.Context, _ *guard.Call) (context.Context, func(guard.Outcome), error) {
		return ctx, func(o guard.Outcome) {
			for _, would := range o.Shadowed {
				fmt.Println("would be refused by", would.Guard)
			}
		}, nil
	})

	server := newShop()
	_, err := guard.Protect(ctx, server,
		observers,
		guard.UnsafeShadow(
			guard.Allowlist(tools),
			guard.RateLimit(guard.PerMinute(600), nil),
			guard.ValidateInput(nil),
		),
	)
	check(server, err)
	model(server, "delete_order", `{"id": 7}`)

	server = newShop()
	_, err = guard.Protect(ctx, server,
		observers,
		guard.Allowlist(tools),
		guard.UnsafeShadow(guard.RateLimit(guard.PerMinute(600), nil)), // still on trial
		guard.ValidateInput(nil),
		guard.For("delete_order", guard.RequireConfirm(confirm.AskToTick(), previewOrder, nil)),
	)
	check(server, err)
	model(server, "delete_order", `{"id": 7}`)
	// Output:
	// would be refused by Allowlist
	// deleted order 7
	// calling "tools/call": unknown tool "delete_order"
}
