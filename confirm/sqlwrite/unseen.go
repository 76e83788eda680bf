package sqlwrite

import (
	"errors"
	"slices"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// On PostgreSQL a foreign key's action reaches rows that row security or a missing grant
// hides from the account. This file notices that by the server's own count of the rows
// that the transaction has written, while it can still be rolled back.

// A watch is a table in which a DELETE may delete, or else update, hidden rows.
type watch struct {
	table engine.Name
	op    Operation
}

// errUnseenRows says that it has.
var errUnseenRows = errors.New("a foreign key has acted on rows that the account does not see")

// blocks reports whether the database itself refuses to delete a parent of the key's rows.
func (k *foreignKey) blocks() bool { return k.onDelete == restrict || k.onDelete == noAction }

// watch makes sure that no hidden row of a link is written, or returns errBlind.
func (c *change) watch(l *link) error {
	if l.blocks() {
		return nil
	} else if !l.counted {
		return errBlind
	}
	w := watch{l.to.Name, Update}
	if l.onDelete == cascade {
		w.op = Delete
	}
	if !slices.Contains(c.watches, w) {
		c.watches = append(c.watches, w)
	}
	return nil
}

// planned counts how often a whole change writes a row of a watch.
func (c *change) planned(w watch) (count int64) {
	for _, p := range c.parts {
		for _, r := range p.rows {
			switch {
			case p.Name != w.table:
			case p.op == Update && w.op == Update:
				count += int64(r.nullings)
			case p.op == w.op, w.op == Update && len(r.detached) > 0:
				count++
			}
		}
	}
	return count
}

func (b batch) planned(w watch) int64 {
	if b.Name == w.table && b.op == w.op {
		return int64(len(b.rows))
	}
	return 0
}

// watching runs write, and returns errUnseenRows unless that wrote just the planned rows.
func (s *session) watching(watches []watch, planned func(watch) int64, write func() error) error {
	before, err := s.written(watches)
	if err != nil {
		return err
	}
	if err := write(); err != nil {
		return err
	}
	after, err := s.written(watches)
	if err != nil {
		return err
	}
	for i, w := range watches {
		if after[i]-before[i] != planned(w) {
			return errUnseenRows
		}
	}
	return nil
}

// pgWrittenSQL finds the table without a cast, which would need a grant on its schema.
const pgWrittenSQL = `
SELECT sum(pg_stat_get_xact_tuples_deleted(part)), sum(pg_stat_get_xact_tuples_updated(part))
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace, LATERAL (SELECT c.oid UNION SELECT relid FROM pg_partition_tree(c.oid)) AS parts(part)
WHERE n.nspname = $1 AND c.relname = $2`

func (s *session) written(watches []watch) ([]int64, error) {
	counts := make([]int64, len(watches))
	for i, w := range watches {
		found, err := s.records(s.query(pgWrittenSQL, w.table.Schema, w.table.Table))
		if err != nil {
			return nil, err
		}
		counts[i] = found[0].number(0)
		if w.op == Update {
			counts[i] = found[0].number(1)
		}
	}
	return counts, nil
}
