package engine

import "database/sql"

// JournalTable holds the earlier state of written rows, unmasked. No policy shows
// a table of this name.
const JournalTable = "mcpguard_undo"

// A Writable engine can open a second pool, which is not read-only. Package
// sqlwrite runs statements of its own there, and never a model's.
type Writable interface {
	// OpenWriter does not connect yet. Its errors do not quote the URL.
	OpenWriter(url string, requireTLS bool) (*sql.DB, error)
	// WriteFault sorts an error of that pool.
	WriteFault(err error) WriteFault
}

// A WriteFault is what may be told of a failed write. The server's own message is
// left out, as it can quote whole rows.
type WriteFault struct {
	Kind WriteFaultKind
	// Code is the server's. It is empty if the error did not come from the server.
	Code string
}

// A WriteFaultKind is a cause that all engines share.
type WriteFaultKind int

// The causes.
const (
	OtherFault WriteFaultKind = iota
	UniqueFault
	ForeignKeyFault
	NotNullFault
	CheckFault
	// ValueFault is a value that is too long, out of range or not of its type.
	ValueFault
	// LockFault is a deadlock, or a wait for a lock that timed out.
	LockFault
	PrivilegeFault
	NoTableFault
)
