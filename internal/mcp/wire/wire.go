// Package wire holds what the guards put on the wire beside the SDK's types.
package wire

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// The _meta keys of an isError result. A refusal means that nothing happened;
// a failure, that something may have.
const (
	RefusalKey = "mcpguard/refusal"
	FailureKey = "mcpguard/failure"
)

// UnknownFieldsKey is where in _meta a proxy shows the guards the fields that the SDK has no room for.
const UnknownFieldsKey = "mcpguard/unknown"

// A Reason is the value under RefusalKey or FailureKey.
type Reason struct {
	Code         string `json:"code"`
	Guard        string `json:"guard,omitempty"`
	RetryAfterMS int64  `json:"retry_after_ms,omitempty"`
}

// Milliseconds rounds up, so that a retry at the stated time succeeds.
func Milliseconds(d time.Duration) int64 { return (d + time.Millisecond - 1).Milliseconds() }

// ErrorResult returns a tool error with the given text and reason. The server's
// middleware can recover cause with GetError; it is not sent.
func ErrorResult(key string, reason Reason, text string, cause error) *mcp.CallToolResult {
	result := &mcp.CallToolResult{Meta: mcp.Meta{key: reason}, Content: []mcp.Content{&mcp.TextContent{Text: text}}}
	result.SetError(cause)
	return result
}

// ReasonOf reads the Reason under key from a result, sent or received.
func ReasonOf(result *mcp.CallToolResult, key string) (reason Reason, ok bool) {
	if result == nil || !result.IsError || result.Meta[key] == nil {
		return Reason{}, false
	}
	data, err := json.Marshal(result.Meta[key])
	return reason, err == nil && json.Unmarshal(data, &reason) == nil && reason.Code != ""
}

// NewProtocol is the first version without sessions, where results carry a
// resultType and questions travel as input requests.
const NewProtocol = "2026-07-28"

// IsNew reports whether req itself speaks the new protocol. The SDK's
// ProtocolVersion also says so for a session that only asked for it.
func IsNew(req *mcp.CallToolRequest) bool {
	version, _ := req.Params.Meta[mcp.MetaKeyProtocolVersion].(string)
	return version >= NewProtocol
}

// Unfinished reports whether result asks for another round: with questions, or
// with state and nothing else.
func Unfinished(result mcp.Result) bool {
	questions, state := Pending(result)
	return questions != nil || state != ""
}

// Pending returns what an unfinished result waits for, and nothing for any other.
func Pending(result mcp.Result) (questions mcp.InputRequestMap, state string) {
	hasContent := false
	switch r := result.(type) {
	case *mcp.CallToolResult:
		if r != nil {
			questions, state, hasContent = r.InputRequests, r.RequestState, len(r.Content) > 0 || r.StructuredContent != nil
		}
	case *mcp.ReadResourceResult:
		questions, state, hasContent = r.InputRequests, r.RequestState, len(r.Contents) > 0
	case *mcp.GetPromptResult:
		questions, state, hasContent = r.InputRequests, r.RequestState, len(r.Messages) > 0
	}
	if questions == nil && hasContent {
		return nil, ""
	}
	return questions, state
}

// WithState returns a copy of an unfinished result with other state.
func WithState(result mcp.Result, state string) mcp.Result {
	switch r := result.(type) {
	case *mcp.CallToolResult:
		out := *r
		out.RequestState = state
		return &out
	case *mcp.ReadResourceResult:
		out := *r
		out.RequestState = state
		return &out
	case *mcp.GetPromptResult:
		out := *r
		out.RequestState = state
		return &out
	}
	return result
}

// The SDK sets resultType only below middleware, and only decoding reaches the field.
var (
	complete      = blankResult("complete")
	inputRequired = blankResult("input_required")
)

func blankResult(resultType string) (result mcp.CallToolResult) {
	if err := json.Unmarshal([]byte(`{"resultType":"`+resultType+`"}`), &result); err != nil {
		panic(err)
	}
	return result
}

// Valid returns a copy of result that strict clients of req's protocol accept.
func Valid(req *mcp.CallToolRequest, result *mcp.CallToolResult) *mcp.CallToolResult {
	var out mcp.CallToolResult
	if IsNew(req) {
		out = complete
		if Unfinished(result) {
			out = inputRequired
		}
	}
	if err := result.GetError(); err != nil {
		out.SetError(err)
	}
	out.Meta, out.StructuredContent, out.IsError = result.Meta, result.StructuredContent, result.IsError
	out.InputRequests, out.RequestState = result.InputRequests, result.RequestState
	out.Content = slices.DeleteFunc(append([]mcp.Content{}, result.Content...), func(c mcp.Content) bool { return c == nil })
	return &out
}
