package mysql

import (
	"context"
	"errors"
	"net"
	"strings"

	mysqldriver "github.com/go-sql-driver/mysql"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/internal/sqlconn"
)

// The servers' error numbers that are told apart.
const (
	errOutOfMemory            = 1037
	errOutOfSortMemory        = 1038
	errTooManyConnections     = 1040
	errOutOfResources         = 1041
	errDatabaseDenied         = 1044
	errLoginDenied            = 1045
	errNoDatabase             = 1046
	errNodeNotReady           = 1047
	errUnknownDatabase        = 1049
	errShutdown               = 1053
	errSyntax                 = 1064
	errTooBigSelect           = 1104
	errTableFull              = 1114
	errTooManyTables          = 1116
	errTooManyColumns         = 1117
	errTooManyUserConnections = 1203
	errHostDenied             = 1130
	errLockWait               = 1205
	errDeadlock               = 1213
	errUserLimit              = 1226
	errInterrupted            = 1317
	errDefinitionChanged      = 1412
	errStackOverrun           = 1436
	errNestingTooDeep         = 1473
	errReadOnly               = 1792
	errConnectionKilled       = 1927
	errMariaDBTimeout         = 1969
	errMySQLTimeout           = 3024
	errOffline                = 3032
	errMySQLAccountLocked     = 3118
	errRecursionTooDeep       = 3636
	errRegexpStack            = 3698
	errRegexpTimeout          = 3699
	errIdleDisconnect         = 4031
	errMariaDBAccountLocked   = 4151
)

func unsupported(what string) error {
	return sqlconn.Errorf(readonly.CodePolicy, "%s is not allowed. Write the query as a plain SELECT without it.", what)
}

func syntaxErrorNear(text string) error {
	return sqlconn.Errorf(readonly.CodeSyntax, "The query has a syntax error near %.40q. Correct it and try again.", text)
}

func errorNumber(err error) uint16 {
	if e, ok := errors.AsType[*mysqldriver.MySQLError](err); ok {
		return e.Number
	}
	return 0
}

// publicError returns err as a model may see it: without the server's address or
// the account's name.
func publicError(err error) error {
	if _, ok := errors.AsType[*readonly.Error](err); ok || err == nil || errors.Is(err, engine.ErrStale) {
		return err
	}
	if errors.Is(err, context.Canceled) {
		return context.Canceled
	}
	if _, dialing := errors.AsType[*net.OpError](err); !dialing && errors.Is(err, context.DeadlineExceeded) {
		return context.DeadlineExceeded
	}
	e, ok := errors.AsType[*mysqldriver.MySQLError](err)
	if fault := fault(err); fault != nil || !ok {
		return fault
	}
	switch e.Number {
	case errReadOnly:
		return sqlconn.ErrWrite()
	case errMariaDBTimeout, errMySQLTimeout:
		return sqlconn.ErrTimeout()
	case errOutOfMemory, errOutOfSortMemory, errOutOfResources, errTooBigSelect, errTableFull, errTooManyTables,
		errTooManyColumns, errStackOverrun, errNestingTooDeep, errRecursionTooDeep, errRegexpStack, errRegexpTimeout:
		return sqlconn.Errorf(readonly.CodeLimit, "The query is past one of the database's own limits (error %d). Simplify or narrow it.", e.Number)
	case errNoDatabase:
		return sqlconn.Errorf(readonly.CodeDatabase, "This server lacks a function that the query calls, or cannot see a CTE where it is used. "+
			"Use another function, or define each CTE in the outermost WITH.")
	}
	if strings.Contains(e.Message, "'@'") || strings.HasPrefix(e.Message, "User '") || strings.HasPrefix(e.Message, "Host '") {
		public := sqlconn.Errorf(readonly.CodeDatabase, "The database refused the account this access (error %d). Ask its operator.", e.Number)
		return &engine.Fault{Public: public, Cause: err}
	}
	return sqlconn.Errorf(readonly.CodeDatabase, "The database reported error %d: %s", e.Number, e.Message)
}

// explain is publicError for the statement's own failure. The server saw the
// rewritten text, and its messages quote that.
func (s *statement) explain(err error) error {
	e, ok := errors.AsType[*mysqldriver.MySQLError](err)
	if !ok {
		return publicError(err)
	}
	if e.Number == errSyntax {
		_, near, _ := strings.Cut(e.Message, " near '")
		for !strings.Contains(s.sql, near) {
			near = near[:len(near)-1]
		}
		if near == "" {
			return sqlconn.Errorf(readonly.CodeSyntax, "This server does not accept the query's syntax. Write it another way.")
		}
		return syntaxErrorNear(strings.ToValidUTF8(near, ""))
	}
	public := publicError(err)
	if strings.Contains(public.Error(), e.Message) && s.quotesRewrite(e.Message) {
		summary, _, _ := strings.Cut(e.Message, "'")
		return sqlconn.Errorf(readonly.CodeDatabase, "The database reported error %d: %san expression of the query", e.Number, summary)
	}
	return public
}

// quotesRewrite reports whether a message may print an expression over a
// protected table or a view, in which a server can put values for columns.
func (s *statement) quotesRewrite(message string) bool {
	if _, quoted, _ := strings.Cut(message, "'"); !strings.Contains(quoted, "(") {
		return false
	}
	for _, use := range s.tables {
		if use.Binding != nil && (use.Binding.Protected || use.Binding.Relation.View) {
			return true
		}
	}
	return false
}
