package native

import (
	"context"
	"errors"
	"math"
	"unsafe"

	"modernc.org/libc"
	sqlite3 "modernc.org/sqlite/lib"
)

// An Error is SQLite's own.
type Error struct {
	// Code is the extended result code.
	Code    int
	Message string
}

func (e *Error) Error() string { return e.Message }

// ErrRowTooLarge is the error of a row past [Bounds].Row.
var ErrRowTooLarge = errors.New("the row is too large")

var errNoMemory = &Error{sqlite3.SQLITE_NOMEM, "out of memory"}

// Bounds say how many bytes a statement may have in one value, in one row of its
// result, in memory and in temporary files.
type Bounds struct{ Value, Row, Memory, Temporary int64 }

// Query runs one statement, whose arguments are nil, int64 or string. It passes
// each row to row until that returns false. Text is not parsed as a time, whatever
// its column's type. The names of the columns come with ErrRowTooLarge too.
func (c *Conn) Query(ctx context.Context, sql string, args []any, bounds Bounds, row func([]any) bool) (columns []string, err error) {
	m := &meter{tls: c.tls, db: c.db, ctx: ctx, memory: bounds.Memory, temporary: bounds.Temporary, fileSizes: map[uintptr]int64{}}
	defer m.start()()
	defer func() {
		if m.exhausted {
			err = errNoMemory
		}
	}()
	c.setStepping(m)
	defer c.setStepping(nil)
	defer c.interruptAtEnd(ctx, m)()
	defer c.Limit(sqlite3.SQLITE_LIMIT_LENGTH, c.Limit(sqlite3.SQLITE_LIMIT_LENGTH, int32(min(bounds.Value, math.MaxInt32))))

	stmt, err := c.prepare(sql)
	if err != nil {
		return nil, err
	}
	defer sqlite3.Xsqlite3_finalize(c.tls, stmt)
	for i, arg := range args {
		if err := c.bind(stmt, int32(i+1), arg); err != nil {
			return nil, err
		}
	}
	columns = make([]string, sqlite3.Xsqlite3_column_count(c.tls, stmt))
	for i := range columns {
		columns[i] = libc.GoString(sqlite3.Xsqlite3_column_name(c.tls, stmt, int32(i)))
	}
	values := make([]any, len(columns))
	for {
		if code := sqlite3.Xsqlite3_step(c.tls, stmt); code != sqlite3.SQLITE_ROW {
			return columns, c.failure(code)
		}
		if err := c.read(stmt, values, bounds.Row); err != nil || !row(values) {
			return columns, err
		}
	}
}

func (c *Conn) failure(code int32) error {
	if code == sqlite3.SQLITE_OK || code == sqlite3.SQLITE_DONE {
		return nil
	}
	return &Error{int(code), libc.GoString(sqlite3.Xsqlite3_errmsg(c.tls, c.db))}
}

func (c *Conn) prepare(sql string) (stmt uintptr, err error) {
	text, err := libc.CString(sql)
	if err != nil {
		return 0, err
	}
	defer libc.Xfree(c.tls, text)
	out, free := scratch(c.tls)
	defer free()
	code := sqlite3.Xsqlite3_prepare_v2(c.tls, c.db, text, -1, out, 0)
	return *at[uintptr](out), c.failure(code)
}

func (c *Conn) bind(stmt uintptr, i int32, arg any) error {
	switch v := arg.(type) {
	case int64:
		return c.failure(sqlite3.Xsqlite3_bind_int64(c.tls, stmt, i, v))
	case string:
		text, err := libc.CString(v)
		if err != nil {
			return err
		}
		defer libc.Xfree(c.tls, text)
		const transient = ^uintptr(0) // SQLite makes its own copy
		return c.failure(sqlite3.Xsqlite3_bind_text(c.tls, stmt, i, text, int32(len(v)), transient))
	}
	return nil // a parameter is NULL until it is bound
}

// read measures each value before it copies it.
func (c *Conn) read(stmt uintptr, values []any, room int64) error {
	for n := range values {
		i := int32(n)
		switch kind := sqlite3.Xsqlite3_column_type(c.tls, stmt, i); kind {
		case sqlite3.SQLITE_NULL:
			values[n] = nil
		case sqlite3.SQLITE_INTEGER:
			values[n] = sqlite3.Xsqlite3_column_int64(c.tls, stmt, i)
		case sqlite3.SQLITE_FLOAT:
			values[n] = sqlite3.Xsqlite3_column_double(c.tls, stmt, i)
		default:
			size := sqlite3.Xsqlite3_column_bytes(c.tls, stmt, i)
			room -= int64(size)
			if room < 0 {
				return ErrRowTooLarge
			}
			content := sqlite3.Xsqlite3_column_blob
			if kind == sqlite3.SQLITE_TEXT {
				content = sqlite3.Xsqlite3_column_text
			}
			data := content(c.tls, stmt, i)
			if data == 0 && (size > 0 || kind == sqlite3.SQLITE_TEXT) {
				return errNoMemory
			}
			if bytes := unsafe.Slice(at[byte](data), size); kind == sqlite3.SQLITE_TEXT {
				values[n] = string(bytes)
			} else {
				values[n] = append([]byte{}, bytes...)
			}
		}
	}
	return nil
}
