package sqlwrite_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm/sqlwrite"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/readonly"
)

// In ledgerSQL, orders 2 and 3 have items, tags, a payment with a refund, and a memo.
const ledgerSQL = shopSQL + `;
CREATE TABLE payments (id int PRIMARY KEY, tenant_id int, order_id int, card varchar(20), FOREIGN KEY (order_id) REFERENCES orders (id));
CREATE TABLE refunds (token varchar(9) PRIMARY KEY, payment_id int, FOREIGN KEY (payment_id) REFERENCES payments (id) ON DELETE CASCADE);
CREATE TABLE memos (id int PRIMARY KEY, order_id int, body varchar(9), at {text|timestamp|timestamp NULL ON UPDATE CURRENT_TIMESTAMP},
	FOREIGN KEY (order_id) REFERENCES orders (id) ON DELETE SET NULL);
CREATE TABLE tags (order_id int, tag varchar(9), FOREIGN KEY (order_id) REFERENCES orders (id));
INSERT INTO items VALUES (2, 1, 'c'), (3, 1, 'd'), (3, 2, 'e');
INSERT INTO payments VALUES (1, 1, 1, '4111000000001111'), (2, 1, 2, '4111000000002222');
INSERT INTO refunds VALUES ('hush-1', 2);
INSERT INTO memos VALUES (1, 3, 'late', '2020-01-02 03:04:05'), (2, 1, 'other', NULL);
INSERT INTO tags VALUES (2, 'twice'), (2, 'twice'), (3, NULL), (1, 'stays')`

func ledgerSetup() setup {
	s := shopSetup()
	s.access.SharedTables, s.policy.AllowMaskedKeys = []string{"refunds", "memos", "tags"}, true
	s.access.RowFilters["payments"] = "tenant_id = :tenant"
	s.access.Masks["payments.card"], s.access.Masks["refunds.token"] = readonly.MaskPartial, readonly.MaskRedact
	for _, name := range []string{"payments", "refunds", "tags"} {
		s.rules.Tables[name] = sqlwrite.Table{Allow: []sqlwrite.Operation{sqlwrite.Delete}}
	}
	s.rules.Tables["memos"] = sqlwrite.Table{Allow: []sqlwrite.Operation{sqlwrite.Update}, Columns: []string{"order_id"}}
	return s
}

const deleteTestOrders = "DELETE FROM orders WHERE status = 'test'"

func (d *database) wantDump(want string) {
	d.Helper()
	if got := d.dump(d.admin); got != want {
		d.Errorf("the tables differ:\n%s", difference(got, want))
	}
}

func (c *client) refusedWithDependents(statement string, says ...string) string {
	c.Helper()
	message := c.refusal(statement, func() *mcp.CallToolResult { return c.tryWithDependents(statement) }, says...)
	if len(c.questions) > 0 {
		c.Errorf("%.200s: a person was asked", statement)
	}
	return message
}

func TestOneDeleteAcrossTables(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create(ledgerSQL)
		s, log := ledgerSetup(), &records{}
		purge := declared("purge", "DELETE FROM orders WHERE id = :id", true, "id")
		purge.WithDependents = true
		s.rules.Tools = []sqlwrite.Tool{purge}
		s.guards = auditTo(log)
		c, start := d.client(s), d.dump(d.admin)
		lacks(t, c.refusedUnasked(deleteTestOrders, "depend on these rows of orders", "payments", "tags", "would block", "with_dependents"), "items", "memos")

		id := c.writeWithDependents(deleteTestOrders, 12)
		if len(c.questions) != 1 {
			t.Fatalf("the questions were %q", c.questions)
		}
		contains(t, strings.Split(c.questions[0], "\n")[2], "Delete 3 rows from orders, ", "3 rows from items", "1 row from payments", "3 rows from tags",
			"1 row from refunds and update 1 row of memos")
		contains(t, c.questions[0], "sku = 'e'", "card = '41***22'", "order_id = 3 → NULL | body = 'late'", "memos.order_id → NULL in 1 row")
		lacks(t, c.questions[0], "411100", "hush", "stays", "other", "set by the database")
		last, _ := log.text()
		contains(t, last, `"row_count":12`, ".refunds", ".memos")
		d.want("SELECT id, order_id FROM memos WHERE at = '2020-01-02 03:04:05'", "1,NULL")
		d.want("SELECT (SELECT count(*) FROM orders), (SELECT count(*) FROM items), (SELECT count(*) FROM payments), (SELECT count(*) FROM refunds), (SELECT count(*) FROM tags)", "2,3,1,0,1")
		contains(t, c.OK("list_writes", `{}`), `"row_count":12`)

		c.undo(id)
		contains(t, c.questions[0], "Restore 3 rows of orders", "sku = 'e'", "order_id = NULL → 3")
		lacks(t, c.questions[0], "411100", "hush")
		d.wantDump(start)

		c.undo(c.wrote("purge", c.call("purge", map[string]int{"id": 2}), 6))
		d.wantDump(start)
		c.refusedWithDependents("UPDATE orders SET note = 'x'", "is for a DELETE")
	})
}

func TestEachTableIsHeldToItsOwnRules(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create(ledgerSQL)
		s := ledgerSetup().
			edit("items", func(t *sqlwrite.Table) { t.MaxRows = 2 }).
			edit("refunds", func(t *sqlwrite.Table) { t.Roles = []string{"finance"} }).
			edit("memos", func(t *sqlwrite.Table) { t.Columns = []string{"body"} })
		delete(s.rules.Tables, "payments")
		c := d.client(s)
		says := []string{"allows in items (2)", "do not allow delete on payments and refunds", "do not let memos.order_id be set"}
		message := c.refusedWithDependents(deleteTestOrders, says...)

		d.exec("INSERT INTO payments VALUES (3, 2, 4, ''), (4, 2, 3, ''); INSERT INTO refunds VALUES ('theirs', 3)")
		if got := c.refusedWithDependents(deleteTestOrders); got != message {
			t.Errorf("another tenant's rows change the refusal:\n%s\n%s", message, got)
		}
		for _, c := range []*client{c, d.client(ledgerSetup())} {
			lacks(t, c.refusedWithDependents("DELETE FROM orders WHERE id = 4", "Other rows depend"), "payments", "refunds")
		}

		s = ledgerSetup()
		s.access.Deny, s.access.SharedTables = []string{"tags"}, []string{"refunds", "memos"}
		c = d.client(s)
		lacks(t, c.refusedWithDependents("DELETE FROM orders WHERE id = 2", "Other rows depend"), "tags")
		warnings, err := c.writer.Review(t.Context())
		must(t, err)
		contains(t, c.log.String(), "is refused for rows", d.Schema+".tags")
		contains(t, strings.Join(warnings, "\n"), "no caller sees tags")
	})
}

func TestATableThatTheAccountCanOnlyRead(t *testing.T) {
	onEach(t, engines[1:], func(_ *testing.T, d *database) {
		d.create(ledgerSQL)
		d.exec("REVOKE INSERT ON refunds FROM " + d.writer + "; REVOKE INSERT, UPDATE, DELETE ON tags FROM " + d.writer)
		c := d.client(ledgerSetup())
		c.refusedWithDependents(deleteTestOrders, "tags cannot be written: the writing account may not delete there")
		c.refusedWithDependents("DELETE FROM payments WHERE id = 2", "could not be undone. In refunds: the writing account may not insert there")
		c.undo(c.writeWithDependents("DELETE FROM orders WHERE id = 4", 1))
	})
}

func TestARowAddedMeanwhileIsNeverDeletedUnseen(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create(ledgerSQL)
		var meanwhile, changed string
		s := ledgerSetup()
		s.guards = beforeTheLock(func() {
			d.exec(meanwhile)
			changed = d.dump(d.admin)
		})
		asked, locked := d.client(ledgerSetup()), d.client(s)
		for _, late := range []string{
			"INSERT INTO items VALUES (4, %d, 'late')", "INSERT INTO refunds VALUES ('late%d', 2)", "INSERT INTO tags VALUES (2, 'twice') -- %d",
			"INSERT INTO memos (id, order_id) VALUES (%d, 2)",
		} {
			asked.person = func(n int) bool {
				if n == 1 {
					d.exec(fmt.Sprintf(late, 8))
					changed = d.dump(d.admin)
				}
				return n == 1
			}
			if result := asked.tryWithDependents(deleteTestOrders); len(asked.questions) != 2 {
				t.Errorf("after %s, %d questions led to: %s", late, len(asked.questions), mcptest.Text(result))
			}
			d.wantDump(changed)

			meanwhile = fmt.Sprintf(late, 9)
			contains(t, mcptest.Text(locked.tryWithDependents(deleteTestOrders)), "no longer as")
			d.wantDump(changed)
		}
	})
}

func TestCirclesAndLongChains(t *testing.T) {
	onEach(t, engines, func(_ *testing.T, d *database) {
		links := []string{"(1, NULL)"}
		for id := 2; id <= 40; id++ {
			links = append(links, fmt.Sprintf("(%d, %d)", id, id-1))
		}
		d.create(`CREATE TABLE chain (id int PRIMARY KEY, up int, FOREIGN KEY (up) REFERENCES chain (id) ON DELETE CASCADE); INSERT INTO chain VALUES ` + strings.Join(links, ", ") + `;
			CREATE TABLE people (id int PRIMARY KEY, boss int, home int {REFERENCES homes (id)||}, FOREIGN KEY (boss) REFERENCES people (id));
			CREATE TABLE homes (id int PRIMARY KEY, owner int NOT NULL, FOREIGN KEY (owner) REFERENCES people (id));
			{|ALTER TABLE people ADD FOREIGN KEY (home) REFERENCES homes (id);|ALTER TABLE people ADD FOREIGN KEY (home) REFERENCES homes (id);}
			INSERT INTO people VALUES (1, 1, NULL); INSERT INTO homes VALUES (1, 1); UPDATE people SET home = 1;
			CREATE TABLE ring (id int PRIMARY KEY, next int NOT NULL, FOREIGN KEY (next) REFERENCES ring (id)); INSERT INTO ring VALUES (1, 1), (2, 1); UPDATE ring SET next = 3 - id`)
		c, start := d.client(plainSetup(map[string]string{"chain": "up", "people": "home", "homes": "owner", "ring": "next"})), d.dump(d.admin)
		ids := []string{c.write("DELETE FROM chain WHERE id = 1", 40), c.writeWithDependents("DELETE FROM homes", 2)}
		if d.Engine != "sqlite" {
			c.refusedWithDependents("DELETE FROM ring WHERE id = 1", "Rows of ring depend on each other in a circle")
		}
		if d.isMySQL() {
			d.exec("INSERT INTO ring VALUES (3, 3)")
			c.refusedUnasked("DELETE FROM ring WHERE id = 3", "circle")
			d.unchecked("DELETE FROM ring WHERE id = 3")
		}
		if d.Engine == "postgres" {
			d.exec("ALTER TABLE ring ALTER CONSTRAINT ring_next_fkey DEFERRABLE")
		}
		if !d.isMySQL() {
			ids = append(ids, c.writeWithDependents("DELETE FROM ring WHERE id = 1", 2))
		}
		d.want("SELECT id FROM chain UNION ALL SELECT id FROM people UNION ALL SELECT id FROM homes", "")
		for _, id := range ids {
			c.undo(id)
		}
		d.wantDump(start)
	})
}

func TestADeferredCascadeInACircleDoesNotRunAhead(t *testing.T) {
	d := newDatabase(t, "postgres")
	d.create(`CREATE TABLE users (id int PRIMARY KEY, home int); CREATE TABLE homes (id int PRIMARY KEY, owner int NOT NULL REFERENCES users);
		CREATE TABLE bills (id int PRIMARY KEY, payer int REFERENCES users ON DELETE RESTRICT); ALTER TABLE users ADD FOREIGN KEY (home) REFERENCES homes ON DELETE CASCADE DEFERRABLE;
		INSERT INTO users VALUES (1, NULL), (2, NULL); INSERT INTO homes VALUES (1, 1), (2, 2); UPDATE users SET home = 3 - id; INSERT INTO bills VALUES (1, 1), (2, 2)`)
	c, start := d.client(plainSetup(map[string]string{"users": "home", "homes": "owner", "bills": "payer"})), d.dump(d.admin)
	c.undo(c.writeWithDependents("DELETE FROM users WHERE id = 1", 6))
	d.wantDump(start)
}

func TestActionsThatDoNotJustDeleteOrSetNull(t *testing.T) {
	onEach(t, engines[:2], func(_ *testing.T, d *database) {
		d.create(`CREATE TABLE teams (id int PRIMARY KEY); INSERT INTO teams VALUES (1), (2), (3);
			CREATE TABLE desks (id int PRIMARY KEY, team int DEFAULT 3 REFERENCES teams ON DELETE SET DEFAULT); INSERT INTO desks VALUES (1, 1);
			CREATE TABLE seats (id int PRIMARY KEY, team int NOT NULL REFERENCES teams ON DELETE SET NULL); INSERT INTO seats VALUES (1, 2)`)
		c, start := d.client(plainSetup(map[string]string{"teams": "id", "desks": "team", "seats": "team"})), d.dump(d.admin)
		c.refusedWithDependents("DELETE FROM teams WHERE id = 1", "desks would be set to a default")
		c.refusedUnasked("DELETE FROM teams WHERE id = 2", "seats would block")
		c.undo(c.writeWithDependents("DELETE FROM teams WHERE id = 2", 2))
		d.wantDump(start)
	})
}

func TestSetNullOnSomeColumnsOfAKey(t *testing.T) {
	d := newDatabase(t, "postgres")
	if d.read(d.admin, "SELECT current_setting('server_version_num')::int >= 150000") != "true" {
		t.Skip("that came with PostgreSQL 15")
	}
	d.create(`CREATE TABLE users (org int, id int, PRIMARY KEY (org, id)); INSERT INTO users VALUES (1, 1);
		CREATE TABLE posts (id int PRIMARY KEY, org int NOT NULL, author int, FOREIGN KEY (org, author) REFERENCES users ON DELETE SET NULL (author)); INSERT INTO posts VALUES (1, 1, 1)`)
	c := d.client(plainSetup(map[string]string{"users": "id", "posts": "author"}))
	id := c.write("DELETE FROM users", 2)
	d.want("SELECT org, author FROM posts", "1,NULL")
	c.undo(id)
	d.want("SELECT org, author FROM posts", "1,1")
}

func TestLongDependentsAreShortenedAndKeepTheirKeys(t *testing.T) {
	d := newDatabase(t, "sqlite")
	d.create(`CREATE TABLE posts (id int PRIMARY KEY, up int REFERENCES posts ON DELETE CASCADE, words text);
		INSERT INTO posts VALUES (1, NULL, 'whole'), (7, 1, printf('%.*c', 300000, 'x')), (8, 1, printf('%.*c', 300000, 'x'))`)
	c := d.client(plainSetup(map[string]string{"posts": "words"}))
	id := c.write("DELETE FROM posts WHERE id = 1", 3)
	contains(t, c.questions[0], "Too long to show whole", "id = 1 | up = NULL | words = 'whole'", "id = 7 | ", "id = 8 | ")
	c.undo(id)
	d.want("SELECT sum(length(words)) FROM posts", "600005")
}

func TestAnInsertAnswersWithItsKeys(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create(shopSQL + "; CREATE TABLE odd (n bigint, code varchar(9), bytes {blob|bytea|varbinary(2)}, PRIMARY KEY (n, code, bytes))")
		s := shopSetup()
		s.access.SharedTables, s.rules.Tables["odd"] = []string{"odd"}, sqlwrite.Table{Allow: everything, Columns: []string{"n", "code", "bytes"}}
		c := d.client(s)
		contains(t, mcptest.Text(c.try("INSERT INTO customers (name) VALUES ('Cy'), ('Di')")), `"keys":[{"id":4},{"id":5}]`)
		d.want("SELECT name FROM customers WHERE id = 5", "Di")
		contains(t, mcptest.Text(c.try(`INSERT INTO odd VALUES (9007199254740993, '7', {x'ff00'|'\xff00'|x'ff00'})`)), `"keys":[{"bytes":"/wA=","code":"7","n":"9007199254740993"}]`)
		lacks(t, mcptest.Text(c.try("DELETE FROM odd")), "keys")
	})
}

func TestAMaskedForeignKeyDoesNotShowWhoseRowsAreWhose(t *testing.T) {
	d := newDatabase(t, "sqlite")
	d.create(`CREATE TABLE staff (id int PRIMARY KEY); INSERT INTO staff VALUES (1), (2);
		CREATE TABLE reviews (id int PRIMARY KEY, body text, author int REFERENCES staff ON DELETE CASCADE); INSERT INTO reviews VALUES (1, 'frank', 1)`)
	s := plainSetup(map[string]string{"staff": "id", "reviews": "body"})
	s.access.Masks = map[string]readonly.Mask{"reviews.author": readonly.MaskHide}
	c := d.client(s)
	lacks(t, c.refusedUnasked("DELETE FROM staff WHERE id = 1", "Other rows depend"), "reviews")
	c.write("DELETE FROM staff WHERE id = 2", 1)
}

func TestWhatSetNullWouldLeadTo(t *testing.T) {
	onEach(t, engines, func(_ *testing.T, d *database) {
		d.create(`CREATE TABLE users (id int PRIMARY KEY); INSERT INTO users VALUES (1), (2), (3);
			CREATE TABLE desks (id int PRIMARY KEY, holder int UNIQUE, FOREIGN KEY (holder) REFERENCES users (id) ON DELETE SET NULL); INSERT INTO desks VALUES (1, 1), (2, 2), (3, 3);
			CREATE TABLE badges (id int PRIMARY KEY, holder int, FOREIGN KEY (holder) REFERENCES desks (holder) ON UPDATE CASCADE); INSERT INTO badges VALUES (1, 1)`)
		s := plainSetup(map[string]string{"users": "id", "desks": "holder", "badges": "holder"})
		s.access.RowFilters = map[string]string{"desks": "id <> 2 OR holder IS NOT NULL"}
		c := d.client(s)
		c.refusedUnasked("DELETE FROM users WHERE id = 1", "badges refer to a column that would change")
		c.refusedUnasked("DELETE FROM users WHERE id = 2", "outside the rows of desks")
		c.undo(c.write("DELETE FROM users WHERE id = 3", 2))
	})
}

func TestACascadeThatComesBackToItsTable(t *testing.T) {
	onEach(t, engines, func(_ *testing.T, d *database) {
		d.create(`CREATE TABLE asks (id int PRIMARY KEY, reply int {REFERENCES replies ON DELETE CASCADE||});
			CREATE TABLE replies (id int PRIMARY KEY, ask int, FOREIGN KEY (ask) REFERENCES asks (id) ON DELETE CASCADE);
			{|ALTER TABLE asks ADD FOREIGN KEY (reply) REFERENCES replies (id) ON DELETE CASCADE;|ALTER TABLE asks ADD FOREIGN KEY (reply) REFERENCES replies (id) ON DELETE CASCADE;}
			INSERT INTO asks VALUES (1, NULL), (2, NULL), (3, NULL); INSERT INTO replies VALUES (1, 1), (2, 2), (3, 3); UPDATE asks SET reply = id - 1 WHERE id > 1`)
		c, start := d.client(plainSetup(map[string]string{"asks": "reply", "replies": "ask"})), d.dump(d.admin)
		id := c.write("DELETE FROM asks WHERE id = 1", 6)
		d.want("SELECT id FROM asks UNION ALL SELECT id FROM replies", "")
		c.undo(id)
		d.wantDump(start)
	})
}
