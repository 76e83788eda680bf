package sqlwrite

import (
	"regexp"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// A trigger is one on a single operation. On PostgreSQL it may also be a rule.
type trigger struct {
	op Operation
	// assigns names what its text assigns to in the row itself, and updates what it does in
	// any, as "table.column". Those are guesses, from which no write is ever taken to be undoable.
	assigns, updates []string
	// inserts names the tables to which it adds rows.
	inserts []string
	// lasting says that its text names a table which a rollback leaves as it is.
	lasting bool
}

// actsOn reports whether a write or its undo sets the trigger off.
func (t trigger) actsOn(op Operation) bool { return t.op == op || t.op == op.inverse() }

// setByTriggers returns the columns that triggers on op seem to set.
func (t *table) setByTriggers(op Operation) []*column {
	return slices.DeleteFunc(slices.Clone(t.columns), func(c *column) bool {
		isSet := slices.ContainsFunc(t.triggers, func(g trigger) bool { return g.op == op && containsFold(g.assigns, c.name) })
		return !isSet || slices.Contains(t.key, c)
	})
}

var changeMarks = regexp.MustCompile(`(?i)updat|modif|changed|touched|mtime`)

// marksChanges reports whether a column is named like updated_at. A restored row is
// a change, so there a trigger's value is the right one.
func (c *column) marksChanges() bool { return changeMarks.MatchString(c.name) }

// staysTheTriggers reports whether an undo with op seems to leave a trigger's value in a column.
func (t *table) staysTheTriggers(op Operation, c *column) bool {
	return slices.Contains(t.setByTriggers(op), c) && (c.marksChanges() || slices.Contains(t.setByTriggers(Update), c))
}

func (t *table) hasTrigger(op Operation) bool {
	return slices.ContainsFunc(t.triggers, func(g trigger) bool { return g.op == op })
}

// keptUpIn returns the columns of parent that the triggers of a part seem to update.
func (p *part) keptUpIn(parent *part) []*column {
	return slices.DeleteFunc(slices.Clone(parent.set), func(c *column) bool {
		isUpdated := slices.ContainsFunc(p.triggers, func(g trigger) bool { return g.op == p.op && containsFold(g.updates, parent.Table+"."+c.name) })
		return !isUpdated || c.generated || slices.Contains(parent.key, c) || parent == p && slices.Contains(p.setByTriggers(p.op), c)
	})
}

var beforeAssignment = engine.WordSet(`set begin then else loop , ;`)

// readTrigger finds "NEW.x :=", "SET NEW.x =" and "INTO NEW.x" in the text of a trigger on
// a table, and "UPDATE t SET x =". On SQLite the last is how a trigger changes its own row.
func readTrigger(e engine.Engine, table, sql string) (t trigger) {
	words := append(wordsOf(e, sql), "", "", "", "", "")
	var updated string
	for i := 0; words[i] != ""; i++ {
		at := i + 1
		named := unquoted(words[at])
		if words[at+1] == "." {
			named = unquoted(words[at+2])
		}
		switch words[i] {
		case "update":
			updated = named
		case "into":
			t.inserts = append(t.inserts, named)
		case ";":
			updated = ""
		}
		isNew := words[at] == "new" && words[at+1] == "."
		if isNew {
			at += 2
		}
		name := unquoted(words[at])
		isAssigned := beforeAssignment[words[i]] && (words[at+1] == "=" || words[at+1] == ":=" || words[at+1] == ":")
		if isAssigned && !isNew {
			t.updates = append(t.updates, updated+"."+name)
		}
		if isNew && (isAssigned || words[i] == "into") || isAssigned && strings.EqualFold(updated, table) {
			t.assigns = append(t.assigns, name)
		}
	}
	return t
}

// wordsOf returns the tokens of a text in lower case.
func wordsOf(e engine.Engine, sql string) (words []string) {
	for _, t := range e.Tokens(sql) {
		words = append(words, strings.ToLower(sql[t.Start:t.End]))
	}
	return words
}

func unquoted(word string) string { return strings.Trim(word, "\"`[]") }

// namesIn returns the words of a text without their quotes.
func namesIn(e engine.Engine, sql string) []string {
	names := wordsOf(e, sql)
	for i, word := range names {
		names[i] = unquoted(word)
	}
	return names
}

// readsTable reports whether a text has a table's name, and not just to qualify a column.
func readsTable(e engine.Engine, sql, name string) bool {
	words := append(wordsOf(e, sql), "")
	for i, word := range words {
		if word != "" && strings.EqualFold(unquoted(word), name) && words[i+1] != "." {
			return true
		}
	}
	return false
}

// writesTable reports whether a text inserts into a table, updates it or deletes from it.
func writesTable(e engine.Engine, sql, name string) bool {
	words := wordsOf(e, sql)
	for i := 1; i < len(words); i++ {
		isWritten := words[i-1] == "into" || words[i-1] == "update" || words[i-1] == "from" && i > 1 && words[i-2] == "delete"
		if isWritten && strings.EqualFold(unquoted(words[i]), name) {
			return true
		}
	}
	return false
}
