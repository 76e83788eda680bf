package sqlwrite

import (
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/readonly"
)

// This file finds rows by their keys on the writing connection.

// exactList returns a select list of columns, whose names get the prefix.
func (db *database) exactList(prefix string, columns []*column) string {
	return joined(columns, ", ", func(c *column) string { return db.exact(c, prefix+db.quote(c.name)) })
}

func (db *database) decodeAll(columns []*column, row []any) []value {
	values := make([]value, len(columns))
	for i, c := range columns {
		values[i] = db.decode(c, row[i])
	}
	return values
}

// hasKey returns the condition that a row has one of these keys.
func (db *database) hasKey(q *query, prefix string, t *table, keys [][]value) string {
	var conditions []string
	// A table without a key may have no index either, and a list is tried faster than an OR.
	for i, c := range t.key {
		hasNull := slices.ContainsFunc(keys, func(key []value) bool { return key[i].kind == null })
		if !hasNull && (len(t.key) == 1 || t.keyless) {
			conditions = append(conditions, prefix+db.quote(c.name)+" IN ("+joined(keys, ", ", func(key []value) string { return db.bind(q, c, key[i]) })+")")
		}
	}
	if len(t.key) == 1 && len(conditions) == 1 {
		return conditions[0]
	}
	oneOf := joined(keys, ") OR (", func(key []value) string {
		return db.isKey(prefix, t, key, func(c *column, v value) string { return db.bind(q, c, v) })
	})
	return strings.Join(append(conditions, "(("+oneOf+"))"), " AND ")
}

// isKey returns the condition that a row has one key, whose values bind spells.
func (db *database) isKey(prefix string, t *table, key []value, bind func(*column, value) string) string {
	terms := make([]string, len(key))
	for i, c := range t.key {
		terms[i] = prefix + db.quote(c.name) + " IS NULL"
		if key[i].kind != null {
			terms[i] = prefix + db.quote(c.name) + " = " + bind(c, key[i])
		}
	}
	return strings.Join(terms, " AND ")
}

// distinct returns each list of values once, in the order of their first places.
func distinct(lists [][]value) (once [][]value) {
	seen := make(map[string]bool, len(lists))
	for _, list := range lists {
		id := identity(list)
		if !seen[id] {
			seen[id], once = true, append(once, list)
		}
	}
	return once
}

// forUpdate ends a SELECT whose rows the session goes on to write.
func (s *session) forUpdate() string {
	if s.mode == looking || s.is("sqlite") { // there the whole file is locked
		return ""
	}
	return " FOR UPDATE"
}

// rawRows returns the whole row for each key, or nil where there is none. A key that
// several rows share stands once for each. A session that writes locks the rows.
func (s *session) rawRows(t *table, keys [][]value) ([][]value, error) {
	found, size := make(map[string][][]value, len(keys)), 0
	for some := range slices.Chunk(distinct(keys), keysPerStatement) {
		// A collation can make two keys of different statements find the same row.
		wanted := make(map[string]bool, len(some))
		for _, key := range some {
			wanted[identity(key)] = true
		}
		q := s.query("SELECT " + s.exactList("", t.columns) + " FROM " + s.qualified(t.Name))
		q.add(" WHERE ", s.hasKey(q, "", t, some), s.forUpdate())
		if err := s.each(q, func(read []any) error {
			row := s.decodeAll(t.columns, read)
			for _, v := range row {
				size += len(v.text)
			}
			if size > maxRawBytes {
				return errRowsTooLarge()
			}
			if id := identity(pick(row, t.key)); wanted[id] {
				found[id] = append(found[id], row)
			}
			return nil
		}); err != nil {
			return nil, err
		}
	}
	for _, alike := range found {
		slices.SortFunc(alike, compareValues)
	}
	rows := make([][]value, len(keys))
	for i, key := range keys {
		id := identity(key)
		if alike := found[id]; len(alike) > 0 {
			rows[i], found[id] = alike[0], alike[1:]
		}
	}
	return rows, nil
}

func (s *session) countRows(t *table, keys [][]value) (count int, err error) {
	for some := range slices.Chunk(distinct(keys), keysPerStatement) {
		q := s.query("SELECT count(*) FROM " + s.qualified(t.Name))
		counted, err := s.records(q.add(" WHERE ", s.hasKey(q, "", t, some)))
		if err != nil {
			return 0, err
		}
		count += int(counted[0].number(0))
	}
	return count, nil
}

// errMissing says why rawRows has not found a row. Row security can let the account
// read a row and not lock it, which no new preview would change.
func (s *session) errMissing(t *table, r *row) error {
	if !s.is("postgres") || s.mode == looking {
		return errRowsChanged
	}
	count, err := s.countRows(t, [][]value{r.primary})
	if err != nil {
		return err
	} else if count > 0 {
		return refuse(readonly.CodePolicy, "Row security lets you read a row of %s that this would write, but not write it.", t.Table)
	}
	return errRowsChanged
}

// lockRows makes others wait who would change the rows, or add one that refers to them.
func (s *session) lockRows(t *table, keys [][]value) error {
	if s.forUpdate() == "" {
		return nil
	}
	for some := range slices.Chunk(keys, keysPerStatement) {
		q := s.query("SELECT 1 FROM " + s.qualified(t.Name))
		if _, err := s.records(q.add(" WHERE ", s.hasKey(q, "", t, some), s.forUpdate())); err != nil {
			return err
		}
	}
	return nil
}

// rowsWhere returns those of some stored rows that meet a condition. In that the
// table is called alias.
func (s *session) rowsWhere(t *table, rows []*row, alias string, condition func(*query) string) ([]*row, error) {
	meets, prefix := map[string]bool{}, s.quote(alias)+"."
	for some := range slices.Chunk(keysOf(rows), keysPerStatement) {
		q := s.query("SELECT " + s.exactList(prefix, t.key) + " FROM " + s.qualified(t.Name) + " AS " + s.quote(alias))
		q.add(" WHERE ", s.hasKey(q, prefix, t, some), " AND ", condition(q))
		if err := s.each(q, func(read []any) error {
			meets[identity(s.decodeAll(t.key, read))] = true
			return nil
		}); err != nil {
			return nil, err
		}
	}
	if len(meets) == 0 {
		return nil, nil
	}
	return slices.DeleteFunc(slices.Clone(rows), func(r *row) bool { return !meets[identity(r.primary)] }), nil
}
