package sqlwrite

import (
	"context"
	"errors"
	"fmt"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly"
)

// CodeRowsChanged refuses a write whose rows are no longer as they were previewed,
// and an undo whose rows are no longer as the write left them. Other refusals have
// a [readonly.Code].
const CodeRowsChanged guard.Code = "rows_changed"

const nothingWritten = " Nothing was written."

// A refusal keeps its reason apart from the words that are only for the model.
type refusal struct {
	reason string
	sent   *guard.Refusal
}

func (r refusal) Error() string { return r.sent.Error() }
func (r refusal) Unwrap() error { return r.sent }

func refuse(code readonly.Code, format string, args ...any) error {
	reason := fmt.Sprintf(format, args...)
	return refusal{reason, &guard.Refusal{Code: guard.Code(code), Message: reason + nothingWritten}}
}

// askOperator is refuse for what only the operator can put right.
func askOperator(code readonly.Code, format string, args ...any) error {
	reason := fmt.Sprintf(format, args...)
	return refusal{reason, &guard.Refusal{Code: guard.Code(code), Message: reason + " Ask the server's operator." + nothingWritten}}
}

func isRefusal(err error) bool {
	_, ok := errors.AsType[refusal](err)
	return ok
}

// forOperator leaves out what a refusal says to the model.
func forOperator(err error) string {
	if r, ok := errors.AsType[refusal](err); ok {
		return r.reason
	}
	return err.Error()
}

// errRowsChanged is a conflict that a new preview may not meet again.
var errRowsChanged = errors.New("the rows changed")

func errBadValue(c *column) error {
	return refuse(readonly.CodeDatabase, "A value does not fit the column %s, which is of type %.200s.", c.name, c.declared)
}

var faultMessages = map[engine.WriteFaultKind]string{
	engine.UniqueFault:     "A value must be unique, and another row has it.",
	engine.ForeignKeyFault: "A foreign key would name a row that does not exist.",
	engine.NotNullFault:    "A column that cannot be NULL would have no value.",
	engine.CheckFault:      "A check or a trigger of the table rejects the rows.",
	engine.ValueFault:      "A value is too long, out of range or not of its column's type.",
	engine.LockFault:       "Another transaction holds the rows. Try again in a moment.",
	engine.PrivilegeFault:  "The writing account lacks a privilege for this. Ask the server's operator.",
	engine.NoTableFault:    "The writing account does not find a table. Ask the server's operator.",
}

// forModel returns an error as a refusal. What the server said is neither sent nor
// logged, since it can quote masked values and other callers' rows.
func (w *Writer) forModel(ctx context.Context, a *author, err error) error {
	if found, ok := errors.AsType[withheld](err); ok && len(found.tables) > 0 {
		w.opts.Logger.Warn("a SQL write is refused for rows that its caller or the writing account does not see", "tables", found.tables)
	}
	var refused *guard.Refusal
	var failure *guard.Failure
	var ofReader *readonly.Error
	switch {
	case err == nil, errors.As(err, &refused), errors.As(err, &failure):
		return err
	case errors.As(err, &ofReader):
		return refuse(ofReader.Code, "%s", ofReader.Message)
	case errors.Is(err, errRowsChanged):
		return &guard.Refusal{Code: CodeRowsChanged, Message: "The rows are no longer as they were previewed; call again for a new preview." + nothingWritten}
	case errors.Is(err, errSkipped):
		return errNotAsShown("other rows")
	case ctx.Err() != nil:
		return &guard.Refusal{Code: guard.CodeCanceled, Message: "The call ended early." + nothingWritten}
	case errors.Is(err, context.DeadlineExceeded):
		return refuse(readonly.CodeLimit, "The write took more than %v. Write fewer rows at a time.", sessionTimeout)
	}
	var fault engine.WriteFault
	if a != nil && a.db != nil {
		fault = a.db.faults.WriteFault(err)
	}
	if fault.Code == "" || fault.Kind == engine.PrivilegeFault || fault.Kind == engine.NoTableFault {
		w.opts.Logger.Error("SQL write failed", "error", err) // these hold names, and no values
	}
	switch {
	case fault.Code == "":
		return refuse(readonly.CodeDatabase, "The database is not available for writing. Try again later.")
	case fault.Kind == engine.OtherFault:
		w.opts.Logger.Error("SQL write failed", "code", fault.Code)
		return refuse(readonly.CodeDatabase, "The database refused the write with the error %s.", fault.Code)
	}
	return refuse(readonly.CodeDatabase, "%s", faultMessages[fault.Kind])
}
