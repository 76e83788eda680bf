package guard_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/audit"
)

func ExampleAudit() {
	ctx := context.Background()
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	dir, err := os.MkdirTemp("", "audit")
	check(err)
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "audit.jsonl")
	server := mcp.NewServer(&mcp.Implementation{Name: "files"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "read_file"}, func(context.Context, *mcp.CallToolRequest, map[string]string) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "the text"}}}, nil, nil
	})

	log, err := audit.Open(path, &audit.FileOptions{Key: []byte(os.Getenv("MCP_AUDIT_KEY"))})
	check(err)
	defer log.Close()
	_, err = guard.Protect(ctx, server,
		guard.Audit(log, &guard.AuditOptions{LogValues: map[string][]string{"read_file": {"path"}}}),
		guard.RateLimit(guard.PerMinute(1), nil),
	)
	check(err)

	serverEnd, clientEnd := mcp.NewInMemoryTransports()
	_, err = server.Connect(ctx, serverEnd, nil)
	check(err)
	session, err := mcp.NewClient(&mcp.Implementation{Name: "agent"}, nil).Connect(ctx, clientEnd, nil)
	check(err)
	defer session.Close()
	for range 2 {
		_, err = session.CallTool(ctx, &mcp.CallToolParams{Name: "read_file", Arguments: map[string]string{"path": "a.txt", "password": "swordfish"}})
		check(err)
	}
	text, err := os.ReadFile(path)
	check(err)
	for line := range strings.Lines(string(text)) {
		var r audit.Record
		check(json.Unmarshal([]byte(line), &r))
		fmt.Printf("%s %s %q\n", r.Phase, r.Params, r.Code)
	}
	// Output:
	// start map[password:"[redacted]" path:"a.txt"] ""
	// end map[password:"[redacted]" path:"a.txt"] ""
	// end map[password:"[redacted]" path:"a.txt"] "rate_limited"
}
