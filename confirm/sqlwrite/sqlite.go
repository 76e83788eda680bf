package sqlwrite

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// sqlite carries each value in its own storage class. A column's family is its affinity.
type sqlite struct{}

func (sqlite) begin(s *session) []*query {
	if s.mode == looking {
		// Its read lock could hold up a commit.
		return nil
	}
	return []*query{s.query("BEGIN IMMEDIATE")}
}

const (
	sqliteTableSQL = `
SELECT l.type, l.strict, m.sql, EXISTS (SELECT 1 FROM pragma_index_list(m.name) WHERE origin = 'pk')
FROM sqlite_schema m JOIN pragma_table_list l ON l.name = m.name AND l.schema = 'main' WHERE m.name = ? AND m.type IN ('table', 'view')`

	// A key that names no columns of its parent means the primary key.
	sqliteKeysSQL = `
SELECT k.id, 'main', m.name, coalesce((SELECT name FROM pragma_table_xinfo(m.name) WHERE name = k."from" COLLATE NOCASE), k."from"),
	'main', coalesce((SELECT name FROM pragma_table_list(k."table") WHERE schema = 'main'), k."table"),
	coalesce(k."to", (SELECT name FROM pragma_table_info(k."table") WHERE pk = k.seq + 1)), k.on_delete
FROM sqlite_schema m, pragma_foreign_key_list(m.name) k
WHERE m.type = 'table' AND %s = ? COLLATE NOCASE ORDER BY m.name, k.id, k.seq`
)

func (sqlite) inspect(s *session, name engine.Name) (*table, error) {
	t := &table{Name: name}
	facts, err := s.records(s.query(sqliteTableSQL, name.Table))
	if err != nil || len(facts) == 0 {
		return t, err
	}
	definition := wordsOf(s.engine, facts[0][2])
	for i := range len(definition) - 2 {
		if clause := strings.Join(definition[i:i+3], " "); clause == "on conflict replace" || clause == "on conflict ignore" {
			t.unfit = "it replaces or ignores rows on a conflict"
		}
	}
	if facts[0][0] != "table" {
		t.unfit = notATable
	}
	columns, err := s.records(s.query(`SELECT name, type, "notnull", hidden > 1, pk, dflt_value IS NOT NULL FROM pragma_table_xinfo(?) ORDER BY cid`, name.Table))
	if err != nil {
		return nil, err
	}
	for _, r := range columns {
		t.add(&column{name: r[0], declared: r[1], family: affinity(r[1], facts[0].flag(1)), notNull: r.flag(2), generated: r.flag(3), hasDefault: r.flag(5), indexed: true})
	}
	t.setKey(columns, 4)
	for _, c := range t.key {
		// A key without an index is the rowid. Any other may be NULL, but then names no row.
		c.numbered, c.notNull = !facts[0].flag(3), true
	}
	t.reusesKeys = len(t.key) == 1 && t.key[0].numbered && !slices.Contains(definition, "autoincrement")
	triggers, err := s.records(s.query(`SELECT sql FROM sqlite_schema WHERE type = 'trigger' AND tbl_name = ? COLLATE NOCASE`, name.Table))
	if err != nil {
		return nil, err
	}
	for _, r := range triggers {
		words := wordsOf(s.engine, r[0])
		if i := slices.IndexFunc(words, func(word string) bool { return Operation(word).valid() }); i >= 0 {
			found := readTrigger(s.engine, name.Table, r[0])
			found.op = Operation(words[i])
			t.triggers = append(t.triggers, found)
		}
	}
	t.parents, err = sqliteKeys(s, name, "m.name")
	return t, err
}

func sqliteKeys(s *session, name engine.Name, side string) ([]*foreignKey, error) {
	records, err := s.records(s.query(fmt.Sprintf(sqliteKeysSQL, side), name.Table))
	return collectKeys(records, func(k *foreignKey, r record) {
		k.onDelete, k.nulled = action(r[7]), k.childColumns
		// A pragma defers any key, and RESTRICT with it.
		k.deferrable = true
		if k.onDelete == restrict {
			k.onDelete = noAction
		}
	}), err
}

func (sqlite) childKeys(s *session, t *table) ([]*foreignKey, bool, error) {
	keys, err := sqliteKeys(s, t.Name, `k."table"`)
	return keys, true, err
}

// checks takes them from the table's text, as no pragma lists them.
func (sqlite) checks(s *session, t *table) (checks []check, err error) {
	found, err := s.records(s.query("SELECT sql FROM sqlite_schema WHERE type = 'table' AND name = ?", t.Table))
	if err != nil || len(found) == 0 {
		return nil, err
	}
	p := &parser{text: found[0][0], tokens: s.engine.Tokens(found[0][0]), dialect: s.engine.Dialect()}
	for p.at < len(p.tokens) && p.err == nil {
		var name string
		if p.keyword(p.at-2) == "constraint" {
			name, _ = p.nameAt(p.at - 1)
		}
		if p.accept("check", "(") {
			checks = append(checks, constraint(s.engine, t, name, p.expression().text))
		} else {
			p.at++
		}
	}
	return checks, nil
}

// affinity follows SQLite's rules, in their order. INTEGER converts as NUMERIC does.
func affinity(declared string, strict bool) string {
	declared = lowerASCII(declared)
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(declared, part) })
	}
	switch {
	case has("int"):
		return "NUMERIC"
	case has("char", "clob", "text"):
		return "TEXT"
	case has("blob"), declared == "", declared == "any" && strict:
		return "BLOB"
	case has("real", "floa", "doub"): //nolint:misspell // SQLite looks for these four letters
		return "REAL"
	}
	return "NUMERIC"
}

// exact drops the declared type, by which the driver would parse times.
func (sqlite) exact(_ *column, name string) string { return "+" + name }

func (sqlite) decode(_ *column, read any) value { return valueOf(read) }

func (sqlite) proposed(_ *column, x expression) string { return "+(" + x.text + ")" }

func (sqlite) convert(s *session, c *column, values []value) ([]value, error) {
	converted, err := s.evaluate(c, values, func(q *query, v value) string {
		switch {
		case c.family == "BLOB" || v.kind == blob:
			return q.arg(v.native())
		case c.family == "TEXT" || v.kind != textual:
			return "CAST(" + q.arg(v.native()) + " AS " + c.family + ")"
		}
		// The comparison holds only if all of the text is a number.
		return "(SELECT CASE WHEN CAST(v AS NUMERIC) = v THEN CAST(v AS " + c.family + ") ELSE v END FROM (SELECT " + q.arg(v.text) + " AS v))"
	})
	for i, v := range converted {
		f, isFloat := v.native().(float64)
		switch {
		case !isFloat || f != math.Trunc(f) || math.Abs(f) >= 1<<63:
		case c.family == "NUMERIC":
			converted[i] = value{integer, strconv.FormatInt(int64(f), 10)}
		case c.family == "REAL" && f == 0: // it is stored as an integer, and so loses its sign
			converted[i] = valueOf(0.0)
		}
	}
	return converted, err
}

func (sqlite) bind(q *query, _ *column, v value) string { return q.arg(v.native()) }
