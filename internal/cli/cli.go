// Package cli is what the programs gateway and dbserver share. Each has its
// commands in a folder here, and its main under examples.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	_ "time/tzdata" // for a policy's time zones, in an image without a zone database

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// defaultCommand runs when the command line names none.
const defaultCommand = "serve"

// NewProgram returns a program's root command, with what both programs have.
// Among the commands that are added to it must be serve.
func NewProgram(name, description string) *cobra.Command {
	cobra.EnableCommandSorting = false
	cobra.MousetrapHelpText = "" // whoever starts it on Windows, it runs
	root := &cobra.Command{
		Use:  name + " [COMMAND]",
		Long: description + "\n\nWith no command it serves. Flags may stand before or after the command.",

		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.SetOut(os.Stderr) // a client takes standard output for the protocol
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return flagError{usageError(cmd, err)} })
	root.PersistentFlags().BoolP("help", "h", false, "show this help")
	addLogFlags(root.PersistentFlags())
	return root
}

// Execute carries out the command in args.
func Execute(ctx context.Context, root *cobra.Command, args []string) error {
	root.AddCommand(versionCommand())
	root.InitDefaultHelpCmd()
	line := readCommandLine(root, args)
	// Before all else, so that a fault in the line is logged in the format that it asks for.
	if err := startLog(line.value(logFormatFlag), line.value(logLevelFlag)); err != nil {
		return flagError{err}
	}
	cmd, err := line.command(root)
	if err != nil {
		return err
	}
	if check := cmd.Args; check != nil {
		cmd.Args = func(cmd *cobra.Command, args []string) error { return usageError(cmd, check(cmd, args)) }
	}
	root.SetArgs(line.args())
	return root.ExecuteContext(ctx)
}

// usageError adds to an error how the command is used. It returns nil for nil.
func usageError(cmd *cobra.Command, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w. Usage: %s. For more, run %s --help", err, cmd.UseLine(), cmd.CommandPath())
}

// A flagError ends the program with the status 2, as package flag does.
type flagError struct{ error }

func (flagError) ExitStatus() int { return 2 }

// NotEmpty returns a flag's value that refuses "", so that an unset shell variable
// does not turn the flag off.
func NotEmpty(target *string) pflag.Value { return (*notEmpty)(target) }

type notEmpty string

func (v *notEmpty) String() string { return string(*v) }

func (v *notEmpty) Type() string { return "string" }

func (v *notEmpty) Set(value string) error {
	if value == "" {
		return errors.New("it is empty")
	}
	*v = notEmpty(value)
	return nil
}
