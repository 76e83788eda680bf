package auditcmd

import (
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

func verifyAudit(arguments string) string {
	var v verifier
	var out strings.Builder
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	v.addFlags(flags)
	err := flags.Parse(strings.Fields(arguments))
	if err == nil {
		err = v.run(&out, flags.Args())
	}
	if err != nil {
		return "error: " + err.Error()
	}
	return "ok: " + out.String()
}

func TestVerifyAudit(t *testing.T) {
	sample := func(name string) string {
		data, err := os.ReadFile("../../../guard/audit/testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	log, dir := sample("v1-signed.jsonl"), t.TempDir()
	testenv.Files(t, dir, map[string]string{
		"key": sample("v1-signed.pub"), "log": log,
		"edited": strings.Replace(log, `"rejected":true`, `"rejected":false`, 1),
		"open":   strings.Join(slices.Collect(strings.Lines(log))[:4], ""),
	})
	t.Chdir(dir)
	t.Setenv("MCP_AUDIT_KEY", "")
	for _, test := range [][3]string{
		{"--public-key key --all-signed log", "ok: 5 records", "valid checkpoints: 2"},
		{"--public-key key edited", "error: edited: line 5", "records 3 to 4"},
		{"--public-key key open", "ok: ", "NOT SIGNED: 1"},
		{"--public-key key --all-signed open", "error: ", "NOT SIGNED: 1"},
		{"--all-signed log", "error: ", "needs --public-key"},
		{"--public-key= log", "error: ", "empty"},
		{"log", "error: log: line 1", "no key was given"},
	} {
		if got := verifyAudit(test[0]); !strings.HasPrefix(got, test[1]) || !strings.Contains(got, test[2]) {
			t.Errorf("%s: got %q", test[0], got)
		}
	}
}
