package sqlwrite

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/readonly"
)

// This file lists writes, and turns one into the change that takes it back.

var idForm = regexp.MustCompile(`^[A-Z2-7]{26}$`)

// errNoSuchWrite is also the answer about another caller's write.
func errNoSuchWrite() error {
	return refuse(readonly.CodePolicy, "No write with this id can be undone: it is unknown, has expired or is not yours.")
}

func errChangedSince(what string) error {
	return &guard.Refusal{Code: CodeRowsChanged, Message: "The write cannot be undone, because " + what + " since." + nothingWritten}
}

func (a *author) previewUndo(ctx context.Context, id string) (*change, error) {
	id = strings.ToUpper(strings.TrimSpace(id))
	if !idForm.MatchString(id) {
		return nil, errNoSuchWrite()
	}
	var e *entry
	if err := a.db.within(ctx, looking, nil, func(s *session) (err error) {
		e, err = a.load(s, id)
		return err
	}); err != nil {
		return nil, err
	}
	t, err := a.permit(e.table.Schema, e.table.Table, e.op)
	if err != nil {
		return nil, errNoLongerAllowed()
	}
	guard.Note(ctx, "write_id", id)
	a.facts.Statement, a.facts.Tables = "UNDO "+strings.ToUpper(string(e.op)), []string{e.table.String()}
	a.note(ctx)
	switch {
	case e.undone:
		return nil, errUndone()
	case e.rowCount > t.rules.MaxRows:
		return nil, t.errTooManyRows(e.rowCount)
	}
	c := &change{op: e.op.inverse(), target: t, undoes: e}
	return c, a.db.within(ctx, looking, e.settings(a), func(s *session) error {
		if err := a.reverse(s, c); err != nil {
			return err
		}
		_, err := a.checkChildren(s, c)
		return err
	})
}

func errNoLongerAllowed() error {
	return refuse(readonly.CodePolicy, "Your policy no longer covers that write. The server's operator can undo it.")
}

func (a *author) load(s *session, id string) (*entry, error) {
	condition, args := "id = ? AND expires_at > ?", []any{id, time.Now().UnixMilli()}
	if !a.operator {
		condition, args = condition+" AND owner = ?", append(args, a.owner)
	}
	found, err := s.entries(condition, true, args...)
	if err == nil && len(found) == 0 {
		err = errNoSuchWrite()
	}
	if err != nil {
		return nil, err
	}
	return found[0], nil
}

// reverse fills in the rows of an undo, last written first.
func (a *author) reverse(s *session, c *change) error {
	e := c.undoes
	if err := c.inspect(s, c.op); err != nil {
		return err
	}
	var ok bool
	c.set, ok = c.columnsNamed(e.content.Saved)
	if !ok || !e.fits(c.table) {
		return errChangedSince("the table's columns have changed")
	}
	if covered, err := a.covers(s, c.target, e); err != nil {
		return err
	} else if !covered {
		return errNoLongerAllowed()
	}
	raw, err := a.holdRows(s, c.table, e.keys(), e.size)
	if err != nil {
		return err
	}
	restored := make([][]value, 0, len(raw))
	for i, saved := range slices.Backward(e.content.Rows) {
		switch {
		case c.op == Insert && raw[i] != nil:
			return errChangedSince("another row has taken a key")
		case c.op != Insert && (raw[i] == nil || rowDigest(raw[i]) != saved.Digest):
			return errChangedSince("a row has changed")
		}
		r := row{before: raw[i], values: saved.Before}
		c.rows, restored = append(c.rows, r), append(restored, c.after(r))
	}
	if c.op != Update {
		return nil
	}
	passes, err := s.wouldPassFilter(c.target, restored)
	if err == nil && !passes {
		err = errNoLongerAllowed()
	}
	return err
}

func (e *entry) fits(t *table) bool {
	return slices.Equal(e.content.Columns, namesOf(t.columns)) && slices.Equal(e.content.Key, namesOf(t.key)) &&
		(e.op != Delete || slices.Equal(e.content.Saved, e.content.Columns))
}

func (e *entry) keys() [][]value {
	keys := make([][]value, len(e.content.Rows))
	for i, r := range e.content.Rows {
		keys[i] = r.Key
	}
	return keys
}

// covers reports whether the author's policy, as it is now, lets it write the
// columns and see the rows of an entry that fits the table.
func (a *author) covers(s *session, t *target, e *entry) (bool, error) {
	if a.operator {
		return true, nil
	}
	if e.op == Delete {
		rows := make([][]value, len(e.content.Rows))
		for i, r := range e.content.Rows {
			rows[i] = r.Before
		}
		return s.wouldPassFilter(t, rows)
	}
	for _, name := range e.content.Saved {
		if !containsFold(t.rules.Columns, name) && !containsFold(namesSet(t.rules), name) && !slices.Contains(e.content.Incidental, name) {
			return false, nil
		}
	}
	return s.passFilter(t, e.keys())
}

func namesSet(rules Table) (names []string) {
	for name := range rules.Set {
		names = append(names, name)
	}
	return names
}

// maxListed bounds the entries that one listing looks at.
const maxListed = 100

type listing struct {
	Writes    []listedWrite `json:"writes"`
	Truncated bool          `json:"truncated"`
}

type listedWrite struct {
	ID        string    `json:"id"`
	Operation Operation `json:"operation"`
	Schema    string    `json:"schema"`
	Table     string    `json:"table"`
	RowCount  int       `json:"row_count"`
	WrittenAt time.Time `json:"written_at"`
	ExpiresAt time.Time `json:"expires_at"`
	Undone    bool      `json:"undone"`
}

// list returns the caller's newest writes that its policy still covers.
func (a *author) list(s *session) (*listing, error) {
	entries, err := s.entries(fmt.Sprint("owner = ? AND expires_at > ? ORDER BY written_at DESC, id LIMIT ", maxListed+1), false, a.owner, time.Now().UnixMilli())
	if err != nil {
		return nil, err
	}
	out := &listing{Writes: []listedWrite{}, Truncated: len(entries) > maxListed}
	tables := map[string]*table{}
	for _, e := range entries[:min(len(entries), maxListed)] {
		t, err := a.permit(e.table.Schema, e.table.Table, e.op)
		if err != nil {
			continue
		}
		if tables[t.String()] == nil {
			tables[t.String()], err = s.inspect(s, t.Name)
			if err != nil {
				return nil, err
			}
		}
		t.table = tables[t.String()]
		if covered, err := a.stillCovers(s, t, e.id); err != nil {
			return nil, err
		} else if covered {
			out.Writes = append(out.Writes, listedWrite{e.id, e.op, e.table.Schema, e.table.Table, e.rowCount, e.writtenAt.UTC(), e.expiresAt.UTC(), e.undone})
		}
	}
	return out, nil
}

// stillCovers is covers for an entry whose content has not been read. One that
// cannot be read or no longer fits is shown only if there is no filter to pass.
func (a *author) stillCovers(s *session, t *target, id string) (bool, error) {
	e, err := a.load(s, id)
	if _, refused := errors.AsType[*guard.Refusal](err); refused || err == nil && !e.fits(t.table) {
		return !t.filtered(), nil
	} else if err != nil {
		return false, err
	}
	return a.covers(s, t, e)
}
