package redisstore_test

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/redis/go-redis/v9"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/redisstore"
)

// Every replica runs this with the same URL and the same names.
func Example() {
	ctx := context.Background()
	server := mcp.NewServer(&mcp.Implementation{Name: "shop", Version: "1.0.0"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "delete_order"}, func(context.Context, *mcp.CallToolRequest, map[string]int) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{}, nil, nil
	})

	options, err := redis.ParseURL(os.Getenv("REDIS_URL"))
	if err != nil {
		log.Fatal(err)
	}
	store, err := redisstore.New(redis.NewClient(options), "shop", nil)
	if err != nil {
		log.Fatal(err)
	}
	_, err = guard.Protect(ctx, server,
		guard.RateLimit(store.Per("calls", 600, time.Minute), nil),
		guard.ValidateInput(nil),
		guard.For("delete_order", guard.RequireConfirm(confirm.AskToTick(), confirm.ShowArguments, &guard.ConfirmOptions{Store: store})),
	)
	if err != nil {
		log.Fatal(err)
	}
}
