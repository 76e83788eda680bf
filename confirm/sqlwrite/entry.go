package sqlwrite

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly"
)

// This file has the format of the journal's entries.

const (
	journalFormat = 2
	// maxEntryBytes bounds what one write adds to the journal.
	maxEntryBytes = 4 << 20
)

// An entry is one write in the journal. Its times are stored as Unix milliseconds.
type entry struct {
	id                   string
	format               int64
	writtenAt, expiresAt time.Time
	// table and op are the statement's, and rowCount is that of all tables.
	table          engine.Name
	op             Operation
	rowCount, size int
	// undoID is empty until the write is undone.
	undoID  string
	content content
}

// content is stored as JSON.
type content struct {
	// Zone is the time zone in which PostgreSQL spelled the values.
	Zone string `json:"zone,omitempty"`
	// Settings carried the caller's claims to row security. An operator's undo needs them.
	Settings     map[string]string `json:"settings,omitempty"`
	Deferred     bool              `json:"deferred,omitempty"`
	Irreversible bool              `json:"irreversible,omitempty"`
	Parts        []savedPart       `json:"parts"`
}

type savedPart struct {
	Schema    string    `json:"schema"`
	Table     string    `json:"table"`
	Operation Operation `json:"operation"`
	// Triggers says that the write was allowed to set some off.
	Triggers bool `json:"triggers,omitempty"`
	// Filter is the digest of the caller's row filter and its claims.
	Filter string `json:"filter,omitempty"`
	// Columns names all that the table had, with their Types, and Key those of its primary key.
	Columns []string `json:"columns"`
	Types   []string `json:"types,omitempty"`
	Key     []string `json:"key"`
	// Saved names the columns whose earlier values are kept: all for a DELETE, those
	// that changed for an UPDATE, none for an INSERT. Incidental are those of them
	// that an UPDATE changed without setting them.
	Saved      []string `json:"saved,omitempty"`
	Incidental []string `json:"incidental,omitempty"`
	// Compared names the columns that must still be as the write left them.
	Compared []string `json:"compared,omitempty"`
	// Rows are in the order in which they were written, but for their waves.
	Rows []savedRow `json:"rows"`
}

type savedRow struct {
	// Key is left out for a DELETE, which has it in Before. There a column is unchanged
	// if SET NULL has cleared it only in other rows.
	Key    []value `json:"key,omitempty"`
	Before []value `json:"before,omitempty"`
	// Digest is that of the compared columns as the write left them, and Incidental has
	// one for each incidental column.
	Digest     string   `json:"digest,omitempty"`
	Incidental []string `json:"incidental,omitempty"`
	// These are the row's fields of the same names. Parents count the entry's rows from 0.
	Wave          int      `json:"wave,omitempty"`
	Parents       []int    `json:"parents,omitempty"`
	Detached      []string `json:"detached,omitempty"`
	UnseenParents []string `json:"unseen_parents,omitempty"`
	Inexact       bool     `json:"inexact,omitempty"`
	// Left says that an undo has skipped the row, and restored the others.
	Left bool `json:"left,omitempty"`
}

// saved returns the columns whose earlier values an undo needs.
func (p *part) saved() []*column {
	return slices.DeleteFunc(slices.Clone(p.columns), func(c *column) bool {
		if p.op != Update {
			return p.op == Insert
		}
		// One that is set on each update would be set by the undo too, unless that sets it.
		keep := c.onUpdate || slices.Contains(p.set, c) ||
			slices.ContainsFunc(p.rows, func(r *row) bool { return r.after[c.index] != r.before[c.index] })
		return !keep || c.generated
	})
}

// compared returns the columns in which a later change keeps the write from being
// undone. Deleting a new row would lose any but what the database keeps up by itself.
func (p *part) compared() []*column {
	if p.op != Insert {
		return p.set
	}
	onInsert, onUpdate := p.setByTriggers(Insert), p.setByTriggers(Update)
	return slices.DeleteFunc(slices.Clone(p.columns), func(c *column) bool {
		if slices.Contains(p.set, c) && !c.holdsTime() {
			return false // a trigger may only tidy up what others write there
		}
		return c.followsOthers() || slices.Contains(onInsert, c) || slices.Contains(onUpdate, c)
	})
}

// written returns those of some columns that are not unchanged in a row.
func (p *part) written(r *row, columns []*column) []*column {
	return slices.DeleteFunc(slices.Clone(columns), func(c *column) bool {
		i := slices.Index(p.set, c)
		return i >= 0 && r.values[i].kind == unchanged
	})
}

// save takes the number that each row has in the entry.
func (p *part) save(numbers map[*row]int) savedPart {
	saved, compared := p.saved(), p.compared()
	incidental := slices.DeleteFunc(slices.Clone(saved), func(c *column) bool { return p.op != Update || slices.Contains(p.set, c) })
	stored := savedPart{
		Schema: p.Schema, Table: p.Table, Operation: p.op, Triggers: p.rules.AllowTriggers, Filter: p.filterDigest(),
		Columns: namesOf(p.columns), Key: namesOf(p.key), Saved: namesOf(saved), Incidental: namesOf(incidental), Compared: namesOf(compared),
	}
	for _, c := range p.columns {
		stored.Types = append(stored.Types, c.declared)
	}
	for _, r := range p.rows {
		row := savedRow{Before: pick(r.before, saved), Wave: r.wave, Detached: namesOf(r.detached), UnseenParents: r.unseenParents, Inexact: r.inexact}
		for i, v := range r.values {
			if v.kind == unchanged {
				row.Before[slices.Index(saved, p.set[i])] = v
			}
		}
		if p.op != Delete {
			row.Key, row.Digest = pick(r.after, p.key), rowDigest(pick(r.after, p.written(r, compared)))
		}
		for _, c := range incidental {
			row.Incidental = append(row.Incidental, rowDigest(r.after[c.index:c.index+1]))
		}
		for _, parent := range r.parents {
			row.Parents = append(row.Parents, numbers[parent])
		}
		stored.Rows = append(stored.Rows, row)
	}
	return stored
}

// save returns the content for a change whose rows have their state after it.
func (c *change) save(zone string, settings map[string]string) content {
	stored := content{Zone: zone, Settings: settings, Deferred: c.deferred, Irreversible: c.irreversible != ""}
	numbers := map[*row]int{}
	for _, p := range c.parts {
		for _, r := range p.rows {
			numbers[r] = len(numbers)
		}
	}
	for _, p := range c.parts {
		stored.Parts = append(stored.Parts, p.save(numbers))
	}
	return stored
}

func (c content) encode() (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(c)
	return strings.TrimSuffix(text.String(), "\n"), err
}

// encodeNew refuses content past the limit.
func (c content) encodeNew() (string, error) {
	text, err := c.encode()
	if len(text) > maxEntryBytes {
		return "", refuse(readonly.CodeLimit, "The journal entry that would undo this is larger than its limit of %d MiB. Write fewer rows at a time.", maxEntryBytes>>20)
	}
	return text, err
}

func (e *entry) decode(text string) error {
	var err error
	e.size = len(text)
	switch e.format {
	case 1:
		err = e.decodeFormat1(text)
	case journalFormat:
		err = json.Unmarshal([]byte(text), &e.content)
	default:
		return refuse(readonly.CodeDatabase, "The journal entry has the format %d, and this version of the server reads formats 1 to %d.", e.format, journalFormat)
	}
	if err != nil || !e.isSound() {
		return errDamaged()
	}
	return nil
}

func errDamaged() error { return refuse(readonly.CodeDatabase, "The journal entry is damaged.") }

// decodeFormat1 reads an entry of one table, whose digests are those of whole rows.
func (e *entry) decodeFormat1(text string) error {
	var stored struct {
		content
		savedPart
	}
	err := json.Unmarshal([]byte(text), &stored)
	p := stored.savedPart
	p.Schema, p.Table, p.Operation = e.table.Schema, e.table.Table, e.op
	if e.op != Delete {
		p.Compared = p.Columns
	}
	e.content = content{Zone: stored.Zone, Settings: stored.Settings, Parts: []savedPart{p}}
	return err
}

// notesParents reports whether the entry says which rows refer to each other, and which
// parents its caller did not see. One that began in format 1 does not, and has no types.
func (e *entry) notesParents() bool { return e.content.Parts[0].Types != nil }

func (e *entry) isSound() bool {
	count := 0
	for _, p := range e.content.Parts {
		count += len(p.Rows)
		misshapen := func(r savedRow) bool {
			strays := slices.ContainsFunc(r.Parents, func(n int) bool { return n < 0 || n >= e.rowCount })
			return strays || len(r.Incidental) > len(p.Incidental) || len(r.Before) != len(p.Saved) || p.Operation != Delete && len(r.Key) != len(p.Key)
		}
		if !p.Operation.valid() || p.Types != nil && len(p.Types) != len(p.Columns) || (p.Operation == Insert) != (len(p.Saved) == 0) || slices.ContainsFunc(p.Rows, misshapen) {
			return false
		}
	}
	return count > 0 && count == e.rowCount
}

// rowsLeft counts those that an undo has skipped.
func (e *entry) rowsLeft() (count int) {
	for _, p := range e.content.Parts {
		for _, r := range p.Rows {
			if r.Left {
				count++
			}
		}
	}
	return count
}

// settings returns those of a session that reads or restores the entry's rows.
func (e *entry) settings(a *author) map[string]string {
	settings := map[string]string{}
	maps.Copy(settings, a.settings)
	if a.operator {
		maps.Copy(settings, e.content.Settings)
	}
	if e.content.Zone != "" {
		settings["timezone"] = e.content.Zone
	}
	return settings
}
