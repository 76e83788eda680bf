package main

import (
	"bufio"
	"fmt"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/examples/internal/exampletest"
	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

// The client reads nothing until a call that finds no place has been refused.
func TestUnreadResultsAreBounded(t *testing.T) {
	t.Parallel()
	const sent, places = 40, 10
	dir, admin := shopDir(t)
	_, err := admin.Exec("UPDATE users SET name = ? WHERE id = 1", strings.Repeat("x", 100_000))
	check(t, err)
	testenv.Files(t, dir, map[string]string{"safedb.yaml": readFile(t, dir, "safedb.yaml") + "safety: {statement_timeout_ms: 2000}\n"})
	log := exampletest.NewLog(t)
	cmd := log.Capture(dbserver(t, dir, "AUDIT=stderr"))
	in, err := cmd.StdinPipe()
	check(t, err)
	out, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	defer func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}()
	fmt.Fprintln(in, `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25"}}`)
	for id := range sent {
		fmt.Fprintf(in, `{"jsonrpc":"2.0","id":%d,"method":"tools/call","params":{"name":"run_readonly_query","arguments":%s}}`+"\n", id+1, query("SELECT name FROM users"))
	}
	log.AwaitRecord(`"code":"busy"`)
	ran := strings.Count(log.AuditRecords(), `"row_count"`)
	replies, results := bufio.NewReader(out), 0
	for range 1 + sent {
		reply, err := replies.ReadString('\n')
		check(t, err)
		if strings.Contains(reply, "xxx") {
			results++
		}
	}
	if ran == 0 || ran > places || results < ran {
		t.Errorf("%d queries ran for %d places, and %d results came", ran, places, results)
	}
}
