//go:build unix

package main

import (
	"syscall"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/examples/internal/exampletest"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func TestSIGTERMEndsAnEndlessQuery(t *testing.T) {
	db := t.TempDir() + "/shop.db"
	cmd := exampletest.Command(exampletest.Build(t, "runsql"), "-db", db)
	client := exampletest.Connect(t, mcptest.New, cmd, nil)
	go func() {
		for t.Context().Err() == nil && exampletest.Scalar(t, db, "SELECT count(*) FROM started") != "0" {
			time.Sleep(10 * time.Millisecond)
		}
		_ = cmd.Process.Signal(syscall.SIGTERM)
	}()
	// It has one row at once, and never finds a second.
	result := client.Call("run_sql", `{"sql":"CREATE TABLE started (i); WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n WHERE i < 2"}`)
	if mcptest.Text(result) != "context canceled" {
		t.Errorf("got %q", mcptest.Text(result))
	}
	_ = client.Wait()
	if err := client.Close(); err != nil {
		t.Errorf("the process ended with %v", err)
	}
}
