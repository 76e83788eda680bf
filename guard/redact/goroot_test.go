package redact_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/guard/redact"
)

// eachGoFile visits the Go distribution's source under dir, without its tests.
func eachGoFile(tb testing.TB, dir string, visit func(name, source string)) {
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		tb.Fatal(err)
	}
	root := os.DirFS(filepath.Join(strings.TrimSpace(string(goroot)), "src"))
	err = fs.WalkDir(root, dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "testdata" {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(root, name)
		visit(name, string(source))
		return err
	})
	if err != nil {
		tb.Fatal(err)
	}
}

// Email is left out: the copyright notices of some 90 files hold real addresses.
func TestGoSourceStays(t *testing.T) {
	r, files := newRedactor(t, redact.Options{Secrets: true, Personal: []string{"card", "iban", "us_ssn"}}), 0
	var changed []string
	eachGoFile(t, ".", func(name, source string) {
		if files++; r.Text(source) != source {
			changed = append(changed, name)
		}
	})
	t.Logf("%d of %d files change: %s", len(changed), files, changed)
	if files < 3000 || len(changed)*200 > files {
		t.Error("want at most 0.5%, of 3,000 files or more")
	}
}
