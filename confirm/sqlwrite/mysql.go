package sqlwrite

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// mysql serves MariaDB too. A column's family is its DATA_TYPE.
type mysql struct{}

// An undo must store what the server's modes would refuse. In UTC no hour occurs twice.
const mysqlRestoringModes, mysqlRestoringZone = "'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES'", "'+00:00'"

func (mysql) settings(s *session) *query {
	// Of the server's own modes only the checks on dates stay.
	modes := `CONCAT_WS(',', 'STRICT_ALL_TABLES', IF(FIND_IN_SET('NO_ZERO_DATE', @@global.sql_mode), 'NO_ZERO_DATE', NULL),
		IF(FIND_IN_SET('NO_ZERO_IN_DATE', @@global.sql_mode), 'NO_ZERO_IN_DATE', NULL))`
	zone := "DEFAULT"
	if s.mode == restoring {
		modes, zone = mysqlRestoringModes, mysqlRestoringZone
	}
	return s.query(fmt.Sprintf("SET NAMES utf8mb4, sql_mode = %s, time_zone = %s", modes, zone))
}

func (d mysql) begin(s *session) []*query {
	patience := "DEFAULT"
	if s.mode != looking {
		patience = fmt.Sprint(abandonedAfter.Seconds())
	}
	first := d.settings(s).add(fmt.Sprintf(", wait_timeout = %s, autocommit = 1, sql_select_limit = ~0, "+
		"foreign_key_checks = 1, unique_checks = 1, innodb_lock_wait_timeout = %v, lock_wait_timeout = %[2]v", patience, lockWait.Seconds()))
	if s.is("mariadb") {
		// That cache takes ACME for acme, even where a filter compares them exactly.
		first.add(", optimizer_switch = 'subquery_cache=off'")
	}
	if s.mode == looking {
		return []*query{first}
	}
	// At this level every read locks, gaps included, so no dependent row can appear
	// after the search for one.
	return []*query{first, s.query("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE"), s.query("START TRANSACTION READ WRITE")}
}

// The catalog compares names without regard to case, whatever the server does. So
// each query returns the table's name first, to be compared again.
const (
	mysqlTableSQL = `
SELECT t.table_name, t.table_type, e.transactions FROM information_schema.tables t LEFT JOIN information_schema.engines e ON e.engine = t.engine
WHERE t.table_schema = ? AND t.table_name = ?`

	mysqlColumnsSQL = `
SELECT table_name, column_name, column_type, data_type, character_maximum_length, COALESCE(numeric_scale, datetime_precision),
	character_set_name, collation_name, is_nullable, extra, column_default <> 'NULL' OR extra LIKE '%auto_increment%'
FROM information_schema.columns WHERE table_schema = ? AND table_name = ? ORDER BY ordinal_position`

	mysqlIndexesSQL = `
SELECT table_name, index_name, column_name FROM information_schema.statistics WHERE table_schema = ? AND table_name = ? ORDER BY seq_in_index`

	mysqlTriggersSQL = `
SELECT event_object_table, event_manipulation, action_statement FROM information_schema.triggers WHERE event_object_schema = ? AND event_object_table = ?`

	mysqlKeysSQL = `
SELECT %[1]stable_name, constraint_name, table_schema, table_name, column_name, referenced_table_schema, referenced_table_name, referenced_column_name
FROM information_schema.key_column_usage WHERE %[1]stable_schema = ? AND %[1]stable_name = ? AND referenced_table_name IS NOT NULL
ORDER BY table_schema, table_name, constraint_name, ordinal_position`

	mysqlActionsSQL = `
SELECT table_name, constraint_name, delete_rule FROM information_schema.referential_constraints WHERE constraint_schema = ? AND table_name = ?`

	mariaDBChecksSQL = `
SELECT table_name, constraint_name, check_clause FROM information_schema.check_constraints WHERE constraint_schema = ? AND table_name = ?`

	mysqlLastingSQL = `
SELECT table_name FROM information_schema.tables WHERE table_schema = ? AND engine IN ('MyISAM', 'Aria', 'MEMORY', 'CSV', 'ARCHIVE', 'MRG_MYISAM', 'FEDERATED')`
)

// about runs one of the queries above, and returns the records without the name.
func (mysql) about(s *session, name engine.Name, sql string) (records []record, err error) {
	all, err := s.records(s.query(sql, name.Schema, name.Table))
	for _, r := range all {
		if r[0] == name.Table || s.engine.Dialect().FoldTable != nil {
			records = append(records, r[1:])
		}
	}
	return records, err
}

func (d mysql) inspect(s *session, name engine.Name) (*table, error) {
	t := &table{Name: name}
	if s.mode != looking {
		if _, err := s.records(s.query("SELECT 1 FROM " + s.qualified(name) + " WHERE FALSE FOR UPDATE")); err != nil {
			return nil, err
		}
	}
	var facts, columns, indexes, triggers, keys []record
	for target, sql := range map[*[]record]string{
		&facts: mysqlTableSQL, &columns: mysqlColumnsSQL, &indexes: mysqlIndexesSQL, &triggers: mysqlTriggersSQL, &keys: fmt.Sprintf(mysqlKeysSQL, ""),
	} {
		var err error
		*target, err = d.about(s, name, sql)
		if err != nil {
			return nil, err
		}
	}
	switch {
	case len(facts) == 0:
		return t, nil
	case facts[0][0] != "BASE TABLE":
		t.unfit = notATable
	case facts[0][1] != "YES":
		t.unfit = "its storage engine has no transactions"
	}
	for _, r := range columns {
		extra := strings.ToLower(r[8])
		t.add(&column{
			name: r[0], declared: r[1], family: strings.ToLower(r[2]), size: int(r.number(3)), scale: int(r.number(4)), charset: r[5], collation: r[6],
			notNull: r[7] == "NO", generated: strings.Contains(extra, "virtual generated") || strings.Contains(extra, "stored generated"),
			onUpdate: strings.Contains(extra, "on update"), numbered: strings.Contains(extra, "auto_increment"), hasDefault: r.flag(9),
		})
	}
	for _, r := range indexes {
		if c := t.column(r[1]); c != nil {
			c.indexed = true
			if r[0] == "PRIMARY" {
				t.key = append(t.key, c)
			}
		}
	}
	var err error
	t.triggers, err = mysqlTriggers(s, name, triggers)
	if err != nil {
		return nil, err
	}
	t.parents = collectKeys(keys, func(*foreignKey, record) {})
	grants, err := readGrants(s)
	t.triggersUnknown = !grants.has("TRIGGER", &name)
	for _, op := range []Operation{Insert, Update, Delete} {
		if privilege := strings.ToUpper(string(op)); !grants.has(privilege, &name) && !grants.has(privilege+onColumns, &name) {
			t.denied = append(t.denied, op)
		}
	}
	// With grants on single columns, the catalog leaves the others out.
	if !grants.has("SELECT", &name) {
		t.unfit = "the writing account has no SELECT on all of it"
	}
	return t, err
}

func mysqlTriggers(s *session, name engine.Name, records []record) (triggers []trigger, err error) {
	if len(records) == 0 {
		return nil, nil
	}
	lasting, err := s.records(s.query(mysqlLastingSQL, name.Schema))
	for _, r := range records {
		found := readTrigger(s.engine, name.Table, r[1])
		found.op = Operation(strings.ToLower(r[0]))
		found.lasting = slices.ContainsFunc(lasting, func(table record) bool { return writesTable(s.engine, r[1], table[0]) })
		triggers = append(triggers, found)
	}
	return triggers, err
}

// childKeys sees the keys of those tables only on which the account has a privilege.
func (d mysql) childKeys(s *session, t *table) ([]*foreignKey, bool, error) {
	grants, err := readGrants(s)
	if err != nil {
		return nil, false, err
	}
	// A global privilege that was granted after this connection began is listed, but
	// not in force. One that is in force shows the server's own tables.
	system, err := d.about(s, engine.Name{Schema: "mysql", Table: "db"}, mysqlTableSQL)
	if err != nil || len(system) == 0 || !grants.has("REFERENCES", nil) && !grants.has("SELECT", nil) {
		return nil, false, err
	}
	records, err := d.about(s, t.Name, fmt.Sprintf(mysqlKeysSQL, "referenced_"))
	if err != nil {
		return nil, false, err
	}
	names := map[*foreignKey]string{}
	keys := collectKeys(records, func(k *foreignKey, r record) { names[k], k.nulled = r[0], k.childColumns })
	for _, k := range keys {
		actions, err := d.about(s, k.child, mysqlActionsSQL)
		if err != nil {
			return nil, false, err
		}
		if i := slices.IndexFunc(actions, func(r record) bool { return r[0] == names[k] }); i >= 0 {
			k.onDelete = action(actions[i][1])
		}
	}
	return keys, true, nil
}

// mysqlOddJSON is true for a document that its text does not give back: one with a
// date, a blob or a decimal in it, or with a float that is read otherwise.
const mysqlOddJSON = `CAST(CAST(CAST(%[1]s AS CHAR) AS JSON) AS BINARY) <> CAST(%[1]s AS BINARY) OR (
	SELECT count(*) FROM JSON_TABLE(JSON_EXTRACT(%[1]s, '$', '$**.*', '$**[*]'), '$[*]' COLUMNS (item JSON PATH '$')) AS items
	WHERE JSON_TYPE(items.item) NOT IN ('OBJECT', 'ARRAY', 'STRING', 'INTEGER', 'UNSIGNED INTEGER', 'DOUBLE', 'BOOLEAN', 'NULL')) > 0`

// checks leaves out MySQL's constraints, which all rows meet if they are enforced.
func (d mysql) checks(s *session, t *table) (checks []check, err error) {
	for _, c := range t.columns {
		name, own := s.quote(t.Table)+"."+s.quote(c.name), check{table: t.Name, columns: []string{c.name}}
		switch {
		case c.generated:
			continue
		case c.family == "enum":
			own.broken, own.why = name+" + 0 = 0", "the column "+c.name+" holds none of its labels"
		case c.family == "json":
			own.broken, own.why, own.silent = fmt.Sprintf(mysqlOddJSON, name), "the JSON in "+c.name+" would not come back the same from its text", true
		default:
			continue
		}
		checks = append(checks, own)
	}
	if !s.is("mariadb") {
		return checks, nil
	}
	records, err := d.about(s, t.Name, mariaDBChecksSQL)
	for _, r := range records {
		checks = append(checks, constraint(s.engine, t, r[0], r[1]))
	}
	return checks, err
}
