package sqlwrite

import (
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// A trigger is one on a single operation. On PostgreSQL it may also be a rule.
type trigger struct {
	op Operation
	// assigns names what its text assigns to. That is a guess, so it only ever decides
	// what a person is told, and what the undo of an INSERT compares.
	assigns []string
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

var beforeAssignment = engine.WordSet(`set begin then else loop , ;`)

// assignedIn returns each x of "SET x =", "; NEW.x :=", "INTO NEW.x" and their like.
func assignedIn(e engine.Engine, sql string) (names []string) {
	words := append(wordsOf(e, sql), "", "", "", "")
	for i := 0; words[i] != ""; i++ {
		at := i + 1
		isNew := words[at] == "new" && words[at+1] == "."
		if isNew {
			at += 2
		}
		isAssigned := words[at+1] == "=" || strings.HasPrefix(words[at+1], ":") && words[at+1] != "::"
		if beforeAssignment[words[i]] && isAssigned || words[i] == "into" && isNew {
			names = append(names, unquoted(words[at]))
		}
	}
	return names
}

// wordsOf returns the tokens of a text in lower case.
func wordsOf(e engine.Engine, sql string) (words []string) {
	for _, t := range e.Tokens(sql) {
		words = append(words, strings.ToLower(sql[t.Start:t.End]))
	}
	return words
}

func unquoted(word string) string { return strings.Trim(word, "\"`[]") }

// mentions reports whether a name stands in a text, with or without quotes.
func mentions(e engine.Engine, sql, name string) bool {
	return slices.ContainsFunc(wordsOf(e, sql), func(word string) bool { return strings.EqualFold(unquoted(word), name) })
}

// readsTable is mentions for a name that does not just qualify a column.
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
