//go:build unix

package main

import (
	"syscall"
	"testing"

	"github.com/mcpguard/mcpguard/examples/internal/exampletest"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func TestQueriesStillRunEarlyInADrain(t *testing.T) {
	t.Parallel()
	dir, _ := shopDir(t)
	log := exampletest.NewLog(t)
	cmd := log.Capture(dbserver(t, dir, "--http", ":0", "--admin", ":0", "--drain", "30s"))
	check(t, cmd.Start())
	defer func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}()
	c := mcptest.Dial(t, mcptest.HTTP, mcptest.HTTPTransport(log.URL("listening on"), nil), nil)
	check(t, cmd.Process.Signal(syscall.SIGTERM))
	exampletest.AwaitPage(t, log.AdminURL()+"/readyz", "503 not ready: draining")
	wantIn(t, c.OK("run_readonly_query", query("SELECT name FROM users")), "Ada")
}
