package postgres

import (
	"testing"

	"github.com/mcpguard/mcpguard/internal/test/testdb"
	"github.com/mcpguard/mcpguard/readonly"
)

func TestCitextIgnoresCaseOrIsRefused(t *testing.T) {
	d := newShop(t, `CREATE EXTENSION citext; CREATE DOMAIN handle AS citext;
		CREATE TABLE members (id int PRIMARY KEY, login citext, nick handle, plain text, tags citext[], pin citext);
		INSERT INTO members VALUES (1, 'Ann', 'ANN', 'ann', '{Red}', 'Secret'), (2, 'bob', 'Ann', 'bob', '{}', 'Secret'), (3, NULL, NULL, NULL, NULL, NULL)`)
	plain, masked := shopPolicy("members"), shopPolicy("members")
	masked.Schemas["public"].Masks["members.pin"] = readonly.MaskRedact
	readers := []*readonly.Reader{newReader(t, open(t, d.URL), plain), newReader(t, open(t, d.URL), masked)}
	query := func(condition string) string {
		return `SELECT coalesce(sum(id * id), 0) FROM members WHERE ` + condition
	}

	for _, condition := range []string{
		`login = 'ANN'`, `'ANN'=login`, `(login) != ('ANN')`, `public.members.login < 'B'`, `login = nick`, `nick = 'ann'`, `login = plain`,
		`login LIKE 'a%'`, `login NOT LIKE 'a%' AND id > 0`, `login ~ '^B'`, `login ILIKE 'a%'`, `plain LIKE login`,
		`login IN ('ANN', 'x')`, `NOT nick NOT IN ('ann') IS TRUE`, `login::text = 'ann'`, `lower(login) = 'ann'`, `login || 'x' = 'annx'`,
		`login OPERATOR(pg_catalog.=) 'ann'`, `id IN (WITH c(i, l) AS (SELECT id, login FROM members) SELECT i FROM c WHERE l = 'BOB')`,
		`EXISTS (SELECT FROM members m WHERE m.nick = members.login)`,
		`EXISTS (SELECT FROM (SELECT login FROM members UNION SELECT plain FROM members) u WHERE u.login = 'BOB')`,
	} {
		want := "[[" + testdb.Value(t, d.Admin, query(condition)) + "]]"
		for _, r := range readers {
			expect(t, r, query(condition), want)
		}
	}
	for _, condition := range []string{
		`coalesce(login, '') = 'ANN'`, `login BETWEEN 'a' AND 'b'`, `login IS DISTINCT FROM 'ANN'`, `login LIKE 'a' || '%'`,
		`login IN (SELECT nick FROM members)`, `login = (SELECT max(nick) FROM members)`, `CASE login WHEN 'ANN' THEN true END`,
		`'red' = ANY (tags)`, `plain::citext = 'ANN'`, `login IN (nick, 'x')`, `login IN (('ANN'))`, `(id, login) = (1, 'ANN')`,
		`EXISTS (SELECT FROM members a JOIN members b USING (login))`, `EXISTS (SELECT FROM members a NATURAL JOIN members b)`,
	} {
		expect(t, readers[0], query(condition), refused+": This comparison of a citext value")
	}

	// Anyone who may create objects in the extension's schema could add a closer match.
	d.Exec(t, `CREATE FUNCTION always(handle, handle) RETURNS bool LANGUAGE sql AS 'SELECT true';
		CREATE OPERATOR = (function = always, leftarg = handle, rightarg = handle)`)
	expect(t, readers[0], query(`nick = 'x'`), "[[0]]")
}
