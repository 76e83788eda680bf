package wire

import (
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/host"
)

// A NotFound says that a tool, resource or prompt does not exist. Each host sends
// it as its SDK's own error, so that what is hidden looks like what is absent.
type NotFound struct {
	// Method is the one that uses such a thing: host.CallTool, host.ReadResource or host.GetPrompt.
	Method string
	Name   string

	sdk error
}

func (e *NotFound) Error() string { return e.sdk.Error() }

// Unwrap returns the go-sdk's own *jsonrpc.Error, byte for byte.
func (e *NotFound) Unwrap() error { return e.sdk }

// UnknownTool returns the [*NotFound] for a tool.
func UnknownTool(name string) error {
	return &NotFound{host.CallTool, name, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: fmt.Sprintf("unknown tool %q", name)}}
}

// UnknownPrompt returns the [*NotFound] for a prompt.
func UnknownPrompt(name string) error {
	return &NotFound{host.GetPrompt, name, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: fmt.Sprintf("unknown prompt %q", name)}}
}

// UnknownResource returns the [*NotFound] for a resource.
func UnknownResource(uri string) error {
	return &NotFound{host.ReadResource, uri, mcp.ResourceNotFoundError(uri)}
}

// ForSDK turns a [*NotFound] into the go-sdk's own error, and returns any other as
// it is. The SDK drops the data of an error that is wrapped, and the missing data
// would show that a resource is only hidden.
func ForSDK(err error) error {
	if notFound, ok := err.(*NotFound); ok { //nolint:errorlint // whoever wraps it speaks for themselves
		return notFound.sdk
	}
	return err
}
