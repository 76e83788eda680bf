// Package readonly gives read-only access to SQL databases, at two levels.
//
// A [DB] is a connection pool that cannot write. It comes from the Open function
// of package sqlite, postgres or mysql, and a handler uses it as it would a
// *sql.DB.
//
// A [Reader] runs SQL that a model wrote, under a [Policy] that says which
// tables exist, which columns are masked and how much a query may cost.
//
// This package links no driver and no parser.
package readonly

import (
	"context"
	"log/slog"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// DB is a pool of connections that refuse every write. It embeds a *sql.DB, so
// it has all of that type's methods, and its field DB can go wherever a *sql.DB
// is wanted. A refused statement returns an [*Error]. Transactions are read-only
// and never commit.
//
// Only an engine's Open function makes a usable DB. One that was put together
// by hand is rejected wherever a DB is asked for.
type DB engine.Handle

// Options configure an engine's Open function. A nil *Options is the defaults.
type Options struct {
	// Logger receives warnings about the account and the policy. The default is
	// [slog.Default].
	Logger *slog.Logger
	// MaxConns caps the pool. The default is 8.
	MaxConns int
	// RequireReadOnlyAccount makes Open fail, and not just log a warning, if the
	// account has privileges to write.
	RequireReadOnlyAccount bool
	// RequireTLS makes Open fail unless every connection is encrypted. SQLite
	// ignores it.
	RequireTLS bool
	// StartUnreachable lets Open and [NewReader] succeed while the database is
	// down. Calls then fail until it is back and has passed the usual checks. A
	// database that answers, and refuses the account, still makes Open fail.
	StartUnreachable bool
}

// AccountCanWrite reports whether the database account has privileges to write.
// The DB refuses writes either way, but an account without them is a second,
// independent layer. SQLite has no accounts, and reports false.
func (db *DB) AccountCanWrite(ctx context.Context) (bool, error) {
	h, err := db.handle()
	if err != nil {
		return false, err
	}
	if err := h.Start(ctx); err != nil {
		return false, engine.WithCause(err)
	}
	return h.Engine().CanWrite(ctx)
}

func (db *DB) handle() (*engine.Handle, error) {
	h := (*engine.Handle)(db)
	if !h.Genuine() {
		return nil, errorf(CodeDatabase, "The database handle did not come from sqlite.Open, postgres.Open or mysql.Open.")
	}
	return h, nil
}
