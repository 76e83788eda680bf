package sqlsuite

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/readonly"
)

// No value may depend on the host's zone, so the suite runs in an odd one.
func init() { time.Local = time.FixedZone("odd", -(9*60+30)*60) }

func TestValuesAreExact(t *testing.T) {
	const uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
	values := []struct {
		on                  engines
		kind, literal, want string
	}{
		{all, "bigint", "9007199254740991", "9007199254740991"},
		{all, "bigint", "9007199254740993", `"9007199254740993"`},
		{all, "bigint", "-9223372036854775807", `"-9223372036854775807"`},
		{mysqls, "bigint unsigned", "18446744073709551615", `"18446744073709551615"`},
		{servers, "decimal(30,10)", "12345678901234567890.5", `"12345678901234567890.5000000000"`},
		{all, "double precision", "0.30000000000000004", "0.30000000000000004"},
		{all, "double precision", "1e300", "1e+300"},
		{servers, "float4", "0.1", "0.1"},
		{pg, "float8", "'NaN'", `"NaN"`},
		{pg, "numeric", "'NaN'", `"NaN"`},
		{pg, "float8", "'-inf'", `"-Infinity"`},
		{lite, "real", "9e999", `"Infinity"`},
		{all, "text", `'é😀 <"a">'`, `"é😀 <\"a\">"`},
		{all, "text", "''", `""`},
		{all, "text", "NULL", "null"},
		{lite, "text", "'a' || char(0) || 'b'", `"a\u0000b"`},
		{lite | mysqls, "blob", "x'00ff'", `"AP8="`},
		{lite | mysqls, "blob", "x'616263'", `"YWJj"`},
		{lite | mysqls, "blob", "x''", `""`},
		{pg, "bytea", `'\x00ff'`, `"AP8="`},
		{pg, "boolean", "true", "true"},
		{lite | mysqls, "boolean", "true", "1"},
		{pg | maria, "uuid", "'" + uuid + "'", `"` + uuid + `"`},
		{pg | my, "json", "'[9007199254740993]'", "[9007199254740993]"},
		{pg, "bigint[]", "'{{1,NULL},{3,9007199254740993}}'", `[[1,null],[3,"9007199254740993"]]`},
		{all, "date", "'2024-02-29'", `"2024-02-29"`},
		{all, "time", "'23:59:59'", `"23:59:59"`},
		{servers, "timestamp(6)", "'2024-03-31 02:30:00.000001'", `"2024-03-31 02:30:00.000001"`},
		{lite | mysqls, "datetime", "'2024-03-31 02:30:00'", `"2024-03-31 02:30:00"`},
		{lite, "TIMESTAMP", "'2024-03-31T02:30:00.10+02:00'", `"2024-03-31T02:30:00.10+02:00"`},
		{lite, "datetime", "1711852200", "1711852200"},
		{pg, "timestamptz", "'2024-01-01 00:00+02'", `"2023-12-31 22:00:00+00"`},
	}
	on(t, all, func(t *testing.T, e target) {
		columns, literals := "gone int", "0"
		var checks []check
		for i, v := range values {
			if e.is(v.on) {
				columns, literals = fmt.Sprintf("%s, c%d %s", columns, i, v.kind), literals+", "+v.literal
				checks = append(checks,
					check{all, fmt.Sprintf("SELECT c%d FROM t", i), "[[" + v.want + "]]"},
					check{all, fmt.Sprintf("WITH c AS (SELECT * FROM v) SELECT c%d FROM c", i), "[[" + v.want + "]]"})
			}
		}
		d := e.newDatabase(t, "CREATE TABLE t ("+columns+"); INSERT INTO t VALUES ("+literals+"); CREATE VIEW v AS SELECT * FROM t")
		for _, m := range []masks{nil, {"t.gone": readonly.MaskHide}} {
			d.reader(t, d.policy(readonly.SchemaPolicy{Allow: []string{"t", "v"}, Masks: m})).expect(t, checks...)
		}
	})
}

func TestColumnsHaveTheNamesOfADirectConnection(t *testing.T) {
	on(t, all, func(t *testing.T, e target) {
		d := e.newShop(t, "ALTER TABLE orders ADD placed date")
		r := d.reader(t, d.shopPolicy())
		for _, query := range []string{
			"SELECT u.id, o.id, u.email, placed, placed FROM users u JOIN orders o ON o.user_id = u.id",
			"SELECT * FROM orders a, orders b", "SELECT ID, u.Name, (EMAIL) FROM users u",
			`SELECT email AS "E mail", name AS email FROM users WHERE id = 0`,
			"SELECT count(email), count(*)  +  1, (SELECT max(id) FROM users) FROM users",
			"SELECT {schema}.users.id, {schema}.users.id + 1 FROM users", "WITH c AS (SELECT 1 AS a) SELECT (SELECT a FROM c), c.a FROM c",
		} {
			result, err := r.Query(t.Context(), d.expand(query))
			if want := d.direct(t, query).Columns; err != nil || !slices.Equal(result.Columns, want) {
				t.Errorf("%s: got %+v, %v, want %q", query, result, err, want)
			}
		}
	})
}

func TestErrorsHaveCodesAndNoSecrets(t *testing.T) {
	on(t, all, func(t *testing.T, e target) {
		d := e.newShop(t)
		d.reader(t, d.shopPolicy()).expect(t,
			check{all, "SELECT FROM WHERE", syntax},
			check{all, "SELECT * FROM vault", refused},
			check{all, "SELECT nothing_here FROM orders", failed},
			check{all, "SELECT id FROM users, orders", failed},
			check{lite, "SELECT abs(-9223372036854775805 - count(*)) FROM users", failed},
			check{servers, "SELECT exp(1000 + count(card)) FROM users WHERE id = 1", failed},
			check{servers, "SELECT (SELECT card FROM users)", failed},
			check{mysqls, "SELECT ~0 + (email IS NOT NULL) FROM users WHERE id = 1", failed},
			check{pg, "SELECT email FROM users UNION SELECT 1", failed})
		if e.is(lite) {
			return
		}
		narrow := d.as(t, "narrow", "SELECT")
		r := narrow.reader(t, d.policy(readonly.SchemaPolicy{Allow: []string{"orders"}}))
		d.run(t, "REVOKE SELECT ON orders FROM narrow_"+d.Name+e.pick(byEngine{mysqls: "@localhost"}))
		got := r.ask(t, "SELECT * FROM orders")
		if !strings.HasPrefix(got, "sql_") || strings.Contains(got, "narrow") || strings.Contains(got, "hunter2") || strings.Contains(got, "localhost") {
			t.Errorf("without the privilege: %s", got)
		}
	})
}

func TestExplain(t *testing.T) {
	on(t, all, func(t *testing.T, e target) {
		d := e.newShop(t, "CREATE INDEX by_ssn ON users (ssn); CREATE INDEX by_card ON payments (card); CREATE VIEW totals AS SELECT total FROM orders")
		policy := d.shopPolicy("totals")
		r := d.reader(t, policy)
		for query, want := range map[string]string{
			"SELECT * FROM users":                                   "[[",
			"SELECT count(*) FROM users":                            "[[",
			"explain /* how? */ SELECT * FROM users WHERE id = 1;":  "[[",
			"EXPLAIN QUERY PLAN SELECT 1":                           "[[",
			"SELECT u.id FROM users u JOIN payments p USING (card)": "[[",
			"SELECT card, count(*) FROM payments GROUP BY card":     "[[",
			endless:                                  "[[",
			"EXPLAIN ANALYZE SELECT 1":               refused,
			"ANALYZE SELECT 1":                       refused,
			"EXPLAIN (ANALYZE) SELECT 1":             refused,
			"EXPLAIN (COSTS, ANALYSE true) SELECT 1": refused,
			"EXPLAIN FORMAT=JSON SELECT 1":           refused,
			`EXPLAIN ("analyze") SELECT 1`:           "sql_",
			"EXPLAIN EXPLAIN SELECT 1":               refused,
			"EXPLAIN":                                syntax,
			"SELECT * FROM vault":                    noTable,
			"SELECT ssn FROM users":                  failed,
			"SELECT id FROM users WHERE email = 'a'": maskedUse,
			"SELECT * FROM totals":                   refused,
			"SELECT (SELECT max(total) FROM totals)": refused,
		} {
			got := reply(r.Explain(t.Context(), query))
			if !strings.HasPrefix(got, want) || leaks(got) || strings.Contains(got, "by_card") || strings.Contains(got, "ssn") && want != failed {
				t.Errorf("%s\n got %s\nwant %s", query, got, want)
			}
		}
		byKey := e.pick(byEngine{lite: "PRIMARY KEY", pg: "users_pkey", mysqls: `"const","PRIMARY"`})
		d.run(t, "INSERT INTO users (id, name) "+thousands+"SELECT i + 9, 'x' FROM n", e.pick(byEngine{pg: "ANALYZE"}))
		if plan := reply(r.Explain(t.Context(), "SELECT email FROM users WHERE id = 1")); !strings.Contains(plan, byKey) {
			t.Errorf("a lookup by key does not use it: %s", plan)
		}
		policy.AllowExplain = false
		if got := reply(d.reader(t, policy).Explain(t.Context(), "SELECT 1")); !strings.HasPrefix(got, refused) {
			t.Errorf("without AllowExplain: %s", got)
		}
	})
}
