package native

import (
	"fmt"
	"strings"
	"sync"
	"unsafe"

	"modernc.org/libc"
	sqlite3 "modernc.org/sqlite/lib"
)

// A call of a function cannot be interrupted, and the work of these grows with the
// length of their first argument times that of the second, or times the number of
// paths. So each is replaced by one that checks that product, and then calls SQLite's own.
var costlyFunctions = []struct {
	names     string
	arguments int
	// maxProduct is about a second's work in the worst case.
	maxProduct int64
}{
	{"instr json_patch jsonb_patch -> ->>", 2, 1 << 30},
	{"replace", 3, 1 << 30},
	{"like glob", 2, 1 << 28},
	{"like", 3, 1 << 28},
	{"trim ltrim rtrim unhex", 2, 1 << 26},
	{"geopoly_overlap geopoly_within", 2, 1 << 32},
	{`json_extract json_insert json_remove json_replace json_set json_array_insert
	jsonb_extract jsonb_insert jsonb_remove jsonb_replace jsonb_set jsonb_array_insert`, anyPaths, 1 << 27},
}

// anyPaths is SQLite's count of arguments for a function that takes any number.
const anyPaths = -1

type sqlFunction = func(tls *libc.TLS, call uintptr, count int32, arguments uintptr)

// replacements keeps each one alive, by its name.
var replacements sync.Map

func (c *Conn) boundFunctions() error {
	for _, f := range costlyFunctions {
		for name := range strings.FieldsSeq(f.names) {
			if err := c.boundFunction(name, f.arguments, f.maxProduct); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *Conn) boundFunction(name string, arguments int, maxProduct int64) error {
	builtin, err := c.definition(name, arguments)
	if err != nil {
		return err
	}
	// The definition of a function that an extension adds changes once it is replaced.
	flags, data := builtin.FfuncFlags, builtin.FpUserData
	replacement, _ := replacements.LoadOrStore(name, bounded(function[sqlFunction](builtin.FxSFunc), arguments == anyPaths, maxProduct))
	cName, err := libc.CString(name)
	if err != nil {
		return err
	}
	defer libc.Xfree(c.tls, cName)
	code := sqlite3.Xsqlite3_create_function(c.tls, c.db, cName, int32(arguments), sqlite3.SQLITE_UTF8, data, pointer(replacement.(sqlFunction)), 0, 0)
	if err := c.failure(code); err != nil {
		return err
	}
	own, err := c.definition(name, arguments)
	if err != nil {
		return err
	}
	// The flags let an index serve LIKE, and an index or a view use the function.
	own.FfuncFlags = flags &^ sqlite3.SQLITE_FUNC_BUILTIN
	return nil
}

func bounded(builtin sqlFunction, byCount bool, maxProduct int64) sqlFunction {
	return func(tls *libc.TLS, call uintptr, count int32, arguments uintptr) {
		if m := meterOf(tls); m != nil && count >= 2 {
			values, factor := at[[2]uintptr](arguments), int64(count)
			if !byCount {
				factor = length(tls, values[1])
			}
			if length(tls, values[0])*factor > maxProduct || m.ctx.Err() != nil {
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
	stmt, err := c.prepare(fmt.Sprintf("SELECT `%s`(?%s)", name, strings.Repeat(", ?", max(arguments-1, 0))))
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
