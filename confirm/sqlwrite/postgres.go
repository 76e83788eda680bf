package sqlwrite

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// postgres carries every value as its text. A column's family is the output
// function of its type, which a domain shares with its base.
type postgres struct{}

func (postgres) begin(s *session) []*query {
	start := "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY"
	if s.mode != looking {
		start = fmt.Sprintf("BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE; SET LOCAL idle_in_transaction_session_timeout = %d", abandonedAfter.Milliseconds())
	}
	queries := []*query{s.query(fmt.Sprintf("%s; SET LOCAL lock_timeout = %d; SET LOCAL statement_timeout = %d; SET LOCAL datestyle = ISO; "+
		"SET LOCAL intervalstyle = postgres; SET LOCAL bytea_output = hex; SET LOCAL extra_float_digits = 1; %s",
		start, lockWait.Milliseconds(), sessionTimeout.Milliseconds(), pgFindCitextSQL))}
	for _, name := range slices.Sorted(maps.Keys(s.settings)) {
		queries = append(queries, s.query("SELECT pg_catalog.set_config($1, $2, true)", name, s.settings[name]))
	}
	return queries
}

const (
	// pgFindCitextSQL lets a filter ignore the case of citext here, as it does for the reader.
	pgFindCitextSQL = `
SELECT set_config('search_path', ltrim(concat(current_setting('search_path'), ',', quote_ident(n.nspname)), ','), true)
FROM pg_extension x JOIN pg_namespace n ON n.oid = x.extnamespace WHERE x.extname = 'citext' AND n.nspname <> ALL (current_schemas(true))`

	// pgParts is the table $1 and its partitions.
	pgParts = `($1::regclass::oid || ARRAY(SELECT relid::oid FROM pg_partition_tree($1::regclass)))`

	pgTableSQL = `
SELECT c.relkind IN ('r', 'p'), c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid),
	has_any_column_privilege(c.oid, 'INSERT'), has_any_column_privilege(c.oid, 'UPDATE'), has_table_privilege(c.oid, 'DELETE')
FROM pg_class c WHERE c.oid = $1::regclass`

	// Before version 15 tgisinternal is also set on a partition's copy of a trigger, so
	// the server's own triggers are known by their constraint.
	pgTriggersSQL = `
SELECT g.tgtype::int, f.prosrc, encode(g.tgargs, 'escape') FROM pg_trigger g JOIN pg_proc f ON f.oid = g.tgfoid
WHERE g.tgrelid = ANY ` + pgParts + ` AND g.tgenabled <> 'D'
	AND NOT (g.tgisinternal AND EXISTS (SELECT FROM pg_constraint k WHERE k.oid = g.tgconstraint AND k.contype <> 't'))
UNION SELECT CASE ev_type WHEN '3' THEN 4 WHEN '4' THEN 8 WHEN '2' THEN 16 END, '', ''
FROM pg_rewrite WHERE ev_class = $1::regclass AND ev_enabled <> 'D'`

	pgColumnsSQL = `
SELECT a.attname::text, format_type(a.atttypid, a.atttypmod), y.typoutput::text, a.attnotnull, a.attgenerated <> '',
	(SELECT array_position(k.conkey, a.attnum) FROM pg_constraint k WHERE k.conrelid = a.attrelid AND k.contype = 'p'),
	a.atthasdef OR a.attidentity <> '' OR y.typdefault IS NOT NULL,
	(a.attmissingval::text::text[])[1] IS NOT NULL, (a.attmissingval::text::text[])[1]
FROM pg_attribute a JOIN pg_type y ON y.oid = a.atttypid
WHERE a.attrelid = $1::regclass AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum`

	// pgKeysSQL takes the side on which the table stands. A key of a partitioned
	// table, or to one, holds for its partitions too. Names come from subqueries, since
	// planning a join for each took longer than all the rest of a small write.
	pgKeysSQL = `
SELECT k.oid::text, (SELECT nspname::text FROM pg_namespace WHERE oid = c.relnamespace), c.relname::text,
	(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum = u.child),
	(SELECT nspname::text FROM pg_namespace WHERE oid = p.relnamespace), p.relname::text,
	(SELECT attname::text FROM pg_attribute WHERE attrelid = p.oid AND attnum = u.parent),
	CASE k.confdeltype WHEN 'c' THEN 'CASCADE' WHEN 'n' THEN 'SET NULL' WHEN 'd' THEN 'SET DEFAULT' WHEN 'r' THEN 'RESTRICT' ELSE 'NO ACTION' END,
	(SELECT nspname::text FROM pg_namespace WHERE oid = r.relnamespace), r.relname::text,
	coalesce(nullif(to_jsonb(k) -> 'confdelsetcols', 'null') @> to_jsonb(u.child), true), k.condeferrable,
	NOT has_schema_privilege(c.relnamespace, 'USAGE') OR NOT has_column_privilege(c.oid, u.child, 'SELECT'), row_security_active(c.oid),
	NOT has_schema_privilege(r.relnamespace, 'USAGE') OR NOT has_table_privilege(r.oid, 'SELECT'), row_security_active(r.oid),
	row_security_active(p.oid), NOT has_any_column_privilege(p.oid, 'UPDATE'), current_setting('track_counts')::bool
FROM pg_constraint k CROSS JOIN unnest(k.conkey, k.confkey) WITH ORDINALITY u(child, parent, place)
JOIN pg_class c ON c.oid = k.conrelid JOIN pg_class p ON p.oid = k.confrelid
LEFT JOIN pg_class r ON r.oid = pg_partition_root(c.oid) AND c.relispartition
WHERE k.contype = 'f' AND k.conparentid = 0 AND k.%s = ANY (` + pgParts + ` || ARRAY(SELECT relid::oid FROM pg_partition_ancestors($1::regclass)))
ORDER BY k.oid, u.place`

	// pgChecksSQL has the checks of the table and its partitions, those of its columns'
	// domains, and NOT NULL, which from version 18 on need not be valid either.
	pgChecksSQL = `
SELECT n.nspname::text, c.relname::text, k.conname::text,
	coalesce(pg_get_expr(k.conbin, k.conrelid), (SELECT format('%I IS NOT NULL', attname) FROM pg_attribute WHERE attrelid = c.oid AND attnum = k.conkey[1]))
FROM pg_constraint k JOIN pg_class c ON c.oid = k.conrelid JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid = ANY ` + pgParts + ` AND (k.contype = 'c' OR k.contype = 'n' AND NOT k.convalidated) AND (c.oid = $1::regclass OR k.coninhcount = 0)
UNION ALL SELECT '', '', k.conname::text, format('SELECT %s FROM (SELECT %I AS value) AS v', pg_get_expr(k.conbin, 0), a.attname)
FROM pg_attribute a JOIN pg_constraint k ON k.contypid = a.atttypid AND k.contype = 'c' AND NOT k.convalidated
WHERE a.attrelid = $1::regclass AND a.attnum > 0 AND NOT a.attisdropped`
)

func (postgres) inspect(s *session, name engine.Name) (*table, error) {
	t, quoted := &table{Name: name}, s.qualified(name)
	if s.mode != looking {
		if _, err := s.exec(s.query("LOCK TABLE " + quoted + " IN ROW EXCLUSIVE MODE")); err != nil {
			return nil, err
		}
	}
	facts, err := s.records(s.query(pgTableSQL, quoted))
	if err != nil || len(facts) == 0 {
		return t, err
	}
	if !facts[0].flag(0) {
		t.unfit = notATable
	} else if facts[0].flag(1) {
		t.unfit = "other tables inherit from it"
	}
	for i, op := range []Operation{Insert, Update, Delete} {
		if !facts[0].flag(2 + i) {
			t.denied = append(t.denied, op)
		}
	}
	triggers, err := s.records(s.query(pgTriggersSQL, quoted))
	if err != nil {
		return nil, err
	}
	for _, r := range triggers {
		found := readTrigger(s.engine, name.Table, r[1])
		// A function such as moddatetime takes its column as an argument.
		found.assigns = append(found.assigns, strings.Split(r[2], `\000`)[0])
		for op, bit := range map[Operation]int64{Insert: 4, Delete: 8, Update: 16} {
			if r.number(0)&bit != 0 {
				found.op = op
				t.triggers = append(t.triggers, found)
			}
		}
	}
	columns, err := s.records(s.query(pgColumnsSQL, quoted))
	if err != nil {
		return nil, err
	}
	for _, r := range columns {
		c := &column{name: r[0], declared: r[1], family: r[2], notNull: r.flag(3), generated: r.flag(4), hasDefault: r.flag(6), indexed: true}
		if r.flag(7) {
			c.backfill = value{textual, r[8]}
		}
		t.add(c)
	}
	t.setKey(columns, 5)
	t.parents, err = pgKeys(s, name, "conrelid")
	return t, err
}

func pgKeys(s *session, name engine.Name, side string) ([]*foreignKey, error) {
	records, err := s.records(s.query(fmt.Sprintf(pgKeysSQL, side), s.qualified(name)))
	return collectKeys(records, func(k *foreignKey, r record) {
		k.onDelete = action(r[7])
		k.root = engine.Name{Schema: r[8], Table: r[9]}
		flag := r.flagsFrom(10)
		if isNulled := flag(); isNulled {
			k.nulled = append(k.nulled, r[3])
		}
		k.deferrable = flag()
		k.childSight = sight{unreadable: flag() || k.childSight.unreadable, partial: flag()}
		k.rootSight = sight{unreadable: flag(), partial: flag()}
		k.parentSecured, k.parentUnlockable, k.counted = flag(), flag(), flag()
	}), err
}

func (postgres) childKeys(s *session, t *table) ([]*foreignKey, bool, error) {
	keys, err := pgKeys(s, t.Name, "confrelid")
	return keys, true, err
}

func (postgres) checks(s *session, t *table) (checks []check, err error) {
	records, err := s.records(s.query(pgChecksSQL, s.qualified(t.Name)))
	for _, r := range records {
		c := constraint(s.engine, t, r[2], r[3])
		if r[1] != "" {
			c.table = engine.Name{Schema: r[0], Table: r[1]}
		}
		checks = append(checks, c)
	}
	return checks, err
}

func (postgres) exact(c *column, name string) string {
	if c.declared == "bpchar" { // the cast would drop spaces that nothing puts back
		return fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN concat(%[1]s) END", name)
	}
	return "CAST(" + name + " AS text)"
}

func (postgres) decode(_ *column, read any) value { return valueOf(read) }

// pgCasts holds the families to which an assignment converts by more than text.
var pgCasts = map[string]string{
	"int2out": "bigint", "int4out": "bigint", "int8out": "bigint", "numeric_out": "numeric", "float4out": "real", "float8out": "double precision",
	"date_out": "date", "time_out": "time", "timetz_out": "timetz", "timestamp_out": "timestamp", "timestamptz_out": "timestamptz", "interval_out": "interval",
}

func (postgres) proposed(c *column, x expression) string {
	if typ := pgCasts[c.family]; typ != "" {
		return "CAST(CAST((" + x.text + ") AS " + typ + ") AS text)"
	}
	return "CAST((" + x.text + ") AS text)"
}

func (d postgres) convert(s *session, c *column, values []value) ([]value, error) {
	return s.evaluate(c, values, func(q *query, v value) string {
		if c.family == "json_out" || c.family == "jsonb_out" {
			return d.exact(c, d.bind(q, c, v))
		}
		// A cast would cut a string that is too long. This refuses it, as an assignment does.
		return fmt.Sprintf("(SELECT %s FROM json_to_record(json_build_object('v', CAST(%s AS text))) AS r(v %s))", d.exact(c, "v"), q.arg(v.text), c.declared)
	})
}

func (postgres) bind(q *query, c *column, v value) string {
	if c.declared == "" { // it has been dropped, and the statement is only printed
		return q.arg(v.native())
	}
	if v.kind == null {
		return "CAST(NULL AS " + c.declared + ")"
	}
	return "CAST(" + q.arg(v.text) + " AS " + c.declared + ")"
}
