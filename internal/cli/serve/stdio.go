package serve

import (
	"log/slog"
	"os"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/cli/clients"
)

// stdio returns the transport to the one client that started this process.
func stdio() mcp.Transport {
	return &clients.Pipe{In: os.Stdin, Out: os.Stdout, GiveUp: func() {
		slog.Error("exiting, because the client has stopped reading standard output")
		time.Sleep(2 * time.Second) // for the audit records of the canceled calls
		os.Exit(1)
	}}
}
