package cli_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mcpguard/mcpguard/internal/cli"
	"github.com/mcpguard/mcpguard/internal/cli/dbserver"
	"github.com/mcpguard/mcpguard/internal/cli/gateway"
)

var programs = map[string]func() *cobra.Command{"gateway": gateway.Program, "dbserver": dbserver.Program}

func eachCommand(cmd *cobra.Command, do func(*cobra.Command)) {
	for _, sub := range cmd.Commands() {
		do(sub)
		eachCommand(sub, do)
	}
}

// parse returns the command that a line would run, with its flags and arguments, or
// else its help or its error. In the line, _ stands for a space inside a word.
func parse(t *testing.T, line string) string {
	words := strings.Fields(line)
	for i := range words {
		words[i] = strings.ReplaceAll(words[i], "_", " ")
	}
	var got strings.Builder
	root := programs[words[0]]()
	root.SetOut(&got)
	eachCommand(root, func(cmd *cobra.Command) {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			got.WriteString(cmd.Name())
			cmd.Flags().Visit(func(flag *pflag.Flag) { fmt.Fprintf(&got, " %s=%s", flag.Name, flag.Value) })
			if len(args) > 0 {
				fmt.Fprintf(&got, " %q", args)
			}
			return nil
		}
	})
	if err := cli.Execute(t.Context(), root, words[1:]); err != nil {
		return "error: " + err.Error()
	}
	return got.String()
}

func TestDocumentedLines(t *testing.T) {
	for line, want := range map[string]string{
		"gateway":                           "serve",
		"gateway -c /etc/mcpguard.yaml":     "serve config=/etc/mcpguard.yaml",
		"gateway -c check":                  "serve config=check",
		"gateway serve --http :8080":        "serve http=:8080",
		"gateway --http :8080":              "serve http=:8080",
		"gateway -http=:0 -config p serve":  "serve config=p http=:0",
		"gateway --c p check":               "check config=p",
		"gateway pin --config=p":            "pin config=p",
		"gateway init -- npx -y pkg /data":  `init ["npx" "-y" "pkg" "/data"]`,
		"gateway init -- s -c x --help --":  `init ["s" "-c" "x" "--help" "--"]`,
		"gateway --force --env A init -- s": `init env=[A] force=true ["s"]`,
		"gateway init https://x.test --header A:_b,_c --header D:_${E}": `init header=["A: b, c",D: ${E}] ["https://x.test"]`,
		"gateway explain read": `explain ["read"]`,
		"gateway explain read {} --caller ann --scope a -scope b": `explain caller=ann scope=[a,b] ["read" "{}"]`,
		"gateway pending":                                    "pending",
		"gateway approve 7":                                  `approve ["7"]`,
		"gateway deny 7 -c p":                                `deny config=p ["7"]`,
		"gateway marks":                                      "marks",
		"gateway marks -c p clear (anonymous)":               `clear config=p ["(anonymous)"]`,
		"gateway marks clear -- -ann":                        `clear ["-ann"]`,
		"gateway verify-audit a --head 1:ff b":               `verify-audit head=1:ff ["a" "b"]`,
		"gateway verify-audit --public-key k --all-signed a": `verify-audit all-signed=true public-key=k ["a"]`,

		"dbserver":                                  "serve",
		"dbserver -c /home/me/safedb.yaml":          "serve config=/home/me/safedb.yaml",
		"dbserver --rate 60":                        "serve rate=60",
		"dbserver --policy p --http 127.0.0.1:8080": "serve http=127.0.0.1:8080 policy=p",
		"dbserver --config c test-connection":       "test-connection config=c",
		"dbserver init -o f --force":                "init force=true output=f",
		"dbserver init --from-database pg://h/d?a=": "init from-database=pg://h/d?a=",
		"dbserver validate-config --policy p":       "validate-config policy=p",
		"dbserver --dry-run pin":                    "pin dry-run=true",
		"dbserver init-writes --print":              "init-writes print=true",
		"dbserver undo 7 --skip-conflicts":          `undo skip-conflicts=true ["7"]`,
		"dbserver undo 7 --print --policy p":        `undo policy=p print=true ["7"]`,
		"dbserver verify-audit --public-key k a":    `verify-audit public-key=k ["a"]`,
	} {
		if got := parse(t, line); got != want {
			t.Errorf("%s\n got %s\nwant %s", line, got, want)
		}
	}
}

func TestMistakenLines(t *testing.T) {
	for line, want := range map[string]string{
		"gateway chekc":                 `unknown command "chekc"`,
		"gateway -":                     `unknown command "-"`,
		"gateway policy.yaml --http :0": `unknown command "policy.yaml"`,
		"gateway --htpp :0":             `unknown flag "--htpp"`,
		"gateway --http":                "needs an argument",
		"gateway --http=":               "it is empty",
		"gateway check --http :0":       "--http goes with serve, and not with check",
		"gateway --force":               "--force goes with init, and not with serve",
		"gateway init npx -y pkg":       "Usage: gateway init [flags] {URL | -- COMMAND...}",
		"gateway init https://x -- s":   "give one URL",
		"gateway init --":               "give one URL",
		"gateway approve":               "Usage: gateway approve ID",
		"gateway marks ann":             "Usage: gateway marks",
		"gateway --log-format xml":      "text or json",
		"gateway --log-level loud":      "debug, info, warn or error",
		"dbserver init -outfile=f":      `unknown flag "--outfile"`,
		"dbserver --rate many":          "--rate",
	} {
		if got := parse(t, line); !strings.HasPrefix(got, "error: ") || !strings.Contains(got, want) {
			t.Errorf("%s\n got %s\nwant an error with %s", line, got, want)
		}
	}
}

func TestEachCommandHasItsOwnHelp(t *testing.T) {
	for line, want := range map[string][2]string{
		"gateway --help":       {"verify-audit", "--http"},
		"gateway help":         {"version", "--force"},
		"gateway serve -h":     {"--http ADDR", "--force"},
		"gateway help init":    {"--env NAME", "--http"},
		"dbserver undo -help":  {"--skip-conflicts", "--dry-run"},
		"dbserver -h pin -c f": {"--dry-run", "--print"},
	} {
		if got := parse(t, line); !strings.Contains(got, want[0]) || strings.Contains(got, want[1]) {
			t.Errorf("%s: want %s and no %s in:\n%s", line, want[0], want[1], got)
		}
	}
}

// Otherwise it would depend on the command whether the next word is the command.
func TestNoFlagIsBothASwitchAndOneWithAValue(t *testing.T) {
	for name, program := range programs {
		isSwitch := map[string]bool{}
		eachCommand(program(), func(cmd *cobra.Command) {
			cmd.Flags().VisitAll(func(flag *pflag.Flag) {
				if was, seen := isSwitch[flag.Name]; seen && was != (flag.NoOptDefVal != "") {
					t.Errorf("%s --%s", name, flag.Name)
				}
				isSwitch[flag.Name] = flag.NoOptDefVal != ""
			})
		})
	}
}
