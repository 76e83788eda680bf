package sqlwrite_test

import (
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/confirm/sqlwrite"
	"github.com/mcpguard/mcpguard/readonly"
)

func TestDependentRows(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create(`CREATE TABLE teams (id int PRIMARY KEY, code varchar(9) UNIQUE, name text);
			CREATE TABLE payroll (id int PRIMARY KEY, team int, code varchar(9),
				FOREIGN KEY (team) REFERENCES teams (id) ON DELETE SET NULL, FOREIGN KEY (code) REFERENCES teams (code) ON UPDATE CASCADE);
			CREATE TABLE nodes (id int PRIMARY KEY, tenant_id int, parent int, FOREIGN KEY (parent) REFERENCES nodes (id) ON DELETE CASCADE);
			CREATE TABLE seats (id int PRIMARY KEY, holder int, FOREIGN KEY (holder) REFERENCES payroll (id));
			INSERT INTO teams VALUES (1, 'a', ''), (2, 'b', ''), (3, 'c', ''); INSERT INTO payroll VALUES (1, 1, NULL), (2, NULL, 'b');
			INSERT INTO nodes VALUES (2, 1, NULL), (3, 1, 2), (1, 1, 3), (4, 1, NULL), (5, 2, 4), (6, 1, NULL), (7, 1, 6); UPDATE nodes SET parent = 7 WHERE id = 6`)
		s := plainSetup(map[string]string{"teams": "id code name", "nodes": "id parent", "seats": "id holder"}).edit("nodes", setTenant)
		s.access.Deny, s.access.RowFilters, s.claims = []string{"payroll"}, map[string]string{"nodes": "tenant_id = :tenant"}, map[string]any{"tenant": 1}
		s.access.SharedTables = []string{"teams", "seats"}
		c, start := d.client(s), d.dump(d.admin)

		lacks(t, c.refusedUnasked("DELETE FROM teams WHERE id = 1", "Other rows depend")+c.refusedUnasked("UPDATE teams SET code = 'x' WHERE id = 2", "Other rows depend")+
			c.refusedUnasked("INSERT INTO seats (id, holder) VALUES (1, 1)", "must name a row that you can see"), "payroll")
		c.undo(c.write("INSERT INTO seats (id, holder) VALUES (1, NULL)", 1))
		c.undo(c.write("UPDATE teams SET name = 'x'", 3))
		c.undo(c.write("UPDATE teams SET code = 'x' WHERE id = 1", 1))
		c.undo(c.write("DELETE FROM teams WHERE id = 3", 1))

		c.refusedUnasked("DELETE FROM nodes WHERE id = 4", "depend") // another tenant's row does
		c.undo(c.write("DELETE FROM nodes WHERE id IN (2, 3)", 3))
		c.undo(c.write("DELETE FROM nodes WHERE id = 6", 2))
		c.undo(c.write("DELETE FROM nodes WHERE id <= 3", 3))
		c.undo(c.write("INSERT INTO nodes (id, parent) VALUES (10, 1), (11, 10)", 2))
		if got := d.dump(d.admin); got != start {
			t.Errorf("after the undos:\n%s", difference(got, start))
		}

		inserted := c.write("INSERT INTO teams (id) VALUES (4)", 1)
		d.exec("INSERT INTO payroll VALUES (4, 4, NULL)")
		c.undoRefused(inserted, "In teams (id = 4): other rows depend")
	})
}

func TestTriggers(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create(`CREATE TABLE stock (id int PRIMARY KEY, label varchar(9), touched int DEFAULT 0); CREATE TABLE log (n int); INSERT INTO stock (id, label) VALUES (1, 'a'), (2, 'b')`)
		s := plainSetup(map[string]string{"stock": "id label"})
		c := d.client(s)
		d.exec(map[string]string{
			"sqlite": `CREATE TRIGGER touch AFTER UPDATE OF label ON stock BEGIN UPDATE stock SET touched = touched + 1, label = replace(label, '!', '') WHERE id = new.id; END`,
			"postgres": `CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN new.touched = old.touched + 1; new.label = replace(new.label, '!', ''); RETURN new; END$$;
				CREATE TRIGGER touch BEFORE UPDATE ON stock FOR EACH ROW EXECUTE FUNCTION touch()`,
			"mysql": `CREATE TRIGGER touch BEFORE UPDATE ON stock FOR EACH ROW SET new.touched = old.touched + 1, new.label = replace(new.label, '!', '')`,
		}[strings.Replace(d.Engine, "mariadb", "mysql", 1)])
		c.refusedUnasked("UPDATE stock SET label = 'x'", "a trigger or rule")
		deleted := c.write("DELETE FROM stock WHERE id = 2", 1)

		opted := d.client(s.edit("stock", func(t *sqlwrite.Table) { t.AllowTriggers = true }))
		opted.refused("UPDATE stock SET label = 'x!'", "another value in label")
		id := opted.write("UPDATE stock SET label = 'x'", 1)
		contains(t, opted.questions[0], "Triggers")
		opted.undo(id)
		d.want("SELECT id, label FROM stock", "1,a")

		d.exec("CREATE {TRIGGER logged AFTER INSERT ON stock BEGIN INSERT INTO log VALUES (1); END|RULE logged AS ON INSERT TO stock DO ALSO INSERT INTO log VALUES (1)|" +
			"TRIGGER logged AFTER INSERT ON stock FOR EACH ROW INSERT INTO log VALUES (1)}")
		c.refusedUnasked("INSERT INTO stock (id) VALUES (3)", "a trigger or rule")
		c.refusedUnasked("DELETE FROM stock", "a trigger or rule")
		c.undoRefused(deleted, "a trigger or rule")
	})
}

func TestUnfitTables(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create(`CREATE TABLE heap (n int); CREATE TABLE people (ssn varchar(9) PRIMARY KEY, n int); INSERT INTO people VALUES ('1', 1);
			CREATE TABLE odd (id int PRIMARY KEY, n int {UNIQUE ON CONFLICT REPLACE||}) {||ENGINE = MyISAM}; INSERT INTO odd VALUES (1, 1);
			CREATE VIEW seen AS SELECT id, n FROM odd{|; CREATE TABLE heir () INHERITS (odd)|}`)
		if d.Engine != "sqlite" {
			d.exec("GRANT SELECT ON seen TO " + d.reader + ", " + d.writer)
		}
		s := plainSetup(map[string]string{"heap": "n", "people": "n", "odd": "n", "seen": "n"})
		s.access.Masks, s.access.TrustedViews, s.policy.AllowMaskedKeys = map[string]readonly.Mask{"ssn": readonly.MaskRedact}, []string{"seen"}, true
		c := d.client(s)
		c.refusedUnasked("INSERT INTO heap (n) VALUES (1)", "no primary key")
		c.refusedUnasked("UPDATE people SET n = 2", "primary key is protected")
		c.refusedUnasked("UPDATE seen SET n = 2", "not a plain table")
		c.refusedUnasked("UPDATE odd SET n = 2", d.spell("{replaces or ignores|inherit from it|no transactions}"))
		warnings, err := c.writer.Review(t.Context())
		must(t, err)
		contains(t, strings.Join(warnings, "\n"), "insert on heap would be refused", "update on people", "delete on odd")
	})
}

func TestAccountThatCannotSeeEverything(t *testing.T) {
	onEach(t, engines[1:], func(t *testing.T, d *database) {
		d.create(`CREATE TABLE parents (id int PRIMARY KEY, code int UNIQUE, note varchar(9)); INSERT INTO parents VALUES (1, 1, ''), (2, 2, '')`)
		elsewhere := "elsewhere_" + d.writer
		d.exec(`CREATE SCHEMA ` + elsewhere + `; CREATE TABLE ` + elsewhere + `.children (parent int, code int,
			FOREIGN KEY (parent) REFERENCES ` + d.Schema + `.parents (id) ON DELETE CASCADE, FOREIGN KEY (code) REFERENCES ` + d.Schema + `.parents (code) ON UPDATE CASCADE);
			INSERT INTO ` + elsewhere + `.children VALUES (1, 1)`)
		// Some grants take effect only on a new connection.
		fresh := func() *client { return d.client(plainSetup(map[string]string{"parents": "code note"})) }
		blind := func() {
			t.Helper()
			c := fresh()
			lacks(t, c.refusedUnasked("DELETE FROM parents WHERE id = 1", "cannot be shown to see"), "children")
			c.refusedUnasked("UPDATE parents SET code = 9 WHERE id = 1", "cannot be shown to see")
			c.write("UPDATE parents SET note = 'x'", 2)
		}
		blind()
		if d.grant("items", elsewhere+".children"); d.Engine == "postgres" {
			d.exec("GRANT USAGE ON SCHEMA " + elsewhere + " TO " + d.writer)
		}
		fresh().refusedUnasked("DELETE FROM parents WHERE id = 1", "Other rows depend")
		fresh().write("UPDATE parents SET code = 9 WHERE id = 2", 1)
		if d.Engine == "postgres" {
			d.exec("ALTER TABLE " + elsewhere + ".children ENABLE ROW LEVEL SECURITY")
			blind()
			return
		}
		d.exec("REVOKE REFERENCES ON *.* FROM " + d.writer + "; REVOKE SELECT ON " + elsewhere + ".children FROM " + d.writer)
		blind()
		// A connection that is open keeps the global privileges that it began with.
		open := fresh()
		open.write("UPDATE parents SET note = 'z'", 2)
		d.exec("GRANT REFERENCES ON *.* TO " + d.writer)
		open.refusedUnasked("DELETE FROM parents WHERE id = 1")
		d.exec("REVOKE REFERENCES ON *.* FROM " + d.writer + "; GRANT SELECT ON *.* TO " + d.writer)
		fresh().refusedUnasked("DELETE FROM parents WHERE id = 1", "Other rows depend")
		d.exec("REVOKE TRIGGER ON parents FROM " + d.writer)
		fresh().refusedUnasked("UPDATE parents SET note = 'y'", "TRIGGER privilege")
	})
}

func TestColumnsThatTheDatabaseFills(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create(`CREATE TABLE events (id {INTEGER|bigint GENERATED ALWAYS AS IDENTITY|bigint AUTO_INCREMENT} PRIMARY KEY, n int DEFAULT 7,
			twice int GENERATED ALWAYS AS (n * 2) STORED, at {text|timestamptz|timestamp(6)} DEFAULT {CURRENT_TIMESTAMP|now()|CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6)});
			INSERT INTO events (n) VALUES (1), (2){||; UPDATE events SET id = 0 WHERE n = 1}`)
		c, start := d.client(plainSetup(map[string]string{"events": "n twice"})), d.dump(d.admin)
		c.refusedUnasked("UPDATE events SET twice = 1", "It may set: n.")
		ids := []string{c.write("UPDATE events SET n = n + 10", 2), c.write("INSERT INTO events DEFAULT VALUES", 1)}
		d.want("SELECT n, twice FROM events ORDER BY id", "11,22; 12,24; 7,14")
		c.undo(c.write("DELETE FROM events", 3))
		c.undo(ids[1])
		if c.undo(ids[0]); d.dump(d.admin) != start {
			t.Error(difference(d.dump(d.admin), start))
		}
	})
}

func TestKeysOfOtherTypes(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create(`CREATE TABLE keyed (a bigint, b decimal(30, 2), c {blob|bytea|varbinary(4)}, at {datetime|timestamptz|timestamp(3)}, n int, PRIMARY KEY (c, at, a, b));
			INSERT INTO keyed VALUES (9007199254740992, 1.5, {x'ff00'|'\xff00'|x'ff00'}, '2024-01-02 03:04:05.5', 1), (9007199254740993, 1.5, {x'ff00'|'\xff00'|x'ff00'}, '2024-01-02 03:04:05.5', 2)`)
		if d.Engine == "postgres" {
			d.exec("ALTER ROLE " + d.reader + " SET timezone = 'Asia/Kathmandu'; ALTER ROLE " + d.writer + " SET datestyle = 'German'")
		}
		c, start := d.client(plainSetup(map[string]string{"keyed": "n"})), d.dump(d.admin)
		updated := c.write("UPDATE keyed SET n = 3 WHERE n = 2", 1)
		d.want("SELECT n FROM keyed ORDER BY a", "1; 3")
		if d.Engine == "postgres" {
			d.exec("ALTER ROLE " + d.writer + " SET timezone = 'America/Lima'")
			c = d.client(plainSetup(map[string]string{"keyed": "n"}))
		}
		c.undo(c.write("DELETE FROM keyed WHERE n = 1", 1))
		if c.undo(updated); d.dump(d.admin) != start {
			t.Error(difference(d.dump(d.admin), start))
		}
	})
}

func TestPostgresPartitionsAndRowSecurity(t *testing.T) {
	d := newDatabase(t, "postgres")
	d.create(`CREATE TABLE parts (id int, region int, tenant int, PRIMARY KEY (id, region)) PARTITION BY LIST (region);
		CREATE TABLE north PARTITION OF parts FOR VALUES IN (1); CREATE TABLE uses (id int, region int, FOREIGN KEY (id, region) REFERENCES north ON DELETE CASCADE);
		INSERT INTO parts VALUES (1, 1, 1), (2, 1, 1), (3, 1, 2); INSERT INTO uses VALUES (1, 1);
		ALTER TABLE parts ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON parts USING (tenant = current_setting('app.tenant')::int)`)
	s := plainSetup(map[string]string{"parts": "tenant"})
	s.policy.ClaimSettings, s.claims = map[string]string{"app.tenant": "tenant"}, map[string]any{"tenant": 1}
	s.access.SharedTables = []string{"uses"}
	c := d.client(s)
	c.refusedUnasked("DELETE FROM parts", "Rows of uses depend")
	c.refused("UPDATE parts SET tenant = 2")
	c.undo(c.write("DELETE FROM parts WHERE id > 1", 1))
	_, err := c.writer.Undo(t.Context(), c.write("DELETE FROM parts WHERE id > 1", 1), "olga")
	must(t, err)
	d.exec("CREATE TRIGGER same BEFORE UPDATE ON north FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()")
	c.refusedUnasked("UPDATE parts SET tenant = 1", "a trigger or rule")
}

// Before version 15, PostgreSQL marks a partition's copy of a trigger as internal.
func TestAPartitionHasItsTablesTriggers(t *testing.T) {
	d := newDatabase(t, "postgres")
	d.create(`CREATE TABLE parts (id int PRIMARY KEY, n int, UNIQUE (id, n) DEFERRABLE) PARTITION BY LIST (id);
		CREATE TABLE first PARTITION OF parts FOR VALUES IN (1); INSERT INTO parts VALUES (1, 1);
		CREATE FUNCTION act() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'`)
	c := d.client(plainSetup(map[string]string{"first": "n"}))
	c.write("UPDATE first SET n = 2", 1)
	for _, kind := range []string{"TRIGGER", "CONSTRAINT TRIGGER"} {
		d.exec("CREATE " + kind + " act AFTER UPDATE ON parts FOR EACH ROW EXECUTE FUNCTION act()")
		c.refusedUnasked("UPDATE first SET n = 3", "a trigger or rule")
		d.exec("DROP TRIGGER act ON parts")
	}
}
