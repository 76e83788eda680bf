package otelguard_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func (f *fixture) lastAttribute(key attribute.Key) string {
	set := attribute.NewSet(f.lastSpan().Attributes()...)
	value, _ := set.Value(key)
	return value.AsString()
}

func TestRequestIDIsOnTheSpanAlone(t *testing.T) {
	f := newFixture(t)
	f.install()
	client := mcptest.Connect(t, mcptest.Old, f.server, nil) // initialize is request 1
	for _, id := range []string{"2", "3"} {
		if client.OK("act", `{}`); !mcptest.SDKSince19() {
			id = ""
		}
		wantEqual(t, f.lastAttribute("jsonrpc.request.id"), id)
	}
	wantEqual(t, strings.Contains(fmt.Sprint(f.collect()), "jsonrpc.request.id"), false)
}

func TestSSEIsHTTPOverTCP(t *testing.T) {
	f := newFixture(t)
	f.install()
	server := httptest.NewServer(mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return f.server }, nil))
	t.Cleanup(server.Close)
	mcptest.Dial(t, mcptest.Old, &mcp.SSEClientTransport{Endpoint: server.URL}, nil).OK("act", `{}`)
	wantEqual(t, f.lastAttribute("network.protocol.name")+" "+f.lastAttribute("network.transport"), "http tcp")
}

func TestResourcesAndPrompts(t *testing.T) {
	f := newFixture(t)
	f.server.AddResourceTemplate(&mcp.ResourceTemplate{Name: "notes", URITemplate: "note:{id}"}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{Text: "a note"}}}, nil
	})
	f.server.AddPrompt(&mcp.Prompt{Name: "recap"}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return &mcp.GetPromptResult{}, nil
	})
	f.install(guard.Resources(guard.RateLimit(guard.PerMinute(1), nil)), guard.Prompts())
	client := mcptest.Connect(t, mcptest.New, f.server, nil)
	for _, name := range []string{"recap", "INVENTED"} {
		_, _ = client.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "note:INVENTED" + name})
		_, _ = client.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: name})
	}

	var spans []string
	for _, span := range f.spans.Ended() {
		spans = append(spans, span.Name()+": "+strings.NewReplacer(",mcp.protocol.version=2026-07-28", "", ",network.transport=pipe", "").Replace(labels(span.Attributes())))
	}
	wantEqual(t, strings.Join(spans, "\n"), `resources/read: mcp.method.name=resources/read,mcpguard.outcome=ok
prompts/get recap: gen_ai.prompt.name=recap,mcp.method.name=prompts/get,mcpguard.outcome=ok
resources/read: error.type=-32600,mcp.method.name=resources/read,mcpguard.code=rate_limited,mcpguard.guard=RateLimit,mcpguard.outcome=refused,rpc.response.status_code=-32600
prompts/get: error.type=-32602,mcp.method.name=prompts/get,mcpguard.code=tool_error,mcpguard.outcome=failed,rpc.response.status_code=-32602`)
	f.wantSeries("mcpguard.refusals", "mcp.method.name=resources/read,mcpguard.code=rate_limited,mcpguard.guard=RateLimit,mcpguard.shadow=false 1")
	all, err := json.Marshal([]any{tracetest.SpanStubsFromReadOnlySpans(f.spans.Ended()), f.collect()})
	wantEqual(t, err == nil && !strings.Contains(string(all), "INVENTED"), true)
}
