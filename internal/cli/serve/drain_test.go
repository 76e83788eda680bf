package serve

import (
	"context"
	"fmt"
	"net/http"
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

// A client answers a question when it is withdrawn. If that got a 404, the client
// would end its session and drop the call's reply, which it may not have read yet.
func TestASessionOutlastsTheRequestsThatReachIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, listener := mcptest.NewServer(nil), mcptest.NewPipes()
		handler := Handler(server)
		slowly := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/slowly" {
				time.Sleep(flushWithin / 2)
			}
			handler.ServeHTTP(w, r)
		})
		ctx, signal := context.WithCancel(t.Context())
		var all sync.WaitGroup
		all.Go(func() { _ = defaults.HTTP(ctx, listener, slowly, server) })
		web := &http.Client{Transport: &http.Transport{DialContext: listener.Dial}}
		connect := func(link mcptest.Link) *mcptest.Client {
			// With this handler, each generation keeps a stream open.
			return mcptest.Dial(t, link, &mcp.StreamableClientTransport{Endpoint: "http://localhost/", HTTPClient: web}, &mcptest.Options{
				ClientOptions: mcp.ClientOptions{ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) {}},
			})
		}
		connect(mcptest.HTTP)
		session := connect(mcptest.Link{Transport: mcptest.Stateful, Protocol: mcptest.Old.Protocol}).ID()

		all.Go(func() {
			answer, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://localhost/slowly", strings.NewReader(`{"jsonrpc":"2.0","id":1,"result":{}}`))
			answer.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, "Mcp-Session-Id": {session}}
			response, err := web.Do(answer)
			if err != nil {
				t.Error(err)
				return
			}
			defer response.Body.Close()
			if response.StatusCode != http.StatusAccepted {
				t.Errorf("the answer got %s", response.Status)
			}
		})
		synctest.Wait()
		signal()
		signaled := time.Now()
		all.Wait()
		if took := time.Since(signaled); took >= flushWithin {
			t.Errorf("the streams held the shutdown up for %v", took)
		}
		synctest.Wait()
		for range server.Sessions() {
			t.Error("a session is left")
		}
	})
}
