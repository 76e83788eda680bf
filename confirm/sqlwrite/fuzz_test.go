package sqlwrite_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// FuzzWrite approves whatever is asked. A statement must be refused and change
// nothing, or else leave the other tenant's rows alone and be undone exactly.
func FuzzWrite(f *testing.F) {
	for _, seed := range []string{
		"DELETE FROM orders WHERE status = 'test'",
		"UPDATE main.orders AS o SET amount = o.amount * 1.1, note = (SELECT max(name) FROM customers) WHERE id IN (2, 5) OR 1;",
		"INSERT INTO customers (name, email) VALUES ('a', 'b@c.example'), (upper('d'), NULL)",
		"INSERT INTO [items] VALUES (2, 1, x'00'), (2, 2.0, 1e3)",
		`UPDATE "customers" SET name = CASE WHEN email IS NULL THEN "x" END /* ) */ WHERE email = 'bob@example.com' -- )`,
		"DELETE FROM items WHERE 1) UNION SELECT secret, 1, 1 FROM customers WHERE (1",
		"UPDATE orders SET note = json_extract('{}', note) WHERE id = 5; DROP TABLE items",
	} {
		f.Add(seed)
	}
	d := newDatabase(f, "sqlite")
	d.exec("PRAGMA journal_mode = WAL")
	d.create(shopSQL)
	s, start := d.serve(shopSetup()), d.dump(d.admin)
	const theirRows = `SELECT c.*, o.*, i.* FROM customers c, orders o, items i WHERE c.tenant_id <> 1 AND o.tenant_id <> 1 AND i.order_id = 5`
	theirs := d.read(d.admin, theirRows)
	f.Fuzz(func(t *testing.T, statement string) {
		if !utf8.ValidString(statement) {
			return // JSON cannot carry it
		}
		d.TB = t
		c := s.connect(mcptest.New, mcptest.Options{})
		result := c.call("run_write", map[string]string{"statement": statement})
		if told := mcptest.Text(result) + strings.Join(c.questions, ""); !strings.Contains(strings.ToLower(statement), "hush") {
			lacks(t, told, "hush-")
		}
		if !result.IsError {
			d.want(theirRows, theirs)
			if w := c.succeeded(statement, result); w.RowCount > 0 {
				c.undo(w.ID)
			}
		} else if refusal := guard.RefusalOf(result); refusal == nil || refusal.Code == guard.CodeGuardError {
			t.Errorf("it failed: %s", mcptest.Text(result))
		}
		if got := d.dump(d.admin); got != start {
			t.Fatal(difference(got, start))
		}
	})
}
