//go:build unix

package child

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func output(t *testing.T, command []string, env map[string]string, dir string) string {
	t.Helper()
	p, err := Start(command, env, dir)
	if err != nil {
		return err.Error()
	}
	printed, _ := io.ReadAll(p.Stdout)
	if err := p.Stop(); err != nil {
		t.Error(err)
	}
	return string(printed)
}

func TestVariables(t *testing.T) {
	passes := map[string]bool{
		"HTTPS_PROXY=http://localhost:3128": true, "no_proxy=localhost": true, "NODE_EXTRA_CA_CERTS=/ca.pem": true, "SSL_CERT_FILE=/ca.pem": true,
		"LC_TIME=C": true, "TZ=UTC": true, "npm_config_registry=http://localhost/npm": true,
		"PIP_INDEX_URL=http://ann:hunter2@localhost/": false, "GITHUB_TOKEN=hunter2": false, "NODE_OPTIONS=--inspect": false,
		"http_proxy=http://localhost:1": false, // env has its own
	}
	for variable := range passes {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	got := "\n" + output(t, []string{"env"}, map[string]string{"HTTP_PROXY": "http://localhost:2"}, "")
	passes["HTTP_PROXY=http://localhost:2"] = true
	for variable, want := range passes {
		if strings.Contains(got, "\n"+variable+"\n") != want {
			t.Errorf("%s: want it passed: %v", variable, want)
		}
	}
}

func TestPathAndFolder(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err == nil {
		err = os.Mkdir(filepath.Join(dir, "bin"), 0o700)
	}
	if err == nil {
		// It has the name of a program that this process's own PATH finds too.
		err = os.Symlink("/bin/sh", filepath.Join(dir, "bin", "env"))
	}
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct{ program, path, dir, want string }{
		{"env", "/none:" + dir + "/bin", dir, "in " + dir},
		{"env", "bin", dir, "in " + dir},
		{"bin/env", "/none", dir, "in " + dir},
		{"env", "/none", dir, "not found in the PATH that the server's env gives"},
		{"env", dir + "/bin", dir + "/none", "/none, does not exist"},
	} {
		if got := output(t, []string{test.program, "-c", `echo "in $(pwd -P)"`}, map[string]string{"PATH": test.path}, test.dir); !strings.Contains(got, test.want) {
			t.Error(fmt.Sprint(test), got)
		}
	}
}
