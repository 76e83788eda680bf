// Package sqlbench measures a query under a policy against the same query sent
// straight to the server. Its SQL runs on PostgreSQL, MySQL and MariaDB.
package sqlbench

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/test/benchpair"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
	"github.com/mcpguard/mcpguard/readonly"
)

// The sizes of TPC-H at scale factor 0.05.
const (
	nations   = 25
	suppliers = 500
	customers = 7500
	orders    = 75000
	lineItems = 300000
)

// Each query has a %d that changes from call to call, as a model's literals do,
// so that neither side gains from a cached statement.
var queries = []struct {
	name, text string
	values     int
}{
	{"point", `SELECT c_custkey, c_name, c_email, c_phone FROM customer WHERE c_custkey = %d`, customers},
	{"returned_items", `
		SELECT c_custkey, c_name, c_email, c_phone, n_name, revenue
		FROM (SELECT o_custkey, sum(l_extendedprice * (1 - l_discount)) AS revenue
			FROM orders JOIN lineitem ON l_orderkey = o_orderkey
			WHERE o_orderdate >= DATE '1994-01-01' AND o_orderdate < DATE '1994-04-01' AND l_returnflag = 'R' AND o_orderkey > %d
			GROUP BY o_custkey) lost
		JOIN customer ON c_custkey = o_custkey JOIN nation ON n_nationkey = c_nationkey
		ORDER BY revenue DESC, c_custkey LIMIT 20`, 100},
	{"large_orders", `
		SELECT c_name, c_email, c_phone, o_orderkey, o_orderdate, o_totalprice
		FROM customer JOIN orders ON o_custkey = c_custkey
		WHERE c_mktsegment = 'BUILDING' AND o_orderdate >= DATE '1995-03-15' AND o_orderkey > %d
		ORDER BY o_totalprice DESC, o_orderkey LIMIT 100`, 100},
	{"local_suppliers", `
		SELECT s_name, s_phone, c_email, n_name, l_extendedprice
		FROM customer JOIN orders ON o_custkey = c_custkey JOIN lineitem ON l_orderkey = o_orderkey
		JOIN supplier ON s_suppkey = l_suppkey AND s_nationkey = c_nationkey JOIN nation ON n_nationkey = s_nationkey
		WHERE o_orderdate >= DATE '1994-01-01' AND o_orderdate < DATE '1995-01-01' AND o_orderkey > %d
		ORDER BY l_extendedprice DESC, l_orderkey, l_linenumber LIMIT 100`, 100},
}

// Run fills an empty database and runs one benchmark for each query. db is a
// handle on that database, schema its name in a policy, and analyze the engine's
// statement to gather statistics on the table %s.
func Run(b *testing.B, d *testdb.Database, db *readonly.DB, schema, analyze string) {
	tables := load(b, d)
	for _, table := range tables {
		d.Exec(b, fmt.Sprintf(analyze, table))
	}
	d.Admin.SetMaxIdleConns(1)
	reader, err := readonly.NewReader(b.Context(), db, readonly.Policy{
		Timeout:  time.Minute,
		HashSalt: readonly.NewSalt("a salt for the benchmark"),
		Schemas: map[string]readonly.SchemaPolicy{schema: {Allow: tables, Masks: map[string]readonly.Mask{
			"customer.c_email":   readonly.MaskEmail,
			"customer.c_phone":   readonly.MaskPartial,
			"customer.c_address": readonly.MaskHide,
			"supplier.s_phone":   readonly.MaskHash,
		}}},
	})
	if err != nil {
		b.Fatal(err)
	}
	for _, q := range queries {
		b.Run(q.name, func(b *testing.B) {
			var calls, rows [2]int
			next := func(side int) string {
				calls[side]++
				return fmt.Sprintf(q.text, 1+calls[side]%q.values)
			}
			benchpair.Compare(b, func() {
				result, err := reader.Query(b.Context(), next(0))
				if err != nil {
					b.Fatal(err)
				}
				rows[0] += result.RowCount
			}, func() {
				rows[1] += plain(b, d.Admin, next(1))
			})
			if rows[0] != rows[1] || rows[0] == 0 {
				b.Fatalf("%d rows under the policy, %d without", rows[0], rows[1])
			}
		})
	}
}

// plain reads every value of the result, and returns the number of rows.
func plain(b *testing.B, db *sql.DB, query string) (n int) {
	rows, err := db.QueryContext(b.Context(), query)
	if err != nil {
		b.Fatal(err)
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		b.Fatal(err)
	}
	targets := make([]any, len(columns))
	for i := range targets {
		targets[i] = new(any)
	}
	for ; rows.Next(); n++ {
		if err := rows.Scan(targets...); err != nil {
			b.Fatal(err)
		}
	}
	if err := rows.Err(); err != nil {
		b.Fatal(err)
	}
	return n
}

func load(b *testing.B, d *testdb.Database) (tables []string) {
	create := func(table, columns string, count int, row func(key int) string) {
		tables = append(tables, table)
		d.Exec(b, "CREATE TABLE "+table+" ("+columns+")")
		var batch []string
		for key := 1; key <= count; key++ {
			if batch = append(batch, "("+row(key)+")"); len(batch) == 5000 || key == count {
				d.Exec(b, "INSERT INTO "+table+" VALUES "+strings.Join(batch, ","))
				batch = batch[:0]
			}
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	upTo := func(n int) int { return 1 + random.IntN(n) }
	oneOf := func(words ...string) string { return words[random.IntN(len(words))] }

	create("nation", "n_nationkey int PRIMARY KEY, n_name varchar(25)", nations, func(key int) string {
		return fmt.Sprintf("%d, 'Nation %[1]d'", key)
	})
	create("supplier", "s_suppkey int PRIMARY KEY, s_name varchar(25), s_nationkey int, s_phone varchar(15)", suppliers, func(key int) string {
		return fmt.Sprintf("%d, 'Supplier %[1]d', %d, '555-%07d'", key, upTo(nations), upTo(1e6))
	})
	create("customer", `c_custkey int PRIMARY KEY, c_name varchar(25), c_address varchar(40), c_nationkey int,
		c_email varchar(40), c_phone varchar(15), c_mktsegment varchar(10)`, customers, func(key int) string {
		return fmt.Sprintf("%d, 'Customer %[1]d', '%[1]d High Street', %d, 'customer%[1]d@example.com', '555-%07[3]d', '%s'",
			key, upTo(nations), upTo(1e6), oneOf("AUTOMOBILE", "BUILDING", "FURNITURE", "HOUSEHOLD", "MACHINERY"))
	})
	create("orders", "o_orderkey int PRIMARY KEY, o_custkey int, o_totalprice decimal(15,2), o_orderdate date", orders, func(key int) string {
		day := time.Date(1992, 1, upTo(2400), 0, 0, 0, 0, time.UTC)
		return fmt.Sprintf("%d, %d, %d.50, '%s'", key, upTo(customers), upTo(500000), day.Format(time.DateOnly))
	})
	create("lineitem", `l_orderkey int, l_linenumber int, l_suppkey int, l_extendedprice decimal(15,2), l_discount decimal(15,2),
		l_returnflag char(1), PRIMARY KEY (l_orderkey, l_linenumber)`, lineItems, func(key int) string {
		const perOrder = lineItems / orders
		return fmt.Sprintf("%d, %d, %d, %d.25, 0.0%d, '%s'",
			1+(key-1)/perOrder, key%perOrder, upTo(suppliers), upTo(100000), upTo(9), oneOf("A", "N", "N", "R"))
	})
	d.Exec(b, "CREATE INDEX orders_by_customer ON orders (o_custkey)")
	d.Exec(b, "CREATE INDEX orders_by_date ON orders (o_orderdate)")
	d.Exec(b, "CREATE INDEX lineitem_by_supplier ON lineitem (l_suppkey)")
	return tables
}
