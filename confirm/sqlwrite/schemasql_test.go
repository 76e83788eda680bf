package sqlwrite_test

import (
	"fmt"
	"strings"
)

// This file spells a generated schema for its engine, and reads its rows back.

// script creates the tables with their rows, which no constraint gets to check.
func (g *genSchema) script(rows snapshot) string {
	unchecked := map[string][2]string{
		"sqlite":  {"PRAGMA foreign_keys = 0; PRAGMA ignore_check_constraints = 1", "PRAGMA foreign_keys = 1; PRAGMA ignore_check_constraints = 0"},
		"mysql":   {"SET foreign_key_checks = 0, sql_mode = ''", "SET foreign_key_checks = 1, sql_mode = DEFAULT"},
		"mariadb": {"SET foreign_key_checks = 0, check_constraint_checks = 0", "SET foreign_key_checks = 1, check_constraint_checks = 1"},
	}
	var statements, afterwards []string
	for _, t := range g.tables {
		parts := g.definitions(t)
		for _, constraint := range g.constraints(t) {
			if g.engine == "postgres" {
				afterwards = append(afterwards, "ALTER TABLE "+t.name+" ADD "+constraint+" NOT VALID")
			} else {
				parts = append(parts, constraint)
			}
		}
		statements = append(statements, "CREATE TABLE "+t.name+" ("+strings.Join(parts, ", ")+")", t.insertSQL(rows[t]))
		if t.stamp == insertTrigger || t.stamp == bothTriggers {
			afterwards = append(afterwards, g.trigger(t, "INSERT"))
		}
		if t.stamp == updateTrigger || t.stamp == bothTriggers {
			afterwards = append(afterwards, g.trigger(t, "UPDATE"))
		}
	}
	script := strings.Join(append(statements, afterwards...), ";\n")
	if g.engine == "postgres" {
		return "CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN new.updated_at = new.updated_at + 1; RETURN new; END';\n" + script
	}
	return unchecked[g.engine][0] + ";\n" + script + ";\n" + unchecked[g.engine][1]
}

func (g *genSchema) definitions(t *genTable) []string {
	var parts []string
	for _, name := range t.primary {
		parts = append(parts, name+" int NOT NULL")
	}
	grade := "grade varchar(1)"
	if g.engine == "mysql" {
		grade = "grade enum('a', 'b', 'c')"
	}
	parts = append(parts, "n int", grade)
	for _, key := range t.keys {
		declared := " int"
		if key.referenced[0] == "code" {
			declared = " varchar(9) {COLLATE NOCASE||}"
		}
		if !key.nullable {
			declared += " NOT NULL"
		}
		for _, name := range key.ownColumns() {
			parts = append(parts, name+declared)
		}
	}
	if t.stamp == onUpdateClock {
		parts = append(parts, "updated_at datetime NOT NULL DEFAULT '2020-01-01' ON UPDATE CURRENT_TIMESTAMP")
	} else {
		parts = append(parts, "updated_at int NOT NULL DEFAULT 0")
	}
	if len(t.primary) > 0 {
		parts = append(parts, "code varchar(9) {COLLATE NOCASE||} UNIQUE", "PRIMARY KEY ("+strings.Join(t.primary, ", ")+")")
	}
	return parts
}

func (g *genSchema) constraints(t *genTable) []string {
	var constraints []string
	if g.engine != "mysql" {
		constraints = append(constraints, "CHECK (grade <> '"+badGrade+"')")
	}
	for _, key := range t.keys {
		constraints = append(constraints, fmt.Sprintf("FOREIGN KEY (%s) REFERENCES %s (%s) ON DELETE %s%s",
			strings.Join(key.columns, ", "), key.parent.name, strings.Join(key.referenced, ", "), key.action, key.options))
	}
	return constraints
}

// trigger counts in updated_at, which so changes each time without a clock.
func (g *genSchema) trigger(t *genTable, event string) string {
	return fmt.Sprintf("CREATE TRIGGER %[1]s_%[2]s {AFTER|BEFORE|BEFORE} %[2]s ON %[1]s FOR EACH ROW "+
		"{BEGIN UPDATE %[1]s SET updated_at = updated_at + 1 WHERE rowid = new.rowid; END|EXECUTE FUNCTION stamp()|SET new.updated_at = new.updated_at + 1}", t.name, event)
}

func (t *genTable) insertSQL(rows []tuple) string {
	var lists []string
	for _, row := range rows {
		var values []string
		for _, name := range t.columns() {
			values = append(values, row.literal(name))
		}
		lists = append(lists, "("+strings.Join(values, ", ")+")")
	}
	return "INSERT INTO " + t.name + " (" + strings.Join(t.columns(), ", ") + ") VALUES " + strings.Join(lists, ", ")
}

func (row tuple) literal(column string) string {
	isText := column == "grade" || strings.HasSuffix(column, "code")
	if isText && row[column] != "NULL" {
		return "'" + row[column] + "'"
	}
	return row[column]
}

func (g *genSchema) read(d *database, from querier) snapshot {
	d.Helper()
	rows := snapshot{}
	for _, t := range g.tables {
		columns := append(t.columns(), "updated_at")
		text := d.read(from, "SELECT "+strings.Join(columns, ", ")+" FROM "+t.name+" ORDER BY "+strings.Join(t.columns(), ", "))
		if text == "" {
			continue
		}
		for line := range strings.SplitSeq(text, "; ") {
			row := tuple{}
			for i, value := range strings.Split(line, ",") {
				row[columns[i]] = value
			}
			rows[t] = append(rows[t], row)
		}
	}
	return rows
}
