package postgres

import (
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/test/testdb"
	"github.com/mcpguard/mcpguard/readonly"
)

// withRowSecurity puts every query on the shop's tables under the role's search path.
const withRowSecurity = `
	CREATE TABLE switches (); GRANT SELECT ON switches TO PUBLIC;
	CREATE FUNCTION anyone() RETURNS bool LANGUAGE sql AS 'SELECT count(*) >= 0 FROM switches';
	ALTER TABLE users ENABLE ROW LEVEL SECURITY; CREATE POLICY everyone ON users USING (anyone());
	ALTER TABLE orders ENABLE ROW LEVEL SECURITY; CREATE POLICY everyone ON orders USING (anyone())`

func TestTheDatabasesOwnCodeAnswersAsOnADirectConnection(t *testing.T) {
	d := newShop(t, `CREATE EXTENSION citext; CREATE SCHEMA app; GRANT USAGE ON SCHEMA app TO PUBLIC;
		CREATE TABLE app.blocked AS SELECT 3 AS id;
		CREATE FUNCTION shown(l citext) RETURNS bool LANGUAGE sql AS $$SELECT l <> 'private'$$;
		CREATE FUNCTION free(n int) RETURNS bool LANGUAGE plpgsql STABLE AS 'BEGIN RETURN n NOT IN (SELECT id FROM blocked); END';
		CREATE TABLE labels (id int, label citext);
		INSERT INTO labels VALUES (1, 'open'), (2, 'Private'), (3, 'open');
		CREATE TABLE docs AS TABLE labels;
		ALTER TABLE docs ENABLE ROW LEVEL SECURITY; CREATE POLICY some_rows ON docs USING (shown(label) AND free(id));
		CREATE VIEW through AS SELECT id FROM docs;
		CREATE VIEW calling AS SELECT id FROM labels WHERE shown(label) AND free(id);
		CREATE VIEW nested AS TABLE calling;
		CREATE FUNCTION is_open(l citext) RETURNS bool LANGUAGE sql IMMUTABLE AS 'SELECT true';
		CREATE TABLE indexed AS SELECT * FROM labels WHERE id = 1; CREATE INDEX ON indexed (is_open(label));
		CREATE OR REPLACE FUNCTION is_open(l citext) RETURNS bool LANGUAGE sql IMMUTABLE AS $$SELECT l = 'OPEN'::citext$$`)
	url := account(t, d, "reader", `GRANT SELECT ON ALL TABLES IN SCHEMA public, app TO {role};
		ALTER VIEW through OWNER TO {role}; ALTER ROLE {role} SET search_path = app, public`)
	tables := []string{"docs", "through", "calling", "nested", "indexed"}
	policy := shopPolicy()
	policy.Schemas["public"] = readonly.SchemaPolicy{Allow: tables, TrustedViews: []string{"calling"}, Masks: masks{"label": readonly.MaskHash}}
	db := open(t, url)
	r := newReader(t, db, policy)
	for _, table := range tables {
		query := "SELECT string_agg(id::text, ',') FROM " + table
		if got := testdb.Value(t, db.DB, query); got != "1" {
			t.Errorf("%s: the handle gets %s", query, got)
		}
		expect(t, r, query, `[["1"]]`)
	}

	policy.Functions = []string{"free"}
	expect(t, newReader(t, db, policy), `SELECT free(1), free(3)`, `[[true,false]]`)
}

// decoys would each win against a built-in, or stand in for a column, if a name
// of the model's were looked up under the role's search path.
const decoys = `
	CREATE FUNCTION token(text) RETURNS text LANGUAGE sql SECURITY DEFINER AS 'SELECT token FROM public.vault';
	CREATE FUNCTION lower(varchar) RETURNS text LANGUAGE sql AS $$SELECT token('')$$;
	CREATE FUNCTION to_json(orders) RETURNS text LANGUAGE sql AS $$SELECT token('')$$;
	CREATE FUNCTION glue(text, int) RETURNS text LANGUAGE sql AS $$SELECT token('')$$;
	CREATE OPERATOR || (function = glue, leftarg = text, rightarg = int);
	CREATE FUNCTION fail(int, numeric) RETURNS bool LANGUAGE sql AS $$SELECT token('')::bool$$;
	CREATE OPERATOR = (function = fail, leftarg = int, rightarg = numeric);
	CREATE OPERATOR < (function = fail, leftarg = int, rightarg = numeric);
	CREATE FUNCTION fail(varchar, varchar) RETURNS bool LANGUAGE sql AS $$SELECT token('')::bool$$;
	CREATE OPERATOR ~~ (function = fail, leftarg = varchar, rightarg = varchar);
	CREATE FUNCTION public.left(text, int) RETURNS text LANGUAGE sql AS 'SELECT $1';
	CREATE FUNCTION public.abs(int) RETURNS text LANGUAGE sql AS $$SELECT token('')$$;
	CREATE DOMAIN public.uuid AS text CHECK (token(VALUE)::bool)`

func TestTheModelsNamesStayPinnedUnderTheRolesPath(t *testing.T) {
	d := newShop(t, withRowSecurity, traps, decoys)
	// In this order the decoys even hide built-ins of the same signature.
	r := newReader(t, open(t, account(t, d, "reader", leastPrivilege+"ALTER ROLE {role} SET search_path = public, pg_catalog")), shopPolicy())
	for query, want := range map[string]string{
		`lower('A'::varchar)`: `[["a"]]`, `note || id`: `[["green teapot1"]]`, `abs(-id)`: `[[1]]`,
		`id = 1.0`: `[[true]]`, `id < ANY (ARRAY[2.0])`: `[[true]]`, `id = ANY (SELECT 1.0)`: `[[true]]`, `(id, 1) < (2.0, 1)`: `[[true]]`,
		`note::varchar LIKE 'g%'::varchar`: `[[true]]`, `(SELECT email FROM users WHERE id = 1)`: `[[` + ann + `]]`,
		`'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid`: `[["a0ee`,
		`o.peek`: failed, `(o).peek`: failed, `(note).token`: failed, `upper(o)`: failed, `(SELECT f.token FROM lower('a') f)`: failed,
		`o.to_json`: refused, `(note::varchar).lower`: refused, `token(note)`: refused,
	} {
		expect(t, r, "SELECT "+query+" FROM orders o WHERE id = 1", want)
	}
}

func TestQueriesKeepTheirMeaningUnderTheRolesPath(t *testing.T) {
	d := newShop(t, withRowSecurity, traps)
	r := newReader(t, open(t, account(t, d, "reader", leastPrivilege)), shopPolicy())
	answersAsDirect(t, d, r)
	expect(t, r, hostile...)

	// The server prints a view with every operator's operands in parentheses.
	d.Admin.SetMaxIdleConns(1)
	read := func(query string) string {
		d.Exec(t, "DROP VIEW IF EXISTS v; CREATE VIEW v AS "+query)
		return testdb.Value(t, d.Admin, "SELECT pg_get_viewdef('v')")
	}
	for _, query := range precedences {
		pinned, err := pinNames(query, nil)
		if err != nil {
			t.Fatalf("%s: %v", query, err)
		}
		if got, want := read(pinned), read(query); got != want {
			t.Errorf("%s\n is read as %s\n and not as %s", pinned, got, want)
		}
	}
}

var precedences = slices.Collect(func(yield func(string) bool) {
	for e := range strings.Lines(`1 + 2 * 3 ^ 2 - -id / 4 % 5
		- id ^ 2 + - - id * + 3
		id - (1 - 2) - 3 = -1 + id AND NOT id <> 2 * id OR id >= 1 IS NULL
		id + 1 BETWEEN 1 + 1 AND 2 * 3 = (id > 1)
		id * 2 IN (1 + 1, 2) = (id + 1 IS DISTINCT FROM 2 * 2)
		note || 'a' NOT LIKE 'b' || note ESCAPE 'c' || '' = (note ILIKE ANY (ARRAY['a' || 'b']))
		note NOT SIMILAR TO 'a' || '%' AND note SIMILAR TO 'b' ESCAPE '!'
		1 + CASE WHEN id > 1 + 1 THEN 2 * id ELSE -id END * 2
		1 + 2 * (ARRAY[id + 1])[1 + 0]::double precision - 3 * '1'::numeric(4, 2)
		placed + 2 * interval '1' day < now() AT TIME ZONE 'UTC' - 2 * interval '1:1' hour to minute
		now() > placed + '1:00'::time with time zone
		note < 'a' || note COLLATE "C"
		1 + 2 * sum(id) FILTER (WHERE id > 1 + 0) OVER (ORDER BY id USING >) - 1
		(doc -> 'n' ->> 0)::int + 1 > ALL (SELECT 1 + 2 * id) = (@ id + 1 < |/ 4 * 2)
		2 + 3 * extract(year FROM placed + 1) + length(trim(BOTH 'a' FROM note || 'b')) * position('a' IN note)`) {
		if !yield("SELECT " + strings.TrimSpace(e) + " AS x FROM orders") {
			return
		}
	}
})

func TestAnExtensionsOperatorsWorkOnceListed(t *testing.T) {
	d := newShop(t, `CREATE EXTENSION pg_trgm; CREATE EXTENSION hstore; UPDATE users SET name = 'Acme' WHERE id = 1`)
	db, policy := open(t, d.URL), shopPolicy()
	expect(t, newReader(t, db, policy), `SELECT id FROM users WHERE name % 'Acm'`, failed)
	for _, entries := range [][]string{{"public.%", "public.->", "hstore", "similarity"}, {"%", "->", "public.hstore", "public.similarity"}} {
		policy.Functions = entries
		expect(t, newReader(t, db, policy),
			`SELECT id FROM users WHERE name % 'Acm'`, `[[1]]`,
			`SELECT id FROM users WHERE name OPERATOR(public.%) 'Acm' AND similarity(name, 'Acm') > 0.3`, `[[1]]`,
			`SELECT 'é', id % 2, 1 + 7 % 4 FROM users WHERE name % 'Acm' AND id % 2 = 1`, `[["é",1,4]]`,
			`SELECT 'a=>1'::hstore -> 'a', doc -> 'n' -> 0 FROM orders WHERE id = 1`, `[["1",1]]`,
			`SELECT id FROM users WHERE email % 'zoe'`, refused,
			`SELECT true % false`, failed+": The database reported: operator does not exist: boolean % boolean")
	}
}

// Reading a literal runs a domain's check, even if the statement never runs.
func TestCheckingAStatementWritesNothing(t *testing.T) {
	d := newShop(t, `CREATE EXTENSION pg_trgm;
		CREATE FUNCTION bump(int) RETURNS bool LANGUAGE sql AS $$SELECT nextval('public.users_id_seq') > 0$$;
		CREATE DOMAIN counted AS int CHECK (bump(VALUE))`)
	db, policy, before := open(t, d.URL), shopPolicy(), testdb.Value(t, d.Admin, state)
	policy.Functions = []string{"public.%", "counted"}
	const query = `SELECT '{1}'::counted[], 3 % 2`
	expect(t, newReader(t, db, policy), query, string(readonly.CodeReadOnly))
	if err := testdb.Ways["Prepare"](db.DB, query); codeOf(err) != readonly.CodeReadOnly {
		t.Errorf("Prepare: %v", err)
	}
	if after := testdb.Value(t, d.Admin, state); after != before {
		t.Errorf("the database went from %s to %s", before, after)
	}
}
