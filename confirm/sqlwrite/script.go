package sqlwrite

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/internal/text"
)

// This file prints an undo as SQL, for an operator to edit and run. It does so also for
// an entry that no longer fits its tables.

func (a *author) script(s *session, e *entry) (string, error) {
	c := &change{undoes: e, deferred: e.content.Deferred}
	var conflicts []conflict
	for i := range e.content.Parts {
		p, found, err := a.scriptedPart(s, c, &e.content.Parts[i])
		if err != nil {
			return "", err
		}
		c.parts, conflicts = append(c.parts, p), append(conflicts, found...)
	}
	c.linkSavedRows()
	lines := []string{fmt.Sprintf("-- Undoes the write %s. The values are not masked.", e.id)}
	notes := map[*row][]string{}
	for _, found := range c.spread(conflicts) {
		if found.row == nil {
			lines = append(lines, "-- Conflict: "+text.OneLine(found.why))
		} else {
			notes[found.row] = append(notes[found.row], "-- Conflict: "+found.String())
		}
	}
	lines = append(lines, s.prologue(c, e.settings(a))...)
	// SQLite's shell goes on after an error, and would put children under a stranger.
	isParent := c.parentRows()
	guarded := s.is("sqlite") && len(isParent) > 0
	if guarded {
		lines = append(lines, "CREATE TEMP TABLE parents_written (n NOT NULL);")
	}
	for _, b := range slices.Concat(c.deletes(), c.inserts(), c.reattachments(), c.updates(), c.amendments(c.keptUp())) {
		lines = append(lines, notes[b.rows[0]]...)
		lines = append(lines, s.statement(&query{inline: s.constant}, b).text.String()+";")
		if guarded && b.op == Insert && isParent[b.rows[0]] {
			lines = append(lines, "INSERT INTO temp.parents_written VALUES (changes());")
		}
	}
	if guarded {
		lines = append(lines, "-- Takes everything back if a parent was not written.",
			"UPDATE OR ROLLBACK temp.parents_written SET n = NULL WHERE n = 0;", "DROP TABLE temp.parents_written;")
	}
	return strings.Join(append(lines, "COMMIT;", ""), "\n"), nil
}

func (c *change) parentRows() map[*row]bool {
	parents := map[*row]bool{}
	for child := range c.partsByRow() {
		for _, parent := range child.parents {
			parents[parent] = true
		}
	}
	return parents
}

// keptUp returns the columns of restored rows that triggers seem to overwrite, or to count again.
func (c *change) keptUp() map[*row][]*column {
	partOf, columns := c.partsByRow(), map[*row][]*column{}
	for _, p := range c.parts {
		overwritten := slices.DeleteFunc(p.setByTriggers(Insert), func(col *column) bool {
			return p.op != Insert || p.keyless || !slices.Contains(p.set, col) || p.staysTheTriggers(Insert, col)
		})
		for _, r := range p.rows {
			columns[r] = slices.Clone(overwritten)
		}
	}
	for child, p := range partOf {
		for _, parent := range child.parents {
			for _, col := range p.keptUpIn(partOf[parent]) {
				if !slices.Contains(columns[parent], col) {
					columns[parent] = append(columns[parent], col)
				}
			}
		}
	}
	return columns
}

func (a *author) scriptedPart(s *session, c *change, saved *savedPart) (p *part, conflicts []conflict, err error) {
	e := c.undoes
	t, err := a.permitUndo(saved)
	if err != nil {
		return nil, nil, err
	}
	var now *table
	err = s.attempt(func() (err error) {
		now, err = s.definition(t.Name)
		return err
	})
	if s.faults.WriteFault(err).Kind == engine.NoTableFault {
		now = &table{Name: t.Name}
	} else if err != nil {
		return nil, nil, err
	}
	t.table = now
	p, misfit := e.reversed(saved, t)
	if misfit != nil {
		t.table = saved.asItWas(now)
		p, err = e.reversed(saved, t)
		return p, []conflict{{why: forOperator(misfit)}}, err
	}
	conflicts, err = a.readPresent(s, p, saved)
	if err != nil {
		return nil, nil, err
	}
	blocked, err := a.dependedOn(s, c, p)
	if isRefusal(err) {
		blocked, err = []conflict{{why: forOperator(err)}}, nil
	}
	return p, append(conflicts, blocked...), err
}

// asItWas returns the table of the write, with the types of the columns that it still has.
func (p *savedPart) asItWas(now *table) *table {
	t := &table{Name: now.Name}
	for _, name := range p.Columns {
		t.add(new(*cmp.Or(now.column(name), &column{name: name})))
	}
	t.key, _ = t.columnsNamed(p.Key)
	return t
}

// prologue sets a client up as an undo's own connection is.
func (db *database) prologue(c *change, settings map[string]string) []string {
	switch {
	case db.isMySQL():
		return []string{fmt.Sprintf("SET NAMES utf8mb4, sql_mode = %s, time_zone = %s;", mysqlRestoringModes, mysqlRestoringZone), "START TRANSACTION;"}
	case db.is("sqlite") && c.deferred:
		return []string{"PRAGMA foreign_keys = ON;", "BEGIN IMMEDIATE;", "PRAGMA defer_foreign_keys = ON;"}
	case db.is("sqlite"):
		return []string{"PRAGMA foreign_keys = ON;", "BEGIN IMMEDIATE;"}
	}
	lines := []string{"BEGIN;", "SET CONSTRAINTS ALL DEFERRED;", "SET LOCAL client_encoding = 'UTF8';", "SET LOCAL intervalstyle = postgres;"}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		lines = append(lines, fmt.Sprintf("SELECT set_config(%s, %s, true);", db.constant(name), db.constant(settings[name])))
	}
	return lines
}

// constant spells an argument in SQL, on one line and without anything that a terminal
// or a client would act on.
func (db *database) constant(argument any) string {
	switch v := argument.(type) {
	case nil:
		return "NULL"
	case []byte:
		return "x'" + hex.EncodeToString(v) + "'"
	case float64:
		if math.IsInf(v, 0) {
			return strconv.FormatFloat(math.Copysign(9, v), 'f', 0, 64) + "e999"
		}
		return strconv.FormatFloat(v, 'e', -1, 64)
	case string:
		return db.textConstant(v)
	}
	return fmt.Sprint(argument)
}

func (db *database) textConstant(s string) string {
	needsEscape := func(r rune) bool { return r == '\\' || r == '\uFFFD' || !strconv.IsPrint(r) }
	switch {
	case !strings.ContainsFunc(s, needsEscape):
		return quoted(s)
	case db.is("sqlite"):
		return "CAST(x'" + hex.EncodeToString([]byte(s)) + "' AS text)"
	case db.isMySQL():
		return "_utf8mb4 x'" + hex.EncodeToString([]byte(s)) + "'"
	}
	var escaped strings.Builder
	for _, r := range s {
		switch {
		case r == '\\':
			escaped.WriteString(`\\`)
		case needsEscape(r):
			fmt.Fprintf(&escaped, `\U%08X`, r)
		default:
			escaped.WriteRune(r)
		}
	}
	return "E" + quoted(escaped.String())
}
