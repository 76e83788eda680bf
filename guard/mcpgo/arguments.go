package mcpgo

// mcp-go holds a call's arguments twice: as the bytes that were sent, and decoded.
// Earlier middleware may edit either, for example to force the caller's own tenant.
// The guards and the handler must get that edit.

import (
	"bytes"
	"context"
	"encoding/json"
	"reflect"

	"github.com/mark3labs/mcp-go/mcp"
)

const sentKey = "mcpguard/sent"

// rememberSent keeps a copy of the bytes. A hook cannot add to the context, so the
// copy travels in the embedded Request's Params, which a call does not use or send.
func rememberSent(_ context.Context, call *mcp.CallToolRequest) {
	call.Request.Params.Meta = &mcp.Meta{AdditionalFields: map[string]any{sentKey: bytes.Clone(call.Params.RawArguments)}}
}

func hasSentBytes(call mcp.CallToolRequest) bool {
	if call.Request.Params.Meta == nil {
		return false
	}
	sent, _ := call.Request.Params.Meta.AdditionalFields[sentKey].([]byte)
	return bytes.Equal(sent, call.Params.RawArguments)
}

// argumentsOf returns the form that was edited, and otherwise the caller's own bytes.
func argumentsOf(call mcp.CallToolRequest) (json.RawMessage, error) {
	raw, decoded := call.Params.RawArguments, call.Params.Arguments
	if len(raw) == 0 {
		return json.Marshal(decoded)
	}
	if !hasSentBytes(call) {
		return raw, nil
	}
	var sent any
	if err := json.Unmarshal(raw, &sent); err != nil || reflect.DeepEqual(sent, decoded) {
		return raw, err
	}
	before, _ := sent.(map[string]any)
	after, isObject := decoded.(map[string]any)
	var exact map[string]json.RawMessage
	if !isObject || json.Unmarshal(raw, &exact) != nil {
		return json.Marshal(decoded)
	}
	// Decoding rounds large numbers, so an argument that was not edited keeps its bytes.
	merged := map[string]any{}
	for name, value := range after {
		merged[name] = value
		if reflect.DeepEqual(before[name], value) {
			merged[name] = exact[name]
		}
	}
	return json.Marshal(merged)
}
