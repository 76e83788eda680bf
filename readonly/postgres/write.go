package postgres

import (
	"database/sql"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// OpenWriter implements engine.Writable.
func (*database) OpenWriter(url string, requireTLS bool) (*sql.DB, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil || url == "" {
		return nil, errors.New("it needs a URL of the form postgres://user:password@host:port/database")
	}
	if requireTLS && !alwaysTLS(config) {
		return nil, errors.New("TLS is required, but the URL's sslmode permits plain text")
	}
	// This mode sends values as text, and leaves no prepared statement with a pooler.
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	config.RuntimeParams["client_encoding"] = "UTF8"
	config.RuntimeParams["standard_conforming_strings"] = "on"
	return stdlib.OpenDB(*config), nil
}

// WriteFault implements engine.Writable.
func (*database) WriteFault(err error) engine.WriteFault {
	e, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return engine.WriteFault{}
	}
	kind := writeFaults[e.Code]
	if strings.HasPrefix(e.Code, "22") {
		kind = engine.ValueFault
	}
	return engine.WriteFault{Kind: kind, Code: e.Code}
}

var writeFaults = map[string]engine.WriteFaultKind{
	"23505": engine.UniqueFault, "23P01": engine.UniqueFault,
	"23503": engine.ForeignKeyFault, "23001": engine.ForeignKeyFault,
	"23502": engine.NotNullFault,
	"23514": engine.CheckFault, "P0001": engine.CheckFault,
	"40001": engine.LockFault, "40P01": engine.LockFault, "55P03": engine.LockFault,
	"42501": engine.PrivilegeFault, "25006": engine.PrivilegeFault, "28000": engine.PrivilegeFault, "28P01": engine.PrivilegeFault,
	"42P01": engine.NoTableFault,
}
