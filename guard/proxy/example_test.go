package proxy_test

import (
	"context"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/allowlist"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/proxy"
)

func ExampleNew() {
	files := proxy.Upstream{Name: "files", Command: []string{"mcp-server-filesystem", "/data"}}
	p, err := proxy.New([]proxy.Upstream{files}, &proxy.Options{OneClient: true},
		guard.Allowlist(allowlist.Of("read_text_file")), guard.ValidateInput(nil))
	if err != nil {
		log.Panic(err)
	}
	defer p.Close()
	log.Print(p.Server().Run(context.Background(), &mcp.StdioTransport{}))
}
