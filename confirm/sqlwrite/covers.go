package sqlwrite

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/guard"
)

// This file holds a caller's earlier writes to its policy as that is now.

// covers reports whether the author may write the columns and see the rows of an undo's part.
func (a *author) covers(s *session, e *entry, p *part, saved *savedPart) (bool, error) {
	if a.operator {
		return true, nil
	}
	if p.op == Update {
		settable := slices.Concat(p.rules.Columns, slices.Collect(maps.Keys(p.rules.Set)), saved.Incidental)
		if slices.ContainsFunc(saved.Saved, func(name string) bool { return !containsFold(settable, name) }) {
			return false, nil
		}
	}
	if p.op != Insert {
		outside, err := s.outsideFilter(p)
		if err != nil || len(outside) > 0 {
			return false, err
		}
	}
	if p.op == Delete {
		return true, nil
	}
	var restored [][]value
	for _, r := range p.rows {
		if p.op == Insert || r.before != nil {
			restored = append(restored, p.expected(r))
		}
	}
	passes, err := s.wouldPassFilter(p.target, restored)
	if passes || err != nil {
		return passes, err
	}
	// A filter that reads the rows which are to come back can be tried only once they have.
	// Until then it must be the very one under which the caller saw them.
	readsRestored := slices.ContainsFunc(e.content.Parts, func(other savedPart) bool {
		return other.Operation == Delete && readsTable(s.engine, p.seen.Filter, other.Table)
	})
	return readsRestored && saved.Filter == p.filterDigest(), nil
}

// maxListed bounds the entries that one listing looks at.
const maxListed = 100

type listing struct {
	Writes    []listedWrite `json:"writes"`
	Truncated bool          `json:"truncated"`
}

type listedWrite struct {
	ID           string    `json:"id"`
	Operation    Operation `json:"operation"`
	Schema       string    `json:"schema"`
	Table        string    `json:"table"`
	RowCount     int       `json:"row_count"`
	WrittenAt    time.Time `json:"written_at"`
	ExpiresAt    time.Time `json:"expires_at"`
	Undone       bool      `json:"undone"`
	RowsLeft     int       `json:"rows_left,omitempty"`
	Irreversible bool      `json:"irreversible,omitempty"`
}

// list returns the caller's newest writes that its policy still covers.
func (a *author) list(s *session) (*listing, error) {
	entries, err := s.entries(fmt.Sprint("owner = ? AND expires_at > ? ORDER BY written_at DESC, id LIMIT ", maxListed+1), false, a.owner, time.Now().UnixMilli())
	if err != nil {
		return nil, err
	}
	out := &listing{Writes: []listedWrite{}, Truncated: len(entries) > maxListed}
	for _, e := range entries[:min(len(entries), maxListed)] {
		t, err := a.permit(e.table.Schema, e.table.Table, e.op)
		if err != nil {
			continue
		}
		whole, err := a.load(s, e.id)
		// One that cannot be read is shown only if there is no filter to pass.
		covered := !t.filtered()
		if err == nil {
			covered, err = a.stillCovers(s, whole)
		} else if _, unreadable := errors.AsType[*guard.Refusal](err); unreadable {
			whole, err = e, nil
		}
		if err != nil {
			return nil, err
		}
		if covered {
			out.Writes = append(out.Writes, listedWrite{
				ID: e.id, Operation: e.op, Schema: e.table.Schema, Table: e.table.Table, RowCount: e.rowCount,
				WrittenAt: e.writtenAt.UTC(), ExpiresAt: e.expiresAt.UTC(), Undone: e.undoID != "",
				RowsLeft: whole.rowsLeft(), Irreversible: whole.content.Irreversible,
			})
		}
	}
	return out, nil
}

// stillCovers is covers for all of an entry, whether or not it has been undone.
func (a *author) stillCovers(s *session, e *entry) (bool, error) {
	asWritten := *e
	asWritten.undoID = ""
	for i := range e.content.Parts {
		saved := &e.content.Parts[i]
		t, refused := a.permitUndo(saved)
		if refused != nil {
			return false, nil //nolint:nilerr // that is the answer
		}
		var err error
		t.table, err = s.definition(t.Name)
		if err != nil {
			return false, err
		}
		p, misfit := asWritten.reversed(saved, t)
		covered := !t.filtered()
		if misfit == nil {
			covered, err = a.covers(s, e, p, saved)
		}
		if !covered || err != nil {
			return false, err
		}
	}
	return true, nil
}
