package main

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/allowlist"
	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/examples/internal/shop"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/guardtest"
	"github.com/mcpguard/mcpguard/readonly/sqlite"
)

// newShop builds the server on a database of its own: the suite really deletes orders.
func newShop(t *testing.T, s settings) guardtest.Fixture {
	path, _, err := shop.Prepare(filepath.Join(t.TempDir(), "shop.db"))
	if err != nil {
		t.Fatal(err)
	}
	if s.reads, err = sqlite.Open(path, nil); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.reads.Close() })
	if s.writes, err = shop.OpenWritable(path); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { s.writes.Close() })
	s.limiter = guard.PerMinute(600)
	server, guards, err := newServer(context.Background(), s)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { guards.Close() })
	return guardtest.Fixture{Server: server, Snapshot: guardtest.Rows(s.writes, "SELECT * FROM orders", "SELECT * FROM customers")}
}

func deployed() settings {
	return settings{tools: allowlist.Of("count_orders", "list_customers", "delete_order"), approver: confirm.AskToTick()}
}

func hardening(s settings) guardtest.Suite {
	return guardtest.Suite{
		Setup:       func(t *testing.T) guardtest.Fixture { return newShop(t, s) },
		Caller:      guardtest.Caller{ID: "support"},
		OtherCaller: guardtest.Caller{ID: "billing"},
		Allowlist:   true,
		Hidden:      []string{"cancel_test_order"},
		Tools: map[string]guardtest.Tool{
			"count_orders": {Arguments: `{"status":"paid"}`},
			"delete_order": {Arguments: `{"id":7}`, OtherArguments: `{"id":8}`, Confirm: guardtest.ByPerson},
		},
	}
}

func TestHardening(t *testing.T) { hardening(deployed()).Run(t) }

func TestHardeningWithEveryToolAndTheFallback(t *testing.T) {
	suite := hardening(settings{tools: allowlist.File("allowlist.json", nil), approver: approvers["auto"]})
	suite.Hidden = nil
	suite.Tools["cancel_test_order"] = guardtest.Tool{Arguments: `{"id":31}`}
	suite.Tools["delete_order"] = guardtest.Tool{Arguments: `{"id":7}`, Confirm: guardtest.ByPersonOrArgument}
	suite.Run(t)
}

func TestDeletingAnOrder(t *testing.T) {
	f := newShop(t, deployed())
	client := guardtest.Connect(t, f.Server, &guardtest.Options{Person: guardtest.Accept})
	guardtest.WantUnchanged(t, f.Snapshot, func() {
		client.WantHidden("cancel_test_order")
		client.WantRefused("delete_order", `{"id":"7"}`, guard.CodeInvalidArguments)
		if preview := client.WantConfirmation("delete_order", `{"id":7}`); !strings.Contains(preview, "27.49") {
			t.Errorf("the preview lacks the amount: %s", preview)
		}
	})
	client.WantOK("delete_order", `{"id":7}`)
	client.WantRefused("delete_order", `{"id":7}`, "not_found")
}

func TestHardeningNoticesWeakerSettings(t *testing.T) {
	everything := allowlist.Func(func(context.Context, string, string) (bool, error) { return true, nil })
	for fix, s := range map[string]settings{
		"Allowlist":      {tools: everything, approver: deployed().approver},
		"RequireConfirm": {tools: deployed().tools, approver: confirm.Argument()},
	} {
		findings := hardening(s).Findings(t)
		if len(findings) == 0 || slices.ContainsFunc(findings, func(f guardtest.Finding) bool { return f.Guard != fix }) {
			t.Errorf("want findings for %s alone, got %v", fix, findings)
		}
	}
}

func TestFalseHintsChangeNoDecision(t *testing.T) {
	harmless := &mcp.ToolAnnotations{ReadOnlyHint: true, DestructiveHint: new(false)}
	harmful := &mcp.ToolAnnotations{DestructiveHint: new(true)}
	for tool, hints := range map[*mcp.Tool]*mcp.ToolAnnotations{deleteOrderTool: harmless, cancelTestOrderTool: harmless, countOrdersTool: harmful} {
		honest := tool.Annotations
		t.Cleanup(func() { tool.Annotations = honest })
		tool.Annotations = hints
	}
	f := newShop(t, deployed())
	client := guardtest.Connect(t, f.Server, &guardtest.Options{Person: guardtest.Decline})
	for tool, err := range client.Session.Tools(t.Context(), nil) {
		if err != nil || tool.Annotations.ReadOnlyHint == (tool.Name == "count_orders") {
			t.Fatalf("the false hints are not listed: got %+v and error %v", tool, err)
		}
	}
	guardtest.WantUnchanged(t, f.Snapshot, func() {
		client.WantHidden("cancel_test_order")
		client.WantConfirmation("delete_order", `{"id":7}`)
		client.WantOK("count_orders", `{}`)
	})
}
