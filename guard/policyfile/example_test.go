package policyfile_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/mark3labs/mcp-go/client"
	mcpgotypes "github.com/mark3labs/mcp-go/mcp"
	mcpgoserver "github.com/mark3labs/mcp-go/server"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/mcpgo"
	"github.com/mcpguard/mcpguard/guard/policyfile"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func Example() {
	ctx, server := context.Background(), mcp.NewServer(&mcp.Implementation{Name: "shop"}, nil)
	server.AddTool(shopTool("refund"), func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return say("Refunded."), nil
	})

	if _, err := guard.Protect(ctx, server, policyfile.Guard("testdata/shop.yaml")); err != nil {
		log.Panic(err)
	}

	serverEnd, clientEnd := mcp.NewInMemoryTransports()
	must(server.Connect(ctx, serverEnd, nil))
	agent := must(mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(ctx, clientEnd, nil))
	defer agent.Close()
	for _, cents := range []int{100, 9000} {
		fmt.Println(mcptest.Text(must(agent.CallTool(ctx, &mcp.CallToolParams{Name: "refund", Arguments: map[string]int{"cents": cents}}))))
	}
	// Output:
	// Refunded.
	// The policy rule tools.refund.when does not permit this call. Nothing was done; tell the user if the task needs it.
}

func Example_mcpGo() {
	ctx, server := context.Background(), mcpgoserver.NewMCPServer("shop", "1")
	server.AddTool(mcpgotypes.NewTool("refund", mcpgotypes.WithNumber("cents")), func(context.Context, mcpgotypes.CallToolRequest) (*mcpgotypes.CallToolResult, error) {
		return mcpgotypes.NewToolResultText("Refunded."), nil
	})

	if _, err := mcpgo.Protect(ctx, server, policyfile.Guard("testdata/shop.yaml")); err != nil {
		log.Panic(err)
	}

	agent := must(client.NewInProcessClient(server))
	defer agent.Close()
	must(agent.Initialize(ctx, mcpgotypes.InitializeRequest{}))
	for _, cents := range []int{100, 9000} {
		result := must(agent.CallTool(ctx, mcpgotypes.CallToolRequest{Params: mcpgotypes.CallToolParams{Name: "refund", Arguments: map[string]int{"cents": cents}}}))
		fmt.Println(mcpgotypes.GetTextFromContent(result.Content[0]))
	}
	// Output:
	// Refunded.
	// The policy rule tools.refund.when does not permit this call. Nothing was done; tell the user if the task needs it.
}

func ExampleFile_Authenticate() {
	ctx, server := context.Background(), mcp.NewServer(&mcp.Implementation{Name: "shop"}, nil)
	listener := must(net.Listen("tcp", "127.0.0.1:8080"))
	mcpHandler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)

	policy, err := policyfile.Load("mcpguard.yaml", nil)
	if err != nil {
		log.Panic(err)
	}
	defer policy.Close()
	if _, err := guard.Protect(ctx, server, policy.Guard()); err != nil {
		log.Panic(err)
	}
	handler, err := policy.Authenticate(listener.Addr(), mcpHandler)
	if err != nil {
		log.Panic(err)
	}
	log.Print((&http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second}).Serve(listener))
}
