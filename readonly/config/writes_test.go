package config

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/confirm/sqlwrite"
)

const writesFile = `database: {type: postgres, url: "postgres://reader@db.example.com/shop", ssl: true}
tools:
  count: {sql: SELECT count(*) FROM orders}
  cancel:
    sql: |
      -- one order
      update orders SET status = 'cancelled' WHERE id = :id
    params: {id: {type: integer}}
    confirm: false
writes:
  url: "postgres://writer:${PASSWORD}@db.example.com/shop"
  tables:
    orders: {allow: [update, delete], columns: [status], max_rows: 100, allow_triggers: true}
    customers: {allow: [insert], columns: [name], set: {tenant_id: ":tenant"}, max_rows: 1, roles: [support]}
  keep: 24h
access: {schemas: {public: {allow_tables: [orders, customers]}}}
`

func parseWrites(file string) (*Config, error) {
	return parse([]byte(file), false, func(string) (string, bool) { return "p@ss", true })
}

func TestWritesSection(t *testing.T) {
	c, err := parseWrites(writesFile)
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]sqlwrite.Table{
		"orders":    {Allow: []sqlwrite.Operation{"update", "delete"}, Columns: []string{"status"}, MaxRows: 100, AllowTriggers: true},
		"customers": {Allow: []sqlwrite.Operation{"insert"}, Columns: []string{"name"}, Set: map[string]string{"tenant_id": ":tenant"}, MaxRows: 1, Roles: []string{"support"}},
	}
	if w := c.Writes; !reflect.DeepEqual(w.Tables, want) || w.Keep != 24*time.Hour || len(w.Tools) != 1 || !w.Tools[0].Unconfirmed || len(c.Setup.Tools) != 1 {
		t.Errorf("got %+v", w)
	}
	if got := *c.writerAddress; got != "postgres://writer:p%40ss@db.example.com/shop?sslmode=verify-full" {
		t.Errorf("the writing account is %s", got)
	}
	if printed := fmt.Sprintf("%+v %#v", c, c); strings.Contains(printed, "p%40ss") {
		t.Error("printing the configuration shows the password")
	}
}

func TestKeysThatWidenAWrite(t *testing.T) {
	for file, want := range map[string]bool{
		writesFile: false,
		strings.NewReplacer("allow_triggers", "allow_irreversible", "confirm: false", "with_dependents: true").Replace(writesFile): true,
	} {
		c, err := parseWrites(file)
		if err != nil {
			t.Fatal(err)
		}
		if w := c.Writes; w.Tables["orders"].AllowIrreversible != want || w.Tools[0].WithDependents != want || w.Tables["customers"].AllowIrreversible {
			t.Errorf("got %+v", w)
		}
	}
}

func TestFaultyWritesSection(t *testing.T) {
	for _, fault := range [][3]string{
		{"update, delete", "update, drop", "line 13"},
		{"allow: [insert], ", "", "line 14"},
		{"columns: [status], ", "", "lists no columns"},
		{"max_rows: 100", "max_rows: 0", "line 13"},
		{"max_rows: 100", "max_rows: 10001", "line 13"},
		{"max_rows: 100", "confirm: false", "confirm"},
		{"[support]", "[]", "is empty"},
		{`":tenant"`, `"${TENANT}"`, "access.claims"},
		{"keep: 24h", "keep: soon", "line 15"},
		{`  url: "postgres://writer`, `  #`, "needs the url"},
		{"postgres://writer", "mysql://writer", "must start with postgres://"},
		{"${PASSWORD}@db.example.com/shop", "${PASSWORD}@db.example.com/shop?sslmode=disable", "without TLS"},
		{"FROM orders}", "FROM orders, confirm: false}", "for a tool that writes"},
		{"FROM orders}", "FROM orders, with_dependents: true}", "for a tool that deletes"},
		{"  count:", "  run_write:", "another tool has that name"},
		{writesFile[strings.Index(writesFile, "writes:"):strings.Index(writesFile, "access:")], "", "no writes section"},
	} {
		if _, err := parseWrites(strings.Replace(writesFile, fault[0], fault[1], 1)); err == nil || !strings.Contains(err.Error(), fault[2]) {
			t.Errorf("with %q: want %q, got %v", fault[1], fault[2], err)
		}
	}
}
