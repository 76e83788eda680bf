package main

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/examples/internal/exampletest"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func wantText(t *testing.T, got string, want ...string) {
	t.Helper()
	for _, part := range want {
		if !strings.Contains(got, part) {
			t.Errorf("%q is missing from %q", part, got)
		}
	}
}

func wantCode(t *testing.T, result *mcp.CallToolResult, code guard.Code) string {
	t.Helper()
	if r := guard.RefusalOf(result); r == nil || r.Code != code {
		t.Errorf("got %q, want a refusal with code %s", mcptest.Text(result), code)
	}
	return mcptest.Text(result)
}

func TestProgram(t *testing.T) {
	program := exampletest.Build(t, "narrowed")
	start := func(t *testing.T, link mcptest.Link, opts *mcptest.Options, words ...string) (client *mcptest.Client, scalar func(query string) string) {
		db := filepath.Join(t.TempDir(), "shop.db")
		client = exampletest.Connect(t, link, exampletest.Command(program, append(words, "-db", db)...), opts)
		return client, func(query string) string { return "[" + exampletest.Scalar(t, db, query) + "]" }
	}
	const countAll = "SELECT count(*) FROM orders"

	t.Run("only reads by default", func(t *testing.T) {
		client, scalar := start(t, mcptest.New, nil)
		wantText(t, "["+client.Names()+"]", "[count_orders list_customers]")
		client.Unknown("delete_order")
		wantText(t, client.OK("count_orders", `{}`), `{"count":36}`)
		wantText(t, client.OK("count_orders", `{"status":"paid"}`), `{"count":12}`)
		wantText(t, client.OK("list_customers", `{"limit":1}`), `"name":"Customer 1"}]`)
		wantText(t, client.OK("list_customers", `null`), "Customer 12")
		wantText(t, wantCode(t, client.Call("count_orders", `{"status":"' OR 1=1"}`), guard.CodeInvalidArguments), `"status"`, "shipped")
		wantText(t, scalar(countAll), "[36]")
	})

	t.Run("read-only mode has no write tools", func(t *testing.T) {
		client, _ := start(t, mcptest.New, nil, "MCP_READ_ONLY=1", "-allowlist", "allowlist.json")
		wantText(t, "["+client.Names()+"]", "[count_orders list_customers]")
		client.Unknown("cancel_test_order")
	})

	t.Run("cancels test orders only", func(t *testing.T) {
		client, scalar := start(t, mcptest.Old, nil, "-allowlist", "allowlist.json")
		wantCode(t, client.Call("cancel_test_order", `{"id":1}`), "not_found")
		client.OK("cancel_test_order", `{"id":31}`)
		wantText(t, scalar("SELECT group_concat(id) FROM orders WHERE status = 'cancelled'"), "[31]")
	})

	for _, link := range []mcptest.Link{mcptest.Old, mcptest.New, {Transport: mcptest.Stateful, Protocol: "2025-06-18"}, mcptest.HTTP} {
		t.Run("asks on "+link.Transport+" "+link.Protocol, func(t *testing.T) {
			answers := make(chan string, 2)
			answers <- "decline"
			answers <- "accept"
			client, scalar := start(t, link, &mcptest.Options{ClientOptions: mcp.ClientOptions{
				ElicitationHandler: func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
					wantText(t, req.Params.Message, "order 7", "paid", "27.49")
					return &mcp.ElicitResult{Action: <-answers, Content: map[string]any{"approve": true}}, nil
				},
			}}, "-allowlist", "allowlist.json")
			wantCode(t, client.Call("delete_order", `{"id":7,"confirm":true}`), guard.CodeConfirmDeclined)
			wantText(t, scalar(countAll), "[36]")
			client.OK("delete_order", `{"id":7}`)
			wantText(t, scalar(countAll)+scalar(countAll+" WHERE id = 7"), "[35][0]")
		})
	}

	t.Run("falls back to the argument", func(t *testing.T) {
		client, scalar := start(t, mcptest.New, nil, "-allowlist", "allowlist.json")
		wantText(t, wantCode(t, client.Call("delete_order", `{"id":7}`), guard.CodeConfirmRequired), "order 7", "paid", "27.49")
		wantCode(t, client.Call("delete_order", `{"id":99,"confirm":true}`), "not_found")
		wantText(t, scalar(countAll), "[36]")
		client.OK("delete_order", `{"id":7,"confirm":true}`)
		wantText(t, scalar(countAll), "[35]")
	})

	t.Run("-confirm tick needs the box ticked", func(t *testing.T) {
		for _, ticks := range []bool{false, true} {
			person := func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				content := map[string]any{}
				for box := range req.Params.RequestedSchema.(map[string]any)["properties"].(map[string]any) {
					content[box] = ticks
				}
				return &mcp.ElicitResult{Action: "accept", Content: content}, nil
			}
			client, scalar := start(t, mcptest.New, &mcptest.Options{ClientOptions: mcp.ClientOptions{ElicitationHandler: person}}, "-allowlist", "allowlist.json", "-confirm", "tick")
			client.Call("delete_order", `{"id":7}`)
			wantText(t, scalar(countAll), map[bool]string{false: "[36]", true: "[35]"}[ticks])
		}
	})

	t.Run("does not fall back with -confirm ask", func(t *testing.T) {
		client, scalar := start(t, mcptest.New, nil, "-allowlist", "allowlist.json", "-confirm", "ask")
		wantCode(t, client.Call("delete_order", `{"id":7,"confirm":true}`), guard.CodeConfirmUnavailable)
		wantText(t, scalar(countAll), "[36]")
	})

	t.Run("limits the rate", func(t *testing.T) {
		client, _ := start(t, mcptest.New, nil, "-rate", "1")
		client.OK("count_orders", `{}`)
		wantCode(t, client.Call("count_orders", `{}`), guard.CodeRateLimited)
	})

	t.Run("servers share an audit log", func(t *testing.T) {
		const key = "0123456789abcdef0123456789abcdef"
		log := filepath.Join(t.TempDir(), "audit.jsonl")
		writer, _ := start(t, mcptest.New, nil, "MCP_AUDIT_KEY="+key, "-audit", log, "-allowlist", "allowlist.json")
		reader, _ := start(t, mcptest.Old, nil, "MCP_AUDIT_KEY="+key, "MCP_READ_ONLY=1", "-audit", log)
		writer.Call("delete_order", `{"id":7}`)
		reader.OK("list_customers", `{}`)
		writer.OK("delete_order", `{"id":7,"confirm":true}`)
		reader.Unknown("delete_order")

		data, err := os.ReadFile(log)
		if err != nil {
			t.Fatal(err)
		}
		if summary, err := audit.Verify(&audit.VerifyOptions{Key: []byte(key)}, bytes.NewReader(data)); err != nil || summary.Records != 6 {
			t.Fatalf("got %v and error %v for:\n%s", summary, err, data)
		}
		lines := strings.Split(string(data), "\n")
		wantText(t, lines[0], `"rejected":true,"code":"confirmation_required"`)
		wantText(t, lines[2], `"tool":"list_customers","params":{"limit":20}`)
		wantText(t, lines[4], `"id":7`, `"rejected":false`, `"approver":"argument","answer":"accept"`)
		wantText(t, lines[5], `"code":"unknown_tool"`)
		if bytes.Contains(data, []byte("Customer")) || bytes.Contains(data, []byte(`"deleted"`)) {
			t.Errorf("the log holds a result:\n%s", data)
		}
	})

	t.Run("bad settings stop the start", func(t *testing.T) {
		for cause, words := range map[string][]string{
			"-confirm": {"-confirm", "never"}, "RateLimit": {"-rate", "0"}, "MCP_READ_ONLY": {"MCP_READ_ONLY=on"},
			"unexpected argument": {"shop.db", "-rate", "1"}, "audit": {"-audit", filepath.Join(t.TempDir(), "absent", "log")},
		} {
			cmd := exampletest.Command(program, words...)
			cmd.Env = append(cmd.Env, "TMPDIR="+t.TempDir())
			output, err := cmd.CombinedOutput()
			if err == nil {
				t.Errorf("%v started", words)
			}
			wantText(t, string(output), cause)
		}
	})

	t.Run("a missing allowlist enables nothing", func(t *testing.T) {
		client, _ := start(t, mcptest.New, nil, "-allowlist", filepath.Join(os.DevNull, "absent.json"))
		wantText(t, "["+client.Names()+"]", "[]")
	})
}
