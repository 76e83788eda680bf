package sqlwrite_test

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"

	"github.com/mcpguard/mcpguard/confirm/sqlwrite"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/readonly"
)

func (s *server) as(subject string, tenant int, scopes ...string) *client {
	info := &auth.TokenInfo{UserID: subject, Scopes: scopes, Expiration: time.Now().Add(time.Hour), Extra: map[string]any{"tenant": tenant}}
	return s.connect(mcptest.HTTP, mcptest.Options{Token: subject, Info: info})
}

func TestUndoIsForItsCallerUnderTheCurrentPolicy(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create(shopSQL)
		setup, start := shopSetup(), d.dump(d.admin)
		s := d.serve(setup)
		ann := s.as("ann", 1)
		ids := []string{
			ann.write("DELETE FROM orders WHERE id = 4", 1), ann.write("UPDATE orders SET note = 'x' WHERE id = 2", 1),
			ann.write("DELETE FROM items", 2), ann.write("INSERT INTO orders (id) VALUES (9)", 1),
		}
		shut := func(c *client, ids []string, says string) {
			t.Helper()
			lacks(t, c.OK("list_writes", `{}`), ids...)
			for _, id := range ids {
				if c.undoRefused(id, says); len(c.questions) > 0 {
					t.Errorf("the rows were shown: %s", c.questions)
				}
			}
		}
		shut(s.as("bob", 1), ids, "not yours")
		shut(s.as("ann", 2), ids, "no longer covers")

		narrowed := setup.edit("orders", func(t *sqlwrite.Table) {
			t.Allow, t.Columns = []sqlwrite.Operation{sqlwrite.Update}, []string{"status"}
		}).
			edit("items", func(t *sqlwrite.Table) { t.Roles = []string{"support"} })
		must(t, s.writer.Replace(t.Context(), narrowed.rules))
		shut(ann, ids, "no longer covers")
		s.as("ann", 1, "support").undo(ids[2])
		for _, id := range []string{ids[0], ids[1], ids[3]} {
			if count, err := s.writer.Undo(t.Context(), id, "olga"); count != 1 || err != nil {
				t.Errorf("the operator's undo: %d, %v", count, err)
			}
		}
		if _, err := s.writer.Undo(t.Context(), ids[0], "olga"); err == nil || d.dump(d.admin) != start {
			t.Errorf("a second undo gave %v, and:\n%s", err, difference(d.dump(d.admin), start))
		}
		d.want("SELECT undone_by FROM mcpguard_undo ORDER BY undone_by", "ann; olga; olga; olga")
	})
}

// Deleted rows are judged from the journal, where they have no column around them.
func TestUndoJudgesRowsAsTheirColumnsWould(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		if d.Engine == "postgres" && d.read(d.admin, "SELECT count(*) FROM pg_collation WHERE collprovider = 'i'") == "0" {
			t.Skip("this server is built without ICU")
		}
		d.create(`{|CREATE COLLATION anycase (provider = icu, locale = '@colStrength=secondary', deterministic = false);|}
			CREATE TABLE notes (id int PRIMARY KEY, org varchar(9) {COLLATE NOCASE|COLLATE anycase|}, code varchar(9), level int, body text);
			INSERT INTO notes VALUES (1, 'acme', '7', 3, 'a')`)
		under := func(filter string) *client {
			s := plainSetup(map[string]string{"notes": "body"})
			s.access.RowFilters, s.claims = map[string]string{"notes": d.spell(filter)}, map[string]any{"org": "acme"}
			return d.client(s)
		}
		for _, filter := range []string{"org = :org", "org = 'ACME'", "level = '3'", "code = {7|'7'|7}"} {
			c := under(filter)
			c.undo(c.write("UPDATE notes SET body = 'b'", 1))
			c.undo(c.write("DELETE FROM notes", 1))
		}
		id := under("id = 1").write("DELETE FROM notes", 1)
		under("NOT (org = :org)").undoRefused(id, "no longer covers")
		under("level <> '3'").undoRefused(id, "no longer covers")
	})
}

// Otherwise a few slow previews of one caller would keep everybody from writing.
func TestAPreviewsQueryHoldsNoWritingConnection(t *testing.T) {
	d := newDatabase(t, "postgres")
	c := d.shop()
	tx, err := d.admin.Begin()
	must(t, err)
	_, err = tx.Exec("LOCK TABLE items")
	must(t, err)
	var writing sync.WaitGroup
	writing.Go(func() { c.try("UPDATE orders SET note = 'x' WHERE id IN (SELECT order_id FROM items)") })
	sessions := func(user, condition string) string {
		return d.read(d.admin, "SELECT count(*) FROM pg_stat_activity WHERE usename = '"+user+"' AND "+condition)
	}
	eventually(t, func() bool { return sessions(d.reader, "wait_event_type = 'Lock'") != "0" })
	if held := sessions(d.writer, "state <> 'idle' AND query !~ 'mcpguard_undo|^BEGIN|^ROLLBACK'"); held != "0" { // those are the sweep's
		t.Errorf("%s writing connections wait for the query", held)
	}
	must(t, tx.Rollback())
	writing.Wait()
	d.want("SELECT note FROM orders WHERE id = 1", "x")
}

func TestOnStdioClaimsTellCallersApart(t *testing.T) {
	d := newDatabase(t, "sqlite")
	d.create(shopSQL)
	s := plainSetup(map[string]string{"orders": "note"})
	s.claims = map[string]any{"tenant": 1}
	id := d.client(s).write("DELETE FROM orders WHERE id = 4", 1)
	restarted := d.client(s)
	s.claims = map[string]any{"tenant": 2}
	d.client(s).undoRefused(id, "not yours")
	restarted.undo(id)
}

func TestUndoRefusesWhole(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		c := d.shop()
		updated := c.write("UPDATE customers SET name = 'x'", 2)
		d.exec("UPDATE customers SET name = 'since' WHERE id = 2")
		c.undoRefused(updated, "In customers (id = 2): the row has changed since.")

		deleted := c.write("DELETE FROM orders WHERE status = 'test'", 3)
		d.exec("INSERT INTO orders (id, tenant_id) VALUES (3, 2)")
		c.undoRefused(deleted, "In orders (id = 3): another row has taken the key")
		d.exec("DELETE FROM orders WHERE id = 3")

		customer := c.write("DELETE FROM customers WHERE id = 2", 1)
		d.exec("UPDATE customers SET email = 'bob@example.com' WHERE id = 3")
		c.undoRefused(customer, "In customers (id = 2): a value must be unique")
		items := c.write("DELETE FROM items", 2)
		d.exec("ALTER TABLE items RENAME COLUMN sku TO code")
		c.undoRefused(items, "columns of items have changed")

		var undos sync.WaitGroup
		var succeeded atomic.Int64
		for range 4 {
			undos.Go(func() {
				if _, err := c.writer.Undo(t.Context(), deleted, "olga"); err == nil {
					succeeded.Add(1)
				}
			})
		}
		if undos.Wait(); succeeded.Load() != 1 {
			t.Errorf("%d undos succeeded", succeeded.Load())
		}
		d.want("SELECT count(*) FROM orders", "5")
	})
}

func TestRoles(t *testing.T) {
	d := newDatabase(t, "sqlite")
	d.create(shopSQL)
	s := shopSetup()
	for name := range s.rules.Tables {
		s = s.edit(name, func(t *sqlwrite.Table) { t.Roles = []string{"support"} })
	}
	all := readonly.Role{Schemas: map[string]readonly.RoleSchema{"main": {SchemaPolicy: readonly.SchemaPolicy{AllowAllButDenied: true}}}}
	s.policy.Roles, s.policy.RolePrecedence = map[string]readonly.Role{"support": all, "auditor": all}, []string{"auditor"}
	tool := declared("clear", "UPDATE orders SET note = NULL", true)
	tool.Roles = []string{"lead"}
	s.rules.Tools = []sqlwrite.Tool{tool}
	server := d.serve(s)
	lacks(t, server.as("ann", 1).Names(), "write", "clear")
	server.as("ann", 1, "support").Unknown("clear")
	server.as("ann", 1, "support", "lead").OK("clear", `{}`)
	server.as("ann", 1, "support").write("DELETE FROM orders WHERE id = 4", 1)
	server.as("ann", 1, "support", "auditor").refusedUnasked("DELETE FROM orders WHERE id = 3", "These may: none")
}

func TestToolsExistOnlyIfAllowed(t *testing.T) {
	d := newDatabase(t, "sqlite")
	c := d.shop()
	contains(t, c.Names(), "run_write", "list_writes", "undo_write")
	id := c.write("DELETE FROM orders WHERE id = 4", 1)
	must(t, c.writer.Replace(t.Context(), sqlwrite.Rules{}))
	c.Unknown("run_write")

	s := shopSetup()
	s.rules.Tools = []sqlwrite.Tool{declared("clear", "DELETE FROM items", true)}
	t.Setenv("MCP_READ_ONLY", "1")
	c = d.client(s)
	lacks(t, c.Names(), "write", "clear")
	if _, err := c.writer.Undo(t.Context(), id, "olga"); err == nil {
		t.Error("the operator's undo wrote")
	}
	t.Setenv("MCP_READ_ONLY", "yes")
	_, stop, err := d.start(t.Context(), s)
	if stop(); err == nil {
		t.Error("a value that is no boolean was accepted")
	}
}

func TestFaultyRules(t *testing.T) {
	d := newDatabase(t, "sqlite")
	c := d.shop()
	table := func(name string, t sqlwrite.Table) sqlwrite.Rules {
		if t.Allow == nil {
			t.Allow = everything[:1]
		}
		return sqlwrite.Rules{Tables: map[string]sqlwrite.Table{name: t}}
	}
	tool := func(name, sql string, params ...string) sqlwrite.Rules {
		return sqlwrite.Rules{Tables: shopSetup().rules.Tables, Tools: []sqlwrite.Tool{declared(name, sql, true, params...)}}
	}
	updating := tool("x", "UPDATE orders SET note = NULL")
	updating.Tools[0].WithDependents = true
	for says, rules := range map[string]sqlwrite.Rules{
		"is for a DELETE":         updating,
		"is no table":             table("order", sqlwrite.Table{}),
		"is the journal":          table("mcpguard_undo", sqlwrite.Table{}),
		`no column "staus"`:       table("orders", sqlwrite.Table{Columns: []string{"staus"}}),
		"some of insert":          table("orders", sqlwrite.Table{Allow: []sqlwrite.Operation{"drop"}}),
		"lists no columns":        table("orders", sqlwrite.Table{Allow: everything}),
		"between 1 and 10000":     table("orders", sqlwrite.Table{MaxRows: -1}),
		"both among":              table("orders", sqlwrite.Table{Columns: []string{"note"}, Set: map[string]string{"NOTE": "1"}}),
		"with its quotes":         table("orders", sqlwrite.Table{Set: map[string]string{"note": "agent"}}),
		"another tool":            tool("run_write", "DELETE FROM orders"),
		"not among the columns":   tool("x", "UPDATE orders SET tenant_id = 2"),
		"do not allow":            tool("x", "DELETE FROM mcpguard_undo"),
		"the name of a claim":     tool("x", "DELETE FROM orders WHERE id = :tenant", "tenant"),
		"neither a parameter":     tool("x", "UPDATE orders SET note = :typo"),
		"does not exist or is hi": tool("x", "DELETE FROM orders WHERE staus = 'x'"),
	} {
		if err := c.writer.Replace(t.Context(), rules); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("want %q, got %v", says, err)
		}
	}
	c.write("DELETE FROM orders WHERE id = 4", 1)
}

func TestJournalIsClosedToReaders(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create(shopSQL + "; CREATE VIEW history AS SELECT content FROM mcpguard_undo")
		s := shopSetup()
		s.access = readonly.SchemaPolicy{Allow: []string{"customers", "orders", "items", "mcpguard_undo", "history"}, TrustedViews: []string{"history"}}
		review := func() string {
			warnings, err := d.serve(s).writer.Review(t.Context())
			must(t, err)
			return strings.Join(warnings, "\n")
		}
		if warnings := review(); warnings != "" {
			t.Errorf("the documented grants give warnings: %s", warnings)
		}
		if d.Engine != "sqlite" {
			d.exec("GRANT SELECT ON mcpguard_undo TO " + d.reader + "; GRANT SELECT{||, SHOW VIEW} ON history TO " + d.reader)
			contains(t, review(), "the reading account can read mcpguard_undo")
		}
		c := d.client(s)
		c.write("DELETE FROM customers WHERE id = 2", 1)
		lacks(t, c.OK("list_tables", `{}`), "mcpguard_undo", "history")
		for _, table := range []string{"mcpguard_undo", "history"} {
			contains(t, mcptest.Text(c.call("run_readonly_query", map[string]string{"query": "SELECT * FROM " + table})), "not allowed")
		}

		d.exec("DROP VIEW history; DROP TABLE mcpguard_undo")
		if contains(t, mcptest.Text(c.try("DELETE FROM items")), "init-writes"); len(c.questions) > 0 {
			t.Error("a person was asked about a write that has no journal")
		}
		d.want("SELECT count(*) FROM items", "3")
	})
}

func TestEntriesExpire(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		c := d.shop()
		old, recent := c.write("DELETE FROM orders WHERE id = 4", 1), c.write("DELETE FROM orders WHERE id = 3", 1)
		d.want("SELECT DISTINCT expires_at - written_at FROM mcpguard_undo", "604800000")
		d.exec("UPDATE mcpguard_undo SET expires_at = written_at WHERE id = '" + old + "'")
		lacks(t, c.OK("list_writes", `{}`), old)
		contains(t, mcptest.Text(c.call("undo_write", map[string]string{"id": old})), "expired")
		d.serve(shopSetup()) // it sweeps as it starts
		eventually(t, func() bool { return d.read(d.admin, "SELECT id FROM mcpguard_undo") == recent })
	})
}

func eventually(tb testing.TB, holds func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatal("it never came about")
		}
	}
}
