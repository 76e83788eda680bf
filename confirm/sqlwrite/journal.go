package sqlwrite

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly"
)

const (
	journalFormat = 1
	// maxEntryBytes bounds what one write adds to the journal.
	maxEntryBytes = 4 << 20
)

// An entry is one write in the journal. Its times are stored as Unix milliseconds.
type entry struct {
	id, owner            string
	format               int64
	writtenAt, expiresAt time.Time
	table                engine.Name
	op                   Operation
	rowCount, size       int
	undone               bool
	content              content
}

// content is stored as JSON.
type content struct {
	// Zone is the time zone in which PostgreSQL spelled the values.
	Zone string `json:"zone,omitempty"`
	// Settings carried the caller's claims to row security. An operator's undo needs them.
	Settings map[string]string `json:"settings,omitempty"`
	// Columns names all that the table had, and Key those of its primary key.
	Columns []string `json:"columns"`
	Key     []string `json:"key"`
	// Saved names the columns whose earlier values are kept: all for a DELETE, those
	// that changed for an UPDATE, none for an INSERT. Incidental are those of them
	// that an UPDATE changed without setting them.
	Saved      []string `json:"saved,omitempty"`
	Incidental []string `json:"incidental,omitempty"`
	// Rows are in the order in which they were written.
	Rows []savedRow `json:"rows"`
}

type savedRow struct {
	Key    []value `json:"key"`
	Before []value `json:"before,omitempty"`
	// Digest is that of the whole row as the write left it.
	Digest string `json:"digest,omitempty"`
}

// saved returns the columns whose earlier values an undo needs.
func (c *change) saved(after [][]value) []*column {
	return slices.DeleteFunc(slices.Clone(c.columns), func(col *column) bool {
		if c.op != Update {
			return c.op == Insert
		}
		// One that is set on each update would be set by the undo too, unless that sets it.
		keep := col.onUpdate || slices.Contains(c.set, col)
		for i, r := range c.rows {
			keep = keep || after[i][col.index] != r.before[col.index]
		}
		return !keep || col.generated
	})
}

// encode returns the content of the entry for a change that left the rows as after.
func (c *change) encode(after [][]value, zone string, settings map[string]string) (string, error) {
	saved := c.saved(after)
	stored := content{Zone: zone, Settings: settings, Columns: namesOf(c.columns), Key: namesOf(c.key), Saved: namesOf(saved)}
	for _, col := range saved {
		if c.op == Update && !slices.Contains(c.set, col) {
			stored.Incidental = append(stored.Incidental, col.name)
		}
	}
	for i, r := range c.rows {
		row := savedRow{Before: pick(r.before, saved)}
		if c.op == Delete {
			row.Key = pick(r.before, c.key)
		} else {
			row.Key, row.Digest = pick(after[i], c.key), rowDigest(after[i])
		}
		stored.Rows = append(stored.Rows, row)
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(stored); err != nil {
		return "", err
	}
	if text.Len() > maxEntryBytes {
		return "", refuse(readonly.CodeLimit, "The journal entry that would undo this is larger than its limit of %d MiB. Write fewer rows at a time.", maxEntryBytes>>20)
	}
	return strings.TrimSuffix(text.String(), "\n"), nil
}

// checkJournal finds out before anyone is asked whether the change could be undone.
func (d *draft) checkJournal(s *session) error {
	if _, err := s.entries("1 = 0", false); err != nil {
		return err
	}
	after := make([][]value, len(d.change.rows))
	for i, r := range d.change.rows {
		after[i] = d.after(r)
	}
	if _, err := d.encode(after, "", d.settings); err != nil {
		return err
	}
	for _, c := range d.saved(after) {
		if c.family != "json" {
			continue
		}
		// MySQL's JSON can hold decimals, which its text turns into floats.
		earlier := make([]value, len(after))
		places := make([]*value, len(after))
		for i, r := range d.change.rows {
			earlier[i], places[i] = r.before[c.index], &earlier[i]
		}
		if err := s.convertInPlace(c, places); err != nil {
			return err
		}
		if !slices.EqualFunc(earlier, d.change.rows, func(v value, r row) bool { return v == r.before[c.index] }) {
			return refuse(readonly.CodeDatabase, "A row holds JSON that would not come back the same from its text, so this could not be undone.")
		}
	}
	return nil
}

// record adds a change's entry.
func (s *session) record(a *author, id string, c *change, after [][]value) error {
	var zone string
	if s.is("postgres") {
		found, err := s.records(s.query("SHOW timezone"))
		if err != nil {
			return err
		}
		zone = found[0][0]
	} else if !s.is("sqlite") {
		found, err := s.records(s.query("SELECT engine FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = ?", engine.JournalTable))
		if err != nil {
			return err
		}
		if len(found) > 0 && found[0][0] != "InnoDB" {
			return askOperator(readonly.CodeDatabase, "The journal is not an InnoDB table, so it would not commit with the write.")
		}
	}
	text, err := c.encode(after, zone, a.settings)
	if err != nil {
		return err
	}
	now := time.Now()
	return s.insertEntry(id, a.owner, strings.ToValidUTF8(a.id, "?"), now.UnixMilli(), now.Add(a.rules.Keep).UnixMilli(), c.Schema, c.Table, string(c.op), len(c.rows), text)
}

func (s *session) insertEntry(fields ...any) error {
	q := s.query("INSERT INTO mcpguard_undo (format_version, id, owner, caller, written_at, expires_at, table_schema, table_name, operation, row_count, content)")
	_, err := s.exec(q.add(fmt.Sprintf(" VALUES (%d, %s)", journalFormat, joined(fields, ", ", q.arg))))
	return err
}

// entries reads those that meet a condition, in which each ? is one of args.
func (s *session) entries(condition string, withContent bool, args ...any) ([]*entry, error) {
	q := s.query("SELECT id, owner, format_version, written_at, expires_at, table_schema, table_name, operation, row_count, undo_id")
	if withContent {
		q.add(", content")
	}
	q.add(" FROM mcpguard_undo WHERE ").addBound(condition, args...)
	records, err := s.records(q)
	if s.faults.WriteFault(err).Kind == engine.NoTableFault {
		return nil, refuse(readonly.CodeDatabase, "The journal, the table mcpguard_undo, does not exist. Ask the server's operator to create it, as with dbserver init-writes.")
	}
	entries := make([]*entry, len(records))
	for i, r := range records {
		entries[i] = &entry{
			id: r[0], owner: r[1], format: r.number(2), writtenAt: time.UnixMilli(r.number(3)), expiresAt: time.UnixMilli(r.number(4)),
			table: engine.Name{Schema: r[5], Table: r[6]}, op: Operation(r[7]), rowCount: int(r.number(8)), undone: r[9] != "",
		}
		if withContent {
			if err := entries[i].decode(r[10]); err != nil {
				return nil, err
			}
		}
	}
	return entries, err
}

func (e *entry) decode(text string) error {
	if e.format != journalFormat {
		return refuse(readonly.CodeDatabase, "The journal entry has the format %d, and this version of the server reads format %d.", e.format, journalFormat)
	}
	c := &e.content
	e.size = len(text)
	if json.Unmarshal([]byte(text), c) != nil || !e.op.valid() || len(c.Rows) != e.rowCount || (e.op == Insert) != (len(c.Saved) == 0) ||
		slices.ContainsFunc(c.Rows, func(r savedRow) bool { return len(r.Key) != len(c.Key) || len(r.Before) != len(c.Saved) }) {
		return refuse(readonly.CodeDatabase, "The journal entry is damaged.")
	}
	return nil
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

func errUndone() error { return refuse(readonly.CodePolicy, "That write has been undone already.") }

// markUndone also locks the entry, so that of two undos only one goes on.
func (s *session) markUndone(id, undoID, by string) error {
	count, err := s.exec(s.query("UPDATE mcpguard_undo SET ").addBound("undo_id = ?, undone_by = ? WHERE id = ? AND undo_id IS NULL", undoID, strings.ToValidUTF8(by, "?"), id))
	if err == nil && count != 1 {
		return errUndone()
	}
	return err
}

// hasCommitted waits for the transaction of a write or an undo to end, and reports
// how it did. A plain read could come while its commit is still on the way.
func (s *session) hasCommitted(id, own string) (bool, error) {
	if id != own {
		found, err := s.records(s.query("SELECT undo_id FROM mcpguard_undo WHERE ").addBound("id = ?", id).add(s.forUpdate()))
		return len(found) == 1 && found[0][0] == own, err
	}
	err := s.insertEntry(id, "", "", 0, 0, "", "", "", 0, "") // it is rolled back
	if s.faults.WriteFault(err).Kind == engine.UniqueFault {
		return true, nil
	}
	return false, err
}

// deleteExpired looks first, so that it takes no lock if there is nothing to do.
func (db *database) deleteExpired(ctx context.Context) error {
	now := time.Now().UnixMilli()
	var expired []*entry
	err := db.within(ctx, looking, nil, func(s *session) (err error) {
		expired, err = s.entries("expires_at <= ? LIMIT 1", false, now)
		return err
	})
	if err != nil || len(expired) == 0 {
		return err
	}
	_, err = db.pool.ExecContext(ctx, db.query("DELETE FROM mcpguard_undo WHERE ").addBound("expires_at <= ?", now).text.String(), now)
	return err
}
