// Package gateway holds the commands of the program examples/gateway.
package gateway

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"

	"github.com/mcpguard/mcpguard/guard/policyfile"
	"github.com/mcpguard/mcpguard/internal/cli"
	"github.com/mcpguard/mcpguard/internal/cli/auditcmd"
	"github.com/mcpguard/mcpguard/internal/file/policyops"
)

const usage = `Usage: gateway [-c FILE] [COMMAND]

Commands:
  serve [--http ADDR]       serve on stdio, or on HTTP (the default command)
  init -- COMMAND...        draft the file from a live server, and pin its tools
    [--env NAME]            and pass it this variable
  init URL                  the same for a server on HTTP
    [--header 'NAME: TEXT'] and send it this header; write a secret as ${VAR}
    [--force]               and replace the file and the pins
  check                     compare the file and the pins with the servers
  pin                       show what changed in the definitions, and write the pins
  explain TOOL [JSON]       say what would happen to that call, without making it
    [--caller NAME]         for this caller
    [--scope SCOPE]         with this scope
  pending                   list the calls in the inbox
  approve ID, deny ID       decide one of them
  marks [clear CALLER]      list or clear the marks of private reads
` + auditcmd.Usage + `
  -c, --config FILE         the policy, YAML or JSON (default mcpguard.yaml)
`

type flags struct {
	config, http, caller string
	env, headers, scopes []string
	force                bool
	verifier             auditcmd.Verifier
}

// commandOf names the one command that takes each flag.
var commandOf = map[string]string{
	"http": "serve", "env": "init", "header": "init", "force": "init", "caller": "explain", "scope": "explain",
	"head": "verify-audit", "public-key": "verify-audit", "all-signed": "verify-audit",
}

// parse returns the words of the command line. Those after -- are the program that init starts.
func (f *flags) parse(args []string) (words, program []string, err error) {
	repeated := func(name string, values *[]string) {
		flag.Func(name, "", func(value string) error { *values = append(*values, value); return nil })
	}
	flag.StringVar(&f.config, "config", "mcpguard.yaml", "")
	flag.StringVar(&f.config, "c", "mcpguard.yaml", "")
	flag.StringVar(&f.http, "http", "", "")
	flag.StringVar(&f.caller, "caller", "", "")
	flag.BoolVar(&f.force, "force", false, "")
	repeated("env", &f.env)
	repeated("header", &f.headers)
	repeated("scope", &f.scopes)
	f.verifier.AddFlags(flag.CommandLine)
	flag.Usage = func() { fmt.Fprint(os.Stderr, usage) }

	if i := slices.Index(args, "--"); i >= 0 {
		args, program = args[:i], args[i+1:]
	}
	words = cli.ParseFlags(args)
	if len(words) == 0 {
		words = []string{"serve"}
	}
	if words[0] != "init" {
		words, program = append(words, program...), nil
	}
	flag.Visit(func(given *flag.Flag) {
		if command := commandOf[given.Name]; command != "" && command != words[0] {
			err = fmt.Errorf("--%s goes with %s, not with %s", given.Name, command, words[0])
		}
	})
	return words, program, err
}

// Run carries out the command in the program's arguments.
func Run(ctx context.Context, serve cli.ServeFunc) error {
	var f flags
	words, program, err := f.parse(os.Args[1:])
	if err != nil {
		return err
	}
	command, args := words[0], words[1:]
	var do func(*policyfile.File) error
	switch n := len(args); {
	case command == "init" && n == 0 && len(program) > 0:
		return draft(ctx, &f, policyops.Server{Command: program})
	case command == "init" && n == 1 && len(program) == 0:
		return draft(ctx, &f, policyops.Server{URL: args[0]})
	case command == "verify-audit" && n > 0:
		return verifyAudit(&f, args)
	case command == "serve" && n == 0:
		do = func(file *policyfile.File) error { return serveGuarded(ctx, file, f.http, serve) }
	case command == "check" && n == 0:
		do = func(file *policyfile.File) error { return check(ctx, file) }
	case command == "pin" && n == 0:
		do = func(file *policyfile.File) error { return writePins(ctx, file) }
	case command == "explain" && (n == 1 || n == 2):
		do = func(file *policyfile.File) error { return explain(ctx, file, &f, args[0], append(args, "{}")[1]) }
	case command == "pending" && n == 0:
		do = func(file *policyfile.File) error { return listPending(ctx, file) }
	case (command == "approve" || command == "deny") && n == 1:
		do = func(file *policyfile.File) error { return decide(ctx, file, args[0], command == "approve") }
	case command == "marks" && n == 0:
		do = func(file *policyfile.File) error { return listMarks(ctx, file) }
	case command == "marks" && n == 2 && args[0] == "clear":
		do = func(file *policyfile.File) error { return clearMarks(ctx, file, args[1]) }
	default:
		flag.Usage()
		return errors.New("unknown command, or the wrong arguments for it")
	}
	file, err := policyfile.Load(f.config, &policyfile.Options{NoAudit: command != "serve"})
	if err != nil {
		return err
	}
	defer file.Close()
	return do(file)
}
