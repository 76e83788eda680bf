package native

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"unsafe"

	"modernc.org/libc"
	sqlite3 "modernc.org/sqlite/lib"
)

// A call of a function cannot be interrupted, and the work of these grows with the
// product of the lengths of their first two arguments. So each is replaced by one
// that checks that product first, and then calls SQLite's own.
var costlyFunctions = []struct {
	name      string
	arguments int
	// maxProduct is about a second's work in the worst case.
	maxProduct int64
}{
	{"instr", 2, 1 << 30}, {"replace", 3, 1 << 30}, {"json_patch", 2, 1 << 30}, {"jsonb_patch", 2, 1 << 30},
	{"trim", 2, 1 << 28}, {"ltrim", 2, 1 << 28}, {"rtrim", 2, 1 << 28}, {"unhex", 2, 1 << 28},
	{"like", 2, 1 << 28}, {"like", 3, 1 << 28}, {"glob", 2, 1 << 28},
	{"geopoly_overlap", 2, 1 << 32}, {"geopoly_within", 2, 1 << 32},
}

type sqlFunction = func(tls *libc.TLS, call uintptr, count int32, arguments uintptr)

// replacements keeps each one alive, by its index in costlyFunctions.
var replacements sync.Map

func (c *Conn) boundFunctions() error {
	for i, f := range costlyFunctions {
		builtin, err := c.definition(f.name, f.arguments)
		if err != nil {
			return err
		}
		// The definition of a function that an extension adds is freed once replaced.
		flags, data := builtin.FfuncFlags, builtin.FpUserData
		replacement, _ := replacements.LoadOrStore(i, bounded(function[sqlFunction](builtin.FxSFunc), f.maxProduct))
		name, err := libc.CString(f.name)
		if err != nil {
			return err
		}
		code := sqlite3.Xsqlite3_create_function(c.tls, c.db, name, int32(f.arguments), sqlite3.SQLITE_UTF8, data, pointer(replacement.(sqlFunction)), 0, 0)
		libc.Xfree(c.tls, name)
		own, err := c.definition(f.name, f.arguments)
		if err = errors.Join(c.failure(code), err); err != nil {
			return err
		}
		// The flags let an index serve LIKE, and an index or a view use the function.
		own.FfuncFlags = flags &^ sqlite3.SQLITE_FUNC_BUILTIN
	}
	return nil
}

func bounded(builtin sqlFunction, maxProduct int64) sqlFunction {
	return func(tls *libc.TLS, call uintptr, count int32, arguments uintptr) {
		if m := meterOf(tls); m != nil {
			values := at[[2]uintptr](arguments)
			if length(tls, values[0])*length(tls, values[1]) > maxProduct || m.ctx.Err() != nil {
				sqlite3.Xsqlite3_result_error_toobig(tls, call)
				return
			}
		}
		builtin(tls, call, count, arguments)
	}
}

// length does not convert a number to text.
func length(tls *libc.TLS, value uintptr) int64 {
	if kind := sqlite3.Xsqlite3_value_type(tls, value); kind != sqlite3.SQLITE_TEXT && kind != sqlite3.SQLITE_BLOB {
		return 0
	}
	return int64(sqlite3.Xsqlite3_value_bytes(tls, value))
}

// definition finds a function in the program of a statement that calls it.
func (c *Conn) definition(name string, arguments int) (*sqlite3.TFuncDef, error) {
	stmt, err := c.prepare(fmt.Sprintf("SELECT %s(?%s)", name, strings.Repeat(", ?", arguments-1)))
	if err != nil {
		return nil, err
	}
	defer sqlite3.Xsqlite3_finalize(c.tls, stmt)
	program := at[sqlite3.TVdbe](stmt)
	for _, op := range unsafe.Slice(at[sqlite3.TVdbeOp](program.FaOp), program.FnOp) {
		if op.Fopcode == sqlite3.OP_Function && op.Fp4type == sqlite3.P4_FUNCCTX {
			call := at[sqlite3.Tsqlite3_context](*(*uintptr)(unsafe.Pointer(&op.Fp4)))
			return at[sqlite3.TFuncDef](call.FpFunc), nil
		}
	}
	return nil, ErrDriverChanged
}
