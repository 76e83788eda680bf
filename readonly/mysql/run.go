package mysql

import (
	"context"
	"database/sql/driver"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/engine"
	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/internal/sqlconn"
)

const (
	// timeoutGrace lets the context end first. A function that the server's own
	// time-out interrupts can report success.
	timeoutGrace = 250 * time.Millisecond
	// readSlack is what may be read beyond the result cap, for column
	// descriptions and the row that passes the cap.
	readSlack = 20 << 20
)

// Run sends the query and, behind it in the same round trip, a look at the
// definition of every relation that it rests on. A change made at any time
// before the query ran then shows before any row or error is used.
func (s *statement) Run(ctx context.Context, req *engine.Request) (columns []string, err error) {
	text, err := s.rewrite(req)
	if err != nil {
		return nil, err
	}
	err = s.server.withConn(ctx, func(c *conn) error {
		session, err := c.forReader(ctx)
		if err != nil {
			return err
		}
		if err := session.configure(ctx, req); err != nil {
			return err
		}
		if s.callsExtra || slices.ContainsFunc(req.Relations, func(r *engine.Relation) bool { return r.View }) {
			defer session.restoreReadOnly(ctx)
		}
		var checked bool
		finish := session.watch(ctx)
		columns, checked, err = session.run(text, req)
		if err = finish(err); checked {
			return err
		}
		if stale := checkVersions(ctx, c, req.Relations); stale != nil {
			return stale
		}
		return s.explain(err)
	})
	return columns, publicError(err)
}

// configure costs a round trip only when the time-out or the salt changes.
func (s *session) configure(ctx context.Context, req *engine.Request) error {
	var settings []string
	if req.Timeout != s.timeout {
		limit := req.Timeout + timeoutGrace
		if s.server.mariaDB {
			settings = append(settings, fmt.Sprintf("max_statement_time = %.3f", limit.Seconds()))
		} else {
			settings = append(settings, fmt.Sprintf("max_execution_time = %d", limit.Milliseconds()))
		}
	}
	salt := s.salt
	if req.Salt != "" && req.Salt != salt {
		salt = req.Salt
		settings = append(settings, saltVariable+" = x'"+hex.EncodeToString([]byte(salt+":"))+"'")
	}
	if settings == nil {
		return nil
	}
	if err := s.exec(ctx, "SET "+strings.Join(settings, ", ")); err != nil {
		s.aborted.Store(true)
		if number := errorNumber(err); number != 0 { // the message could quote the salt
			return sqlconn.Errorf(readonly.CodeDatabase, "The database refused the session's settings (error %d). Ask its operator.", number)
		}
		return err
	}
	s.timeout, s.salt = req.Timeout, salt
	return nil
}

// restoreReadOnly follows a query that may have run a stored function.
func (s *session) restoreReadOnly(ctx context.Context) {
	if s.IsValid() && s.exec(ctx, setReadOnly) != nil {
		s.aborted.Store(true)
	}
}

// run reports in checked whether it got as far as comparing the versions.
func (s *session) run(text string, req *engine.Request) (columns []string, checked bool, err error) {
	// This session takes several statements at once. Text with a semicolon, even
	// one in a string, is sent only if the server itself finds it to be just one.
	if strings.Contains(text, ";") {
		single, err := s.Prepare(text)
		if err != nil {
			return nil, false, err
		}
		if err := single.Close(); err != nil {
			return nil, false, err
		}
	}
	if len(req.Relations) > 0 {
		text += ";" + versionQueries(req.Relations)
	}

	s.socket.allowance = req.MaxBytes + readSlack
	rows, err := s.QueryContext(context.Background(), text, nil)
	complete := false
	if err == nil {
		columns = rows.Columns()
		complete, err = deliver(rows.(typedRows), req)
	}
	tooLarge := s.socket.allowance <= 0
	s.socket.allowance = math.MaxInt
	switch {
	case err != nil && tooLarge:
		s.abort()
		return nil, false, sqlconn.ErrRowTooLarge()
	case err != nil:
		if errorNumber(err) == 0 { // not the server's verdict, so a result may be half read
			s.aborted.Store(true)
		}
		return nil, false, err
	case !complete: // closing the rows would read them all
		s.abort()
		return columns, false, nil
	}
	defer rows.Close()
	if len(req.Relations) > 0 && rows.(driver.RowsNextResultSet).NextResultSet() == nil {
		if versions, err := scanVersions(rows, req.Relations); err == nil {
			return columns, true, compareVersions(req.Relations, versions)
		}
	}
	return columns, false, nil // the caller checks again, and learns the cause
}

// deliver passes rows on, and reports whether it reached the end of them.
func deliver(rows typedRows, req *engine.Request) (complete bool, err error) {
	n := len(rows.Columns())
	raw, values, types := make([]driver.Value, n), make([]any, n), make([]string, n)
	for i := range types {
		types[i] = rows.ColumnTypeDatabaseTypeName(i)
	}
	for count := 1; ; count++ {
		if err := rows.Next(raw); errors.Is(err, io.EOF) {
			return true, nil
		} else if err != nil {
			return false, err
		}
		for i := range raw {
			values[i] = decode(raw[i], types[i])
		}
		if !req.Row(values) {
			return count == req.Limit && errors.Is(rows.Next(raw), io.EOF), nil
		}
	}
}

// checkVersions is for a batch that ended early.
func checkVersions(ctx context.Context, c *conn, relations []*engine.Relation) error {
	if err := ctx.Err(); err != nil || len(relations) == 0 {
		return err
	}
	s, err := c.forReader(ctx)
	if err != nil {
		return err
	}
	versions, err := s.versions(ctx, relations)
	if err != nil {
		return err
	}
	return compareVersions(relations, versions)
}
