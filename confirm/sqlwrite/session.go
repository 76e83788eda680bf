package sqlwrite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

const (
	maxConns = 4
	// sessionTimeout bounds all that one session does, and lockWait each wait for a lock.
	sessionTimeout = time.Minute
	lockWait       = 5 * time.Second
	// abandonedAfter is when a server ends a transaction whose client has gone silent.
	abandonedAfter = 15 * time.Second
	// keysPerStatement stays within every engine's bounds on parameters and depth.
	keysPerStatement = 200
)

// A database is the writable pool.
type database struct {
	pool *sql.DB
	dialect
	engine engine.Engine
	faults engine.Writable
	// held counts the bytes of all running calls' rows.
	held atomic.Int64
}

func (db *database) is(name string) bool { return db.engine.Dialect().Name == name }

func (db *database) quote(name string) string { return db.engine.Dialect().Quote(name) }

func (db *database) qualified(n engine.Name) string {
	return db.quote(n.Schema) + "." + db.quote(n.Table)
}

// A mode is what a session is for.
type mode int

const (
	looking mode = iota
	writing
	// restoring is writing for an undo, which must store values as they were.
	restoring
)

// A session is one connection of the writable pool, and one transaction on it.
type session struct {
	*database
	ctx    context.Context //nolint:containedctx // a session lasts for one call
	conn   *sql.Conn
	mode   mode
	cancel context.CancelFunc
	// settings are for PostgreSQL.
	settings map[string]string
}

// open starts a session, which must be closed.
func (db *database) open(ctx context.Context, mode mode, settings map[string]string) (*session, error) {
	for attempt := 0; ; attempt++ {
		s := &session{database: db, mode: mode, settings: settings}
		s.ctx, s.cancel = context.WithTimeout(ctx, sessionTimeout)
		var err error
		s.conn, err = db.pool.Conn(s.ctx)
		if err != nil {
			s.cancel()
			return nil, err
		}
		for _, q := range db.begin(s) {
			_, err = s.exec(q)
			if err != nil {
				break
			}
		}
		if err == nil {
			return s, nil
		}
		s.discard()
		// Each connection in the pool may have died with a restart of the server.
		if attempt == maxConns || ctx.Err() != nil || db.faults.WriteFault(err).Code != "" {
			return nil, err
		}
	}
}

// within runs f in a session, and rolls back whatever f has not committed.
func (db *database) within(ctx context.Context, mode mode, settings map[string]string, f func(*session) error) error {
	s, err := db.open(ctx, mode, settings)
	if err != nil {
		return err
	}
	defer s.close()
	return f(s)
}

func (s *session) close() {
	if s.conn == nil {
		return
	}
	if s.mode != looking || s.is("postgres") {
		if _, err := s.exec(s.query("ROLLBACK")); err != nil {
			s.discard()
			return
		}
	}
	s.release()
}

func (s *session) release() {
	_ = s.conn.Close() // fails only if the connection was given up already
	s.conn = nil
	s.cancel()
}

// discard hangs up, which rolls the transaction back.
func (s *session) discard() {
	_ = s.conn.Raw(func(any) error { return driver.ErrBadConn }) // returns that error
	s.release()
}

// commit ends the session. It goes on if the caller has stopped waiting, since the
// outcome must be known.
func (s *session) commit() error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.ctx), abandonedAfter)
	defer cancel()
	if _, err := s.conn.ExecContext(ctx, "COMMIT"); err != nil {
		s.discard()
		return err
	}
	s.release()
	return nil
}

// A query is a statement of this package's own, with its values apart. They must
// be added in the order in which they stand in the text.
type query struct {
	text     strings.Builder
	args     []any
	numbered bool
}

func (db *database) query(text string, args ...any) *query {
	q := &query{args: args, numbered: db.is("postgres")}
	return q.add(text)
}

func (q *query) add(parts ...string) *query {
	for _, part := range parts {
		q.text.WriteString(part)
	}
	return q
}

// addBound adds text in which each ? stands for the next of args.
func (q *query) addBound(text string, args ...any) *query {
	for _, arg := range args {
		before, rest, _ := strings.Cut(text, "?")
		q.add(before, q.arg(arg))
		text = rest
	}
	return q.add(text)
}

// arg returns the marker for a new argument.
func (q *query) arg(v any) string {
	q.args = append(q.args, v)
	if q.numbered {
		return "$" + strconv.Itoa(len(q.args))
	}
	return "?"
}

// exec returns how many rows the statement wrote.
func (s *session) exec(q *query) (int, error) {
	result, err := s.conn.ExecContext(s.ctx, q.text.String(), q.args...)
	if err != nil {
		return 0, err
	}
	count, _ := result.RowsAffected() // every driver here knows it
	return int(count), nil
}

func (s *session) each(q *query, visit func(row []any) error) error {
	rows, err := s.conn.QueryContext(s.ctx, q.text.String(), q.args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	names, err := rows.Columns()
	if err != nil {
		return err
	}
	row, targets := make([]any, len(names)), make([]any, len(names))
	for i := range row {
		targets[i] = &row[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		if err := visit(row); err != nil {
			return err
		}
	}
	return rows.Err()
}

// A record is a row as text, with "" for NULL.
type record []string

func (r record) flag(i int) bool { return r[i] == "1" || r[i] == "true" }

func (r record) number(i int) int64 {
	n, _ := strconv.ParseInt(r[i], 10, 64) // NULL counts as 0
	return n
}

func (s *session) records(q *query) (records []record, err error) {
	err = s.each(q, func(row []any) error {
		r := make(record, len(row))
		for i, v := range row {
			r[i] = valueOf(v).text
		}
		records = append(records, r)
		return nil
	})
	return records, err
}

// evaluate returns what the database makes of an expression over each value.
func (s *session) evaluate(c *column, values []value, expression func(*query, value) string) ([]value, error) {
	results := make([]value, 0, len(values))
	for some := range slices.Chunk(values, keysPerStatement) {
		q := s.query("SELECT ")
		q.add(joined(some, ", ", func(v value) string { return expression(q, v) }))
		if err := s.each(q, func(row []any) error {
			for _, read := range row {
				results = append(results, s.decode(c, read))
			}
			return nil
		}); err != nil {
			return nil, err
		}
	}
	return results, nil
}

func joined[T any](items []T, separator string, spell func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = spell(item)
	}
	return strings.Join(parts, separator)
}

// exactList returns a select list of columns, whose names get the prefix.
func (db *database) exactList(prefix string, columns []*column) string {
	return joined(columns, ", ", func(c *column) string { return db.exact(c, prefix+db.quote(c.name)) })
}

func (db *database) decodeAll(columns []*column, row []any) []value {
	values := make([]value, len(columns))
	for i, c := range columns {
		values[i] = db.decode(c, row[i])
	}
	return values
}

// hasKey returns the condition that a row has one of these keys.
func (db *database) hasKey(q *query, prefix string, t *table, keys [][]value) string {
	if c := t.key[0]; len(t.key) == 1 {
		return prefix + db.quote(c.name) + " IN (" + joined(keys, ", ", func(key []value) string { return db.bind(q, c, key[0]) }) + ")"
	}
	return "((" + joined(keys, ") OR (", func(key []value) string {
		terms := make([]string, len(key))
		for i, c := range t.key {
			terms[i] = prefix + db.quote(c.name) + " = " + db.bind(q, c, key[i])
		}
		return strings.Join(terms, " AND ")
	}) + "))"
}

// forUpdate ends a SELECT whose rows the session goes on to write.
func (s *session) forUpdate() string {
	if s.mode == looking || s.is("sqlite") { // there the whole file is locked
		return ""
	}
	return " FOR UPDATE"
}

// rawRows returns the whole row for each key, or nil where there is none. A session
// that writes locks them.
func (s *session) rawRows(t *table, keys [][]value) ([][]value, error) {
	found, size := make(map[string][]value, len(keys)), 0
	for some := range slices.Chunk(keys, keysPerStatement) {
		q := s.query("SELECT " + s.exactList("", t.columns) + " FROM " + s.qualified(t.Name))
		q.add(" WHERE ", s.hasKey(q, "", t, some), s.forUpdate())
		if err := s.each(q, func(read []any) error {
			row := s.decodeAll(t.columns, read)
			for _, v := range row {
				size += len(v.text)
			}
			if size > maxRawBytes {
				return errRowsTooLarge()
			}
			found[identity(pick(row, t.key))] = row
			return nil
		}); err != nil {
			return nil, err
		}
	}
	rows := make([][]value, len(keys))
	for i, key := range keys {
		rows[i] = found[identity(key)]
	}
	return rows, nil
}
