package sqlwrite_test

import (
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/confirm/sqlwrite"
)

// stamp has triggers count in the column stamp of a table.
func (d *database) stamp(table string, ops ...string) {
	for _, op := range ops {
		when := d.spell("{AFTER|BEFORE|BEFORE} ") + op + " ON " + table
		d.trigger(table+op, when, "{UPDATE "+table+" SET stamp = stamp + 1 WHERE id = new.id|new.stamp := new.stamp + 1|SET new.stamp = new.stamp + 1}")
	}
}

func TestATriggersColumnDoesNotStandInTheWay(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create("CREATE TABLE notes (id int PRIMARY KEY, body varchar(9), state varchar(9) DEFAULT 'new', stamp int DEFAULT 0); INSERT INTO notes (id, body) VALUES (1, 'a')")
		d.stamp("notes", "INSERT", "UPDATE")
		c := d.client(plainSetup(map[string]string{"notes": "id body"}).edit("notes", allowTriggers))
		ids := []string{
			c.write("INSERT INTO notes (id, body) VALUES (2, 'a')", 1), c.write("UPDATE notes SET body = 'b'", 2), c.write("UPDATE notes SET body = 'c'", 2),
			c.write("DELETE FROM notes", 2),
		}
		contains(t, c.questions[0], "they may set notes.stamp anew")
		for _, id := range slices.Backward(ids) {
			c.undo(id)
		}
		d.want("SELECT id, body, CASE WHEN stamp > 0 THEN 'stamped' END FROM notes", "1,a,stamped")

		inserted := c.write("INSERT INTO notes (id) VALUES (3)", 1)
		d.exec("UPDATE notes SET state = 'paid'")
		c.undoRefused(inserted, "(id = 3): the row has changed")
	})
}

func TestATotalThatTriggersKeepIsNotCountedTwice(t *testing.T) {
	onEach(t, engines, func(_ *testing.T, d *database) {
		d.create(`CREATE TABLE bills (id int PRIMARY KEY, total int); INSERT INTO bills VALUES (1, 0);
			CREATE TABLE charges (id int PRIMARY KEY, bill int, cents int, FOREIGN KEY (bill) REFERENCES bills (id) ON DELETE CASCADE)`)
		d.trigger("added", "AFTER INSERT ON charges", "UPDATE bills SET total = total + new.cents WHERE id = new.bill")
		d.trigger("removed", "AFTER DELETE ON charges", "UPDATE bills SET total = total - old.cents WHERE id = old.bill")
		d.exec("INSERT INTO charges VALUES (1, 1, 5), (2, 1, 7)")
		s := plainSetup(map[string]string{"bills": "total", "charges": "cents"})
		d.client(s).refusedUnasked("DELETE FROM bills", "charges cannot be written: a trigger")
		c := d.client(s.edit("charges", allowTriggers))
		c.undo(c.write("DELETE FROM bills", 3))
		d.want("SELECT total, (SELECT sum(cents) FROM charges) FROM bills", "12,12")
	})
}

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
		c.undoRefused(id, "undone already")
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

// runScript runs what UndoSQL prints on a connection of its own, whose settings it changes.
func (c *client) runScript(id string) string {
	c.Helper()
	before := c.dump(c.admin)
	script, err := c.writer.UndoSQL(c.Context(), id)
	must(c, err)
	c.wantDump(before)
	conn, err := c.admin.Conn(c.Context())
	must(c, err)
	defer func(conn *sql.Conn) { must(c, conn.Close()) }(conn)
	if _, err := conn.ExecContext(c.Context(), script+c.spell("{||SET sql_mode = DEFAULT, time_zone = DEFAULT}")); err != nil {
		c.Fatalf("%v\nin: %s", err, script)
	}
	return script
}

func TestThePrintedUndoRestoresEveryValue(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		kinds := append(kindsOn(d.Engine), kind{name: "sly", declared: "text", values: []string{"'\x1b[2J''); DROP TABLE things; --\r\n\\\\! ls \u202e'"}})
		if d.Engine == "postgres" {
			d.exec("CREATE TYPE mood AS ENUM ('sad', 'it''s ok'); CREATE DOMAIN code AS varchar(3)")
		}
		var definitions []string
		for _, k := range kinds {
			definitions = append(definitions, k.name+" "+k.declared)
		}
		d.create("CREATE TABLE things (n int PRIMARY KEY, " + strings.Join(definitions, ", ") + ")")
		const rows = 9
		for n := range rows {
			values := fmt.Sprint(n)
			for _, k := range kinds {
				values += ", " + k.values[n%len(k.values)]
			}
			d.exec("INSERT INTO things VALUES (" + values + ")")
		}
		c, start := d.client(plainSetup(map[string]string{"things": "n words"})), d.dump(d.admin)
		for _, write := range []string{"DELETE FROM things", "UPDATE things SET words = 'x'"} {
			lacks(t, c.runScript(c.write(write, rows)), "\x1b", "\r", "\u202e", "\n\\")
			d.wantDump(start)
		}
		c.runScript(c.write("INSERT INTO things (n) VALUES (99)", 1))
		d.wantDump(start)
	})
}

func TestThePrintedUndoOfARefusedOne(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create(ledgerSQL)
		c, start := d.client(ledgerSetup()), d.dump(d.admin)
		id := c.writeWithDependents(deleteTestOrders, 12)
		d.exec("UPDATE memos SET order_id = 1, at = at WHERE id = 1")
		c.undoRefused(id, "In memos (id = 1): the row has changed")
		d.exec("ALTER TABLE payments RENAME COLUMN card TO pan")
		script, err := c.writer.UndoSQL(t.Context(), id)
		must(t, err)
		contains(t, script, "-- Conflict: memos (id = 1): the row has changed since\nUPDATE", "columns of payments have changed", "'4111000000002222'")
		d.exec("ALTER TABLE payments RENAME COLUMN pan TO card")
		c.runScript(id)
		d.exec("UPDATE memos SET at = '2020-01-02 03:04:05' WHERE id = 1")
		d.wantDump(start)

		d.exec("DROP TABLE tags")
		script, err = c.writer.UndoSQL(t.Context(), id)
		must(t, err)
		contains(t, script, "'twice'")
	})
}

func TestTheOperatorUndoesAWriteWhoseRulesAreGone(t *testing.T) {
	d := newDatabase(t, "sqlite")
	d.create("CREATE TABLE notes (id int PRIMARY KEY, stamp int); INSERT INTO notes VALUES (1, 0)")
	d.stamp("notes", "INSERT")
	c := d.client(plainSetup(map[string]string{"notes": "id"}).edit("notes", allowTriggers))
	id := c.write("DELETE FROM notes", 1)
	must(t, c.writer.Replace(t.Context(), sqlwrite.Rules{}))
	_, err := c.writer.Undo(t.Context(), id, "olga")
	must(t, err)
	d.want("SELECT id, stamp FROM notes", "1,1")
}
