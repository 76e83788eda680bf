package postgres

import (
	"context"
	"database/sql/driver"
	"errors"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/mcpguard/mcpguard/internal/engine"
	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/internal/sqlconn"
)

// searchPath leaves no user's table, function or operator in reach of a bare name.
const searchPath = "pg_catalog, pg_temp"

const (
	// Each statement takes its own snapshot, so versionsSQL sees the present.
	beginSQL = `BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY`
	// The generic plan is for versionsSQL, which is slower to plan than to run.
	settingsSQL = `SELECT pg_catalog.set_config('search_path', '` + searchPath + `', true),
		pg_catalog.set_config('plan_cache_mode', 'force_generic_plan', true),
		pg_catalog.set_config('datestyle', 'ISO', true),
		pg_catalog.set_config('statement_timeout', $1, true),
		pg_catalog.set_config('` + saltSetting + `', $2, true) IS NULL`
	versionsSQL = `SELECT (SELECT ` + relationVersion + ` FROM pg_class c WHERE c.oid = wanted) FROM unnest($1::oid[]) wanted`
	rollbackSQL = `ROLLBACK`

	noIndexOnlyScansSQL = `SET LOCAL enable_indexonlyscan = off`
	noIndexScansSQL     = `SET LOCAL enable_indexscan = off`
)

// withConn lends f a connection, rolls back whatever f leaves open and translates
// its error. If f returns driver.ErrBadConn for a connection that died in the
// pool, it gets another.
func (db *database) withConn(ctx context.Context, f func(*conn) error) error {
	for {
		retry := false
		err := sqlconn.Raw(ctx, db.pool, func(raw sqlconn.Conn) error {
			c := raw.(*conn)
			defer c.rollback()
			retry = c.used
			return f(c)
		})
		switch {
		case err == nil || errors.Is(err, engine.ErrStale):
			return err
		case !retry || !errors.Is(err, driver.ErrBadConn):
			return translate(ctx, err)
		}
	}
}

func (s *statement) Run(ctx context.Context, req *engine.Request) ([]string, error) {
	r := &run{Request: req, details: s.db.details.Load(), scanSetting: s.scanSetting()}
	var err error
	if r.text, err = s.rewrite(req, r.details); err != nil {
		return nil, err
	}
	for _, relation := range req.Relations {
		if req.Explain && r.details.rowSecurity[relation.Name] {
			return nil, sqlconn.Errorf(readonly.CodePolicy, "The plan would show a table's row security rules. Run the query without EXPLAIN.")
		}
	}
	err = s.db.withConn(ctx, func(c *conn) error { return r.execute(ctx, c) })
	// An error, too, can quote a value that the policy would now protect.
	if r.started && !r.verified && ctx.Err() == nil && len(req.Relations) > 0 {
		if err := s.db.inspect(ctx, func(tx pgx.Tx) error {
			return r.verify(tx.Conn().PgConn().ExecParams(ctx, versionsSQL, r.oids(), nil, nil, nil))
		}); err != nil {
			return nil, err
		}
	}
	return r.columns, err
}

// scanSetting returns what keeps rows from coming in the order of a protected
// column. An index on that column alone is of use only to an index-only scan;
// one with more columns, to any. Bitmap scans remain, which use every index but
// return rows in the table's order.
func (s *statement) scanSetting() string {
	setting := ""
	for _, t := range s.tables {
		if t.Binding == nil {
			continue
		}
		for _, index := range t.Binding.RevealingIndexes {
			if len(index.Columns) > 1 {
				return noIndexScansSQL
			}
			setting = noIndexOnlyScansSQL
		}
	}
	return setting
}

// A run is one execution of a rewritten statement.
type run struct {
	*engine.Request
	details     *details
	text        string
	scanSetting string

	columns  []string
	started  bool // the server got as far as the statement
	verified bool // the relations were compared with the catalog
}

// execute takes one round trip. The relations are compared with the catalog after
// the statement, so no change can slip in between the check and the use.
func (r *run) execute(ctx context.Context, c *conn) error {
	if err := c.checkLexing(); err != nil {
		return err
	}
	batch, preamble, err := r.batch(ctx, c)
	if err != nil {
		return c.lost(ctx, err)
	}
	c.pg.Frontend().SetMaxBodyLen(r.maxWireBytes())
	defer c.pg.Frontend().SetMaxBodyLen(0)
	results := c.pg.ExecBatch(ctx, batch)
	for range preamble {
		if !results.NextResult() {
			return c.lost(ctx, results.Close())
		}
		_, _ = results.ResultReader().Close() // an error ends the results, and Close reports it
	}
	r.started = true
	if !results.NextResult() {
		return results.Close()
	}
	if complete, err := r.read(c, results.ResultReader()); !complete {
		// Closing the socket makes pgx cancel the statement.
		c.pg.Conn().Close()
		results.Close()
		c.pg.Close(ctx)
		return err
	}
	if len(r.Relations) > 0 && results.NextResult() {
		err = r.verify(results.ResultReader())
	}
	return errors.Join(err, results.Close())
}

// maxWireBytes leaves room for the server's text being longer than the result's.
func (r *run) maxWireBytes() int { return 4*r.MaxBytes + 1<<20 }

// batch also returns the number of commands before the statement.
func (r *run) batch(ctx context.Context, c *conn) (batch *pgconn.Batch, preamble int, err error) {
	batch = &pgconn.Batch{}
	add := func(text string, args ...[]byte) {
		if err != nil {
			return
		}
		var description *pgconn.StatementDescription
		if description, err = c.Conn.Conn().Prepare(ctx, text, text); err == nil { // once for each connection
			batch.ExecStatement(description, args, nil, nil)
		}
	}
	add(beginSQL)
	add(settingsSQL, strconv.AppendInt(nil, max(r.Timeout.Milliseconds(), 1), 10), []byte(r.Salt))
	preamble = 2
	if r.scanSetting != "" {
		add(r.scanSetting)
		preamble++
	}
	batch.ExecParams(r.text, nil, nil, nil, nil)
	if len(r.Relations) > 0 {
		add(versionsSQL, r.oids()...)
	}
	add(rollbackSQL)
	return batch, preamble, err
}

// read passes on the rows, and reports whether it read the result to its end. It
// does not if that would mean receiving much more than the caller wants.
func (r *run) read(c *conn, result *pgconn.ResultReader) (complete bool, err error) {
	fields := result.FieldDescriptions()
	r.columns = make([]string, len(fields))
	for i, f := range fields {
		r.columns[i] = f.Name
	}
	decode := decoder{r.details.elementTypes, c.Conn.Conn().TypeMap()}
	values := make([]any, len(fields))
	for wanted, surplus := true, 0; result.NextRow(); {
		for i, text := range result.Values() {
			switch {
			case !wanted:
				surplus += len(text)
			case text == nil:
				values[i] = nil
			default:
				if values[i], err = decode.value(fields[i].DataTypeOID, string(text)); err != nil {
					return false, sqlconn.Errorf(readonly.CodeDatabase, "A value of column %d could not be read. Cast it to text.", i+1)
				}
			}
		}
		if surplus > r.maxWireBytes() {
			return false, nil
		}
		wanted = wanted && r.Row(values)
	}
	_, _ = result.Close() // the batch reports the error
	return true, nil
}

// oids returns the argument of versionsSQL.
func (r *run) oids() [][]byte {
	oids := make([]string, len(r.Relations))
	for i, relation := range r.Relations {
		oids[i], _, _ = strings.Cut(relation.Version, ":")
	}
	return [][]byte{[]byte("{" + strings.Join(oids, ",") + "}")}
}

// verify reads the result of versionsSQL.
func (r *run) verify(versions *pgconn.ResultReader) error {
	same := 0
	for i := 0; versions.NextRow(); i++ {
		if i < len(r.Relations) && string(versions.Values()[0]) == r.Relations[i].Version {
			same++
		}
	}
	if _, err := versions.Close(); err != nil {
		return err
	}
	r.verified = true
	if same != len(r.Relations) {
		return engine.ErrStale
	}
	return nil
}
