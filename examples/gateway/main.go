// Gateway guards any MCP servers, in any language, from one policy file.
// docs/gateway.md describes the commands.
package main

import (
	"context"
	"os"

	"github.com/mcpguard/mcpguard/internal/cli"
	gatewaycli "github.com/mcpguard/mcpguard/internal/cli/gateway"
	"github.com/mcpguard/mcpguard/internal/cli/serve"
)

func main() {
	serve.Main(func(ctx context.Context) error { return cli.Execute(ctx, gatewaycli.Program(), os.Args[1:]) })
}
