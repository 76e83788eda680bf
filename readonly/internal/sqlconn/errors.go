package sqlconn

import (
	"fmt"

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
func ErrRowTooLarge() *readonly.Error {
	return Errorf(readonly.CodeLimit, "A row of the result is too large. Select fewer or shorter values.")
}
