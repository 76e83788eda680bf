// Package dbserver holds the commands of the program examples/dbserver.
package dbserver

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/cli"
	"github.com/mcpguard/mcpguard/internal/cli/auditcmd"
)

const usage = `Usage: dbserver [-c FILE] [COMMAND]

Commands:
  serve                     serve on stdio, following edits (the default command)
    [--rate N]              at most N calls a minute
    [--policy FILE]         under a policy file's guards too
    [--http ADDR]           on HTTP, to that file's callers
  init [-o FILE] [--force]  write a configuration to start from
    [--from-database URL]   drafted from this database, with masks to review, and its lock
  validate-config           check the configuration
    [--policy FILE]         and a policy file
  test-connection           also connect, check it against the database, and look for missing masks
  pin [--dry-run]           show how the schema differs from its lock, and write that again
  init-writes [--print]     create the journal that lets writes be undone, or print its SQL
  undo ID                   take back any caller's write, and record that in the audit log
    [--skip-conflicts]      but for the rows that cannot be restored, which it lists
    [--print]               or only print the SQL that would, with unmasked values
    [--policy FILE]         the policy file that serve is given, for its audit log
` + auditcmd.Usage + `
  -c, --config FILE         the configuration, YAML or JSON (default safedb.yaml)

MCP_AUDIT_KEY holds the key of the audit log, and MCP_AUDIT_SIGNING_KEY_FILE
names the key that signs its checkpoints.
`

// flags are those of all commands.
type flags struct {
	config, policy, http, output, database string
	rate                                   int
	force, print, dryRun, skipConflicts    bool
	verifier                               auditcmd.Verifier
}

// parse returns the words between the flags, which may stand anywhere.
func (f *flags) parse() (words []string) {
	flag.StringVar(&f.config, "config", "safedb.yaml", "")
	flag.StringVar(&f.config, "c", "safedb.yaml", "")
	flag.StringVar(&f.output, "output", "", "")
	flag.StringVar(&f.output, "o", "", "")
	flag.BoolVar(&f.force, "force", false, "")
	flag.BoolVar(&f.print, "print", false, "")
	flag.BoolVar(&f.dryRun, "dry-run", false, "")
	flag.BoolVar(&f.skipConflicts, "skip-conflicts", false, "")
	flag.IntVar(&f.rate, "rate", 0, "")
	flag.Func("policy", "", notEmpty(&f.policy))
	flag.Func("http", "", notEmpty(&f.http))
	flag.Func("from-database", "", notEmpty(&f.database))
	f.verifier.AddFlags(flag.CommandLine)
	flag.Usage = func() { fmt.Fprint(os.Stderr, usage) }
	return cli.ParseFlags(os.Args[1:])
}

// notEmpty keeps an unset shell variable from turning a flag off.
func notEmpty(target *string) func(string) error {
	return func(value string) error {
		if value == "" {
			return errors.New("it is empty")
		}
		*target = value
		return nil
	}
}

// commandsOf names the commands that use a flag. Any other would ignore it, and
// seem to have checked a file or a signature. The flags of the first release are
// not here, since they have always been accepted anywhere.
var commandsOf = map[string][]string{
	"policy":         {"serve", "validate-config", "undo"},
	"http":           {"serve"},
	"from-database":  {"init"},
	"print":          {"init-writes", "undo"},
	"skip-conflicts": {"undo"},
	"dry-run":        {"pin"},
	"public-key":     {"verify-audit"},
	"all-signed":     {"verify-audit"},
}

func checkFlags(command string) (err error) {
	flag.Visit(func(f *flag.Flag) {
		if commands := commandsOf[f.Name]; commands != nil && !slices.Contains(commands, command) {
			err = fmt.Errorf("--%s goes with %s, and not with %s", f.Name, strings.Join(commands, " or "), command)
		}
	})
	return err
}

// Run carries out the command in the program's arguments.
func Run(ctx context.Context, serve cli.ServeFunc) error {
	var f flags
	words := f.parse()
	if len(words) == 0 {
		words = []string{"serve"}
	}
	if err := checkFlags(words[0]); err != nil {
		return err
	}
	switch command, files := words[0], words[1:]; {
	case command == "verify-audit" && len(files) > 0:
		return f.verifier.Run(os.Stdout, files)
	case command == "undo" && len(files) == 1:
		return undoWrite(ctx, &f, files[0])
	case len(files) > 0:
	case command == "serve":
		return serveDatabase(ctx, &f, serve)
	case command == "init" && f.database != "":
		return writeDraft(ctx, f.database, cmp.Or(f.output, f.config), f.force)
	case command == "init":
		return writeStarter(cmp.Or(f.output, f.config), f.force)
	case command == "pin":
		return pin(ctx, f.config, f.dryRun)
	case command == "init-writes":
		return initWrites(ctx, f.config, f.print)
	case command == "validate-config":
		return validateConfig(&f)
	case command == "test-connection":
		return testConnection(ctx, f.config)
	}
	flag.Usage()
	return errors.New("unknown command, or the wrong arguments for it")
}
