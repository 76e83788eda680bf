package sqlwrite_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"
)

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

// SQLite's shell goes on after an error.
func TestThePrintedUndoPutsNothingUnderAStranger(t *testing.T) {
	d := newDatabase(t, "sqlite")
	c := d.shop()
	id := c.write("DELETE FROM orders WHERE id = 1", 3)
	d.exec("INSERT INTO orders (id, tenant_id) VALUES (1, 2)")
	before := d.dump(d.admin)
	script, err := c.writer.UndoSQL(t.Context(), id)
	must(t, err)
	contains(t, script, "-- Conflict: items (order_id = 1, line = 2): it refers to a row that is left")
	d.admin.SetMaxOpenConns(1)
	for line := range strings.Lines(script) {
		_, _ = d.admin.Exec(line) // some must fail
	}
	d.wantDump(before)
}
