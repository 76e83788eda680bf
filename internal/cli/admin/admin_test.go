package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func get(handler http.Handler, path string) string {
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
	return fmt.Sprint(w.Code, " ", strings.TrimSpace(w.Body.String()))
}

func TestReadiness(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tries atomic.Int32
		var broken atomic.Bool
		answers := make(chan struct{})
		serving, signal := context.WithCancel(t.Context())
		ready := newReadiness(serving, []Check{
			{"hung", func(context.Context) error { tries.Add(1); <-answers; return nil }},
			{"broken", func(context.Context) error {
				if broken.Load() {
					return errors.New("a detail for the log alone")
				}
				return nil
			}},
		})
		want := func(answer string) {
			t.Helper()
			asked := time.Now()
			if got := get(ready, "/"); got != answer || time.Since(asked) >= time.Second {
				t.Errorf("got %q after %v, want %q", got, time.Since(asked), answer)
			}
		}
		want("503 not ready: hung")
		broken.Store(true)
		want("503 not ready: hung; broken")
		broken.Store(false)
		close(answers)
		for range 100 {
			want("200 ok")
		}
		if tries.Load() != 1 {
			t.Errorf("the probes made %d attempts", tries.Load())
		}
		signal()
		want("503 not ready: draining")
	})
}

func TestAServersErrorCodesMakeBoundedSeries(t *testing.T) {
	a, err := New()
	if err != nil {
		t.Fatal(err)
	}
	var code atomic.Int64
	server := mcptest.NewServer(nil)
	server.AddTool(&mcp.Tool{Name: "fail", InputSchema: map[string]any{"type": "object"}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return nil, &jsonrpc.Error{Code: code.Add(1), Message: "no"}
	})
	if _, err := guard.Protect(t.Context(), server, a.Observer()); err != nil {
		t.Fatal(err)
	}
	client := mcptest.Connect(t, mcptest.Old, server, nil)
	for range maxSeries + 50 {
		_, _ = client.Try("fail", `{}`)
	}
	page := get(a.Handler(t.Context(), nil), "/metrics")
	if series := strings.Count(page, "duration_seconds_count{"); series != maxSeries || !strings.Contains(page, `otel_metric_overflow="true"`) {
		t.Errorf("%d series in:\n%.500s", series, page)
	}
}
