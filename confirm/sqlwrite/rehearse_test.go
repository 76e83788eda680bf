package sqlwrite_test

import (
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm/sqlwrite"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/readonly"
)

func allowTriggers(t *sqlwrite.Table)     { t.AllowTriggers = true }
func allowIrreversible(t *sqlwrite.Table) { t.AllowIrreversible = true }

// unchecked runs statements that break foreign keys or checks.
func (d *database) unchecked(script string) {
	d.Helper()
	switch d.Engine {
	case "sqlite":
		d.exec("PRAGMA foreign_keys = 0; PRAGMA ignore_check_constraints = 1; " + script + "; PRAGMA foreign_keys = 1; PRAGMA ignore_check_constraints = 0")
	case "postgres":
		d.exec("SET session_replication_role = replica; " + script + "; RESET session_replication_role")
	case "mysql":
		d.exec("SET foreign_key_checks = 0, sql_mode = ''; " + script + "; SET foreign_key_checks = 1, sql_mode = DEFAULT")
	default:
		d.exec("SET foreign_key_checks = 0, check_constraint_checks = 0, sql_mode = ''; " + script + "; SET foreign_key_checks = 1, check_constraint_checks = 1, sql_mode = DEFAULT")
	}
}

// trigger creates one for each row. The body of each engine says new and old.
func (d *database) trigger(name, when, body string) {
	d.Helper()
	switch body = d.spell(body); d.Engine {
	case "sqlite":
		d.exec("CREATE TRIGGER " + name + " " + when + " BEGIN " + body + "; END")
	case "postgres":
		d.exec("CREATE FUNCTION " + name + "() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN " + body + "; RETURN coalesce(new, old); END$$; " +
			"CREATE TRIGGER " + name + " " + when + " FOR EACH ROW EXECUTE FUNCTION " + name + "()")
	default:
		d.exec("CREATE TRIGGER " + name + " " + when + " FOR EACH ROW BEGIN " + body + "; END")
	}
}

func (d *database) createOrphan() {
	d.create(`CREATE TABLE carts (id int PRIMARY KEY); INSERT INTO carts VALUES (1);
		CREATE TABLE goods (id int PRIMARY KEY, cart int, note varchar(9), FOREIGN KEY (cart) REFERENCES carts (id) {DEFERRABLE INITIALLY DEFERRED|DEFERRABLE INITIALLY DEFERRED|});
		CREATE TABLE marks (id int PRIMARY KEY, good int, FOREIGN KEY (good) REFERENCES goods (id) ON DELETE CASCADE)`)
	d.unchecked("INSERT INTO goods VALUES (1, 1, ''), (2, 9, ''), (3, NULL, ''), (4, 9, ''); INSERT INTO marks VALUES (1, 4)")
}

func orphanSetup() setup {
	return plainSetup(map[string]string{"goods": "cart note", "marks": "good"})
}

func TestAnOrphanIsNotLostUnannounced(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.createOrphan()
		c, start := d.client(orphanSetup()), d.dump(d.admin)
		const says = "could not be undone. In goods (id = 2), (id = 4): the row refers to one of carts that does not exist."
		c.refusedUnasked("DELETE FROM goods", says, "allow_irreversible on goods and marks")
		c.refusedUnasked("UPDATE goods SET cart = 1", says)
		c.undo(c.write("UPDATE goods SET note = 'x'", 4))
		c.undo(c.write("DELETE FROM goods WHERE id IN (1, 3)", 2))
		d.wantDump(start)

		s := orphanSetup().edit("goods", allowIrreversible)
		s.rules.Tools = []sqlwrite.Tool{declared("sweep", "DELETE FROM goods WHERE id = 2", true)}
		opted := d.client(s)
		opted.refusedUnasked("DELETE FROM goods", "allow_irreversible on marks")
		opted.refusal("a tool that asks nobody", func() *mcp.CallToolResult { return opted.call("sweep", struct{}{}) }, "Only a person")
		opted.undo(opted.write("DELETE FROM goods WHERE id = 1", 1))

		result := opted.try("DELETE FROM goods WHERE id < 3")
		id := opted.wrote("the clean-up", result, 2)
		contains(t, strings.Split(opted.questions[0], "\n")[2], "Delete 2 rows from goods. This cannot be undone.")
		contains(t, opted.questions[0], "In goods (id = 2): the row refers")
		contains(t, mcptest.Text(result)+opted.OK("list_writes", `{}`), `"row_count":2,"irreversible":true`, `"undone":false,"irreversible":true`)
		opted.undoRefused(id, "In goods (id = 2): a foreign key")
		d.exec("INSERT INTO carts VALUES (9)")
		opted.undo(id)
		d.want("SELECT count(*) FROM goods", "4")
	})
}

func TestAnOrphanThatTheAccountCannotForesee(t *testing.T) {
	onEach(t, engines[1:], func(_ *testing.T, d *database) {
		d.createOrphan()
		d.exec("REVOKE ALL ON carts FROM " + d.writer)
		c := d.client(orphanSetup())
		c.refused("DELETE FROM goods WHERE id < 4", "could not be undone. In goods (id = 2): a foreign key would name")
		c.undo(c.write("DELETE FROM goods WHERE id = 1", 1))
	})
}

func TestRowsThatBreakACheck(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		const rows, positive = "INSERT INTO stock VALUES (1, 5, 'a'), (2, -5, 'a'), (3, 5, 'secret')", "CONSTRAINT positive CHECK (n > 0)"
		switch d.Engine {
		case "postgres":
			d.create("CREATE DOMAIN code AS text; CREATE TABLE stock (id int PRIMARY KEY, n int, kind code); " + rows +
				"; ALTER TABLE stock ADD " + positive + " NOT VALID; ALTER DOMAIN code ADD CONSTRAINT no_secret CHECK (VALUE <> 'secret') NOT VALID")
		case "mysql":
			d.create("CREATE TABLE stock (id int PRIMARY KEY, n int, kind enum('a'), " + positive + " NOT ENFORCED)")
			d.unchecked(rows)
		default:
			d.create("CREATE TABLE stock (id int PRIMARY KEY, n int, kind {text CONSTRAINT no_secret CHECK (kind IN ('a', ')'))||enum('a')}, " + positive + ")")
			d.unchecked(rows)
		}
		s := plainSetup(map[string]string{"stock": "n"})
		s.access.Masks = map[string]readonly.Mask{"kind": readonly.MaskHide}
		c, start := d.client(s), d.dump(d.admin)
		lacks(t, c.refusedUnasked("DELETE FROM stock WHERE id <> 2", "could not be undone. In stock (id = 3): "), "secret", "kind")
		if d.Engine == "mysql" {
			c.undo(c.write("DELETE FROM stock WHERE id = 2", 1))
		} else {
			c.refusedUnasked("DELETE FROM stock WHERE id < 3", "In stock (id = 2): the row breaks the check positive")
			c.refusedUnasked("UPDATE stock SET n = 1 WHERE id < 3", "In stock (id = 2): the row breaks the check positive")
		}
		c.undo(c.write("DELETE FROM stock WHERE id = 1", 1))
		d.wantDump(start)
	})
}

func TestWhatOnlyTheRehearsalFinds(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create("CREATE TABLE posts (id int PRIMARY KEY, period int); INSERT INTO posts VALUES (1, 2), (2, 1), (3, 2), (4, 0), (5, 3)")
		d.trigger("closed", "BEFORE INSERT ON posts", `{SELECT RAISE(ABORT, 'hush') WHERE new.period = 1; SELECT RAISE(IGNORE) WHERE new.period = 0; SELECT RAISE(ROLLBACK, 'hush') WHERE new.period = 3`+
			`|IF new.period = 0 THEN RETURN NULL; ELSIF new.period <> 2 THEN RAISE 'hush'; END IF`+
			`|IF new.period = 0 THEN SET new.id = 99; ELSEIF new.period <> 2 THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'hush'; END IF}`)
		s := plainSetup(map[string]string{"posts": "period"}).edit("posts", allowTriggers)
		c := d.client(s)
		lacks(t, c.refused("DELETE FROM posts WHERE id < 4", "could not be undone. In posts (id = 2): a check or a trigger rejects"), "hush")
		c.refused("DELETE FROM posts WHERE id IN (3, 4)", "could not be undone. In posts (id = 4): a trigger")
		c.refused("DELETE FROM posts WHERE id IN (1, 5)", "could not be undone")
		c.undo(c.write("DELETE FROM posts WHERE period = 2", 2))

		opted := d.client(s.edit("posts", allowIrreversible))
		opted.refused("DELETE FROM posts WHERE id = 2", "the person was not told", "Call again")
		lacks(t, opted.questions[0], "cannot be undone")
		opted.write("DELETE FROM posts WHERE id = 2", 1)
		contains(t, opted.questions[0], "This cannot be undone", "(id = 2): a check or a trigger rejects")
		d.want("SELECT id FROM posts ORDER BY id", "1; 3; 4; 5")
	})
}

func TestNoTriggerRunsBeforeTheApproval(t *testing.T) {
	d := newDatabase(t, "postgres")
	d.create("CREATE TABLE posts (id int PRIMARY KEY, n int); INSERT INTO posts VALUES (1, 1); CREATE SEQUENCE runs; GRANT USAGE ON runs TO PUBLIC")
	d.trigger("counted", "AFTER INSERT OR DELETE ON posts", "PERFORM nextval('runs')")
	c := d.client(plainSetup(map[string]string{"posts": "n"}).edit("posts", allowTriggers))
	c.person = func(int) bool { return false }
	c.refused("DELETE FROM posts", "not approved")
	d.want("SELECT is_called FROM runs", "false")
	c.person = nil
	c.write("DELETE FROM posts", 1)
	d.want("SELECT last_value FROM runs", "2")
}

func TestATriggerThatARollbackDoesNotTakeBack(t *testing.T) {
	onEach(t, engines[2:], func(_ *testing.T, d *database) {
		d.create(`CREATE TABLE films (id int PRIMARY KEY, n int); CREATE TABLE titles (id int PRIMARY KEY) ENGINE = MyISAM;
			INSERT INTO films VALUES (1, 1); INSERT INTO titles VALUES (1); CREATE PROCEDURE list(n int) INSERT INTO titles VALUES (n);
			CREATE PROCEDURE unlist(n int) DELETE FROM titles WHERE id = n`)
		d.trigger("added", "AFTER INSERT ON films", "CALL list(new.id)")
		d.trigger("removed", "AFTER DELETE ON films", "CALL unlist(old.id)")
		c := d.client(plainSetup(map[string]string{"films": "n"}).edit("films", allowTriggers))
		c.refused("DELETE FROM films", "could not be undone", "without transactions")
		d.exec("DROP TRIGGER added")
		d.trigger("added", "AFTER INSERT ON films", "INSERT INTO titles VALUES (new.id)")
		c.refusedUnasked("DELETE FROM films", "could not be undone", "without transactions")
		c.undo(c.write("UPDATE films SET n = 2", 1))
	})
}

func TestMySQLJSONThatWouldNotComeBack(t *testing.T) {
	d := newDatabase(t, "mysql")
	d.create(`CREATE TABLE docs (id int PRIMARY KEY, n int, doc json); INSERT INTO docs (id, doc) VALUES (1, JSON_OBJECT('price', 1.25)),
		(2, JSON_ARRAY(JSON_OBJECT('at', DATE '2024-01-02'))), (3, CAST(TIME '01:02:03' AS JSON)), (4, JSON_ARRAY(1, x'ff')),
		(5, '{"at": "2024-01-02", "list": [1.25, null, true, {}]}'), (6, NULL), (7, '3')`)
	c, start := d.client(plainSetup(map[string]string{"docs": "n doc"})), d.dump(d.admin)
	for _, statement := range []string{"DELETE FROM docs", "UPDATE docs SET doc = NULL"} {
		c.refusedUnasked(statement, "could not be undone. In docs (id = 1), (id = 2), (id = 3), (id = 4): the JSON in doc")
	}
	c.undo(c.write("UPDATE docs SET n = 1", 7))
	c.undo(c.write("DELETE FROM docs WHERE id > 4", 3))
	d.wantDump(start)
	d.want("SELECT JSON_TYPE(doc->'$[0].at') FROM docs WHERE id = 2", "DATE")

	opted := d.client(plainSetup(map[string]string{"docs": "n"}).edit("docs", allowIrreversible))
	opted.undoRefused(opted.write("DELETE FROM docs", 7), "(id = 4): the row's JSON would not come back")
}

// PostgreSQL's rehearsal fails for the key a, which no undo touches.
func TestAnOrphansOtherKeysAreStillJudged(t *testing.T) {
	d := newDatabase(t, "postgres")
	d.create(`CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY); INSERT INTO b VALUES (1), (2);
		CREATE TABLE pairs (id int PRIMARY KEY, a int REFERENCES a, b int REFERENCES b ON DELETE SET NULL)`)
	d.unchecked("INSERT INTO pairs VALUES (1, 9, 9), (2, 9, 2)")
	c, start := d.client(plainSetup(map[string]string{"pairs": "b", "b": "id"})), d.dump(d.admin)
	c.undo(c.write("UPDATE pairs SET b = 1 WHERE id = 2", 1))
	c.undo(c.write("DELETE FROM b WHERE id = 2", 2))
	d.wantDump(start)
	d.exec("REVOKE ALL ON b FROM " + d.writer)
	c.refused("UPDATE pairs SET b = 1 WHERE id = 1", "could not be undone")
}

func TestAnAccountThatMayOnlyAppend(t *testing.T) {
	d := newDatabase(t, "postgres")
	d.create("CREATE TABLE events (id int PRIMARY KEY)")
	d.exec("REVOKE DELETE ON events FROM " + d.writer)
	s := plainSetup(map[string]string{"events": "id"})
	d.client(s).refusedUnasked("INSERT INTO events VALUES (1)", "could not be undone. In events: the writing account may not delete there")
	d.client(s.edit("events", allowIrreversible)).write("INSERT INTO events VALUES (1)", 1)
}

// The row reads as it did in the preview, and the rehearsal compares only text.
func TestJSONThatGetsADateJustBeforeTheLock(t *testing.T) {
	d := newDatabase(t, "mysql")
	d.create(`CREATE TABLE docs (id int PRIMARY KEY, doc json); INSERT INTO docs VALUES (1, '["2024-01-02"]')`)
	s := plainSetup(map[string]string{"docs": "doc"})
	s.guards = beforeTheLock(func() { d.exec("UPDATE docs SET doc = JSON_ARRAY(DATE '2024-01-02')") })
	d.client(s).refused("DELETE FROM docs", "could not be undone", "the JSON in doc")
}
