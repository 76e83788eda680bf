package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/examples/internal/exampletest"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

func TestProbesAndMetrics(t *testing.T) {
	t.Parallel()
	dir, db := shopDir(t)
	log := exampletest.NewLog(t)
	c := exampletest.Connect(t, mcptest.New, log.Capture(dbserver(t, dir, "--admin", ":0")), nil)
	useShop(t, c, db)
	wantIn(t, exampletest.Get(log.AdminURL()+"/metrics"), `mcpguard_refusals_total{gen_ai_tool_name="run_readonly_query",mcpguard_code="sql_policy"`)
	wantExit(t, dbserver(t, dir, "version"), 0, "dbserver "+c.InitializeResult().ServerInfo.Version+" go")

	ready, sound := log.AdminURL()+"/readyz", readFile(t, dir, "safedb.yaml")
	for _, broken := range []string{"{half", strings.Replace(sound, "users.email", "users.emial", 1)} {
		exampletest.AwaitPage(t, ready, "200 ok")
		testenv.Files(t, dir, map[string]string{"safedb.yaml": broken})
		exampletest.AwaitPage(t, ready, "503 not ready: the configuration is broken")
		testenv.Files(t, dir, map[string]string{"safedb.yaml": sound})
	}
	exampletest.AwaitPage(t, ready, "200 ok")
	c.OK("list_tables", `{}`)
}

func TestAuditOnStandardError(t *testing.T) {
	t.Parallel()
	dir, _ := shopDir(t)
	testenv.Files(t, dir, map[string]string{"policy.yaml": "version: 1\naudit: {path: stderr, key: " + testKey + "}\ntools: {list_tables: {}}"})
	for _, words := range [][]string{{"AUDIT=stderr", "--log-level", "error"}, {"AUDIT=/dev/stderr", "--policy", "policy.yaml"}} {
		log := exampletest.NewLog(t)
		c := exampletest.Connect(t, mcptest.New, log.Capture(dbserver(t, dir, words...)), nil)
		c.OK("list_tables", `{}`)
		check(t, c.Close())
		testenv.Files(t, dir, map[string]string{"kept": log.AuditRecords()})
		wantExit(t, dbserver(t, dir, "verify-audit", "kept"), 0, "2 records")
	}
	if _, err := os.Stat(filepath.Join(dir, "stderr")); err == nil {
		t.Error("a file named stderr was made")
	}
	wantExit(t, dbserver(t, dir, "AUDIT=stdout", "validate-config"), 1, "line 7: audit.path means standard output")
}
