package mysql

import (
	"crypto/tls"
	"database/sql/driver"
	"errors"
	"io"
	"net"

	mysqldriver "github.com/go-sql-driver/mysql"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly/internal/sqlconn"
)

// fault returns the error for a failure that is not the query's doing, or nil.
// The model gets a summary, since the cause names the account and the address.
func fault(err error) error {
	switch errorNumber(err) {
	case 0:
		return connectionFault(err)
	case errTooManyConnections, errTooManyUserConnections, errUserLimit:
		return sqlconn.ErrUnreachable("it or the account has no connections or queries to spare", err)
	case errShutdown, errNodeNotReady, errOffline, errConnectionKilled, errIdleDisconnect:
		return sqlconn.ErrUnreachable("it is not serving at the moment", err)
	case errLoginDenied, errDatabaseDenied, errUnknownDatabase, errMySQLAccountLocked, errMariaDBAccountLocked, errHostDenied:
		return sqlconn.ErrRejected("it refused the account or the database's name", err)
	case errLockWait, errDeadlock:
		return sqlconn.ErrRetry("another session holds a lock on a table", err)
	case errDefinitionChanged, errInterrupted:
		return sqlconn.ErrRetry("another session interrupted the query", err)
	}
	return nil
}

func connectionFault(err error) error {
	network, onNetwork := errors.AsType[*net.OpError](err)
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case badCertificate, errors.Is(err, mysqldriver.ErrNoTLS), onNetwork && network.Op == "remote error": // a TLS alert
		return sqlconn.ErrRejected("the TLS handshake failed", err)
	case onNetwork, errors.Is(err, mysqldriver.ErrInvalidConn), errors.Is(err, driver.ErrBadConn),
		errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return sqlconn.ErrUnreachable("the connection failed or broke", err)
	}
	return sqlconn.ErrRejected("the connection could not be set up", err)
}

// markUnreachable tells a start that may be tried again from one that has failed,
// and leaves the driver's own error for the latter.
func markUnreachable(err error) error {
	if public := publicError(err); engine.IsUnreachable(public) {
		return public
	}
	return err
}
