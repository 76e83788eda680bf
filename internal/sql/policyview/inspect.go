package policyview

import "context"

// Inspect checks a policy against the database now, and its error names the cause.
// reader is a *readonly.Reader, whose package sets this variable.
var Inspect func(ctx context.Context, reader any) (*Inspection, error)

// An Inspection is for the operator, and must not reach a model.
type Inspection struct {
	// Tables counts what a caller without a role can query, and Masked and Hidden
	// the protected columns in those tables.
	Tables, Masked, Hidden int
	// Warnings are those that the Reader has logged and that still apply.
	Warnings []string
}
