package serve

import (
	"net/http"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/cli/clients"
)

// Handler serves both protocol generations, within limits for each caller. Call it
// once for a server, after the guards are installed.
func Handler(server *mcp.Server) http.Handler { return clients.Handler(server) }

// newHTTPServer returns the server for a handler that speaks MCP.
func newHTTPServer(handler http.Handler) *http.Server { return clients.NewServer(handler) }
