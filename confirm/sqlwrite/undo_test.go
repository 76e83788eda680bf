package sqlwrite_test

import (
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func TestOnlyWrittenColumnsAreComparedAndRestored(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.fill(50)
		if d.isMySQL() {
			d.exec("ALTER TABLE many ADD at timestamp(6) NULL DEFAULT '2020-01-02' ON UPDATE CURRENT_TIMESTAMP(6)")
		}
		c := d.client(plainSetup(map[string]string{"many": "n"}))
		id := c.write("UPDATE many SET n = 1", 50)
		d.exec("UPDATE many SET label = 'theirs' WHERE id = 7; UPDATE many SET n = 2 WHERE id IN (8, 9)")
		if c.undoRefused(id, "In many (id = 8), (id = 9): the row has changed since."); len(c.questions) > 0 {
			t.Error("a person was asked")
		}
		d.exec("UPDATE many SET n = 1")
		c.undo(id)
		d.want("SELECT max(n), max(label) FROM many", "0,theirs")
		if d.isMySQL() {
			d.want("SELECT id FROM many WHERE at <> '2020-01-02' ORDER BY id", "7; 8; 9")
		}
	})
}

func TestUndoAfterAColumnIsAdded(t *testing.T) {
	onEach(t, engines, func(_ *testing.T, d *database) {
		c := d.shop()
		ids := []string{c.write("DELETE FROM orders WHERE id = 1", 3), c.write("UPDATE orders SET note = 'x' WHERE id = 2", 1), c.write("INSERT INTO orders (id) VALUES (9)", 1)}
		d.exec("ALTER TABLE orders ADD COLUMN more int NOT NULL DEFAULT 7 {||FIRST}; ALTER TABLE items ADD COLUMN note text")
		for _, id := range ids {
			c.undo(id)
		}
		d.want("SELECT id, amount * 4 = 42, note, more FROM orders WHERE id IN (1, 2, 9) ORDER BY id", d.spell("1,{1|true|1},NULL,7; 2,{0|false|0},NULL,7"))
		d.want("SELECT sku, note FROM items WHERE order_id = 1 ORDER BY sku", "a,NULL; b,NULL")
	})
}

func TestSkippingConflictsRestoresTheRest(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create(ledgerSQL + "; CREATE UNIQUE INDEX one_sku ON items (sku)")
		c, start := d.client(ledgerSetup()), d.dump(d.admin)
		skip := func(id string, rows int, says ...string) {
			t.Helper()
			count, skipped, err := c.writer.UndoSkippingConflicts(t.Context(), id, "olga")
			if err != nil || count != rows || len(skipped) != len(says) {
				t.Fatalf("%d rows were restored, and these skipped: %q, %v", count, skipped, err)
			}
			contains(t, strings.Join(skipped, "\n"), says...)
		}
		id := c.writeWithDependents(deleteTestOrders, 12)
		d.exec("INSERT INTO orders (id, tenant_id) VALUES (2, 2); INSERT INTO items VALUES (1, 9, 'e')")
		if _, err := c.writer.Undo(t.Context(), id, "olga"); err == nil {
			t.Fatal("the undo was not refused")
		}
		// The rows of the old order 2 must not come back under the new one.
		skip(id, 5, "orders (id = 2): another row has taken the key", "items (order_id = 2, line = 1): it refers to a row that is left", "payments (id = 2)",
			"refunds (token = 'hush-1')", "tags (order_id = 2)", "tags (order_id = 2)", "items (order_id = 3, line = 2): a value must be unique")
		d.want("SELECT order_id, sku FROM items WHERE order_id IN (2, 3)", "3,d")
		d.want("SELECT order_id FROM memos WHERE id = 1", "3")
		c.undoRefused(id, "undone already, but for 7 rows")
		contains(t, c.OK("list_writes", `{}`), `"rows_left":7`)
		if _, _, err := c.writer.UndoSkippingConflicts(t.Context(), id, "olga"); err == nil {
			t.Error("an undo of no row succeeded")
		}

		d.exec("DELETE FROM orders WHERE id = 2; DELETE FROM items WHERE line = 9")
		skip(id, 7)
		d.wantDump(start)
		if _, err := c.writer.Undo(t.Context(), id, "olga"); err == nil || !strings.Contains(err.Error(), "already") {
			t.Errorf("a further undo gave %v", err)
		}

		id = c.write("INSERT INTO orders (id) VALUES (7), (8), (9)", 3)
		d.exec("INSERT INTO items VALUES (7, 1, 'new'); UPDATE orders SET note = 'x' WHERE id = 8")
		skip(id, 1, "(id = 7): rows of items depend", "(id = 8): the row has changed")
		d.want("SELECT id FROM orders WHERE id > 5 ORDER BY id", "7; 8")
	})
}

func TestSkippingLeavesTheParentOfARowThatStays(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create("CREATE TABLE nodes (id int PRIMARY KEY, up int, n int, FOREIGN KEY (up) REFERENCES nodes (id) ON DELETE CASCADE)")
		c := d.client(plainSetup(map[string]string{"nodes": "id up"}))
		id := c.write("INSERT INTO nodes (id, up) VALUES (1, NULL), (2, 1), (3, 2), (4, 1)", 4)
		d.exec("UPDATE nodes SET n = 1, up = 4 WHERE id = 2")
		_, _, err := c.writer.UndoSkippingConflicts(t.Context(), id, "olga")
		must(t, err)
		d.want("SELECT id FROM nodes ORDER BY id", "1; 2; 4")
	})
}

func TestANewColumnWithoutADefault(t *testing.T) {
	onEach(t, engines, func(_ *testing.T, d *database) {
		c := d.shop()
		deleted, inserted := c.write("DELETE FROM items WHERE line = 2", 1), c.write("INSERT INTO orders (id) VALUES (9)", 1)
		d.exec("ALTER TABLE orders ADD more text; UPDATE orders SET more = 'theirs'")
		c.undoRefused(inserted, "the row has changed")
		if d.Engine == "sqlite" {
			return
		}
		d.exec("ALTER TABLE items ADD gift boolean NOT NULL DEFAULT TRUE; ALTER TABLE items ALTER gift DROP DEFAULT")
		if d.isMySQL() {
			c.undoRefused(deleted, "cannot be NULL, and has no default")
			return
		}
		c.undo(deleted)
		d.want("SELECT gift FROM items WHERE line = 2", "true")
	})
}

func TestSetNullIsComparedInTheColumnThatItCleared(t *testing.T) {
	d := newDatabase(t, "sqlite")
	d.create(`CREATE TABLE users (id int PRIMARY KEY); INSERT INTO users VALUES (1), (2), (3);
		CREATE TABLE tasks (id int PRIMARY KEY, author int REFERENCES users ON DELETE SET NULL, assignee int REFERENCES users ON DELETE SET NULL); INSERT INTO tasks VALUES (1, 1, 2), (2, 2, 1)`)
	c := d.client(plainSetup(map[string]string{"users": "id", "tasks": "author assignee"}))
	id := c.write("DELETE FROM users WHERE id = 1", 3)
	d.exec("UPDATE tasks SET assignee = 3 WHERE id = 1")
	c.undo(id)
	d.want("SELECT author, assignee FROM tasks ORDER BY id", "1,3; 2,1")
}

func TestSkippingKnowsAChildAsItsForeignKeyDoes(t *testing.T) {
	onEach(t, engines[2:], func(t *testing.T, d *database) {
		d.create(`CREATE TABLE words (word varchar(9) PRIMARY KEY) CHARSET utf8mb4; INSERT INTO words VALUES ('café'), ('tea');
			CREATE TABLE uses (id int PRIMARY KEY, word varchar(9), FOREIGN KEY (word) REFERENCES words (word) ON DELETE CASCADE) CHARSET utf8mb4; INSERT INTO uses VALUES (1, 'cafe'), (2, 'tea')`)
		c := d.client(plainSetup(map[string]string{"words": "word", "uses": "word"}))
		id := c.write("DELETE FROM words", 4)
		d.exec("INSERT INTO words VALUES ('café')")
		_, _, err := c.writer.UndoSkippingConflicts(t.Context(), id, "olga")
		must(t, err)
		d.want("SELECT word FROM uses", "tea")
	})
}

func TestSkippingLetsDeferredValuesChangePlaces(t *testing.T) {
	d := newDatabase(t, "postgres")
	d.create("CREATE TABLE slots (id int PRIMARY KEY, place int UNIQUE DEFERRABLE, code int UNIQUE); INSERT INTO slots VALUES (1, 1, 1), (2, 2, 2), (3, 3, 3)")
	c := d.client(plainSetup(map[string]string{"slots": "place code"}))
	id := c.write("UPDATE slots SET place = CASE id WHEN 3 THEN 3 ELSE 3 - id END, code = code + 10", 3)
	d.exec("INSERT INTO slots VALUES (4, 4, 3)")
	_, _, err := c.writer.UndoSkippingConflicts(t.Context(), id, "olga")
	must(t, err)
	d.want("SELECT place, code FROM slots ORDER BY id", "1,1; 2,2; 3,13; 4,3")
}

func TestThePersonIsToldThatSQLiteReusesAKey(t *testing.T) {
	d := newDatabase(t, "sqlite")
	c := d.shop()
	d.exec("DELETE FROM orders")
	c.write("DELETE FROM customers WHERE id = 2", 1)
	contains(t, c.questions[0], "may give these keys to the next new rows of customers")
	c.write("INSERT INTO customers (name) VALUES ('Cy')", 1)
	c.write("DELETE FROM customers WHERE id = 1", 1)
	lacks(t, c.questions[0], "Keys")
}

func TestARowThatChangesJustBeforeTheUndosLock(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		id := d.shop().write("UPDATE orders SET note = 'x' WHERE id = 2", 1)
		s := shopSetup()
		s.guards = beforeTheLock(func() { d.exec("UPDATE orders SET status = 'paid' WHERE id = 2") })
		c := d.client(s)
		contains(t, mcptest.Text(c.call("undo_write", map[string]string{"id": id})), "no longer as")
		d.want("SELECT status, note FROM orders WHERE id = 2", "paid,x")
		c.undo(id)
		d.want("SELECT status, note FROM orders WHERE id = 2", "paid,NULL")
	})
}
