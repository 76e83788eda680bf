package postgres

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/internal/sqlconn"
)

// SQLSTATE codes, and the classes that their first two characters name.
const (
	codeReadOnly      = "25006"
	codeSyntax        = "42601"
	codeNoDatabase    = "3D000"
	codeNoConnections = "53300"
	codeCanceled      = "57014"

	classConnection    = "08"
	classAuthorization = "28"
	classResources     = "53"
	classProgramLimit  = "54"
	classIntervention  = "57"
)

// shorten bounds text that a message repeats from the query or the server.
func shorten(text string) string { return fmt.Sprintf("%.300s", text) }

func syntaxError(cause string) error {
	return sqlconn.Errorf(readonly.CodeSyntax, "The query is not valid PostgreSQL: %s. Correct it and try again.", shorten(cause))
}

func refusedWrite(err error) bool {
	failure, ok := errors.AsType[*pgconn.PgError](err)
	return ok && failure.Code == codeReadOnly
}

// translate turns a driver's error into one for the model. A server error's
// detail and context are dropped, because they can quote rows and function bodies.
func translate(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if ours, ok := errors.AsType[*readonly.Error](err); ok {
		return ours
	}
	if _, ok := errors.AsType[*pgproto3.ExceededMaxBodyLenErr](err); ok {
		return sqlconn.ErrRowTooLarge()
	}
	failure, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return unreachable(err)
	}
	switch class, message := failure.Code[:min(2, len(failure.Code))], shorten(failure.Message); {
	case failure.Code == codeReadOnly:
		return sqlconn.ErrWrite()
	case failure.Code == codeSyntax:
		return syntaxError(message)
	case failure.Code == codeCanceled:
		return sqlconn.ErrTimeout()
	case class == classResources || class == classProgramLimit:
		return sqlconn.Errorf(readonly.CodeLimit, "The query is past one of the database's limits: %s. Make it smaller.", message)
	case class == classConnection || class == classIntervention:
		return unreachable(err)
	case strings.HasPrefix(failure.Hint, "Perhaps you meant"):
		return sqlconn.Errorf(readonly.CodeDatabase, "The database reported: %s. %s", message, shorten(failure.Hint))
	default:
		return sqlconn.Errorf(readonly.CodeDatabase, "The database reported: %s. Correct the query and try again.", message)
	}
}

// unreachable names the cause of a failed connection in words of its own, since
// the driver's hold the address and the account.
func unreachable(err error) error {
	cause := "the connection failed"
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		switch {
		case strings.HasPrefix(failure.Code, classAuthorization):
			cause = "the server rejected the account or its password"
		case failure.Code == codeNoDatabase:
			cause = "the server has no database of that name"
		case failure.Code == codeNoConnections:
			cause = "the server has too many connections"
		default:
			cause = "the server ended the connection with SQLSTATE " + failure.Code
		}
	} else if _, ok := errors.AsType[*net.DNSError](err); ok {
		cause = "the host's name did not resolve"
	} else if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		cause = "the server's certificate was not accepted"
	} else if errno, ok := errors.AsType[syscall.Errno](err); ok {
		cause = errno.Error()
	} else if errors.Is(err, context.DeadlineExceeded) {
		cause = "the connection timed out"
	} else if strings.Contains(err.Error(), "server refused TLS") {
		cause = "the server does not offer TLS"
	}
	return sqlconn.Errorf(readonly.CodeDatabase, "The database cannot be reached: %s. Try again later.", cause)
}
