package repotest

import (
	"iter"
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

// The core lies below the public packages, and the programs and test helpers above them.
func TestInternalPackagesImportNothingPublic(t *testing.T) {
	// These speak in the terms of one public package.
	allowed := []string{
		"internal/authz imports guard/policy", "internal/mcp/setup imports confirm", "internal/mcp/inboxops imports confirm", "internal/mcp/remembered imports guard/state",
	}
	for from, to := range imports(t, "internal/...") {
		isAbove := within(from, "internal/cli") || within(from, "internal/test")
		edge := from + " imports " + to
		if !isAbove && !within(to, "internal") && !slices.Contains(allowed, edge) {
			t.Error(edge)
		}
	}
}

func TestOnlyProgramsImportCLI(t *testing.T) {
	for from, to := range imports(t, "...") {
		isProgram := within(from, "internal/cli") || within(from, "examples")
		if within(to, "internal/cli") && !isProgram {
			t.Errorf("%s imports %s", from, to)
		}
	}
}

func within(name, folder string) bool { return name == folder || strings.HasPrefix(name, folder+"/") }

// imports yields each matching package with each package of this module that it
// imports, as paths from the module's root.
func imports(t *testing.T, pattern string) iter.Seq2[string, string] {
	const format = `{{range .Imports}}{{$.ImportPath}} {{.}}{{"\n"}}{{end}}`
	list := run(t, "", nil, "go", "list", "-f", format, module+"/"+pattern)
	if !strings.Contains(list, " "+module+"/") {
		t.Fatalf("not a list of imports:\n%s", list)
	}
	return func(yield func(from, to string) bool) {
		for line := range strings.Lines(list) {
			from, to, _ := strings.Cut(strings.TrimSpace(line), " ")
			to, isOurs := strings.CutPrefix(to, module+"/")
			if isOurs && !yield(strings.TrimPrefix(from, module+"/"), to) {
				return
			}
		}
	}
}
