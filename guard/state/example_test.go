package state_test

import (
	"context"
	"fmt"
	"time"

	"github.com/mcpguard/mcpguard/guard/state"
)

func ExampleBudget() {
	ctx, store := context.Background(), &state.Memory{}

	refunds := state.Budget{Name: "refunds", Limit: 100, Period: 24 * time.Hour}
	giveBack, err := refunds.Spend(ctx, store, "ann", 60)

	fmt.Println(err, "/", refunds.Check(ctx, store, "ann", 50))
	fmt.Println(giveBack(ctx), "/", refunds.Check(ctx, store, "ann", 50))
	// Output:
	// <nil> / state: the budget has only 40 left
	// <nil> / <nil>
}
