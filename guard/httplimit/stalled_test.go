package httplimit_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/httplimit"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// A stalledClient reads nothing until resume is closed.
type stalledClient struct {
	*httptest.ResponseRecorder
	resume chan struct{}
}

func (c stalledClient) Write(p []byte) (int, error) {
	<-c.resume
	return len(p), nil
}

func TestAClientThatStopsReadingHoldsNoShare(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := mcptest.NewServer(nil)
		server.AddTool(&mcp.Tool{Name: "act", InputSchema: json.RawMessage(`{"type":"object"}`)}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "it ran"}}}, nil
		})
		if _, err := guard.Protect(t.Context(), server, guard.ValidateInput(nil)); err != nil {
			t.Fatal(err)
		}
		handler := httplimit.Handler(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true}))
		call := func(w http.ResponseWriter) {
			body := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"act","arguments":{"a":` + objects(60_000) + `}}}`
			r := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(body))
			r.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
			handler.ServeHTTP(w, r)
		}
		stalled := stalledClient{httptest.NewRecorder(), make(chan struct{})}
		defer close(stalled.resume)
		go call(stalled)
		synctest.Wait()

		w := httptest.NewRecorder()
		call(w)
		if !strings.Contains(w.Body.String(), "it ran") {
			t.Errorf("status %d with %.200q", w.Code, w.Body)
		}
	})
}
