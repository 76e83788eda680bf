package postgres

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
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
	codeLocked        = "55P03"
	codeNoOperator    = "42883"
	codeProtocol      = "08P01"

	classConnection    = "08"
	classAuthorization = "28"
	classRollback      = "40"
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
	if _, ours := errors.AsType[*readonly.Error](err); ours {
		return err
	}
	if _, ok := errors.AsType[*pgproto3.ExceededMaxBodyLenErr](err); ok {
		return sqlconn.ErrRowTooLarge()
	}
	failure, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return connectionError(err, false)
	}
	// The model did not write the schemas that pinNames added.
	switch class, message := classOf(failure), shorten(strings.ReplaceAll(failure.Message, " pg_catalog.", " ")); {
	case failure.Code == codeReadOnly:
		return sqlconn.ErrWrite()
	case failure.Code == codeSyntax:
		return syntaxError(message)
	case failure.Code == codeCanceled:
		return sqlconn.ErrTimeout()
	case failure.Code == codeLocked:
		return sqlconn.ErrRetry("another session holds a lock that the query needs", failure)
	case class == classRollback:
		return sqlconn.ErrRetry("the query met a deadlock, or a conflict with a standby's recovery", failure)
	case class == classResources || class == classProgramLimit:
		return sqlconn.Errorf(readonly.CodeLimit, "The query is past one of the database's limits: %s. Make it smaller.", message)
	case class == classConnection || class == classIntervention:
		return connectionError(err, false)
	case strings.HasPrefix(failure.Hint, "Perhaps you meant"):
		return sqlconn.Errorf(readonly.CodeDatabase, "The database reported: %s. %s", message, shorten(failure.Hint))
	default:
		return sqlconn.Errorf(readonly.CodeDatabase, "The database reported: %s. Correct the query and try again.", message)
	}
}

func classOf(failure *pgconn.PgError) string { return failure.Code[:min(2, len(failure.Code))] }

// connectionError tells the model why a connection failed, in words of its own,
// since the driver's hold the address and the account.
func connectionError(err error, connecting bool) error {
	if failure, ok := errors.AsType[*pgconn.PgError](err); ok {
		return serverRefusal(failure, connecting)
	}
	cause := lastCause(err)
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return sqlconn.ErrRejected("the server's certificate was not accepted", cause)
	}
	if strings.Contains(cause.Error(), "server refused TLS") {
		return sqlconn.ErrRejected("the server does not offer TLS", cause)
	}
	summary := "the connection failed"
	if strings.Contains(err.Error(), "ValidateConnect failed") {
		summary = "no server fits target_session_attrs"
	} else if _, ok := errors.AsType[*net.DNSError](err); ok {
		summary = "the host's name did not resolve"
	} else if errno, ok := errors.AsType[syscall.Errno](err); ok {
		summary = errno.Error()
	} else if errors.Is(err, context.DeadlineExceeded) {
		summary = "the connection timed out"
	}
	return sqlconn.ErrUnreachable(summary, cause)
}

// lastCause returns the innermost error of the last attempt to connect.
func lastCause(err error) error {
	for {
		inner := errors.Unwrap(err)
		if attempts, ok := err.(interface{ Unwrap() []error }); ok {
			all := attempts.Unwrap()
			inner = all[len(all)-1]
		}
		if inner == nil {
			return err
		}
		err = inner
	}
}

func serverRefusal(failure *pgconn.PgError, connecting bool) error {
	// PgBouncer has one code for all its errors.
	poolerSays := func(texts ...string) bool {
		return failure.Code == codeProtocol && slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(failure.Message, text) })
	}
	switch class := classOf(failure); {
	case class == classAuthorization, poolerSays("authentication failed", "no such user", "login rejected", "SSL required", `role "`):
		return sqlconn.ErrRejected("the server rejected the account or its password", failure)
	case failure.Code == codeNoDatabase, poolerSays("no such database", `database "`):
		return sqlconn.ErrRejected("the server has no database of that name", failure)
	case failure.Code == codeNoConnections:
		return sqlconn.ErrUnreachable("the server has too many connections", failure)
	case poolerSays("unsupported startup parameter"),
		connecting && !slices.Contains([]string{classConnection, classResources, classIntervention, classRollback}, class):
		return sqlconn.ErrRejected("the server refused the connection or one of its settings", failure)
	default:
		return sqlconn.ErrUnreachable("the server ended the connection with SQLSTATE "+failure.Code, failure)
	}
}
