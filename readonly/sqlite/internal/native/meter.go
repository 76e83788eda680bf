package native

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"modernc.org/libc"
	sqlite3 "modernc.org/sqlite/lib"
)

// A meter counts what one running statement holds. Only the statement's own
// goroutine changes it.
type meter struct {
	tls *libc.TLS
	db  uintptr
	ctx context.Context
	// memory and temporary are the bytes that are left.
	memory, temporary int64
	// exhausted says that memory has been refused.
	exhausted bool
	// fileSizes has an entry for each temporary file.
	fileSizes map[uintptr]int64
}

var (
	// meters is replaced and never changed, so that an allocation takes no lock.
	meters        atomic.Pointer[[]*meter]
	changingMeter sync.Mutex
)

func (m *meter) start() (stop func()) {
	change := func(f func([]*meter) []*meter) {
		changingMeter.Lock()
		defer changingMeter.Unlock()
		meters.Store(new(f(slices.Clone(*meters.Load()))))
	}
	change(func(all []*meter) []*meter { return append(all, m) })
	return func() {
		change(func(all []*meter) []*meter {
			return slices.DeleteFunc(all, func(other *meter) bool { return other == m })
		})
	}
}

// meterOf returns nil for all of the program's other use of SQLite.
func meterOf(tls *libc.TLS) *meter {
	for _, m := range *meters.Load() {
		if m.tls == tls {
			return m
		}
	}
	return nil
}

// take also fails once the statement should stop, since SQLite looks for an
// interruption only between rows.
func (m *meter) take(bytes int32) bool {
	if bytes > 0 && (int64(bytes) > m.memory || m.ctx.Err() != nil) {
		// Some aggregates would go on without it until their last row.
		m.exhausted = true
		sqlite3.Xsqlite3_interrupt(m.tls, m.db)
		return false
	}
	m.memory -= int64(bytes)
	return true
}

// The allocator that SQLite had before ours, which only counts.
var (
	realMalloc  func(*libc.TLS, int32) uintptr
	realFree    func(*libc.TLS, uintptr)
	realRealloc func(*libc.TLS, uintptr, int32) uintptr
	realSize    func(*libc.TLS, uintptr) int32
)

// BoundsMemory is false if another package opened a database during its own
// initialization, before this one's: SQLite then takes no other allocator.
var BoundsMemory = countAllocations()

// countAllocations is the only way to a limit for one statement. SQLite's own heap
// limit would apply to the whole program.
func countAllocations() bool {
	meters.Store(new([]*meter))
	tls := libc.NewTLS()
	defer tls.Close()
	address := permanent(tls, sqlite3.Tsqlite3_mem_methods{})
	arguments, free := scratch(tls)
	defer free()
	if sqlite3.Xsqlite3_config(tls, sqlite3.SQLITE_CONFIG_GETMALLOC, libc.VaList(arguments, address)) != sqlite3.SQLITE_OK {
		return false
	}
	methods := at[sqlite3.Tsqlite3_mem_methods](address)
	realMalloc = function[func(*libc.TLS, int32) uintptr](methods.FxMalloc)
	realFree = function[func(*libc.TLS, uintptr)](methods.FxFree)
	realRealloc = function[func(*libc.TLS, uintptr, int32) uintptr](methods.FxRealloc)
	realSize = function[func(*libc.TLS, uintptr) int32](methods.FxSize)
	methods.FxMalloc, methods.FxFree, methods.FxRealloc = pointer(countedMalloc), pointer(countedFree), pointer(countedRealloc)
	return sqlite3.Xsqlite3_config(tls, sqlite3.SQLITE_CONFIG_MALLOC, libc.VaList(arguments, address)) == sqlite3.SQLITE_OK
}

func countedMalloc(tls *libc.TLS, size int32) uintptr {
	if m := meterOf(tls); m != nil && !m.take(size) {
		return 0
	}
	return realMalloc(tls, size)
}

func countedFree(tls *libc.TLS, p uintptr) {
	if m := meterOf(tls); m != nil {
		m.take(-realSize(tls, p))
	}
	realFree(tls, p)
}

func countedRealloc(tls *libc.TLS, p uintptr, size int32) uintptr {
	if m := meterOf(tls); m != nil && !m.take(size-realSize(tls, p)) {
		return 0
	}
	return realRealloc(tls, p, size)
}
