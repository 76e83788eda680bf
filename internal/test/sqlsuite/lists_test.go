package sqlsuite

import (
	"cmp"
	"regexp"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/readonly"
)

const (
	firstUUID  = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
	secondUUID = "b0eebc99-9c0b-4ef8-bb6d-6bb9bd380a12"

	things = `CREATE TABLE things (id int PRIMARY KEY, tenant_id int, n int, name varchar(20), email varchar(40));
		INSERT INTO things VALUES (1, 1, 10, 'abcdef', 'a@x.io'), (2, 1, 20, 'b"\,{}', 'b@x.io'), (3, 1, NULL, NULL, NULL),
			(4, 2, 10, 'abc', 'a@x.io'), (5, 1, 50, 'abc', 'e@x.io'), (6, 1, 60, '7', 'f@x.io')`
	postgresThings = `CREATE TYPE mood AS ENUM ('sad', 'glad');
		ALTER TABLE things ADD ref uuid, ADD token uuid, ADD at timestamp, ADD tags text[], ADD mood mood;
		UPDATE things SET ref = '` + firstUUID + `', at = '2020-01-01', tags = '{a,b}', mood = 'sad' WHERE id IN (1, 4);
		UPDATE things SET ref = '` + secondUUID + `', at = '2020-01-01 10:00', tags = '{c}', mood = 'glad' WHERE id = 2;
		UPDATE things SET token = ref`
)

// newThings returns a reader for tenant 1, to whom email and token are masked lookup columns.
func (e target) newThings(t *testing.T) reader {
	d := e.newDatabase(t, things, e.pick(byEngine{pg: postgresThings}))
	rules := readonly.SchemaPolicy{
		Allow: []string{"things"}, RowFilters: map[string]string{"things": "tenant_id = :tenant"},
		Masks: masks{"things.email": readonly.MaskEmail}, LookupColumns: []string{"things.email"},
	}
	if e.is(pg) {
		rules.Masks["things.token"], rules.LookupColumns = readonly.MaskRedact, append(rules.LookupColumns, "things.token")
	}
	policy := d.policy(rules)
	policy.LookupBudget = hourly(10_000)
	return d.reader(t, policy).answering(tenant(1))
}

func (r reader) declareList(t *testing.T, condition string) (*readonly.Statement, error) {
	return r.DeclareWithLists(t.Context(), "SELECT id FROM things WHERE "+condition+" ORDER BY id", []string{"v"}, []string{"v"})
}

// A list is an argument, and the same as SQL.
type list struct {
	argument any
	sql      string
}

var listParameter = regexp.MustCompile(`:v\b`)

// wantAsEngine compares a declared statement with the engine's answer to a literal.
func (r reader) wantAsEngine(t *testing.T, condition string, lists ...list) {
	t.Helper()
	stmt, err := r.declareList(t, condition)
	if err != nil {
		t.Errorf("%s: %v", condition, err)
		return
	}
	ids := r.pick(byEngine{pg: "string_agg(id::text, ',')", lite | mysqls: "group_concat(id)"})
	for _, l := range lists {
		own := "SELECT id FROM things WHERE tenant_id = 1 AND (" + listParameter.ReplaceAllLiteralString(condition, l.sql) + ") ORDER BY id LIMIT 99"
		want := r.value(t, "SELECT "+ids+" FROM ("+own+") AS own")
		got := reply(stmt.Query(r.context(t), claims{"v": l.argument}))
		if strings.NewReplacer("[", "", "]", "").Replace(got) != want {
			t.Errorf("%s with %.80s: got %s, want %s", condition, l.sql, got, cmp.Or(want, "no row"))
		}
	}
}

func TestAListInAnyOrAllAnswersAsPostgresDoes(t *testing.T) {
	on(t, pg, func(t *testing.T, e target) {
		r := e.newThings(t)
		none, null := list{[]any{}, "'{}'"}, list{nil, "NULL"}
		numbers := list{[]any{10, 50}, "'{10,50}'"}
		texts := list{[]any{"abc", `b"\,{}`, "NULL"}, `'{abc,"b\"\\,{}","NULL"}'`}
		uuids := list{[]any{strings.ToUpper(firstUUID)}, "'{" + firstUUID + "}'"}
		emails := list{[]any{"a@x.io", "e@x.io"}, "'{a@x.io,e@x.io}'"}
		times := list{[]any{"2020-01-01 10:00"}, `'{"2020-01-01 10:00"}'`}
		for _, c := range []struct {
			column string
			casts  []string
			lists  []list
		}{
			{"n", []string{"int[]", "BIGINT ARRAY", "numeric(5, 1)[]", "double precision[]", "pg_catalog.int4[]", "text[]::int[]"},
				[]list{numbers, {[]any{"10", nil}, "'{10,NULL}'"}, {make([]int, 1000), "'{0}'"}}},
			{"n + 0", []string{"int[]"}, []list{numbers}},
			{"name", []string{"text[]", "varchar(3)[]", "character varying []"}, []list{texts, {[]any{"abcdef"}, "'{abcdef}'"}}},
			{"ref", []string{"uuid[]"}, []list{uuids}},
			{"at", []string{"date[]", "timestamp without time zone[]"}, []list{times}},
			{"mood", []string{"mood[]", "public.mood[]"}, []list{{[]any{"glad"}, "'{glad}'"}}},
			{"email", []string{"text[]"}, []list{emails, {[]any{"a@x.io", nil}, "'{a@x.io,NULL}'"}}},
			{"lower(email)", []string{"varchar[]"}, []list{emails}},
			{"token", []string{"uuid[]"}, []list{uuids}},
		} {
			operands := []string{":v", "(:v)", "CAST(:v AS " + c.casts[0] + ")", "(:v)::" + c.casts[0]}
			for _, cast := range c.casts {
				operands = append(operands, ":v::"+cast)
			}
			lists := append([]list{none, null}, c.lists...)
			for _, operand := range operands {
				for _, form := range []string{"$c = ANY($v)", "$c<>all ( $v )", "NOT $c = SOME($v)", "id = 6 OR $c != ALL($v)"} {
					r.wantAsEngine(t, strings.NewReplacer("$c", c.column, "$v", operand).Replace(form), lists...)
				}
			}
		}
		r.wantAsEngine(t, "n = ANY(:v::bigint[])", list{[]any{10, 1 << 40}, "'{10,1099511627776}'"})
		r.wantAsEngine(t, "name = ANY(:v::text[])", list{[]any{7}, "'{7}'"})
		r.wantAsEngine(t, "n = ANY(:v)", list{10, "'{10}'"}, list{"{10,20}", "'{10,20}'"})
		r.wantAsEngine(t, "n > ALL(:v)", list{[]any{10, 20}, "'{10,20}'"}, list{20, "'{20}'"}, none, null)
		r.wantAsEngine(t, "name LIKE ANY(:v)", list{[]any{"abc%"}, "'{abc%}'"}, none)
		r.wantAsEngine(t, "tags && :v::text[]", list{[]any{"b", "z"}, "'{b,z}'"}, none)
		r.wantAsEngine(t, "n IN (SELECT unnest(CAST(:v AS int[])))", numbers, none)
		r.wantAsEngine(t, ":v IS NULL OR n = ANY(:v)", numbers, none, null)
		r.wantAsEngine(t, "(:v::text[] IS NULL OR cardinality(:v::text[]) = 0 OR email = ANY(:v::text[]))", emails, none, null)
	})
}

func TestAnEmptyListHoldsNothing(t *testing.T) {
	on(t, all, func(t *testing.T, e target) {
		r := e.newThings(t)
		for column, item := range map[string]string{"n": "10", "email": "a@x.io", "lower(email)": "a@x.io"} {
			none := list{[]any{}, "SELECT " + column + " FROM things WHERE 1 = 0"}
			for _, form := range []string{"$c IN (:v)", "$c NOT IN (:v)", "NOT ($c IN (:v))", "id = 2 OR $c IN (:v)"} {
				r.wantAsEngine(t, strings.ReplaceAll(form, "$c", column), none, list{[]any{item}, "'" + item + "'"}, list{nil, "NULL"})
			}
		}
		r.wantAsEngine(t, ":v IS NULL OR n IN (:v)", list{[]any{10}, "10"}, list{nil, "NULL"})
	})
}

func TestAListInAnySpendsLookups(t *testing.T) {
	on(t, pg, func(t *testing.T, e target) {
		r := e.newThings(t)
		stmt, err := r.declareList(t, "email = ANY(:v::text[])")
		if err != nil {
			t.Fatal(err)
		}
		if got := reply(stmt.Query(r.context(t), claims{"v": make([]string, 21)})); !strings.HasPrefix(got, overLimit) {
			t.Errorf("21 guesses got %s", got)
		}
	})
}

func TestAListThatCannotBeBoundIsNotDeclared(t *testing.T) {
	on(t, all, func(t *testing.T, e target) {
		r := e.newThings(t)
		const writeIn, noCast = "write column IN (:v)", "leave out the cast"
		for _, c := range []check{
			{all, "n = :v", writeIn},
			{all, "n IN (1, :v)", writeIn},
			{all, "n IN (:v) AND name LIKE :v", writeIn},
			{all, "n IN (:v) AND n + :v IS NULL", writeIn},
			{all, "n IN (:v) AND coalesce(:v, 1) = 1", writeIn},
			{all, "n IN (SELECT n FROM things LIMIT :v)", writeIn},
			{servers, "n = ANY(ARRAY[:v])", writeIn},
			{all, "n IN (:v::int[])", writeIn},
			{all, "name = CAST(:v AS text)", writeIn},
			{lite | mysqls, "n = ANY(:v)", writeIn},
			{lite | mysqls, "n <> ALL (:v)", writeIn},
			{lite | mysqls, "n = ANY(:v::int[])", writeIn},
			{lite | mysqls, "n = ANY(CAST(:v AS uuid[]))", writeIn},
			{pg, "n IN (SELECT unnest(:v))", ":v::text[]"},
			{pg, "n = ANY(:v::text[])", noCast},
			{pg, "email = ANY(:v::varchar(3)[])", noCast},
			{pg, "n = ANY(:v::nothing[])", "A cast to nothing"},
			{pg, "email LIKE ANY(:v)", "masked"},
		} {
			if !e.is(c.on) {
				continue
			}
			if _, err := r.declareList(t, c.query); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("%s: got %v, want %q", c.query, err, c.want)
			}
		}
	})
}
