package cli

// Cobra wants a command's flags after it, two dashes before a long name, and a
// command. The programs ask for none of that, so this file puts a line in that form.

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

type commandLine struct {
	words []string
	flags []givenFlag
	rest  []string // from -- on
}

type givenFlag struct {
	name     string // the long one, if any command has the flag
	value    string
	hasValue bool
}

// readCommandLine parts the words from the flags. It takes a flag's name to mean the
// same in all commands that have it: a switch, or one with a value.
func readCommandLine(root *cobra.Command, args []string) commandLine {
	var line commandLine
	for i := 0; i < len(args); i++ {
		arg := args[i]
		if arg == "--" {
			line.rest = args[i:]
			break
		}
		if arg == "-" || !strings.HasPrefix(arg, "-") {
			line.words = append(line.words, arg)
			continue
		}
		var given givenFlag
		given.name, given.value, given.hasValue = strings.Cut(strings.TrimPrefix(arg[1:], "-"), "=")
		if owners := commandsWith(root, given.name); len(owners) > 0 {
			flag := lookup(owners[0], given.name)
			given.name = flag.Name
			valueFollows := !given.hasValue && flag.NoOptDefVal == "" && i+1 < len(args)
			if valueFollows {
				i++
				given.value, given.hasValue = args[i], true
			}
		}
		line.flags = append(line.flags, given)
	}
	if len(line.words) == 0 && !line.has("help") {
		line.words = []string{defaultCommand}
	}
	return line
}

func (l commandLine) has(name string) bool {
	return slices.ContainsFunc(l.flags, func(given givenFlag) bool { return given.name == name })
}

// value returns what a flag was last given, or "".
func (l commandLine) value(name string) string {
	for _, given := range slices.Backward(l.flags) {
		if given.name == name {
			return given.value
		}
	}
	return ""
}

// command finds the line's command, and checks that the flags are its own.
func (l commandLine) command(root *cobra.Command) (*cobra.Command, error) {
	cmd, _, unknownCommand := root.Find(l.words)
	// An unknown flag comes first, since its value passes for a word.
	for _, given := range l.flags {
		if len(commandsWith(root, given.name)) == 0 {
			return nil, flagError{usageError(cmd, fmt.Errorf("unknown flag %q", "--"+given.name))}
		}
	}
	if unknownCommand != nil || cmd == root && len(l.words) > 0 {
		return nil, usageError(root, fmt.Errorf("unknown command %q", l.words[0]))
	}
	for _, given := range l.flags {
		if lookup(cmd, given.name) != nil {
			continue
		}
		var names []string
		for _, owner := range commandsWith(root, given.name) {
			names = append(names, owner.Name())
		}
		return nil, fmt.Errorf("--%s goes with %s, and not with %s", given.name, strings.Join(names, " or "), cmd.Name())
	}
	return cmd, nil
}

// args returns the line as Cobra reads it.
func (l commandLine) args() []string {
	args := slices.Clone(l.words)
	for _, given := range l.flags {
		if given.hasValue {
			args = append(args, "--"+given.name+"="+given.value)
		} else {
			args = append(args, "--"+given.name)
		}
	}
	return append(args, l.rest...)
}

// commandsWith returns those of cmd and the commands beneath it that take a flag.
func commandsWith(cmd *cobra.Command, name string) (owners []*cobra.Command) {
	if lookup(cmd, name) != nil {
		owners = append(owners, cmd)
	}
	for _, sub := range cmd.Commands() {
		owners = append(owners, commandsWith(sub, name)...)
	}
	return owners
}

// lookup finds a command's flag, or one that it inherits, by either of its names.
func lookup(cmd *cobra.Command, name string) *pflag.Flag {
	for _, flags := range []*pflag.FlagSet{cmd.LocalFlags(), cmd.InheritedFlags()} {
		flag := flags.Lookup(name)
		if len(name) == 1 {
			flag = flags.ShorthandLookup(name)
		}
		if flag != nil {
			return flag
		}
	}
	return nil
}
