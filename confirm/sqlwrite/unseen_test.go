package sqlwrite_test

import (
	"testing"

	"github.com/mcpguard/mcpguard/internal/test/mcptest"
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
