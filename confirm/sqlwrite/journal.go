package sqlwrite

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly"
)

// This file reads and writes the journal's table.

// checkJournal finds out before anyone is asked whether the change's entry could be added.
func (d *draft) checkJournal(s *session) error {
	if _, err := s.entries("1 = 0", false); err != nil {
		return err
	}
	for _, p := range d.whole.parts {
		for _, r := range p.rows {
			r.after = p.expected(r)
		}
	}
	_, err := d.whole.save("", d.settings).encodeNew()
	return err
}

// record adds a change's entry, and returns it as an undo would read it.
func (s *session) record(a *author, id string, c *change) (*entry, error) {
	var zone string
	if s.is("postgres") {
		found, err := s.records(s.query("SHOW timezone"))
		if err != nil {
			return nil, err
		}
		zone = found[0][0]
	} else if s.isMySQL() {
		found, err := s.records(s.query("SELECT engine FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = ?", engine.JournalTable))
		if err != nil {
			return nil, err
		}
		if len(found) > 0 && found[0][0] != "InnoDB" {
			return nil, askOperator(readonly.CodeDatabase, "The journal is not an InnoDB table, so it would not commit with the write.")
		}
	}
	text, err := c.save(zone, a.settings).encodeNew()
	if err != nil {
		return nil, err
	}
	now, own := time.Now(), c.own()
	e := &entry{id: id, format: journalFormat, table: own.Name, op: own.op, rowCount: c.rowCount()}
	err = s.insertEntry(id, a.owner, strings.ToValidUTF8(a.id, "?"), now.UnixMilli(), now.Add(a.rules.Keep).UnixMilli(), own.Schema, own.Table, string(e.op), e.rowCount, text)
	if err != nil {
		return nil, err
	}
	return e, e.decode(text)
}

func (s *session) insertEntry(fields ...any) error {
	q := s.query("INSERT INTO mcpguard_undo (format_version, id, owner, caller, written_at, expires_at, table_schema, table_name, operation, row_count, content)")
	_, err := s.exec(q.add(fmt.Sprintf(" VALUES (%d, %s)", journalFormat, joined(fields, ", ", q.arg))))
	return err
}

// entries reads those that meet a condition, in which each ? is one of args.
func (s *session) entries(condition string, withContent bool, args ...any) ([]*entry, error) {
	q := s.query("SELECT id, format_version, written_at, expires_at, table_schema, table_name, operation, row_count, undo_id")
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
			id: r[0], format: r.number(1), writtenAt: time.UnixMilli(r.number(2)), expiresAt: time.UnixMilli(r.number(3)),
			table: engine.Name{Schema: r[4], Table: r[5]}, op: Operation(r[6]), rowCount: int(r.number(7)), undoID: r[8],
		}
		if withContent {
			if err := entries[i].decode(r[9]); err != nil {
				return nil, err
			}
		}
	}
	return entries, err
}

func errUndone() error { return refuse(readonly.CodePolicy, "That write has been undone already.") }

// markUndone also locks the entry, so that of two undos only one goes on.
func (s *session) markUndone(e *entry, undoID, by string) error {
	q := s.query("UPDATE mcpguard_undo SET ")
	count, err := s.exec(q.addBound("undo_id = ?, undone_by = ? WHERE id = ? AND COALESCE(undo_id, '') = ?", undoID, strings.ToValidUTF8(by, "?"), e.id, e.undoID))
	if err == nil && count != 1 {
		return errUndone()
	}
	return err
}

// markLeft keeps the rows that an undo has skipped for a later one.
func (s *session) markLeft(e *entry, left []conflict) error {
	if len(left) == 0 && e.rowsLeft() == 0 {
		return nil
	}
	for _, p := range e.content.Parts {
		for i := range p.Rows {
			p.Rows[i].Left = false
		}
	}
	for _, c := range left {
		c.row.saved.Left = true
	}
	text, err := e.content.encode()
	if err != nil {
		return err
	}
	_, err = s.exec(s.query(fmt.Sprintf("UPDATE mcpguard_undo SET format_version = %d, ", journalFormat)).addBound("content = ? WHERE id = ?", text, e.id))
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
