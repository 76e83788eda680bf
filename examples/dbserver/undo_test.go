package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/examples/internal/exampletest"
	"github.com/mcpguard/mcpguard/examples/internal/shop"
	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

const defaultLog = "safedb-audit.jsonl"

// An undoScene is a running server that has deleted the orders 1 and 2.
type undoScene struct {
	*testing.T
	dir, id    string
	server     *mcptest.Client
	wantOrders func(string)
	// words start each command.
	words []string
}

func newUndoScene(t *testing.T, files map[string]string, words ...string) *undoScene {
	s := &undoScene{T: t, words: words}
	s.dir, s.wantOrders = writesDir(t)
	writeKeyPair(t, s.dir, "audit")
	testenv.Files(t, s.dir, files)
	wantExit(t, dbserver(t, s.dir, "init-writes"), 0, "is ready")
	s.server = exampletest.Connect(t, mcptest.New, s.command(), &mcptest.Options{ClientOptions: mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": true}}, nil
		},
	}})
	s.id = idOf(t, s.server.OK("run_write", `{"statement": "DELETE FROM orders WHERE id < 3"}`))
	s.wantOrders("pending")
	return s
}

func (s *undoScene) command(words ...string) *exec.Cmd {
	cmd := dbserver(s, s.dir, s.words...)
	cmd.Args = append(cmd.Args, words...)
	return cmd
}

func (s *undoScene) exec(script string) {
	db, err := shop.OpenWritable(filepath.Join(s.dir, "shop.db"))
	check(s, err)
	defer db.Close()
	_, err = db.Exec(script)
	check(s, err)
}

// wantRecords takes a line for each of the operator's commands, all of which must
// have a start record and an end record.
func (s *undoScene) wantRecords(log string, want ...string) {
	s.Helper()
	var got []string
	started := map[string]bool{}
	for line := range strings.Lines(readFile(s, s.dir, log)) {
		var r audit.Record
		check(s, json.Unmarshal([]byte(line), &r))
		if strings.Contains(line, "paid") {
			s.Errorf("a row's value is in the log: %s", line)
		}
		switch {
		case !strings.HasPrefix(r.Caller, "operator"):
		case r.Phase == audit.PhaseStart:
			started[r.ID] = true
		case !started[r.ID] || r.Notes["write_id"] != s.id:
			s.Errorf("no start record, or not the write's id: %s", line)
		case r.Rejected && r.Code != "":
			got = append(got, r.Tool+": refused")
		default:
			got = append(got, fmt.Sprintf("%s: %v, %d rows, skipped %q", r.Tool, r.Tables, *r.RowCount, r.Notes["skipped_rows"]))
		}
	}
	if got, want := strings.Join(got, "\n"), strings.Join(want, "\n"); got != want {
		s.Errorf("%s has\n%s\nwant\n%s", log, got, want)
	}
}

// wantSigned has the server write once more, and end.
func (s *undoScene) wantSigned(logs ...string) {
	s.Helper()
	s.server.OK("list_writes", `{}`)
	check(s, s.server.Close())
	for _, log := range logs {
		wantExit(s.T, dbserver(s, s.dir, "verify-audit", "--public-key", "audit.pub", "--all-signed", log), 0, "valid checkpoints")
	}
}

func TestUndoSkipsConflictsBesideARunningServer(t *testing.T) {
	s := newUndoScene(t, nil, "MCP_AUDIT_SIGNING_KEY_FILE=audit.key")
	s.exec("INSERT INTO orders VALUES (2, 1, 'taken')")
	wantExit(t, s.command("undo", s.id), 1, "id = 2")
	wantExit(t, s.command("undo", s.id, "--print", "--skip-conflicts"), 1, "do not go together")
	s.wantOrders("taken,pending")

	wantExit(t, s.command("undo", s.id, "--skip-conflicts"), 0, "Rows: 1. Skipped: 1.", "id = 2")
	s.wantOrders("paid,taken,pending")
	wantExit(t, s.command("undo", s.id, "--skip-conflicts"), 1, "id = 2")
	s.server.OK("list_writes", `{}`)
	s.exec("DELETE FROM orders WHERE id = 2")
	wantExit(t, s.command("undo", s.id), 0, "Rows: 1.")
	s.wantOrders("paid,paid,pending")
	wantExit(t, s.command("undo", s.id, "--skip-conflicts"), 1, "already")

	s.wantRecords(defaultLog,
		"dbserver undo: refused",
		`dbserver undo --skip-conflicts: [main.orders], 1 rows, skipped "1"`,
		"dbserver undo --skip-conflicts: refused",
		`dbserver undo: [main.orders], 1 rows, skipped ""`,
		"dbserver undo --skip-conflicts: refused")
	s.wantSigned(defaultLog)
}

func TestUndoPrintsSQLThatRestoresTheRows(t *testing.T) {
	s := newUndoScene(t, nil)
	expired := idOf(t, s.server.OK("cancel", `{"id": 3}`))
	check(t, s.server.Close())
	s.exec("UPDATE mcpguard_undo SET expires_at = 0 WHERE id = '" + expired + "'")
	before := readFile(t, s.dir, "shop.db")

	var script []byte
	for _, mode := range []string{"MCP_READ_ONLY=1", "MCP_READ_ONLY=0"} {
		var err error
		script, err = dbserver(t, s.dir, mode, "undo", "--print", s.id).Output()
		check(t, err)
	}
	wantExit(t, dbserver(t, s.dir, "MCP_READ_ONLY=1", "undo", "--skip-conflicts", s.id), 1, "MCP_READ_ONLY")
	if readFile(t, s.dir, "shop.db") != before {
		t.Error("the database was written")
	}
	s.exec(string(script))
	s.wantOrders("paid,paid,cancelled")
	const printed = `dbserver undo --print: [main.orders], 2 rows, skipped ""`
	s.wantRecords(defaultLog, printed, printed, "dbserver undo --skip-conflicts: refused")
}

func TestUndoIsRecordedWhereServeWouldRecord(t *testing.T) {
	const policy = "version: 1\naudit: {path: policy.jsonl, key: " + testKey + ", signing_key: audit.key}\ntools: {run_write: {}, list_writes: {}}\n"
	for name, c := range map[string]struct {
		audit string
		logs  []string
	}{
		"the policy's log": {"", []string{"policy.jsonl"}},
		"the same log":     {"audit: {path: policy.jsonl}", []string{"policy.jsonl"}},
		"two logs":         {"audit: {path: own.jsonl}", []string{"policy.jsonl", "own.jsonl"}},
	} {
		t.Run(name, func(t *testing.T) {
			files := map[string]string{"policy.yaml": policy, "safedb.yaml": writesConfig + c.audit}
			s := newUndoScene(t, files, "MCP_AUDIT_SIGNING_KEY_FILE=audit.key", "--policy", "policy.yaml")
			wantExit(t, s.command("undo", s.id), 0, "Rows: 2")
			s.wantOrders("paid,paid,pending")
			for _, log := range c.logs {
				s.wantRecords(log, `dbserver undo: [main.orders], 2 rows, skipped ""`)
			}
			s.wantSigned(c.logs...)
			if _, err := os.Stat(filepath.Join(s.dir, defaultLog)); err == nil {
				t.Error("a log was begun that serve does not write")
			}
		})
	}
}

// wantNothingDone runs each form of undo, after hinder has changed its command.
func (s *undoScene) wantNothingDone(hinder func(*exec.Cmd), says string) {
	s.Helper()
	for _, flags := range [][]string{nil, {"--print"}, {"--skip-conflicts"}} {
		cmd := s.command(append(flags, "undo", s.id)...)
		hinder(cmd)
		if output := wantExit(s.T, cmd, 1, says); strings.Contains(output, "paid") {
			s.Errorf("rows were printed: %s", output)
		}
		s.wantOrders("pending")
	}
}

func TestUndoNeedsTheLogsKey(t *testing.T) {
	s := newUndoScene(t, nil)
	s.wantNothingDone(func(cmd *exec.Cmd) { cmd.Env = append(cmd.Env, "MCP_AUDIT_KEY=") }, "audit")
	wantExit(t, s.command("undo", s.id), 0, "Rows: 2")
}
