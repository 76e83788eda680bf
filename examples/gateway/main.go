// Gateway guards any MCP servers, in any language, from one policy file.
// docs/gateway.md describes the commands.
package main

import (
	"context"

	"github.com/mcpguard/mcpguard/examples/internal/policyserve"
	"github.com/mcpguard/mcpguard/examples/internal/serve"
	gatewaycli "github.com/mcpguard/mcpguard/internal/cli/gateway"
)

func main() {
	serve.Main(func(ctx context.Context) error { return gatewaycli.Run(ctx, policyserve.Run) })
}
