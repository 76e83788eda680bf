package sqlitestore_test

import (
	"context"
	"log"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/sqlitestore"
)

// Every process that opens this path shares the limit and the confirmations.
func Example() {
	ctx := context.Background()
	server, path := mcp.NewServer(&mcp.Implementation{Name: "shop", Version: "1.0.0"}, nil), "state.db"
	mcp.AddTool(server, &mcp.Tool{Name: "delete_order"}, func(context.Context, *mcp.CallToolRequest, map[string]int) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{}, nil, nil
	})

	store, err := sqlitestore.Open(path)
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	_, err = guard.Protect(ctx, server,
		guard.RateLimit(store.Per("calls", 600, time.Minute), nil),
		guard.For("delete_order", guard.RequireConfirm(confirm.AskToTick(), confirm.ShowArguments, &guard.ConfirmOptions{Store: store})),
	)
	if err != nil {
		log.Print(err)
	}
}
