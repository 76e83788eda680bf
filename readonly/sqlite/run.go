package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"sync"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/mcpguard/mcpguard/internal/engine"
	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/internal/sqlconn"
)

// maxValueBytes bounds any one value, stored or computed, unless the policy
// allows a larger result.
const maxValueBytes = 16 << 20

func (s *statement) Run(ctx context.Context, req *engine.Request) ([]string, error) {
	text, err := s.rewrite(req)
	if err != nil {
		return nil, err
	}
	// SQLite cannot be interrupted inside a function call, so the caller does not
	// wait past the deadline. The call keeps its connection until it ends, and the
	// pool's size bounds how many there can be.
	var delivering sync.Mutex
	row := func(values []any) bool {
		delivering.Lock()
		defer delivering.Unlock()
		return ctx.Err() == nil && req.Row(values)
	}
	var columns []string
	done := make(chan error, 1)
	go func() {
		done <- s.db.withConn(ctx, func(c *conn) (err error) {
			columns, err = c.run(ctx, text, req, row)
			return err
		})
	}()
	select {
	case err := <-done:
		return columns, translate(ctx, err)
	case <-ctx.Done():
		delivering.Lock()
		defer delivering.Unlock()
		return nil, ctx.Err()
	}
}

func (db *database) withConn(ctx context.Context, f func(*conn) error) error {
	return sqlconn.Raw(ctx, db.pool, func(c sqlconn.Conn) error { return f(c.(*conn)) })
}

func (c *conn) run(ctx context.Context, text string, req *engine.Request, row func([]any) bool) ([]string, error) {
	length := c.native.limit(sqlite3.SQLITE_LIMIT_LENGTH, int32(min(max(maxValueBytes, req.MaxBytes), math.MaxInt32)))
	defer c.native.limit(sqlite3.SQLITE_LIMIT_LENGTH, length)

	columns, rows, queryErr := c.start(ctx, text, req)
	if queryErr == nil {
		defer rows.Close()
	}
	// The statement has its snapshot by now, so a later change cannot reach it.
	version, err := c.schemaVersion(ctx)
	switch {
	case err != nil:
		return nil, err
	case version != req.Catalog.Version:
		// Drop the connection: it may hold a file that has since been replaced.
		return nil, errors.Join(engine.ErrStale, driver.ErrBadConn)
	case queryErr != nil:
		return nil, queryErr
	}
	values := make([]any, len(columns))
	return columns, eachRow(rows, func(next []driver.Value) bool {
		for i, v := range next {
			values[i] = v
		}
		return row(values)
	})
}

// start compiles the statement under the policy's authorizer and runs it up to
// its first row.
func (c *conn) start(ctx context.Context, text string, req *engine.Request) (columns []string, rows driver.Rows, err error) {
	c.request = req
	defer func() { c.request = nil }()
	if req.Explain {
		text = "EXPLAIN QUERY PLAN " + text
	} else if slices.ContainsFunc(req.Relations, hasTimeColumn) {
		if text, columns, err = c.keepTimesAsStored(text); err != nil {
			return nil, nil, err
		}
	}
	if rows, err = c.QueryContext(ctx, text, nil); err != nil {
		return nil, nil, err
	}
	if columns == nil {
		columns = rows.Columns()
	}
	return columns, rows, nil
}

func isTimeType(declared string) bool {
	return strings.EqualFold(declared, "date") || strings.EqualFold(declared, "datetime") || strings.EqualFold(declared, "timestamp")
}

func hasTimeColumn(r *engine.Relation) bool {
	return r.View || slices.ContainsFunc(r.Columns, func(c *engine.Column) bool { return isTimeType(c.Type) })
}

// keepTimesAsStored strips the declared types from the result, since the driver
// parses text in a column of a time type, and loses its spelling.
func (c *conn) keepTimesAsStored(text string) (wrapped string, columns []string, err error) {
	infos, err := c.ColumnInfo(text)
	if err != nil || !slices.ContainsFunc(infos, func(i sqlite.ColumnInfo) bool { return isTimeType(i.DeclType) }) {
		return text, nil, err
	}
	numbered := make([]string, len(infos))
	for i, info := range infos {
		columns = append(columns, info.Name)
		numbered[i] = fmt.Sprint("c", i)
	}
	result := quote("result#" + cteSuffix)
	return fmt.Sprintf("WITH %s(%s) AS (%s) SELECT +%s FROM %[1]s",
		result, strings.Join(numbered, ", "), text, strings.Join(numbered, ", +")), columns, nil
}

// eachRow calls f until it returns false. The slice is reused.
func eachRow(rows driver.Rows, f func([]driver.Value) bool) error {
	values := make([]driver.Value, len(rows.Columns()))
	for {
		err := rows.Next(values)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil || !f(values) {
			return err
		}
	}
}

// detail is SQLite's own message, without the text and number of its code.
func detail(e *sqlite.Error) string {
	message, _, _ := strings.Cut(e.Error(), fmt.Sprintf(" (%d)", e.Code()))
	return strings.ReplaceAll(strings.TrimPrefix(message, "SQL logic error: "), cteSuffix, "")
}

func translate(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil:
		return nil
	case errors.Is(err, engine.ErrStale):
		return engine.ErrStale
	}
	e, ok := errors.AsType[*sqlite.Error](err)
	if !ok {
		return sqlconn.Errorf(readonly.CodeDatabase, "The database is not available. Try again later.")
	}
	message := detail(e)
	switch code := e.Code() & 0xff; {
	case refused(err):
		return sqlconn.Errorf(readonly.CodePolicy, "The query reads something that the policy does not allow. Write it another way.")
	case code == sqlite3.SQLITE_TOOBIG, code == sqlite3.SQLITE_NOMEM, code == sqlite3.SQLITE_FULL,
		strings.HasPrefix(message, "too many "), strings.HasPrefix(message, "Expression tree is too large"):
		return sqlconn.Errorf(readonly.CodeLimit, "The query or a value in it is too large (%.200s). Ask for less.", message)
	case strings.HasSuffix(message, "syntax error"):
		return sqlconn.Errorf(readonly.CodeSyntax, "The query is not valid SQLite: %.200s. Correct it and try again.", message)
	}
	return sqlconn.Errorf(readonly.CodeDatabase, "The database reported: %.300s.", message)
}
