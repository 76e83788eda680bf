package mcptest

import (
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// SDKSince19 reports whether the go-sdk in this build is v1.9 or later, by a
// method that came with it. .ci/newest tests with such a version too.
func SDKSince19() bool {
	_, ok := mcp.Request(&mcp.CallToolRequest{}).(interface{ GetID() jsonrpc.ID })
	return ok
}
