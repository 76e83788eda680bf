// This file is compiled with the go-sdk's conformance server by .ci/conformance,
// which adds the call of protect to it.
package main

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/audit"
)

// protect installs guards that permit all that the suite does, if AUDIT_LOG names their log.
func protect(server *mcp.Server) {
	path := os.Getenv("AUDIT_LOG")
	if path == "" {
		return
	}
	file, err := audit.Open(path, nil)
	if err != nil {
		log.Fatal(err)
	}
	_, err = guard.Protect(context.Background(), server,
		guard.Audit(file, nil),
		guard.View("ShowAll", func(_ context.Context, _ string, tool *mcp.Tool) (*mcp.Tool, error) { return tool, nil }),
		guard.RateLimit(guard.PerMinute(10_000), nil),
		guard.ValidateInput(nil),
		guard.MaxConcurrent(100, nil),
		guard.Timeout(time.Minute),
		guard.MaxOutput(1<<20),
		guard.Resources(),
		guard.Prompts(),
	)
	if err != nil {
		log.Fatal(err)
	}
}
