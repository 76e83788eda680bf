// Package native works on the sqlite3* behind a connection of modernc.org/sqlite,
// for what that driver has no way to do: stop a statement after its first row, and
// bound one statement's memory, temporary files and work.
//
// All of the module's unsafe code is here.
package native

import (
	"database/sql/driver"
	"errors"
	"reflect"
	"runtime/debug"
	"sync"
	"unsafe"

	"modernc.org/libc"
	"modernc.org/libc/sys/types"
	sqlite3 "modernc.org/sqlite/lib"
)

// ErrDriverChanged says that the driver is not built as this package expects.
var ErrDriverChanged = errors.New("this version of modernc.org/sqlite is not supported")

// A Conn is the sqlite3* of a driver's connection. Like that connection, it
// serves one goroutine at a time.
type Conn struct {
	db uintptr
	// tls goes along with every call that SQLite makes for Query, and so tells the
	// allocator and the file system whose statement they serve.
	tls *libc.TLS

	// mu keeps an interruption from reaching a later statement, or a closed database.
	mu sync.Mutex
	// stepping is what is computing a row right now.
	stepping any
}

// Of returns the Conn behind c, which must have been opened with [VFS].
func Of(c driver.Conn) (*Conn, error) {
	db, ok := handleOf(c)
	if !ok {
		return nil, ErrDriverChanged
	}
	n := &Conn{db: db, tls: libc.NewTLS()}
	if err := n.boundFunctions(); err != nil {
		n.Close()
		return nil, err
	}
	return n, nil
}

// handleOf reads the driver's private field, and checks that it leads to a database
// that is open on our file system.
func handleOf(c driver.Conn) (db uintptr, ok bool) {
	v := reflect.Indirect(reflect.ValueOf(c))
	if v.Kind() != reflect.Struct || v.FieldByName("db").Kind() != reflect.Uintptr {
		return 0, false
	}
	db = uintptr(v.FieldByName("db").Uint())
	return db, isOpenDatabase(db)
}

func isOpenDatabase(address uintptr) (ok bool) {
	// A field that is no longer an address faults, and leaves ok false.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { _ = recover() }()
	db := at[sqlite3.Tsqlite3](address)
	return db.FpVfs == fileSystem() && db.FeOpenState == sqlite3.SQLITE_STATE_OPEN
}

// Close frees what Of has taken. The driver closes the database.
func (c *Conn) Close() { c.tls.Close() }

// Limit sets one of SQLite's run-time limits and returns its earlier value.
func (c *Conn) Limit(id, value int32) int32 { return sqlite3.Xsqlite3_limit(c.tls, c.db, id, value) }

func (c *Conn) setStepping(what any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stepping = what
}

// interrupt reports whether what was still stepping.
func (c *Conn) interrupt(what any) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stepping != what {
		return false
	}
	tls := libc.NewTLS()
	defer tls.Close()
	sqlite3.Xsqlite3_interrupt(tls, c.db)
	return true
}

// at returns the T at an address in SQLite's memory, which Go never moves.
func at[T any](address uintptr) *T { return *(**T)(unsafe.Pointer(&address)) }

// function and pointer convert between Go functions and the translated C code's
// function pointers. A pointer does not keep a closure alive.
func function[F any](p uintptr) F { return *(*F)(unsafe.Pointer(&p)) }

func pointer[F any](f F) uintptr { return *(*uintptr)(unsafe.Pointer(&f)) }

// permanent returns the address of a copy of v that is never freed.
func permanent[T any](tls *libc.TLS, v T) uintptr {
	address := libc.Xcalloc(tls, 1, types.Size_t(unsafe.Sizeof(v)))
	*at[T](address) = v
	return address
}

// scratch returns room for one pointer, and the function that gives it back.
func scratch(tls *libc.TLS) (address uintptr, free func()) {
	const size = 16
	return tls.Alloc(size), func() { tls.Free(size) }
}
