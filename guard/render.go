package guard

import (
	"cmp"
	"encoding/json"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

// render gives a refusal or a failure the form that the call's method has for it.
func (c *Call) render(key string, reason wire.Reason, ending error) (mcp.Result, error) {
	if Code(reason.Code) == CodeUnknownTool {
		return nil, notFound(c.subject(), c.Name())
	}
	words := originOf(ending).words
	if c.subject() == tools {
		result := wire.ErrorResult(key, reason, ending.Error(), ending)
		if words != "" {
			result.Content = append(result.Content, &mcp.TextContent{Text: words})
		}
		return result, nil
	}
	protocol := &jsonrpc.Error{Code: jsonrpc.CodeInvalidRequest, Message: cmp.Or(words, ending.Error())}
	if key == wire.FailureKey || Code(reason.Code) == CodeGuardError {
		protocol.Code = jsonrpc.CodeInternalError
	}
	protocol.Data, _ = json.Marshal(map[string]wire.Reason{key: reason}) // strings and a number
	return nil, protocol
}

// onTheWire returns err as the SDK will send it.
func onTheWire(err error) *jsonrpc.Error {
	if err == nil {
		return nil
	}
	protocol, ok := errors.AsType[*jsonrpc.Error](err)
	switch {
	case !ok:
		return &jsonrpc.Error{Message: err.Error()}
	case protocol.Message != err.Error():
		return &jsonrpc.Error{Code: protocol.Code, Message: err.Error()}
	}
	return protocol
}

// notFound is the SDK's own error for what does not exist, byte for byte.
func notFound(about subject, name string) error {
	switch about {
	case resources:
		return wire.UnknownResource(name)
	case prompts:
		return wire.UnknownPrompt(name)
	}
	return wire.UnknownTool(name)
}
