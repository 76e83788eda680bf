package postgres

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/test/testdb"
	"github.com/mcpguard/mcpguard/readonly"
)

// In members, the order of the addresses is that of the ids, or its reverse.
func members(order string) string {
	return `CREATE TABLE members (id int PRIMARY KEY, org int, email text, note text, UNIQUE (org, email));
		INSERT INTO members SELECT g, g % 100, lpad((` + order + `)::text, 4, '0') || '@example.com', repeat('.', 200) FROM generate_series(1, 3000) g;
		CREATE TABLE events (id int PRIMARY KEY, member_id int, body text);
		INSERT INTO events SELECT g, 1 + g % 3000, 'secret' FROM generate_series(1, 20000) g;
		CREATE VIEW first_events AS SELECT * FROM events WHERE member_id + 0 = 1;
		CREATE VIEW roster AS SELECT id, email FROM members; CREATE VIEW renamed (n) AS SELECT id FROM roster;
		UPDATE events SET body = '0' WHERE member_id = 1;
		ANALYZE`
}

func membersPolicy(filters map[string]string) readonly.Policy {
	policy := shopPolicy()
	policy.Schemas["public"] = readonly.SchemaPolicy{
		Allow: []string{"members", "events", "first_events", "roster", "renamed"}, RowFilters: filters,
		Masks: masks{"members.email": readonly.MaskRedact}, LookupColumns: []string{"members.email"},
	}
	return policy
}

const topTen = `SELECT e.id, m.email FROM events e JOIN members m ON m.id = e.member_id ORDER BY e.id DESC LIMIT 10`

func TestIndexesStillServe(t *testing.T) {
	d := newShop(t, members("g"), `CREATE INDEX by_email ON members (email)`)
	// A Reader refuses most of these plans, so the server logs them.
	db := open(t, d.URL+"&session_preload_libraries=auto_explain&auto_explain.log_min_duration=0")
	plain, filtered := newReader(t, db, membersPolicy(nil)), newReader(t, db, membersPolicy(map[string]string{"members": "org < 50"}))
	for _, c := range []struct {
		r           *readonly.Reader
		query, want string
	}{
		{plain, topTen, `Index Scan Backward using events_pkey`},
		{filtered, topTen, `Index Scan (Backward )?using events_pkey`},
		{plain, `SELECT id FROM members WHERE org = 7`, `Index Scan.* members_org_email_key`},
		{plain, `SELECT id FROM first_events WHERE id = 3000`, `Index Scan.* events_pkey`},
		{filtered, `SELECT id FROM members WHERE id = 7`, `Index Scan.* members_pkey`},
		{filtered, `SELECT * FROM roster WHERE id = 7`, `Index Scan.* members_pkey.*\s+Index Cond: \(id = `},
		{filtered, `SELECT n FROM renamed WHERE n = 7`, `Scan.* members_pkey.*\s+Index Cond: \(id = `},
		{filtered, `SELECT id FROM members WHERE email = '0007@example.com'`, `Index Scan.* by_email`},
	} {
		before := len(d.Server.Log(t))
		expect(t, c.r, c.query, `[[`)
		if plans := d.Server.Log(t)[before:]; !regexp.MustCompile(c.want).MatchString(plans) {
			t.Errorf("%s: no %s in\n%s", c.query, c.want, plans)
		}
	}
	expect(t, plain, `SELECT id FROM first_events WHERE id = 2 AND body::int = 0`, `[]`, `SELECT count(*) FROM first_events WHERE body::int = 0`, `[[6]]`)
}

func TestNoWayOfAvoidingAnIndexShowsItsOrder(t *testing.T) {
	var replies [2][]string
	for i, order := range []string{"g", "9999 - g"} {
		d := newShop(t, members(order))
		d.Exec(t, "VACUUM")
		db := open(t, d.URL+"&random_page_cost=0.01&enable_sort=off&enable_hashjoin=off&jit=off")
		for _, filters := range []map[string]string{nil, {"members": "org = 7"}} {
			r := newReader(t, db, membersPolicy(filters))
			for _, query := range []string{
				`SELECT id FROM members WHERE org = 7`, `SELECT id FROM members ORDER BY org`, `SELECT org, id FROM members WHERE org + 0 = 7 ORDER BY 1`,
				`SELECT m.id FROM events e JOIN members m ON m.org = e.id WHERE e.id = 7`, `SELECT array_agg(id) FROM members GROUP BY org`,
				`SELECT m.id FROM members m, events e WHERE m.org = 7 AND e.id = 1`,
				// The planner takes this sort for dearer than any scan that a setting forbids.
				`SELECT id FROM members WHERE org > 0 AND CASE WHEN id > 0 THEN true ELSE
					(SELECT count(*) FROM generate_series(1, 1000000) a, generate_series(1, 1000000) b WHERE a + b > id) > 0 END ORDER BY org LIMIT 5`,
				`SELECT (SELECT id FROM members WHERE org = e.id LIMIT 1) FROM events e WHERE id = 7`,
			} {
				replies[i] = append(replies[i], fmt.Sprintf("%s: %.200s", query, reply(r.Query(t.Context(), query))))
			}
		}
		if got := testdb.Value(t, db.DB, `SELECT id FROM members WHERE org = 7 ORDER BY org, email`); got != []string{"7", "2907"}[i] {
			t.Fatalf("the index starts at %s", got)
		}
	}
	for i, got := range replies[0] {
		if got != replies[1][i] || !strings.Contains(got, ": [[") {
			t.Errorf("%s\n%s", got, replies[1][i])
		}
	}
}
