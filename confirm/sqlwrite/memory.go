package sqlwrite

import (
	"slices"

	"github.com/mcpguard/mcpguard/readonly"
)

// This file bounds the memory for raw rows. They include protected columns, which
// the caps on a query do not count, and are held while a person decides.

const (
	// maxRawBytes bounds the raw rows of one write, and maxHeldBytes those of all.
	maxRawBytes  = 8 << 20
	maxHeldBytes = 24 << 20
	// smallBytes is what a write may always hold, so that large ones stop no others.
	smallBytes = 256 << 10
)

func errRowsTooLarge() error {
	return refuse(readonly.CodeLimit, "The rows hold more than %d MiB. Write fewer at a time.", maxRawBytes>>20)
}

// holdRows is rawRows, which in a preview counts the rows as held. It asks for their
// size first, since a driver takes in a whole row.
func (a *author) holdRows(s *session, t *table, keys [][]value) ([][]value, error) {
	if s.mode != looking {
		return s.rawRows(t, keys)
	}
	sizes := joined(t.columns, ", ", func(c *column) string {
		if s.is("sqlite") { // of a bare column, it does not read the value
			return "sum(octet_length(" + s.quote(c.name) + "))"
		}
		return "sum(octet_length(" + s.exact(c, s.quote(c.name)) + "))"
	})
	var size int64
	for some := range slices.Chunk(distinct(keys), keysPerStatement) {
		q := s.query("SELECT " + sizes + " FROM " + s.qualified(t.Name))
		sums, err := s.records(q.add(" WHERE ", s.hasKey(q, "", t, some)))
		if err != nil {
			return nil, err
		}
		for i := range t.columns {
			size += sums[0].number(i)
		}
	}
	a.raw += size
	if a.raw > maxRawBytes {
		return nil, errRowsTooLarge()
	}
	if err := a.hold(size); err != nil {
		return nil, err
	}
	return s.rawRows(t, keys)
}

// hold adds to the bytes that the author holds.
func (a *author) hold(size int64) error {
	a.held += size
	if a.db.held.Add(size) > maxHeldBytes && a.held > smallBytes {
		a.release()
		return refuse(readonly.CodeLimit, "Too many large writes are under way. Try again in a moment, or write fewer rows.")
	}
	return nil
}

// release ends what hold began. a may be nil.
func (a *author) release() {
	if a != nil && a.db != nil {
		a.db.held.Add(-a.held)
		a.held, a.raw = 0, 0
	}
}
