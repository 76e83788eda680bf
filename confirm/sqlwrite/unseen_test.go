package sqlwrite_test

import (
	"testing"

	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/readonly"
)

// securedPlans has rows of two tenants under plans that both share.
func securedPlans(t *testing.T, action string) (*database, *client) {
	d := newDatabase(t, "postgres")
	d.create(`CREATE TABLE plans (id int PRIMARY KEY); INSERT INTO plans VALUES (1), (2);
		CREATE TABLE uses (id int PRIMARY KEY, plan int REFERENCES plans ON DELETE ` + action + `, tenant int); INSERT INTO uses VALUES (1, 1, 1), (2, 2, 1), (3, 2, 2);
		ALTER TABLE uses ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON uses USING (tenant = nullif(current_setting('app.tenant', true), '')::int)`)
	s := plainSetup(map[string]string{"plans": "id", "uses": "plan"})
	s.policy.ClaimSettings, s.claims, s.access.SharedTables = map[string]string{"app.tenant": "tenant"}, map[string]any{"tenant": 1}, []string{"plans"}
	return d, d.client(s)
}

func TestRowsThatRowSecurityHidesAreNeverWritten(t *testing.T) {
	for _, action := range []string{"CASCADE", "SET NULL", "RESTRICT", "NO ACTION DEFERRABLE"} {
		t.Run(action, func(t *testing.T) {
			d, c := securedPlans(t, action)
			start := d.dump(d.admin)
			contains(t, mcptest.Text(c.tryWithDependents("DELETE FROM plans WHERE id = 2")), "Other rows depend")
			lacks(t, c.questions[0], "id = 3")
			d.wantDump(start)
			c.undo(c.writeWithDependents("DELETE FROM plans WHERE id = 1", 2))
			d.wantDump(start)

			id := c.write("INSERT INTO plans VALUES (3), (4)", 2)
			d.exec("INSERT INTO uses VALUES (4, 4, 2)")
			c.undoRefused(id, "In plans (id = 4): other rows depend")
			d.exec("DELETE FROM uses WHERE id = 4")
			c.undo(id)
			d.wantDump(start)
		})
	}
}

func TestAServerThatDoesNotCountWrittenRows(t *testing.T) {
	d, _ := securedPlans(t, "CASCADE")
	d.exec("ALTER ROLE " + d.writer + " SET track_counts = off")
	s := plainSetup(map[string]string{"plans": "id", "uses": "plan"})
	c := d.client(s)
	c.refusedUnasked("DELETE FROM plans WHERE id = 2", "cannot be shown to see every row of uses")
	c.refusedUnasked("INSERT INTO plans VALUES (3)", "could not be undone", "cannot be shown to see")
}

func TestAnAccountThatBypassesRowSecurityKeepsToTheCallersRows(t *testing.T) {
	d, c := securedPlans(t, "CASCADE")
	d.exec("ALTER ROLE " + d.writer + " BYPASSRLS")
	lacks(t, c.refusedUnasked("DELETE FROM plans WHERE id = 2", "Other rows depend"), "uses")
	c.write("DELETE FROM plans WHERE id = 1", 2)
	d.want("SELECT id FROM uses ORDER BY id", "2; 3")
}

func TestAnInsertWhoseUndoCouldNotSeeWhatItTakesAlong(t *testing.T) {
	onEach(t, engines[2:], func(_ *testing.T, d *database) {
		d.create(shopSQL)
		d.exec("REVOKE ALL ON items FROM " + d.writer + "; REVOKE ALL ON orders FROM " + d.writer)
		s := shopSetup()
		c := d.client(s)
		c.undo(c.write("INSERT INTO customers (name) VALUES ('Cy')", 1)) // the key of orders blocks
		d.grant("orders", "orders")
		d.client(s).refusedUnasked("INSERT INTO orders (id) VALUES (9)", "could not be undone", "cannot be shown to see")
	})
}

func TestHonestCascadesUnderRowSecurity(t *testing.T) {
	d := newDatabase(t, "postgres")
	d.create(`CREATE TABLE users (id int PRIMARY KEY); INSERT INTO users VALUES (1), (2), (3);
		CREATE TABLE tasks (id int PRIMARY KEY, author int REFERENCES users ON DELETE SET NULL, assignee int REFERENCES users ON DELETE SET NULL, tenant int);
		CREATE TABLE tokens (token text PRIMARY KEY, holder int REFERENCES users ON DELETE CASCADE, tenant int);
		INSERT INTO tasks VALUES (1, 1, 1, 1), (2, 2, NULL, 2); INSERT INTO tokens VALUES ('hush', 1, 1), ('theirs', 3, 2); CREATE POLICY shown ON tasks FOR SELECT USING (true)`)
	for _, table := range []string{"tasks", "tokens"} {
		d.exec("ALTER TABLE " + table + " ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON " + table + " USING (tenant = nullif(current_setting('app.tenant', true), '')::int)")
	}
	s := plainSetup(map[string]string{"users": "id", "tasks": "author assignee", "tokens": "holder"})
	s.policy.ClaimSettings, s.claims, s.access.SharedTables = map[string]string{"app.tenant": "tenant"}, map[string]any{"tenant": 1}, []string{"users"}
	s.access.Masks, s.policy.AllowMaskedKeys = map[string]readonly.Mask{"tokens.token": readonly.MaskRedact}, true
	c, start := d.client(s), d.dump(d.admin)
	c.undo(c.write("DELETE FROM users WHERE id = 1", 3))
	d.wantDump(start)
	for _, statement := range []string{"DELETE FROM users WHERE id = 2", "DELETE FROM tasks"} {
		c.refused(statement, "Row security lets you read a row of tasks")
	}
	d.exec("ALTER ROLE " + d.writer + " BYPASSRLS")
	c.refusedUnasked("DELETE FROM users WHERE id = 3", "Other rows depend")
}
