package otelguard_test

import (
	"context"
	"fmt"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/otelguard"
)

func ExampleObserve() {
	ctx := context.Background()
	server := mcp.NewServer(&mcp.Implementation{Name: "shop"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "ping"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{}, nil, nil
	})
	spans := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))

	_, err := guard.Protect(ctx, server,
		otelguard.Observe(&otelguard.Options{TracerProvider: provider}), // nil for the global providers
		guard.RateLimit(guard.PerMinute(1), nil),
	)
	if err != nil {
		log.Fatal(err)
	}

	serverEnd, clientEnd := mcp.NewInMemoryTransports()
	if _, err := server.Connect(ctx, serverEnd, nil); err != nil {
		log.Fatal(err)
	}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(ctx, clientEnd, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer session.Close()
	for _, tool := range []string{"ping", "ping", "invented"} {
		_, _ = session.CallTool(ctx, &mcp.CallToolParams{Name: tool})
	}
	for _, span := range spans.Ended() {
		fmt.Println(span.Name(), span.Status())
	}
	// Output:
	// tools/call ping {Unset }
	// tools/call ping {Error rate_limited}
	// tools/call {Error unknown_tool}
}
