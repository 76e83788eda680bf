// Package exampletest builds and starts the example programs for their tests.
package exampletest

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/examples/internal/shop"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// Build compiles the named example and returns the path of the program.
func Build(tb testing.TB, example string) string {
	tb.Helper()
	program := filepath.Join(tb.TempDir(), example)
	if runtime.GOOS == "windows" {
		program += ".exe"
	}
	if output, err := exec.Command("go", "build", "-o", program, "github.com/mcpguard/mcpguard/examples/"+example).CombinedOutput(); err != nil {
		tb.Fatalf("%v\n%s", err, output)
	}
	return program
}

// Command returns a command whose leading NAME=value words go to its environment.
func Command(program string, words ...string) *exec.Cmd {
	env := append(os.Environ(), "MCP_READ_ONLY=")
	for len(words) > 0 && strings.Contains(words[0], "=") && words[0][0] != '-' {
		env, words = append(env, words[0]), words[1:]
	}
	cmd := exec.Command(program, words...)
	cmd.Env = env
	return cmd
}

// Connect starts a server and connects to it, on stdio or with -http.
func Connect(tb testing.TB, link mcptest.Link, cmd *exec.Cmd, opts *mcptest.Options) *mcptest.Client {
	tb.Helper()
	if link.Transport == mcptest.Stdio {
		return mcptest.Dial(tb, link, &mcp.CommandTransport{Command: cmd}, opts)
	}
	return mcptest.Dial(tb, link, mcptest.HTTPTransport(Listen(tb, cmd), opts), opts)
}

// Listen starts a server on a free port and returns its URL.
func Listen(tb testing.TB, cmd *exec.Cmd) string {
	tb.Helper()
	cmd.Args = append(cmd.Args, "-http", ":0")
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	var log []string
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if _, url, ok := strings.Cut(lines.Text(), "listening on "); ok {
			go func() { _, _ = io.Copy(io.Discard, stderr) }()
			return url
		}
		log = append(log, lines.Text())
	}
	tb.Fatalf("the server did not listen:\n%s", strings.Join(log, "\n"))
	return ""
}

// MemoryMB returns a field of a process's status, such as VmRSS, or 0 on systems other than Linux.
func MemoryMB(cmd *exec.Cmd, field string) float64 {
	var kB float64
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	_, rest, _ := strings.Cut(string(status), field+":")
	_, _ = fmt.Sscan(rest, &kB)
	return kB / 1024
}

// Scalar reads one value from a database file, or the error's text.
func Scalar(tb testing.TB, path, query string) (value string) {
	tb.Helper()
	db, err := shop.OpenWritable(path)
	if err != nil {
		tb.Fatal(err)
	}
	defer db.Close()
	if err := db.QueryRow(query).Scan(&value); err != nil {
		return err.Error()
	}
	return value
}
