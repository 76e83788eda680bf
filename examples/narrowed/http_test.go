package main

import (
	"encoding/json"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/examples/internal/exampletest"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
)

func TestTokensAndReplicas(t *testing.T) {
	program := exampletest.Build(t, "narrowed")
	const tokens = "MCP_TOKENS=support=one==, billing=two\r\n"
	dial := func(t *testing.T, link mcptest.Link, url, token string) *mcptest.Client {
		opts := &mcptest.Options{Token: token}
		opts.MultiRoundTrip = &mcp.MultiRoundTripOptions{Disabled: true}
		opts.Capabilities = &mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapabilities{}}
		return mcptest.Dial(t, link, mcptest.HTTPTransport(url, opts), opts)
	}

	t.Run("each token is a caller", func(t *testing.T) {
		url := exampletest.Listen(t, exampletest.Command(program, tokens, "-rate", "1", "-db", filepath.Join(t.TempDir(), "shop.db")))
		for _, token := range []string{"one==", "two"} {
			client := dial(t, mcptest.HTTP, url, token)
			client.OK("count_orders", `{}`)
			wantCode(t, client.Call("count_orders", `{}`), guard.CodeRateLimited)
		}
		for _, header := range []string{"", "Bearer one", "Bearer support"} {
			req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader("{}"))
			req.Header.Set("Authorization", header)
			response, err := http.DefaultClient.Do(req)
			if err != nil {
				t.Fatal(err)
			}
			response.Body.Close()
			wantText(t, response.Status, "401")
		}
	})

	t.Run("replicas share limits and confirmations", func(t *testing.T) {
		redis, db := testdb.Redis(t), filepath.Join(t.TempDir(), "shop.db")
		var urls []string
		var support []*mcptest.Client
		for i := range 3 {
			urls = append(urls, exampletest.Listen(t, exampletest.Command(program, tokens,
				"-redis", "redis://"+redis.Addr(), "-rate", "3", "-allowlist", "allowlist.json", "-db", db)))
			support = append(support, dial(t, mcptest.HTTP, urls[i], "one=="))
		}
		question := support[0].Call("delete_order", `{"id":7}`)
		yes := mcp.InputResponseMap{}
		for id := range question.InputRequests {
			yes[id] = &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": true}}
		}
		accept := func(client *mcptest.Client) *mcp.CallToolResult {
			result, err := client.CallTool(t.Context(), &mcp.CallToolParams{
				Name: "delete_order", Arguments: json.RawMessage(`{"id":7}`), RequestState: question.RequestState, InputResponses: yes,
			})
			if err != nil {
				t.Fatal(err)
			}
			return result
		}
		wantCode(t, accept(dial(t, mcptest.HTTP, urls[1], "two")), guard.CodeConfirmInvalid)
		wantText(t, mcptest.Text(accept(support[1])), `{"deleted":7}`)
		wantCode(t, accept(support[2]), guard.CodeConfirmInvalid)
		wantText(t, exampletest.Scalar(t, db, "SELECT count(*) FROM orders"), "35")
		wantCode(t, support[0].Call("count_orders", `{}`), guard.CodeRateLimited)

		old := dial(t, mcptest.Link{Transport: mcptest.Stateless, Protocol: mcptest.Old.Protocol}, urls[2], "two")
		old.OK("count_orders", `{}`)
		if old.ID() != "" {
			t.Error("a replica gave out a session, which the others would not know")
		}
		redis.Stop()
		wantCode(t, old.Call("count_orders", `{}`), guard.CodeGuardError)
	})

	t.Run("bad settings stop the start", func(t *testing.T) {
		for _, setting := range []string{"MCP_TOKENS=", "MCP_TOKENS=secret", "MCP_TOKENS==secret", "MCP_TOKENS=a=secret,b=secret", "-redis=http://x"} {
			output, err := exampletest.Command(program, setting, "-http", ":0", "-db", filepath.Join(t.TempDir(), "shop.db")).CombinedOutput()
			name, _, _ := strings.Cut(setting, "=")
			if err == nil || !strings.Contains(string(output), name) || strings.Contains(string(output), "secret") {
				t.Errorf("%s: got %v: %s", setting, err, output)
			}
		}
	})
}
