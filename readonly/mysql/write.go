package mysql

import (
	"database/sql"
	"errors"
	"strconv"

	mysqldriver "github.com/go-sql-driver/mysql"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// OpenWriter implements engine.Writable.
func (*server) OpenWriter(url string, requireTLS bool) (*sql.DB, error) {
	config, err := parseURL(url)
	switch {
	case err != nil:
		return nil, err
	case config.DBName == "":
		return nil, errors.New("the URL must name the database that holds the journal")
	case requireTLS && (config.TLS == nil || config.AllowFallbackToPlaintext):
		return nil, errors.New("TLS is required, but the URL's tls permits a connection without it")
	}
	// A row that gets the values it already has must count as written.
	config.ParseTime, config.ClientFoundRows = false, true
	connector, err := mysqldriver.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector), nil
}

// WriteFault implements engine.Writable.
func (*server) WriteFault(err error) engine.WriteFault {
	e, ok := errors.AsType[*mysqldriver.MySQLError](err)
	if !ok {
		return engine.WriteFault{}
	}
	fault := engine.WriteFault{Code: strconv.Itoa(int(e.Number))}
	switch e.Number {
	case 1062, 1586:
		fault.Kind = engine.UniqueFault
	case 1216, 1217, 1451, 1452:
		fault.Kind = engine.ForeignKeyFault
	case 1048, 1364:
		fault.Kind = engine.NotNullFault
	case 1644, 3819, 4025:
		fault.Kind = engine.CheckFault
	case 1264, 1265, 1292, 1366, 1367, 1406, 1416, 3140, 3141, 3988:
		fault.Kind = engine.ValueFault
	case 1020, 1205, 1213:
		fault.Kind = engine.LockFault
	case 1044, 1045, 1142, 1143, 1290:
		fault.Kind = engine.PrivilegeFault
	case 1146:
		fault.Kind = engine.NoTableFault
	}
	return fault
}
