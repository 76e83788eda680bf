package serve

import "github.com/modelcontextprotocol/go-sdk/mcp"

// stdio returns the transport to the one client that started this process.
func stdio() mcp.Transport { return &mcp.StdioTransport{} }
