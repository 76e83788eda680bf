package sqlconn

import (
	"fmt"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/internal/sql/sqlfault"
	"github.com/mcpguard/mcpguard/readonly"
)

// Errorf returns an error for the model.
func Errorf(code readonly.Code, format string, args ...any) *readonly.Error {
	return &readonly.Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// ErrWrite returns the refusal of a statement that is not a read.
func ErrWrite() *readonly.Error {
	return Errorf(readonly.CodeReadOnly,
		"The database is read-only, and this statement is not a plain read. Nothing was changed; send a single SELECT instead.")
}

// ErrEmpty returns the refusal of text that holds no statement.
func ErrEmpty() *readonly.Error {
	return Errorf(readonly.CodeSyntax, "The query holds no statement. Send one SELECT.")
}

// ErrTimeout returns the error of a statement that the server's own time-out ended.
func ErrTimeout() *readonly.Error {
	return Errorf(readonly.CodeLimit, "The query ran too long and was stopped. Narrow it and try again.")
}

// ErrRowTooLarge returns the error of a row that is too large even to receive.
// After other rows, a Reader takes it for the end of a truncated result.
func ErrRowTooLarge() error {
	return sqlfault.RowTooLarge{Public: Errorf(readonly.CodeLimit, engine.RowTooLarge)}
}

// ErrUnreachable returns the error of a database that is down and may come back.
// The model gets the summary, and only the operator the cause.
func ErrUnreachable(summary string, cause error) error {
	public := Errorf(readonly.CodeDatabase, "The database cannot be reached: %s. Try again later.", summary)
	return &engine.Fault{Public: public, Cause: cause, Unreachable: true}
}

// ErrRejected returns the error of a connection that the database turned down,
// as for a wrong password.
func ErrRejected(summary string, cause error) error {
	public := Errorf(readonly.CodeDatabase, "The database cannot be reached: %s. Ask the server's operator.", summary)
	return &engine.Fault{Public: public, Cause: cause}
}

// ErrRetry returns the error of a sound query that met a lock or the like.
func ErrRetry(summary string, cause error) error {
	public := Errorf(readonly.CodeDatabase, "The database is busy: %s. Nothing is wrong with the query; try it again in a moment.", summary)
	return &engine.Fault{Public: public, Cause: cause}
}
