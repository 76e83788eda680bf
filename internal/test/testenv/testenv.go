// Package testenv finds what tests need beyond Go: programs on PATH and the
// public test data beside the checkout.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Missing skips the test for want of something. With MCPGUARD_NO_SKIP set, as
// .ci/run does after installing everything, it fails the test instead.
func Missing(tb testing.TB, what string) {
	tb.Helper()
	if os.Getenv("MCPGUARD_NO_SKIP") != "" {
		tb.Fatalf("%s is missing, and MCPGUARD_NO_SKIP forbids skipping", what)
	}
	tb.Skipf("skipped: %s is missing", what)
}

// Program returns the path of a program on PATH.
func Program(tb testing.TB, name string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(tb, "the program "+name)
	}
	return path
}

// Root returns the directory that holds go.mod.
func Root(tb testing.TB) string {
	tb.Helper()
	dir, err := os.Getwd()
	if err != nil {
		tb.Fatal(err)
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			tb.Fatal("no go.mod above the working directory")
		}
		dir = parent
	}
}

// Data returns the path of a public data set in ../shared/testdata.
func Data(tb testing.TB, name string) string {
	tb.Helper()
	path := filepath.Join(Root(tb), "..", "shared", "testdata", name)
	if _, err := os.Stat(path); err != nil {
		Missing(tb, "the data set ../shared/testdata/"+name)
	}
	return path
}
