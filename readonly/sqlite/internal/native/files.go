package native

import (
	"sync"

	"modernc.org/libc"
	sqlite3 "modernc.org/sqlite/lib"
)

const vfsName = "mcpguard"

// VFS returns the name of a file system that is the default one, except that it
// counts what a statement writes to temporary files.
func VFS() string {
	fileSystem()
	return vfsName
}

type openFunc = func(tls *libc.TLS, vfs, name, file uintptr, flags int32, outFlags uintptr) int32

var realOpen openFunc

var fileSystem = sync.OnceValue(func() uintptr {
	tls := libc.NewTLS()
	defer tls.Close()
	vfs := *at[sqlite3.Tsqlite3_vfs](sqlite3.Xsqlite3_vfs_find(tls, 0))
	var name [len(vfsName) + 1]byte
	copy(name[:], vfsName)
	realOpen = function[openFunc](vfs.FxOpen)
	vfs.FzName, vfs.FpNext, vfs.FxOpen = permanent(tls, name), 0, pointer(countedOpen)
	address := permanent(tls, vfs)
	sqlite3.Xsqlite3_vfs_register(tls, address, 0)
	return address
})

// countedMethods stand in for a file's real ones.
type countedMethods struct {
	sqlite3.Tsqlite3_io_methods
	real uintptr
}

// standIns holds the address of the countedMethods for each set of real ones.
var standIns sync.Map

func countedOpen(tls *libc.TLS, vfs, name, file uintptr, flags int32, outFlags uintptr) int32 {
	code := realOpen(tls, vfs, name, file, flags, outFlags)
	if code != sqlite3.SQLITE_OK || flags&sqlite3.SQLITE_OPEN_DELETEONCLOSE == 0 || meterOf(tls) == nil {
		return code
	}
	f := at[sqlite3.Tsqlite3_file](file)
	standIn, ok := standIns.Load(f.FpMethods)
	if !ok {
		methods := countedMethods{*at[sqlite3.Tsqlite3_io_methods](f.FpMethods), f.FpMethods}
		// Version 1 has no memory-mapped writes, which would go uncounted.
		methods.FiVersion, methods.FxWrite, methods.FxClose = 1, pointer(countedWrite), pointer(countedClose)
		standIn, _ = standIns.LoadOrStore(f.FpMethods, permanent(tls, methods))
	}
	f.FpMethods = standIn.(uintptr)
	return code
}

func realMethods(file uintptr) *sqlite3.Tsqlite3_io_methods {
	return at[sqlite3.Tsqlite3_io_methods](at[countedMethods](at[sqlite3.Tsqlite3_file](file).FpMethods).real)
}

func countedWrite(tls *libc.TLS, file, data uintptr, size int32, offset int64) int32 {
	if m := meterOf(tls); m != nil {
		growth := max(offset+int64(size)-m.fileSizes[file], 0)
		if growth > m.temporary || m.ctx.Err() != nil {
			return sqlite3.SQLITE_FULL
		}
		m.temporary -= growth
		m.fileSizes[file] += growth
	}
	return function[func(*libc.TLS, uintptr, uintptr, int32, int64) int32](realMethods(file).FxWrite)(tls, file, data, size, offset)
}

func countedClose(tls *libc.TLS, file uintptr) int32 {
	if m := meterOf(tls); m != nil {
		m.temporary += m.fileSizes[file]
		delete(m.fileSizes, file)
	}
	return function[func(*libc.TLS, uintptr) int32](realMethods(file).FxClose)(tls, file)
}
