// Dbserver lets a model query one database, under the rules of a configuration
// file, and records every call in an audit log. docs/dbserver.md describes the
// commands.
package main

import (
	"context"
	"os"

	"github.com/mcpguard/mcpguard/internal/cli"
	dbservercli "github.com/mcpguard/mcpguard/internal/cli/dbserver"
	"github.com/mcpguard/mcpguard/internal/cli/serve"
)

func main() {
	serve.Main(func(ctx context.Context) error { return cli.Execute(ctx, dbservercli.Program(), os.Args[1:]) })
}
