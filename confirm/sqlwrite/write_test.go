package sqlwrite_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/confirm/sqlwrite"
	"github.com/mcpguard/mcpguard/readonly"
)

func TestPreviewWriteAndUndo(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		c := d.shop()
		start := d.dump(d.admin)

		c.person = func(int) bool { return false }
		c.refused("DELETE FROM orders WHERE status = 'test'", "not approved")
		c.person = nil
		deleted := c.write("-- clean up\nDELETE FROM orders AS o WHERE o.status = 'test';", 3)
		contains(t, c.questions[0], "Delete 3 rows from orders", "id = 2 | ", "id = 3 | ", "id = 4 | ", "amount = 3.25")
		lacks(t, c.questions[0], "id = 5", "theirs")
		d.want("SELECT id FROM orders ORDER BY id", "1; 5")

		updated := c.write("UPDATE customers SET name = upper(name), email = 'new@example.com' WHERE email = 'bob@example.com'", 1)
		contains(t, c.questions[0], "name = 'Bob' → 'BOB' | email = 'b***@example.com' → 'n***@example.com'")
		_, afterStatement, _ := strings.Cut(c.questions[0], "changes:")
		lacks(t, afterStatement, "bob@", "new@", "secret", "hush", "tenant_id →")
		journaled := d.read(d.admin, "SELECT content FROM mcpguard_undo WHERE operation = 'update'")
		contains(t, journaled, "bob@example.com")
		lacks(t, journaled, "hush")

		gone := c.write("DELETE FROM customers WHERE id = 2", 1)
		inserted := c.write("INSERT INTO customers (name) VALUES ('Cy'), ('Di')", 2)
		contains(t, c.questions[0], "│ tenant_id = 1 | name = 'Cy'")
		d.want("SELECT tenant_id, name, secret FROM customers WHERE id > 3 ORDER BY id", "1,Cy,unset; 1,Di,unset")

		if id := c.write("DELETE FROM orders WHERE id = 5", 0); id != "" || len(c.questions) > 0 {
			t.Errorf("a write without rows has the id %q, and asked %q", id, c.questions)
		}
		contains(t, c.OK("list_writes", `{}`), deleted, updated, gone, inserted, `"row_count":3`, `"operation":"insert"`)

		c.undoRefused(updated, "(id = 2): the row has been deleted")
		c.person = func(int) bool { return false }
		c.undoRefused(inserted, "not approved")
		c.person = nil
		for _, id := range []string{inserted, gone, updated, deleted} {
			c.undo(id)
			lacks(t, c.questions[0], "bob@", "new@", "hush")
		}
		if got := d.dump(d.admin); got != start {
			t.Errorf("after all undos:\n%s", difference(got, start))
		}
		c.undoRefused(deleted, "undone already")
		c.undoRefused("' OR 1=1 --", "No write with this id")
		contains(t, c.OK("list_writes", `{}`), `"undone":true`)
	})
}

func TestRefusals(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create(shopSQL + "; CREATE TABLE notes (id int PRIMARY KEY)")
		c := d.client(shopSetup().edit("orders", func(t *sqlwrite.Table) { t.MaxRows = 2 }).edit("items", func(t *sqlwrite.Table) { t.Allow = everything[:2] }))
		const forms = "Send one INSERT"
		for statement, says := range map[string]string{
			"":                  forms,
			"DROP TABLE orders": forms,
			"TRUNCATE orders":   forms,
			"SELECT 1":          forms,
			"DELETE FROM orders WHERE id = 4; DROP TABLE orders":                                  forms,
			"DELETE FROM orders WHERE id = 4) OR (1 = 1":                                          forms,
			"DELETE FROM orders WHERE id = 4 UNION SELECT 1":                                      forms,
			"DELETE FROM orders WHERE id = 4 RETURNING *":                                         forms,
			"DELETE FROM orders USING items WHERE id = 4":                                         forms,
			"DELETE orders FROM orders JOIN items":                                                forms,
			"WITH x AS (SELECT 1) DELETE FROM orders WHERE id = 4":                                forms,
			"UPDATE orders SET note = sku FROM items":                                             forms,
			"UPDATE orders, items SET note = sku":                                                 forms,
			"UPDATE OR REPLACE orders SET note = 'x' WHERE id = 4":                                forms,
			"UPDATE IGNORE orders SET note = 'x' WHERE id = 4":                                    forms,
			"REPLACE INTO orders (id) VALUES (4)":                                                 forms,
			"INSERT OR IGNORE INTO orders (id) VALUES (4)":                                        forms,
			"INSERT INTO orders (id) SELECT 9":                                                    forms,
			"INSERT INTO orders (id) VALUES (4) ON CONFLICT (id) DO UPDATE SET note = 'x'":        forms,
			"INSERT INTO orders (id) VALUES (4) ON DUPLICATE KEY UPDATE note = 'x'":               forms,
			"UPDATE orders SET amount = max(amount) WHERE id = 4":                                 "aggregate",
			"DELETE FROM orders WHERE {random|random|rand}() > 0":                                 "at random",
			"DELETE FROM orders WHERE status = 'test'":                                            "3 rows of orders, and the cap for one write is 2",
			"INSERT INTO orders (id) VALUES (7), (8), (9)":                                        "3 rows of orders, and the cap for one write is 2",
			"DELETE FROM notes":                                                                   "These may: customers, items, orders.",
			"DELETE FROM items":                                                                   "only insert and update",
			"DELETE FROM mcpguard_undo":                                                           "does not exist or is not allowed",
			"DELETE FROM orders WHERE note IN (SELECT content FROM mcpguard_undo)":                "does not exist or is not allowed",
			"UPDATE orders SET tenant_id = 2 WHERE id = 4":                                        "It may set: customer_id, status, amount, note.",
			"UPDATE orders SET id = 9 WHERE id = 4":                                               "It may set: customer_id, status, amount, note.",
			"UPDATE customers SET secret = 'x'":                                                   "It may set: name, email.",
			"UPDATE orders SET note = 'a', note = 'b' WHERE id = 4":                               "twice",
			"INSERT INTO orders (id, note) VALUES (9)":                                            "1 values for the 2 columns",
			"UPDATE orders SET status = NULL WHERE id = 4":                                        "status cannot be NULL",
			"UPDATE customers SET name = email":                                                   "masked",
			"UPDATE customers SET email = email":                                                  "masked",
			"UPDATE customers SET name = coalesce(email, 'x')":                                    "masked",
			"UPDATE customers SET name = secret":                                                  "secret",
			"UPDATE orders SET amount = (SELECT email FROM customers WHERE id = 1) WHERE id = 4":  "masked",
			"INSERT INTO orders (id) VALUES ((SELECT email FROM customers WHERE id = 1))":         "masked",
			"DELETE FROM customers WHERE email LIKE 'b%'":                                         "masked",
			"UPDATE orders SET note = {load_extension|pg_read_file|load_file}('x') WHERE id = 4":  "previewed as a SELECT",
			"DELETE FROM orders WHERE id = 1":                                                     "Rows of items depend on these",
			"DELETE FROM customers WHERE id = 1":                                                  "Rows of orders and items depend on these",
			"INSERT INTO items (order_id, line) VALUES (2, 1), (5, 2)":                            "a row of orders that you can see",
			"UPDATE orders SET note = '" + strings.Repeat("x", 70_000) + "' WHERE id = 4":         "longer than 64 KiB",
			"DELETE FROM orders WHERE " + strings.Repeat("(", 99) + "1" + strings.Repeat(")", 99): "nests",
		} {
			lacks(t, c.refusedUnasked(statement, says), "hush", "ann@", "zed@")
		}
		theirs, nobodys := c.refusedUnasked("UPDATE orders SET customer_id = 3 WHERE id = 4"), c.refusedUnasked("UPDATE orders SET customer_id = 99 WHERE id = 4")
		if theirs != nobodys {
			t.Errorf("another tenant's row can be told from none: %q and %q", theirs, nobodys)
		}
		c.write("UPDATE orders SET customer_id = 2, note = (SELECT max(name) FROM customers) WHERE id = 4", 1)
		d.want("SELECT customer_id, note FROM orders WHERE id = 4", "2,Bob")

		// The servers' own messages for these quote the other row, or all of this one.
		told := c.refused("UPDATE customers SET email = 'zed@other.example' WHERE id = 1", "must be unique") +
			c.refused("INSERT INTO orders (id) VALUES (5)", "must be unique") +
			c.refused("UPDATE customers SET name = 'forbidden' WHERE id = 1", "A check") +
			c.refused("INSERT INTO customers (email) VALUES ('x')", "cannot be NULL")
		lacks(t, told+c.log.String(), "hush", "ann@", "zed@", "Zed", "unset")

		if d.Engine != "sqlite" {
			c.refusedUnasked("UPDATE orders SET status = 'twenty-one characters' WHERE id = 4", "does not fit the column status")
			c.refusedUnasked("UPDATE orders SET amount = 'many' WHERE id = 4")
			c.write("UPDATE orders SET amount = 1.235, status = DEFAULT WHERE id = 4", 1)
			contains(t, c.questions[0], "status = 'test' → (the default) | amount = 3.25 → 1.24")
			d.want("SELECT status, amount FROM orders WHERE id = 4", "new,1.24")
		}
		if d.isMySQL() {
			c.refusedUnasked("UPDATE orders SET status = 'x', note = status WHERE id = 4", "is set before it")
			c.refusedUnasked("DELETE FROM orders WHERE id = 4 /*! OR 1 = 1 */")
			c.write("DELETE FROM orders WHERE status = 'test' ORDER BY amount DESC LIMIT 1", 1)
			d.want("SELECT id FROM orders ORDER BY id", "1; 2; 4; 5")
		}
	})
}

func TestRowsStayWithinTheFilter(t *testing.T) {
	onEach(t, engines, func(_ *testing.T, d *database) {
		d.create(shopSQL)
		c := d.client(shopSetup().edit("orders", func(t *sqlwrite.Table) { t.Set, t.Columns = nil, []string{"id", "tenant_id"} }))
		c.refused("UPDATE orders SET tenant_id = 2 WHERE id = 4", "outside the rows")
		c.refused("INSERT INTO orders (id, tenant_id) VALUES (8, 1), (9, 2)", "outside the rows")
		c.write("INSERT INTO orders (id, tenant_id) VALUES (8, 1)", 1)
		c.write("UPDATE items SET sku = 'x'", 2)
		c.undo(c.write("DELETE FROM items", 2))
		d.want("SELECT sku FROM items ORDER BY order_id", "x; x; z")
	})
}

func TestSetFillsOtherColumns(t *testing.T) {
	onEach(t, engines, func(_ *testing.T, d *database) {
		d.create(shopSQL)
		s := shopSetup().edit("customers", func(t *sqlwrite.Table) {
			t.Columns, t.Set = []string{"name"}, map[string]string{"tenant_id": ":tenant", "secret": "lower('AGENT')", "email": ":caller"}
		})
		c := d.client(s)
		c.undo(c.write("UPDATE customers SET name = 'x' WHERE id = 1", 1))
		c.write("INSERT INTO customers (name) VALUES ('Cy')", 1)
		d.want("SELECT email, secret FROM customers WHERE id IN (1, 4) ORDER BY id", "ann@example.com,hush-ann; (anonymous),agent")
		for _, claim := range []any{nil, "1 OR 1=1", "1x"} {
			s.claims = map[string]any{"tenant": claim}
			d.client(s).refusedUnasked("INSERT INTO customers (name) VALUES ('Di')", `"tenant" claim`)
		}
	})
}

func TestMaskedValuesSpendTheLookupBudget(t *testing.T) {
	d := newDatabase(t, "sqlite")
	d.create(shopSQL)
	s := shopSetup()
	s.policy.LookupBudget = readonly.Rate{Count: 4, Per: time.Hour}
	c := d.client(s)
	c.write("INSERT INTO customers (name, email) VALUES ('a', 'a@x.example'), ('b', 'b@x.example')", 2)
	c.write("UPDATE customers SET name = 'c' WHERE email = 'a@x.example'", 1)
	c.refused("UPDATE customers SET email = 'zed@other.example' WHERE id = 1", "unique")
	c.refusedUnasked("UPDATE customers SET email = 'zed@other.example' WHERE id = 1", "limit of 4 lookups")
	c.refusedUnasked("DELETE FROM customers WHERE email = 'b@x.example'", "limit of 4 lookups")
	c.write("UPDATE customers SET name = 'd' WHERE id = 1", 1)
}

// fill adds the table many, with rows numbered from 1.
func (d *database) fill(count int) {
	rows := make([]string, count)
	for i := range rows {
		rows[i] = fmt.Sprintf("(%d, 0, 'row %[1]d')", i+1)
	}
	d.create("CREATE TABLE many (id int PRIMARY KEY, n int, label varchar(20)); INSERT INTO many VALUES " + strings.Join(rows, ", "))
}

func TestAPromptCountsTheRowsThatItLeavesOut(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.fill(1000)
		s := plainSetup(map[string]string{"many": "n"})
		c, start := d.client(s), d.dump(d.admin)
		id := c.write("DELETE FROM many", 1000)
		shown := strings.Count(c.questions[0], "'row ")
		contains(t, c.questions[0], "│ 1 | 0 | 'row 1'", fmt.Sprintf("Left out below: %d rows.", 1000-shown))
		if c.undo(id); d.dump(d.admin) != start {
			t.Error("the rows did not come back")
		}
		for _, policy := range []readonly.Policy{{MaxRows: 50}, {MaxBytes: 500}} {
			s.policy = policy
			d.client(s).refusedUnasked("DELETE FROM many WHERE id <= 60", "would write 60 rows", "preview hold only")
		}
	})
}

func TestLimitsOnSize(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create("CREATE TABLE files (id int PRIMARY KEY, shown {text|text|longtext}, hidden {text|text|longtext})")
		repeat := func(n int) string {
			return fmt.Sprintf("{printf('%%.*c', %d, 'x')|repeat('x', %[1]d)|repeat('x', %[1]d)}", n)
		}
		d.exec(fmt.Sprintf("INSERT INTO files VALUES (1, %s, ''), (2, %s, ''), (3, '', %s), (4, '', %s)", repeat(25_000), repeat(500_000), repeat(4<<20-1000), repeat(4<<20)))
		d.tables = nil // too large to dump for each refusal
		s := plainSetup(map[string]string{"files": "shown"})
		s.access.Masks = map[string]readonly.Mask{"hidden": readonly.MaskHide}
		c := d.client(s)
		c.write("DELETE FROM files WHERE id = 1", 1)
		contains(t, c.questions[0], fmt.Sprintf("Left out below: %d characters.", 25_000-strings.Count(c.questions[0], "x")))
		c.undo(c.write("DELETE FROM files WHERE id = 2", 1))
		c.refusedUnasked("DELETE FROM files WHERE id = 4", "limit of 4 MiB")
		c.undo(c.write("DELETE FROM files WHERE id = 3", 1))
		c.write("UPDATE files SET shown = 'y' WHERE id = 4", 1)
		d.want("SELECT id, length(hidden) FROM files ORDER BY id", "2,0; 3,4193304; 4,4194304")
		d.exec("INSERT INTO files VALUES (5, '', " + repeat(5000) + ")")
		c.refusedUnasked("UPDATE files SET shown = 'z' WHERE id > 2", "more than 8 MiB")
	})
}

func TestLargeWritesShareABoundOnMemory(t *testing.T) {
	d := newDatabase(t, "sqlite")
	d.create("CREATE TABLE files (id int PRIMARY KEY, n int, hidden blob); INSERT INTO files SELECT value, 0, zeroblob((value < 5) * 7000000) FROM json_each('[1,2,3,4,5]')")
	d.tables = nil // too large to dump
	s := plainSetup(map[string]string{"files": "n"})
	s.access.Masks = map[string]readonly.Mask{"hidden": readonly.MaskHide}
	var c *client
	started := 0
	count := func(id int) string { return fmt.Sprint("UPDATE files SET n = n + 1 WHERE id = ", id) }
	// Each write starts the next while it holds its rows.
	s.guards = beforeTheLock(func() {
		if started++; started < 3 {
			c.try(count(started + 1))
		} else if started == 3 {
			c.refusedUnasked(count(4), "Too many large writes")
			c.try(count(5))
		}
	})
	c = d.client(s)
	c.write(count(1), 1)
	c.write(count(4), 1)
	d.want("SELECT n FROM files ORDER BY id", "1; 1; 1; 1; 1")
}
