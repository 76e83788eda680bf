package otelguard

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.opentelemetry.io/otel/attribute"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
	"github.com/mcpguard/mcpguard/internal/text"
)

const (
	outcomeKey = attribute.Key("mcpguard.outcome")
	codeKey    = attribute.Key("mcpguard.code")
	guardKey   = attribute.Key("mcpguard.guard")
	shadowKey  = attribute.Key("mcpguard.shadow")
)

const (
	callTool  = "tools/call"
	getPrompt = "prompts/get"
)

func (o *observer) requestAttributes(ctx context.Context, call *guard.Call) []attribute.KeyValue {
	req := call.Request
	attributes := []attribute.KeyValue{semconv.McpMethodNameKey.String(call.Method)}
	if call.Method == callTool {
		attributes = append(attributes, semconv.GenAIOperationNameExecuteTool)
	}
	// The SDK reports the version that the client asked for, whatever that was.
	if version := req.ProtocolVersion(); slices.Contains(o.versions, version) {
		attributes = append(attributes, semconv.McpProtocolVersion(version))
	}
	// On SSE a request has no Extra, but the HTTP server's address is in the context.
	local, _ := ctx.Value(http.LocalAddrContextKey).(net.Addr)
	switch {
	case local == nil && (req.Extra == nil || req.Extra.Header == nil):
		return append(attributes, semconv.NetworkTransportPipe)
	case local != nil && local.Network() == "unix":
		return append(attributes, semconv.NetworkProtocolName("http"), semconv.NetworkTransportUnix)
	}
	return append(attributes, semconv.NetworkProtocolName("http"), semconv.NetworkTransportTCP)
}

// requestID is for the span alone. The SDK shows it to middleware from v1.9 on.
func requestID(req mcp.Request) []attribute.KeyValue {
	identified, ok := req.(interface{ GetID() jsonrpc.ID })
	if !ok || !identified.GetID().IsValid() {
		return nil
	}
	return []attribute.KeyValue{semconv.JSONRPCRequestID(text.OneLine(text.Clip(fmt.Sprint(identified.GetID().Raw()), 64)))}
}

// targetAttribute names what was called, once that is known to be no invention
// of the caller's. Only the server can say so of a prompt, by serving it, and of
// a resource never: a template serves any URI.
func targetAttribute(call *guard.Call, outcome guard.Outcome) (_ attribute.KeyValue, known bool) {
	switch {
	case call.Method == callTool && call.Tool != nil:
		return semconv.GenAIToolName(call.Tool.Name), true
	case call.Method == getPrompt && outcome.Code == "":
		return semconv.GenAIPromptName(call.Name()), true
	}
	return attribute.KeyValue{}, false
}

// errorAttributes describes a failure as the conventions do, by what is on the wire.
func errorAttributes(outcome guard.Outcome) []attribute.KeyValue {
	switch {
	case outcome.ProtocolError != nil:
		code := strconv.FormatInt(outcome.ProtocolError.Code, 10)
		return []attribute.KeyValue{semconv.ErrorTypeKey.String(code), semconv.RPCResponseStatusCode(code)}
	case outcome.Code != "":
		return []attribute.KeyValue{semconv.ErrorTypeKey.String("tool_error")}
	}
	return nil
}

func outcomeAttributes(outcome guard.Outcome) []attribute.KeyValue {
	kind := "ok"
	switch {
	case outcome.Refusal != nil:
		kind = "refused"
	case outcome.Code != "":
		kind = "failed"
	case outcome.Result != nil && wire.Unfinished(outcome.Result):
		kind = "input_required"
	}
	attributes := []attribute.KeyValue{outcomeKey.String(kind)}
	if outcome.Code != "" {
		attributes = append(attributes, codeKey.String(string(outcome.Code)))
	}
	if outcome.Guard != "" {
		attributes = append(attributes, guardKey.String(outcome.Guard))
	}
	return attributes
}

func refusalAttributes(r *guard.Refusal, shadow bool) []attribute.KeyValue {
	return []attribute.KeyValue{codeKey.String(string(r.Code)), guardKey.String(r.Guard), shadowKey.Bool(shadow)}
}
