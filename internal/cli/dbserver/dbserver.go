// Package dbserver holds the commands of the program examples/dbserver.
package dbserver

import (
	"cmp"

	"github.com/go-sql-driver/mysql"
	"github.com/spf13/cobra"

	"github.com/mcpguard/mcpguard/internal/cli"
	"github.com/mcpguard/mcpguard/internal/cli/auditcmd"
	"github.com/mcpguard/mcpguard/internal/cli/policyserve"
)

const description = `Dbserver lets a model query one database, under the rules of a configuration file.
MCP_AUDIT_KEY holds the key of the audit log, and MCP_AUDIT_SIGNING_KEY_FILE
names the key that signs its checkpoints.`

// flags hold the values of the commands' flags.
type flags struct {
	config, policy, output, database    string
	rate                                int
	force, print, dryRun, skipConflicts bool
	serving                             policyserve.Flags
}

// Program returns the root command, for [cli.Execute].
func Program() *cobra.Command {
	f := &flags{}
	root := cli.NewProgram("dbserver", description)
	root.PersistentPreRunE = func(*cobra.Command, []string) error { return mysql.SetLogger(cli.Warnings()) }
	root.PersistentFlags().StringVarP(&f.config, "config", "c", "safedb.yaml", "the configuration's `FILE`, YAML or JSON")
	root.AddCommand(
		f.serveCommand(), f.initCommand(), f.validateCommand(), f.testConnectionCommand(),
		f.pinCommand(), f.initWritesCommand(), f.undoCommand(), auditcmd.Command(nil),
	)
	return root
}

func (f *flags) serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "serve", Short: "Serve on stdio or HTTP, following edits (the default command)", Args: cobra.ExactArgs(0),
		RunE: func(cmd *cobra.Command, _ []string) error { return serveDatabase(cmd.Context(), f) },
	}
	cmd.Flags().IntVar(&f.rate, "rate", 0, "admit at most `N` calls a minute")
	cmd.Flags().Var(cli.NotEmpty(&f.policy), "policy", "add the guards and the callers of a policy `FILE`")
	f.serving.Add(cmd.Flags())
	return cmd
}

func (f *flags) initCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "init", Short: "Write a configuration to start from", Args: cobra.ExactArgs(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			path := cmp.Or(f.output, f.config)
			if f.database != "" {
				return writeDraft(cmd.Context(), f.database, path, f.force)
			}
			return writeStarter(path, f.force)
		},
	}
	cmd.Flags().StringVarP(&f.output, "output", "o", "", "write `FILE`, not the one that --config names")
	cmd.Flags().BoolVar(&f.force, "force", false, "overwrite the file")
	cmd.Flags().Var(cli.NotEmpty(&f.database), "from-database", "draft it from the database at `URL`, with masks to review, and write its lock")
	return cmd
}

func (f *flags) validateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "validate-config", Short: "Check the configuration", Args: cobra.ExactArgs(0),
		RunE: func(*cobra.Command, []string) error { return validateConfig(f) },
	}
	cmd.Flags().Var(cli.NotEmpty(&f.policy), "policy", "check a policy `FILE` too")
	return cmd
}

func (f *flags) testConnectionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "test-connection", Short: "Also connect, check it against the database, and look for missing masks", Args: cobra.ExactArgs(0),
		RunE: func(cmd *cobra.Command, _ []string) error { return testConnection(cmd.Context(), f.config) },
	}
	// The line that serves, such as an image's entry point, can be tried by adding this command.
	cmd.Flags().Int("rate", 0, "has no effect here")
	cmd.Flag("rate").Hidden = true
	return cmd
}

func (f *flags) pinCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "pin", Short: "Show how the schema differs from its lock, and write that again", Args: cobra.ExactArgs(0),
		RunE: func(cmd *cobra.Command, _ []string) error { return pin(cmd.Context(), f.config, f.dryRun) },
	}
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "write nothing")
	return cmd
}

func (f *flags) initWritesCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "init-writes", Short: "Create the journal that lets writes be undone", Args: cobra.ExactArgs(0),
		RunE: func(cmd *cobra.Command, _ []string) error { return initWrites(cmd.Context(), f.config, f.print) },
	}
	cmd.Flags().BoolVar(&f.print, "print", false, "only print the SQL that would")
	return cmd
}

func (f *flags) undoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "undo ID", Short: "Take back any caller's write, and record that in the audit log", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return undoWrite(cmd.Context(), f, args[0]) },
	}
	cmd.Flags().BoolVar(&f.skipConflicts, "skip-conflicts", false, "leave the rows that cannot be restored, and list them")
	cmd.Flags().BoolVar(&f.print, "print", false, "only print the SQL that would, with unmasked values")
	cmd.Flags().Var(cli.NotEmpty(&f.policy), "policy", "the policy `FILE` that serve is given, for its audit log")
	return cmd
}
