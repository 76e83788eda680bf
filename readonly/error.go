package readonly

import (
	"fmt"

	"github.com/mcpguard/mcpguard/internal/mcp/trail"
)

// Code says why a statement was refused or failed. The values are stable.
type Code string

// The codes of an [Error].
const (
	// CodeReadOnly is a statement that would write, or change the connection.
	CodeReadOnly Code = "read_only"
	// CodeSyntax is text that is not valid SQL.
	CodeSyntax Code = "sql_syntax"
	// CodePolicy is a table, function or use of a column that is not allowed.
	CodePolicy Code = "sql_policy"
	// CodeLimit is a statement that is too long, too deep, too slow or too large.
	CodeLimit Code = "sql_limit"
	// CodeDatabase is any other failure that the database reports, such as an
	// unknown column, or a database that cannot be reached.
	CodeDatabase Code = "sql_database"
)

// An Error is a refused or failed statement. Its message is written for the
// model, and holds no address, password or protected value.
type Error struct {
	Code    Code
	Message string
}

func (e *Error) Error() string { return e.Message }

// As lets the guards send the error as a refusal or a failure, with its code.
func (e *Error) As(target any) bool {
	ending, ok := target.(**trail.Ending)
	if ok {
		*ending = &trail.Ending{Code: string(e.Code), Message: e.Message, Failed: e.Code == CodeDatabase}
	}
	return ok
}

func errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}
