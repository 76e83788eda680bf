package sqlwrite_test

import (
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/confirm/sqlwrite"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func TestAParentThatMovesToAnotherTenantMeanwhile(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create(shopSQL)
		s := shopSetup()
		var wait func()
		s.guards, wait = d.stillOpenAtTheLock("UPDATE customers SET tenant_id = 2 WHERE id = 2")
		c := d.client(s)
		for _, statement := range []string{"UPDATE orders SET customer_id = 2 WHERE id = 4", "INSERT INTO orders (id, customer_id) VALUES (9, 2)"} {
			contains(t, mcptest.Text(c.try(statement)), "must name a row of customers that you can see")
			wait()
			d.want("SELECT id FROM orders WHERE customer_id = 2", "")
			d.exec("UPDATE customers SET tenant_id = 1 WHERE id = 2")
		}
	})
}

func TestAnUndoDoesNotReferToAParentThatHasMoved(t *testing.T) {
	onEach(t, engines, func(_ *testing.T, d *database) {
		c := d.shop()
		d.exec("UPDATE orders SET customer_id = 3 WHERE id = 4") // the application has crossed tenants itself
		ids := []string{c.write("DELETE FROM orders WHERE id = 2", 1), c.write("UPDATE orders SET customer_id = 2 WHERE id = 3", 1)}
		d.exec("UPDATE customers SET tenant_id = 2 WHERE id = 1")
		c.undoRefused(ids[0], "In orders (id = 2): a foreign key would name a row that does not exist")
		c.undoRefused(ids[1], "In orders (id = 3): a foreign key would name a row that does not exist")
		c.undo(c.write("DELETE FROM orders WHERE id = 4", 1))
		d.exec("UPDATE customers SET tenant_id = 1 WHERE id = 1")
		c.undo(ids[0])
		c.undo(ids[1])
		d.want("SELECT customer_id FROM orders WHERE id IN (2, 3, 4) ORDER BY id", "1; 1; 3")
	})
}

func TestGrantsOnAFilteredParent(t *testing.T) {
	onEach(t, engines[1:], func(t *testing.T, d *database) {
		d.create(shopSQL)
		d.exec("REVOKE ALL ON customers FROM " + d.writer)
		s := shopSetup()
		delete(s.rules.Tables, "customers")
		review := func(c *client) string {
			warnings, err := c.writer.Review(t.Context())
			must(t, err)
			return strings.Join(warnings, "\n")
		}
		c := d.client(s)
		c.refusedUnasked("UPDATE orders SET customer_id = 2 WHERE id = 4", "may not read and lock")
		contains(t, review(c), "orders refers to customers")
		c.undo(c.write("UPDATE orders SET customer_id = NULL WHERE id = 2", 1))
		c.undo(c.write("DELETE FROM orders WHERE id = 2", 1))

		d.grant("customers", "customers")
		c = d.client(s)
		c.write("UPDATE orders SET customer_id = 2 WHERE id = 4", 1)
		if warnings := review(c); warnings != "" {
			t.Errorf("the documented grants give warnings: %s", warnings)
		}
	})
}

func TestAFilterThatFindsRowsThroughThoseThatAreDeleted(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create(`CREATE TABLE teams (id int PRIMARY KEY, name text); INSERT INTO teams VALUES (1, 'ours'), (2, 'theirs');
			CREATE TABLE members (team int, tenant int, PRIMARY KEY (team, tenant), FOREIGN KEY (team) REFERENCES teams (id) ON DELETE CASCADE); INSERT INTO members VALUES (1, 1), (2, 2)`)
		s := plainSetup(map[string]string{"teams": "name"})
		s.rules.Tables["members"] = sqlwrite.Table{Allow: everything[2:]}
		s.access.RowFilters = map[string]string{"teams": "id IN (SELECT team FROM members WHERE tenant = :tenant)"}
		s.access.SharedTables = []string{"members"}
		id := d.serve(s).as("ann", 1).write("DELETE FROM teams", 2)
		restarted := d.serve(s)
		moved := restarted.as("ann", 2)
		if moved.undoRefused(id, "no longer covers"); len(moved.questions) > 0 {
			t.Errorf("the rows were shown: %s", moved.questions)
		}
		restarted.as("ann", 1).undo(id)
		d.want("SELECT name FROM teams JOIN members ON team = id WHERE tenant = 1", "ours")
	})
}

func TestSuchAFilterIsTriedOnceTheRowsAreBack(t *testing.T) {
	onEach(t, engines, func(_ *testing.T, d *database) {
		d.create(`CREATE TABLE teams (id int PRIMARY KEY, name text); INSERT INTO teams VALUES (1, 'ours'); CREATE TABLE sealed (team int)`)
		s := plainSetup(map[string]string{"teams": "name"})
		s.access.RowFilters = map[string]string{"teams": "id IN (SELECT id FROM teams WHERE id NOT IN (SELECT team FROM sealed))"}
		c := d.client(s)
		id := c.write("DELETE FROM teams", 1)
		d.exec("INSERT INTO sealed VALUES (1)")
		c.undoRefused(id, "(id = 1): the row would be outside")
		d.exec("DELETE FROM sealed")
		c.undo(id)
	})
}

func TestAGrantOnAParentThatIsRevokedJustBeforeTheLock(t *testing.T) {
	d := newDatabase(t, "postgres")
	d.create(shopSQL)
	s := shopSetup()
	s.guards = beforeTheLock(func() { d.exec("REVOKE UPDATE ON customers FROM " + d.writer) })
	d.client(s).refused("UPDATE orders SET customer_id = 2 WHERE id = 4", "may not read and lock")
}
