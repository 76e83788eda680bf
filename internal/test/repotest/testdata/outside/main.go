// Outside is a server in another module, hardened with an allowlist.
package main

import (
	"context"
	"fmt"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/allowlist"
	"github.com/mcpguard/mcpguard/guard"
)

func main() {
	server := mcp.NewServer(&mcp.Implementation{Name: "outside"}, nil)
	ran := map[string]bool{}
	for _, name := range []string{"greet", "wipe"} {
		mcp.AddTool(server, &mcp.Tool{Name: name}, func(context.Context, *mcp.CallToolRequest, any) (*mcp.CallToolResult, any, error) {
			ran[name] = true
			return nil, nil, nil
		})
	}
	if _, err := guard.Protect(context.Background(), server, guard.Allowlist(allowlist.Of("greet")), guard.ValidateInput(nil)); err != nil {
		log.Fatal(err)
	}

	ctx := context.Background()
	serverEnd, clientEnd := mcp.NewInMemoryTransports()
	if _, err := server.Connect(ctx, serverEnd, nil); err != nil {
		log.Fatal(err)
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "model"}, nil).Connect(ctx, clientEnd, nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, name := range []string{"greet", "wipe"} {
		_, _ = session.CallTool(ctx, &mcp.CallToolParams{Name: name})
	}
	fmt.Printf("wiped: %t\ngreeted: %t\n", ran["wipe"], ran["greet"])
}
