package sqlwrite_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/test/benchpair"
)

const cascadeSQL = `
CREATE TABLE orders (id int PRIMARY KEY, n int);
CREATE TABLE items (id int PRIMARY KEY, parent int NOT NULL, FOREIGN KEY (parent) REFERENCES orders (id) ON DELETE CASCADE);
CREATE TABLE parcels (id int PRIMARY KEY, parent int NOT NULL, FOREIGN KEY (parent) REFERENCES items (id) ON DELETE CASCADE);
CREATE INDEX items_parent ON items (parent);
CREATE INDEX parcels_parent ON parcels (parent)`

// An order has three items, and each of those two parcels.
const rowsPerOrder = 1 + 3 + 6

// cascadeInserts returns an INSERT for each table, with this many rows in all.
func cascadeInserts(rows int) []string {
	insert := func(table string, count, perParent int) string {
		values := make([]string, count)
		for i := range values {
			values[i] = fmt.Sprintf("(%d, %d)", 1+i, 1+i/perParent)
		}
		return "INSERT INTO " + table + " VALUES " + strings.Join(values, ", ")
	}
	orders := rows / rowsPerOrder
	return []string{insert("orders", orders, 1), insert("items", 3*orders, 3), insert("parcels", 6*orders, 2)}
}

func cascadeDelete(rows int) string {
	return fmt.Sprint("DELETE FROM orders WHERE id <= ", rows/rowsPerOrder)
}

// BenchmarkCascade measures a DELETE that cascades through three tables, with its
// question and its previews, and then its undo. In "scale" the subject has 10,000 rows
// and the baseline 1,000. In "direct" both have 1,000, and the baseline is the same
// DELETE and a transaction of three INSERTs, sent straight to the database.
func BenchmarkCascade(b *testing.B) {
	for _, engine := range engines {
		b.Run(engine+"/scale", func(b *testing.B) {
			c := cascadeClient(b, engine)
			benchpair.Compare(b, c.cascadeAndUndo(10_000), c.cascadeAndUndo(1000))
		})
		b.Run(engine+"/direct", func(b *testing.B) {
			c := cascadeClient(b, engine)
			benchpair.Compare(b, c.cascadeAndUndo(1000), c.cascadeDirectly(1000))
		})
	}
}

func cascadeClient(b *testing.B, engine string) *client {
	d := newDatabase(b, engine)
	d.create(cascadeSQL)
	d.exec(strings.Join(cascadeInserts(20_000), ";"))
	d.exec("ANALYZE {||TABLE orders, items, parcels}")
	s := plainSetup(map[string]string{"orders": "n", "items": "parent", "parcels": "parent"})
	s.policy.MaxRows = 10_000
	for name, table := range s.rules.Tables {
		table.MaxRows = 10_000
		s.rules.Tables[name] = table
	}
	return d.client(s)
}

func (c *client) cascadeAndUndo(rows int) func() {
	return func() { c.undo(c.write(cascadeDelete(rows), rows)) }
}

func (d *database) cascadeDirectly(rows int) func() {
	inserts := cascadeInserts(rows)
	return func() {
		d.exec(cascadeDelete(rows))
		tx, err := d.admin.Begin()
		must(d, err)
		for _, insert := range inserts {
			_, err := tx.Exec(insert)
			must(d, err)
		}
		must(d, tx.Commit())
	}
}
