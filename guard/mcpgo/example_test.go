package mcpgo_test

import (
	"context"
	"fmt"
	"log"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/server"

	"github.com/mcpguard/mcpguard/allowlist"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/mcpgo"
)

func ExampleProtect() {
	ctx := context.Background()
	s := server.NewMCPServer("shop", "1")
	s.AddTool(rawTool("get_order"), echoing(new(atomic.Int64)))

	guards, err := mcpgo.Protect(ctx, s, // your *server.MCPServer, with its tools
		guard.Allowlist(allowlist.Of("get_order")),
		guard.ValidateInput(nil),
	)
	if err != nil {
		log.Panic(err)
	}
	defer guards.Close()

	fmt.Println(send(ctx, s, "tools/call", `{"name":"get_order","arguments":{}}`))
	// Output: {"jsonrpc":"2.0","id":1,"result":{"_meta":{"mcpguard/refusal":{"code":"invalid_arguments","guard":"ValidateInput"}},"content":[{"type":"text","text":"Correct the arguments and call again: \"id\" is required."}],"isError":true}}
}
