package main

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/examples/internal/exampletest"
	"github.com/mcpguard/mcpguard/examples/internal/shop"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

func TestFileAloneGivesTheReadToolsOfNarrowed(t *testing.T) {
	dir := t.TempDir()
	path, _, err := shop.Prepare(filepath.Join(dir, "shop.db"))
	check(t, err)
	testenv.Files(t, dir, map[string]string{
		"safedb.yaml": readFile(t, "testdata/narrowed.yaml"), "policy.yaml": "version: 1\ntools: {count_orders: {}, list_customers: {}}",
	})
	declared := exampletest.Connect(t, mcptest.New, dbserver(t, dir, "--policy", "policy.yaml"), nil)
	written := exampletest.Connect(t, mcptest.New, exampletest.Command(program(t, "narrowed"), "-db", path), nil)
	if got, want := declared.Names(), written.Names(); got != want {
		t.Errorf("the tools are %s, want %s", got, want)
	}
	for tool, calls := range map[string][]string{
		"count_orders":   {`{}`, `{"status":"paid"}`, `{"status":"cancelled"}`, `{"status":"' OR 1 --"}`, `{"state":"paid"}`},
		"list_customers": {`{}`, `{"limit":3}`, `{"limit":0}`, `{"limit":101}`, `{"limit":"1; DROP TABLE orders"}`},
	} {
		for i, arguments := range calls {
			got, want := declared.Call(tool, arguments), written.Call(tool, arguments)
			if got.IsError != want.IsError || i == 0 && got.IsError {
				t.Errorf("%s %s: got %s, want %s", tool, arguments, mcptest.Text(got), mcptest.Text(want))
			} else if !want.IsError {
				wantIn(t, mcptest.Text(got), `"rows":`+asRows(t, mcptest.Text(want)))
			}
		}
	}
}

// asRows puts a reply of narrowed in the form of a query's rows.
func asRows(t *testing.T, text string) string {
	var reply struct {
		Count     *int
		Customers []struct {
			ID          int
			Name, Email string
		}
	}
	check(t, json.Unmarshal([]byte(text), &reply))
	if reply.Count != nil {
		return fmt.Sprintf("[[%d]]", *reply.Count)
	}
	var rows []string
	for _, c := range reply.Customers {
		rows = append(rows, fmt.Sprintf("[%d,%q,%q]", c.ID, c.Name, c.Email))
	}
	return "[" + strings.Join(rows, ",") + "]"
}
