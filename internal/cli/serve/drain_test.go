package serve

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func TestShutdownAnswersEveryCall(t *testing.T) {
	for link, drain := range map[mcptest.Link]time.Duration{mcptest.Old: DefaultDrain, mcptest.New: 30 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			server := mcptest.NewServer(nil)
			mcp.AddTool(server, &mcp.Tool{Name: "wait"}, func(ctx context.Context, _ *mcp.CallToolRequest, in struct{ Wait time.Duration }) (*mcp.CallToolResult, any, error) {
				select {
				case <-time.After(in.Wait * time.Second):
					return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "finished"}}}, nil, nil
				case <-ctx.Done():
					return nil, nil, ctx.Err()
				}
			})
			ctx, signal := context.WithCancel(t.Context())
			clientEnd, serverEnd := mcp.NewInMemoryTransports()
			var all sync.WaitGroup
			all.Go(func() { _ = Options{Drain: drain}.run(ctx, server, serverEnd) })
			// On the new protocol this handler opens a subscription, which never ends by itself.
			client := mcptest.Dial(t, link, clientEnd, &mcptest.Options{ClientOptions: mcp.ClientOptions{
				ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) {},
			}})
			for arguments, want := range map[string]string{fmt.Sprintf(`{"Wait":%d}`, drain/time.Second-1): "finished", `{"Wait":60}`: "context canceled"} {
				all.Go(func() {
					if result, err := client.Try("wait", arguments); err != nil || mcptest.Text(result) != want {
						t.Errorf("%s: got %+v, %v; want %q", arguments, result, err, want)
					}
				})
			}
			synctest.Wait()
			signal()
			signaled := time.Now()
			synctest.Wait()
			if _, err := client.Try("wait", `{"Wait":0}`); err == nil || !strings.Contains(err.Error(), "shutting down") {
				t.Errorf("a call after the signal gave %v", err)
			}
			all.Wait()
			if took := time.Since(signaled); took != drain {
				t.Errorf("the shutdown took %v", took)
			}
		})
	}
}
