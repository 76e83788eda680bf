package sqlwrite_test

import (
	"slices"
	"testing"

	"github.com/mcpguard/mcpguard/confirm/sqlwrite"
	"github.com/mcpguard/mcpguard/readonly"
)

// stamp has triggers count in the column updated_at of a table.
func (d *database) stamp(table string, ops ...string) {
	for _, op := range ops {
		when := d.spell("{AFTER|BEFORE|BEFORE} ") + op + " ON " + table
		d.trigger(table+op, when, "{UPDATE "+table+" SET updated_at = updated_at + 1 WHERE id = new.id|new.updated_at := new.updated_at + 1|SET new.updated_at = new.updated_at + 1}")
	}
}

func TestATriggersColumnDoesNotStandInTheWay(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create("CREATE TABLE notes (id int PRIMARY KEY, body varchar(9), state varchar(9) DEFAULT 'new', updated_at int DEFAULT 0); INSERT INTO notes (id, body) VALUES (1, 'a')")
		d.stamp("notes", "INSERT", "UPDATE")
		c := d.client(plainSetup(map[string]string{"notes": "id body"}).edit("notes", allowTriggers))
		ids := []string{
			c.write("INSERT INTO notes (id, body) VALUES (2, 'a')", 1), c.write("UPDATE notes SET body = 'b'", 2), c.write("UPDATE notes SET body = 'c'", 2),
			c.write("DELETE FROM notes", 2),
		}
		contains(t, c.questions[0], "they may set notes.updated_at anew")
		for _, id := range slices.Backward(ids) {
			c.undo(id)
		}
		d.want("SELECT id, body, CASE WHEN updated_at > 0 THEN 'stamped' END FROM notes", "1,a,stamped")

		inserted := c.write("INSERT INTO notes (id) VALUES (3)", 1)
		d.exec("UPDATE notes SET state = 'paid'")
		c.undoRefused(inserted, "(id = 3): the row has changed")
	})
}

func TestATotalThatTriggersKeepIsNotCountedTwice(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create(`CREATE TABLE stock (n int); INSERT INTO stock VALUES (10); CREATE TABLE bills (id int PRIMARY KEY, total int); INSERT INTO bills VALUES (1, 0), (2, 0), (3, 0);
			CREATE TABLE charges (id int PRIMARY KEY, bill int, cents int, FOREIGN KEY (bill) REFERENCES bills (id) ON DELETE CASCADE)`)
		d.trigger("added", "AFTER INSERT ON charges", "UPDATE bills SET total = total + new.cents WHERE id = new.bill; UPDATE stock SET n = n - 1")
		d.trigger("removed", "AFTER DELETE ON charges", "UPDATE bills SET total = total - old.cents WHERE id = old.bill; UPDATE stock SET n = n + 1")
		d.exec("INSERT INTO charges VALUES (1, 1, 5), (2, 1, 7)")
		s := plainSetup(map[string]string{"bills": "total", "charges": "cents"})
		const statement = "DELETE FROM bills WHERE id <> 2"
		d.client(s).refusedUnasked(statement, "charges cannot be written: a trigger")
		c, start := d.client(s.edit("charges", allowTriggers)), d.dump(d.admin)
		c.undo(c.write(statement, 4))
		d.wantDump(start)
		c.runScript(c.write(statement, 4))
		d.wantDump(start)

		id := c.write(statement, 4)
		d.exec("INSERT INTO charges VALUES (2, 2, 1)")
		_, _, err := c.writer.UndoSkippingConflicts(t.Context(), id, "olga")
		must(t, err)
		d.want("SELECT id FROM bills ORDER BY id", "2; 3")
		d.exec("DELETE FROM charges WHERE id = 2")
		_, err = c.writer.Undo(t.Context(), id, "olga")
		must(t, err)
		d.wantDump(start)
	})
}

func TestACountOfRowsThatWereSetToNull(t *testing.T) {
	onEach(t, engines, func(_ *testing.T, d *database) {
		d.create(`CREATE TABLE teams (id int PRIMARY KEY, size int); INSERT INTO teams VALUES (1, 2);
			CREATE TABLE folks (id int PRIMARY KEY, team int, FOREIGN KEY (team) REFERENCES teams (id) ON DELETE SET NULL); INSERT INTO folks VALUES (1, 1), (2, 1)`)
		d.trigger("moved", "AFTER UPDATE ON folks", "UPDATE teams SET size = size - 1 WHERE id = old.team; UPDATE teams SET size = size + 1 WHERE id = new.team")
		c := d.client(plainSetup(map[string]string{"teams": "size", "folks": "team"}).edit("folks", allowTriggers))
		c.undo(c.write("DELETE FROM teams", 3))
		d.want("SELECT size FROM teams", "2")
	})
}

func TestWhatATriggerOverwritesOnInsertIsPutBack(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create(`CREATE TABLE users (id int PRIMARY KEY, state varchar(9), secret varchar(20)); INSERT INTO users VALUES (1, 'active', 'hush');
			CREATE TABLE folders (owner int, FOREIGN KEY (owner) REFERENCES users (id) ON DELETE CASCADE); INSERT INTO folders VALUES (1)`)
		const overwrite = "{UPDATE users SET state = 'new', secret = '#' WHERE id = new.id|new.state := 'new'; new.secret := '#'|SET new.state = 'new', new.secret = '#'}"
		d.trigger("created", d.spell("{AFTER|BEFORE|BEFORE} INSERT ON users"), overwrite)
		s := plainSetup(map[string]string{"users": "state", "folders": "owner"}).edit("users", allowTriggers)
		s.access.Masks = map[string]readonly.Mask{"secret": readonly.MaskHide}
		c, start := d.client(s), d.dump(d.admin)
		c.undo(c.write("DELETE FROM users", 2))
		d.wantDump(start)
		c.runScript(c.write("DELETE FROM users", 2))
		d.wantDump(start)

		d.trigger("welcome", "AFTER INSERT ON users", "INSERT INTO folders VALUES (new.id)")
		d.trigger("changed", d.spell("{AFTER|BEFORE|BEFORE} UPDATE ON users"), overwrite)
		lacks(t, c.refused("DELETE FROM users", "could not be undone. In users (id = 1): the database would store another value."), "secret")
		contains(t, c.questions[0], "may set users.state anew", "may add further rows to folders")
	})
}

func TestWhatATriggerClearsOnUpdateIsPutBack(t *testing.T) {
	onEach(t, engines, func(_ *testing.T, d *database) {
		d.create("CREATE TABLE plans (id int PRIMARY KEY, state varchar(9), card varchar(9), note varchar(9)); INSERT INTO plans VALUES (1, 'on', 'a', ''), (2, 'on', 'b', '')")
		d.trigger("ended", d.spell("{AFTER|BEFORE|BEFORE} UPDATE ON plans"),
			"{UPDATE plans SET card = NULL WHERE id = new.id AND state = 'off'|IF new.state = 'off' THEN new.card := NULL; END IF|IF new.state = 'off' THEN SET new.card = NULL; END IF}")
		c := d.client(plainSetup(map[string]string{"plans": "state"}).edit("plans", allowTriggers))
		id := c.write("UPDATE plans SET state = 'off'", 2)
		d.exec("UPDATE plans SET note = 'theirs' WHERE id = 2")
		c.undo(id)
		d.want("SELECT state, card, note FROM plans ORDER BY id", "on,a,; on,b,theirs")
	})
}

func TestATriggerExcusesOnlyWhatItDoes(t *testing.T) {
	d := newDatabase(t, "postgres")
	d.create(`CREATE TABLE sums (total int); CREATE TABLE notes (id int PRIMARY KEY, body text, total int); INSERT INTO notes VALUES (1, 'a long text', 0)`)
	d.trigger("summed", "AFTER UPDATE ON notes", "UPDATE sums SET total = total + new.total")
	c := d.client(plainSetup(map[string]string{"notes": "id"}).edit("notes", allowTriggers))
	deleted, inserted := c.write("DELETE FROM notes", 1), c.write("INSERT INTO notes (id) VALUES (2)", 1)
	d.exec("UPDATE notes SET total = 5; ALTER TABLE notes ALTER body TYPE varchar(3)")
	c.undoRefused(deleted, "another value in body")
	c.undoRefused(inserted, "the row has changed")
}

func TestTheOperatorUndoesAWriteWhoseRulesAreGone(t *testing.T) {
	d := newDatabase(t, "sqlite")
	d.create("CREATE TABLE notes (id int PRIMARY KEY, updated_at int); INSERT INTO notes VALUES (1, 0)")
	d.stamp("notes", "INSERT")
	c := d.client(plainSetup(map[string]string{"notes": "id"}).edit("notes", allowTriggers))
	id := c.write("DELETE FROM notes", 1)
	must(t, c.writer.Replace(t.Context(), sqlwrite.Rules{}))
	_, err := c.writer.Undo(t.Context(), id, "olga")
	must(t, err)
	d.want("SELECT id, updated_at FROM notes", "1,1")
}
