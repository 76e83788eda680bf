package inbox_test

import (
	"context"
	"log"
	"net/http"
	"os"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/confirm/inbox"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/state"
)

func Example() {
	ctx := context.Background()
	server, store := mcp.NewServer(&mcp.Implementation{Name: "shop", Version: "1.0.0"}, nil), &state.Memory{}
	mcp.AddTool(server, &mcp.Tool{Name: "refund"}, func(context.Context, *mcp.CallToolRequest, map[string]int) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{}, nil, nil
	})

	box, err := inbox.New(store, &inbox.Options{Webhook: os.Getenv("CHAT_URL"), PageURL: "http://127.0.0.1:8090/"})
	if err != nil {
		log.Fatal(err)
	}
	_, err = guard.Protect(ctx, server, guard.For("refund", guard.RequireConfirm(box.Approver(), confirm.ShowArguments, nil)))
	if err != nil {
		log.Fatal(err)
	}
	approvers := inbox.Tokens(map[string]string{"ann": os.Getenv("ANN_INBOX_TOKEN")})
	go func() { log.Fatal(http.ListenAndServe("127.0.0.1:8090", box.Handler(approvers))) }()
}
