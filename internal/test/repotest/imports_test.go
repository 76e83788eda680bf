package repotest

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/mcpguard/mcpguard"

func run(t *testing.T, dir string, env []string, command ...string) string {
	t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", command, err, output)
	}
	return string(output)
}

func TestGuardLinksNothingHeavy(t *testing.T) {
	linked := run(t, "", nil, "go", "list", "-deps", module+"/guard")
	if !strings.Contains(linked, "go-sdk/mcp\n") {
		t.Fatalf("not a list of packages:\n%s", linked)
	}
	for _, heavy := range []string{"modernc.org/", "jackc/", "go-sql-driver/", "sqlc-dev/", "redis/", "cel-go", "mark3labs/", "coreos/", "opentelemetry", "yaml", "\ntesting\n"} {
		if strings.Contains(linked, heavy) {
			t.Errorf("a program that imports only guard links %q", heavy)
		}
	}
}

func TestMechanismsDoNotImportGuard(t *testing.T) {
	for _, name := range []string{"allowlist", "confirm", "readonly", "readonly/sqlite", "readonly/postgres", "readonly/mysql", "guard/audit", "guard/policy", "internal/authz",
		"guard/state", "guard/sqlitestore", "guard/redisstore"} {
		if strings.Contains(run(t, "", nil, "go", "list", "-deps", module+"/"+name), module+"/guard\n") {
			t.Errorf("%s imports guard", name)
		}
	}
}

// The core lies below the public packages. Only the authorizer speaks in the terms of one.
func TestInternalPackagesImportNothingPublic(t *testing.T) {
	const format = `{{range .Imports}}{{$.ImportPath}} {{.}}{{"\n"}}{{end}}`
	var upward []string
	for line := range strings.Lines(run(t, "", nil, "go", "list", "-f", format, module+"/internal/...")) {
		from, to, _ := strings.Cut(strings.TrimSpace(line), " ")
		if !strings.HasPrefix(from, module+"/internal/test/") && strings.HasPrefix(to, module) && !strings.Contains(to, "/internal/") {
			upward = append(upward, strings.ReplaceAll(from+" imports "+to, module+"/", ""))
		}
	}
	if !slices.Equal(upward, []string{"internal/authz imports guard/policy"}) {
		t.Errorf("got %q", upward)
	}
}
