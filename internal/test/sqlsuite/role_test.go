package sqlsuite

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/readonly"
)

func withScopes(scopes ...string) readonly.Caller {
	caller := tenant(1)
	caller.Scopes = scopes
	return caller
}

func (r reader) tableNames(t *testing.T) string {
	t.Helper()
	tables, err := r.Tables(r.context(t), "")
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, table := range tables {
		names = append(names, table.Name)
	}
	return strings.Join(names, " ")
}

func TestRoles(t *testing.T) {
	on(t, all, func(t *testing.T, e target) {
		d := e.newDatabase(t, tenants)
		rules := tenantRules()
		rules.Deny = []string{"plans"}
		allow := func(tables ...string) readonly.SchemaPolicy { return readonly.SchemaPolicy{Allow: tables} }
		policy := d.policy(rules)
		policy.Roles = map[string]readonly.Role{
			"support": {Schemas: map[string]readonly.RoleSchema{d.schema: {SchemaPolicy: allow("customers", "plans")}}},
			"audit": {Schemas: map[string]readonly.RoleSchema{d.schema: {
				SchemaPolicy: allow("customers", "orders", "plans"),
				LiftMasks:    []string{"customers.email"}, LiftFilters: []string{"orders"}, LiftDenials: []string{"plans"},
			}}},
		}
		r := d.reader(t, policy)
		const emails = "SELECT email FROM customers ORDER BY id"
		asSupport := []check{{all, emails, `[["a***@example.com"],[null]]`}, {all, "SELECT 1 FROM orders", noTable}, {all, "SELECT 1 FROM plans", noTable}}
		r.answering(withScopes("other", "support")).expect(t, asSupport...)
		r.answering(withScopes("audit")).expect(t, check{all, emails, `[["ann@example.com"],[null]]`},
			check{all, "SELECT count(*) FROM orders, plans", "[[6]]"}, check{all, "SELECT 1 FROM items", noTable})
		r.answering(withScopes("audit", "support")).expect(t, check{all, emails, refused + ": The caller has the roles"})
		for scope, want := range map[string]string{"other": "customers items orders", "support": "customers", "audit": "customers orders plans"} {
			if got := r.answering(withScopes(scope)).tableNames(t); got != want {
				t.Errorf("%s lists %q, want %q", scope, got, want)
			}
		}

		policy.RolePrecedence = []string{"support", "audit"}
		if err := r.Replace(t.Context(), policy); err != nil {
			t.Fatal(err)
		}
		r.answering(withScopes("audit", "support")).expect(t, asSupport...)
	})
}

func TestATaskNarrowsTheTables(t *testing.T) {
	on(t, all, func(t *testing.T, e target) {
		d := e.newDatabase(t, tenants, "CREATE TABLE vault (id integer)")
		caller := tenant(1)
		caller.Tables = []string{d.schema + ".items", "plans", "vault"}
		r := d.reader(t, d.policy(tenantRules())).answering(caller)
		r.expect(t, check{all, "SELECT count(*) FROM items, plans", "[[4]]"}, check{all, "SELECT 1 FROM orders", noTable}, check{all, "SELECT 1 FROM vault", noTable})
		if _, err := r.Describe(r.context(t), "", "orders"); codeOf(err) != readonly.CodePolicy || r.tableNames(t) != "items plans" {
			t.Errorf("it lists %q, and describing gives %v", r.tableNames(t), err)
		}
		caller.Tables = []string{}
		r.answering(caller).expect(t, check{all, "SELECT 1 FROM plans", noTable})
	})
}

const usedUp = overLimit + ": The caller's limit"

func hourly(count int64) readonly.Rate { return readonly.Rate{Count: count, Per: time.Hour} }

func TestTableLimits(t *testing.T) {
	on(t, all, func(t *testing.T, e target) {
		d := e.newDatabase(t, tenants, "CREATE VIEW notes AS SELECT note FROM orders")
		rules := tenantRules("notes")
		rules.TableLimits = map[string]readonly.TableLimit{"orders": {Queries: hourly(3)}, "customers": {Bytes: hourly(400)}}
		r := d.readerOn(t, d.openWith(t, readonly.Options{}), d.policy(rules))
		r.answering(tenant(1)).expect(t,
			check{all, "SELECT count(*) FROM orders a, orders b", "[[4]]"}, check{all, "SELECT nothing_here FROM orders", failed},
			check{all, "SELECT count(*) FROM notes", "[[2]]"},
			check{all, "SELECT 1 FROM orders", usedUp}, check{all, "SELECT 1 FROM notes", usedUp}, check{all, "SELECT count(*) FROM plans", "[[2]]"})
		r.answering(tenant(9)).expect(t, check{all, "SELECT count(*) FROM orders", "[[0]]"})

		// Queries that run side by side share the bytes that are left.
		var running sync.WaitGroup
		var mu sync.Mutex
		answered := 0
		for range 8 {
			running.Go(func() {
				got := r.answering(tenant(1)).ask(t, "SELECT '"+strings.Repeat("x", 150)+"' FROM customers WHERE id = 1")
				mu.Lock()
				defer mu.Unlock()
				answered += strings.Count(got, `[["x`)
			})
		}
		if running.Wait(); answered != 2 {
			t.Errorf("%d replies of 150 bytes fit in 400", answered)
		}
		// An error can quote values, so it counts too.
		errors := 0
		for errors < 20 && strings.HasPrefix(r.answering(tenant(9)).ask(t, "SELECT nothing_here FROM customers"), failed) {
			errors++
		}
		if errors == 0 || errors == 20 {
			t.Errorf("%d errors fit in 400 bytes", errors)
		}
	})
}

func TestOneCallerHoldsAtMostHalfThePool(t *testing.T) {
	on(t, lite, func(t *testing.T, e target) {
		d := e.newShop(t)
		db, policy := d.openWith(t, readonly.Options{}), d.shopPolicy()
		policy.MaxConcurrent = 2
		r := d.readerOn(t, db, policy)
		greedy, stop := context.WithCancel(r.answering(tenant(1)).context(t))
		var running sync.WaitGroup
		for range 4 {
			running.Go(func() { _, _ = r.Query(greedy, endless) })
		}
		d.awaitRunning(t, db, 1)
		r.answering(tenant(2)).expect(t, check{all, "SELECT count(*) FROM users", "[[3]]"})
		stop()
		running.Wait()
	})
}

func TestDeclaredStatementsRunUnderTheCallersPolicy(t *testing.T) {
	on(t, all, func(t *testing.T, e target) {
		d := e.newDatabase(t, tenants)
		r := d.reader(t, d.policy(tenantRules())).answering(tenant(1))
		for _, c := range []struct {
			sql  string
			arg  any
			want string
		}{
			{"SELECT name FROM customers WHERE id = :v", 3, `[["Cy"]]`},
			{"SELECT name FROM customers WHERE id = :v", 2, `[]`},
			{"SELECT name FROM customers WHERE id = :v", nil, `[]`},
			{"SELECT name FROM customers WHERE name = :v", "' OR ''='", `[]`},
			{"SELECT name FROM customers WHERE id IN (:v) AND tenant_id = :tenant", []any{1, 2}, `[["Ann"]]`},
			{"SELECT name FROM customers WHERE id < :v ORDER BY id", 2.5, `[["Ann"]]`},
			{"SELECT name FROM customers WHERE email = :v", "ann@example.com", `[["Ann"]]`},
			{"SELECT id FROM customers ORDER BY id LIMIT :v", 1, `[[1]]`},
			{"SELECT :v", "a?", `[["a?"]]`},
		} {
			stmt, err := r.Declare(t.Context(), c.sql, []string{"v"})
			if err != nil {
				t.Fatalf("%s: %v", c.sql, err)
			}
			if got := reply(stmt.Query(r.context(t), claims{"v": c.arg, "tenant": 2})); got != c.want {
				t.Errorf("%s with %v: got %s, want %s", c.sql, c.arg, got, c.want)
			}
		}
		for sql, param := range map[string]string{
			"SELECT id FROM orders WHERE id = :tenant": "tenant", "SELECT id FROM nowhere WHERE id = :v": "v",
			"SELECT nothing_here FROM orders WHERE id = :v": "v", "SELECT id FROM orders WHERE id = :w": "v", "DELETE FROM orders WHERE id = :v": "v",
		} {
			if _, err := r.Declare(t.Context(), sql, []string{param}); err == nil {
				t.Errorf("%s was accepted", sql)
			}
		}
	})
}
