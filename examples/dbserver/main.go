// Dbserver lets a model query one database over stdio, under the policy of a
// configuration file, and records every call in an audit log. docs/dbserver.md
// describes the commands.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"

	"github.com/mcpguard/mcpguard/examples/internal/serve"
	"github.com/mcpguard/mcpguard/guard/audit"
)

const usage = `Usage: dbserver [-c FILE] [COMMAND]

Commands:
  serve [--rate N]          serve on stdio, at most N calls a minute (the default command)
  init [-o FILE] [--force]  write a configuration to start from
  validate-config           check the configuration
  test-connection           also connect, and check the policy against the database
  verify-audit FILE...      check an audit log, or its rotated files, oldest first
    [--head SEQ:HASH]       and that it still holds this earlier head

  -c, --config FILE         the configuration, YAML or JSON (default safedb.yaml)

MCP_AUDIT_KEY holds the key of the audit log.
`

func main() { serve.Main(run) }

func run(ctx context.Context) error {
	var configFile, output string
	flag.StringVar(&configFile, "config", "safedb.yaml", "")
	flag.StringVar(&configFile, "c", "safedb.yaml", "")
	flag.StringVar(&output, "output", "", "")
	flag.StringVar(&output, "o", "", "")
	force := flag.Bool("force", false, "")
	rate := flag.Int("rate", 0, "")
	var head audit.Head
	flag.TextVar(&head, "head", head, "")
	flag.Usage = func() { fmt.Fprint(os.Stderr, usage) }

	// Flags may stand anywhere, and package flag stops at each word.
	var words []string
	for flag.Parse(); flag.NArg() > 0; _ = flag.CommandLine.Parse(flag.Args()[1:]) {
		words = append(words, flag.Arg(0))
	}
	if len(words) == 0 {
		words = []string{"serve"}
	}
	switch command, files := words[0], words[1:]; {
	case command == "verify-audit" && len(files) > 0:
		return verifyAudit(files, head)
	case len(files) > 0:
	case command == "serve":
		return serveStdio(ctx, configFile, *rate)
	case command == "init":
		return writeStarter(cmp.Or(output, configFile), *force)
	case command == "validate-config":
		return validateConfig(configFile)
	case command == "test-connection":
		return testConnection(ctx, configFile)
	}
	flag.Usage()
	return errors.New("unknown command, or the wrong arguments for it")
}
