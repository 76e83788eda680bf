package sqlite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"strconv"
	"strings"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// OpenWriter implements engine.Writable.
func (db *database) OpenWriter(url string, _ bool) (*sql.DB, error) {
	if url != "" {
		return nil, errors.New("SQLite is written through the file that is read, and takes no URL for it")
	}
	file, _, _ := strings.Cut(readOnlyURI(db.path), "?")
	return sql.OpenDB(writerConnector(file + "?mode=rw&_defensive=1&_pragma=busy_timeout(5000)&_pragma=foreign_keys(1)")), nil
}

type writerConnector string

func (uri writerConnector) Connect(context.Context) (driver.Conn, error) {
	return uri.Driver().Open(string(uri))
}

func (writerConnector) Driver() driver.Driver { return &sqlite.Driver{} }

// WriteFault implements engine.Writable.
func (*database) WriteFault(err error) engine.WriteFault {
	e, ok := errors.AsType[*sqlite.Error](err)
	if !ok {
		return engine.WriteFault{}
	}
	kind, ok := writeFaults[e.Code()]
	if !ok {
		kind = writeFaults[e.Code()&0xff]
	}
	if strings.Contains(e.Error(), "no such table") {
		kind = engine.NoTableFault
	}
	return engine.WriteFault{Kind: kind, Code: strconv.Itoa(e.Code())}
}

var writeFaults = map[int]engine.WriteFaultKind{
	sqlite3.SQLITE_CONSTRAINT_UNIQUE:     engine.UniqueFault,
	sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY: engine.UniqueFault,
	sqlite3.SQLITE_CONSTRAINT_FOREIGNKEY: engine.ForeignKeyFault,
	sqlite3.SQLITE_CONSTRAINT_NOTNULL:    engine.NotNullFault,
	sqlite3.SQLITE_CONSTRAINT_DATATYPE:   engine.ValueFault,
	sqlite3.SQLITE_CONSTRAINT:            engine.CheckFault,
	sqlite3.SQLITE_MISMATCH:              engine.ValueFault,
	sqlite3.SQLITE_TOOBIG:                engine.ValueFault,
	sqlite3.SQLITE_BUSY:                  engine.LockFault,
	sqlite3.SQLITE_LOCKED:                engine.LockFault,
	sqlite3.SQLITE_READONLY:              engine.PrivilegeFault,
}
