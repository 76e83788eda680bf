//go:build unix

package main

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/examples/internal/exampletest"
	"github.com/mcpguard/mcpguard/examples/internal/shop"
	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func TestSIGTERM(t *testing.T) {
	program := exampletest.Build(t, "narrowed")
	stateful := mcptest.Link{Transport: mcptest.Stateful, Protocol: mcptest.Old.Protocol}
	for name, c := range map[string]struct {
		link   mcptest.Link
		locked bool // the call waits for the database, and else for an answer
	}{
		"open question on stdio":   {mcptest.Old, false},
		"open question on HTTP":    {stateful, false},
		"locked database on stdio": {mcptest.New, true},
		"locked database on HTTP":  {mcptest.HTTP, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db, log := filepath.Join(t.TempDir(), "shop.db"), filepath.Join(t.TempDir(), "audit.jsonl")
			cmd := exampletest.Command(program, "-db", db, "-audit", log, "-allowlist", "allowlist.json")
			terminate := func() { _ = cmd.Process.Signal(syscall.SIGTERM) }
			client := exampletest.Connect(t, c.link, cmd, &mcptest.Options{ClientOptions: mcp.ClientOptions{
				ElicitationHandler: func(ctx context.Context, _ *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
					terminate()
					select {
					case <-ctx.Done():
					case <-t.Context().Done():
					}
					return nil, context.Canceled
				},
			}})
			tool := "delete_order"
			if c.locked {
				tool = "cancel_test_order"
				lockForWriting(t, db)
				go func() {
					for t.Context().Err() == nil && len(readRecords(log)) == 0 {
						time.Sleep(10 * time.Millisecond)
					}
					terminate()
				}()
			}

			if result := client.Call(tool, `{"id":36}`); !result.IsError {
				t.Errorf("the call succeeded: %s", mcptest.Text(result))
			}
			if c.link.Transport == mcptest.Stdio {
				_ = client.Wait()
				_ = client.Close() // waits for the process
			} else {
				_ = cmd.Wait()
			}
			// A process that overruns its time exits with 1.
			if !cmd.ProcessState.Success() {
				t.Errorf("the process ended with %v", cmd.ProcessState)
			}
			records := readRecords(log)
			if n := len(records); n == 0 || records[n-1].Phase != audit.PhaseEnd || records[n-1].Code == "" || records[n-1].Code == "input_required" {
				t.Errorf("the log does not say how the call ended: %+v", records)
			}
			wantText(t, exampletest.Scalar(t, db, "SELECT status FROM orders WHERE id = 36"), "pending")
		})
	}
}

func lockForWriting(t *testing.T, path string) {
	db, err := shop.OpenWritable(path)
	if err == nil {
		t.Cleanup(func() { _ = db.Close() })
		_, err = db.Exec("BEGIN IMMEDIATE")
	}
	if err != nil {
		t.Fatal(err)
	}
}

func readRecords(path string) (records []audit.Record) {
	data, _ := os.ReadFile(path)
	for line := range strings.Lines(string(data)) {
		var record audit.Record
		if json.Unmarshal([]byte(line), &record) == nil {
			records = append(records, record)
		}
	}
	return records
}
