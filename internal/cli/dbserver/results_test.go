package dbserver

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/cli/clients"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/readonly"
)

func TestQueriesWaitWhileResultsAreUnread(t *testing.T) {
	for name, c := range map[string]struct {
		policy   readonly.Policy
		readOnly bool
		atOnce   int64
	}{
		"the default limits":      {readonly.Policy{MaxBytes: 1 << 20, MaxConcurrent: 4}, true, 10},
		"raised limits":           {readonly.Policy{MaxBytes: 1 << 30, MaxConcurrent: 8}, true, 16},
		"a write, which may wait": {readonly.Policy{MaxBytes: 1 << 20, MaxConcurrent: 4}, false, 30},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c.policy.Timeout = time.Minute
				var started atomic.Int64
				finish := make(chan struct{})
				server := mcptest.NewServer(nil)
				tool := &mcp.Tool{Name: "query", InputSchema: map[string]any{"type": "object"}, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: c.readOnly}}
				server.AddTool(tool, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
					// Only one reply is ready at first: the clock would not move while others wait for its lock.
					if started.Add(1) > 1 {
						<-finish
					}
					return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: strings.Repeat("row", 30_000)}}}, nil
				})
				guards, err := guard.Protect(t.Context(), server, boundUnread(func() readonly.Policy { return c.policy }))
				check(t, err)
				defer guards.Close()

				serverIn, clientOut := io.Pipe()
				clientIn, serverOut := io.Pipe()
				defer clientOut.Close()
				_, err = server.Connect(t.Context(), &clients.Pipe{In: serverIn, Out: serverOut}, nil)
				check(t, err)
				for id := range 30 {
					fmt.Fprintf(clientOut, `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"query","_meta":{%q:%q,%q:{}}}}`+"\n",
						id, mcp.MetaKeyProtocolVersion, mcptest.New.Protocol, mcp.MetaKeyClientCapabilities)
				}
				time.Sleep(5 * time.Second)
				if got := started.Load(); got != c.atOnce {
					t.Errorf("%d calls have started, want %d", got, c.atOnce)
				}
				close(finish)
				replies := bufio.NewReader(clientIn)
				for range 30 {
					if reply, _ := replies.ReadString('\n'); !strings.Contains(reply, "rowrow") {
						t.Errorf("got %.200s", reply)
					}
				}
			})
		})
	}
}
