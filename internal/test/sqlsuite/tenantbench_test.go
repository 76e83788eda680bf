package sqlsuite

import (
	"fmt"
	"testing"

	"github.com/mcpguard/mcpguard/internal/test/benchpair"
	"github.com/mcpguard/mcpguard/readonly"
)

// BenchmarkTenants has a million orders of 100,000 customers of 1,000 tenants. Its
// subject has row filters. The baseline of a point query is the same policy without
// them, and that of a join has no masks either. The tenant changes from call to call.
func BenchmarkTenants(b *testing.B) {
	benchmarkOn(b, all, func(b *testing.B, e target) {
		d := e.newDatabase(b, `CREATE TABLE n (i integer);
			INSERT INTO n WITH RECURSIVE c(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM c WHERE i < 999) SELECT i FROM c;
			CREATE TABLE customers (id integer PRIMARY KEY, tenant_id integer, name varchar(40));
			INSERT INTO customers SELECT a.i * 1000 + b.i, b.i, concat('Name ', a.i * 1000 + b.i) FROM n a, n b WHERE a.i < 100 ORDER BY 1;
			CREATE TABLE orders (id integer PRIMARY KEY, tenant_id integer, customer_id integer, total integer, email varchar(40));
			INSERT INTO orders SELECT a.i * 1000 + b.i, b.i, a.i % 100 * 1000 + b.i, a.i, concat('u', a.i * 1000 + b.i, '@example.com') FROM n a, n b ORDER BY 1;
			CREATE INDEX customers_by_tenant ON customers (tenant_id); CREATE INDEX by_tenant ON orders (tenant_id);
			CREATE INDEX by_customer ON orders (customer_id); CREATE INDEX by_email ON orders (email)`,
			e.pick(byEngine{lite: "ANALYZE", pg: "VACUUM ANALYZE", mysqls: "ANALYZE TABLE customers, orders"}))
		policy := d.policy(readonly.SchemaPolicy{
			Allow: []string{"customers", "orders"}, Masks: masks{"email": readonly.MaskEmail}, LookupColumns: []string{"email"},
		})
		policy.LookupBudget = hourly(1 << 40)
		unfiltered := d.reader(b, policy)
		unmasked := d.reader(b, d.policy(readonly.SchemaPolicy{Allow: []string{"customers", "orders"}}))
		rules := policy.Schemas[d.schema]
		rules.RowFilters = map[string]string{"customers": "tenant_id = :tenant", "orders": "tenant_id = :tenant"}
		policy.Schemas[d.schema] = rules
		filtered := d.reader(b, policy)

		// In a query, %[1]d is the tenant, and %[2]d one of its customers and orders.
		const (
			join = "SELECT c.name, sum(o.total) FROM customers c JOIN orders o ON o.customer_id = c.id "
			scan = "SELECT (SELECT max(name) FROM customers WHERE tenant_id = %[1]d), max(customer_id), sum(total) FROM orders WHERE tenant_id = %[1]d"
		)
		for _, c := range []struct {
			name, subject, baseline string
			rows                    int
		}{
			{"point_by_key", "SELECT * FROM orders WHERE id = %[2]d", "SELECT * FROM orders WHERE id = %[2]d", 1},
			{"point_by_lookup", "SELECT * FROM orders WHERE email = 'u%[2]d@example.com'", "SELECT * FROM orders WHERE email = 'u%[2]d@example.com'", 1},
			{"whole_tenant_join", join + "WHERE o.total < 1%[1]d000 GROUP BY c.name", join + "WHERE c.tenant_id = %[1]d AND o.tenant_id = %[1]d AND o.total < 1%[1]d000 GROUP BY c.name", 100},
			{"join_by_key_to_scan", join + "WHERE c.id = %[2]d GROUP BY c.name", scan, 1},
			{"join_by_name_to_scan", join + "WHERE c.name = 'Name %[2]d' GROUP BY c.name", scan, 1},
		} {
			b.Run(c.name, func(b *testing.B) {
				// The sides are far apart, so that neither warms a cache for the other.
				side := func(r reader, query string, calls int) func() {
					return func() {
						calls++
						id := calls % 1000
						r.answering(tenant(id)).fetch(b, fmt.Sprintf(query, id, calls%97*1000+id), c.rows)()
					}
				}
				baseline := unmasked
				if c.subject == c.baseline {
					baseline = unfiltered
				}
				benchpair.Compare(b, side(filtered, c.subject, 0), side(baseline, c.baseline, 500))
			})
		}
	})
}
