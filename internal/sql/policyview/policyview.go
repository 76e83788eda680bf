// Package policyview is what sqlwrite and dbserver need of a readonly.Reader beyond
// its exported methods: exact values, a table's masks and row filter, and counts.
package policyview

import (
	"context"
	"database/sql"

	"github.com/mcpguard/mcpguard/internal/mcp/trail"
	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/internal/sql/schemalock"
)

// A Planner is a Reader's policy, applied to its database.
type Planner interface {
	// View returns the database as the context's caller sees it now.
	View(ctx context.Context) (View, error)
	// Inspect checks the policy against the database now, and its error names the cause.
	Inspect(ctx context.Context) (*Inspection, error)
	// FreshLock returns the lock that takes all the database has now for reviewed.
	FreshLock(ctx context.Context) (*schemalock.Lock, error)
}

// An Inspection is for the operator, and must not reach a model.
type Inspection struct {
	// Tables counts what a caller without a role can query, and Masked and Hidden
	// the protected columns in those tables.
	Tables, Masked, Hidden int
	// Closed says why such a caller cannot query a table that is allowed.
	Closed map[engine.Name]string
	// Warnings are those that the Reader has logged and that still apply.
	Warnings        []string
	DiffersFromLock bool
}

// A View is one caller's policy. Its errors are fit for the model.
type View interface {
	Engine() engine.Engine
	// Pool is the read-only one.
	Pool() *sql.DB
	// Find returns the relation that the operator means by "table" or
	// "schema.table", whoever may see it.
	Find(name string) (*engine.Relation, error)
	// Table finds a table as a query names it.
	Table(schema, name string) (*Table, error)
	// Survey reports whether any role sees a table, and whether one has a row filter on it.
	Survey(name engine.Name) (seen, filtered bool)
	// Migrated reports whether something in the lock is gone or altered, so that a rule
	// which does not fit need not be a mistake.
	Migrated() bool
	// UsesClaim reports whether the policy knows a claim by this name.
	UsesClaim(name string) bool
	// Claim converts one of the caller's claims strictly to a column's type.
	Claim(name string, column *engine.Column) (engine.Value, error)
	// Settings are those that carry the caller's claims to PostgreSQL.
	Settings() (map[string]string, error)
	// Select runs a query under the policy, and leaves nothing for the audit log.
	Select(ctx context.Context, query Query) (*Rows, error)
	// SpendLookups draws on the caller's lookup budget.
	SpendLookups(ctx context.Context, count int) error
	// WithoutData returns a statement as the audit log has it.
	WithoutData(sql string) string
}

// A Table is a relation as the caller sees it.
type Table struct {
	*engine.Binding
	// Claims holds what each placeholder in the Filter stands for.
	Claims map[engine.Placeholder][]engine.Value
	// Terms has the filters as the operator wrote them, and each claim in them with its
	// values, sorted. Unlike the Filter they are the same in every process and release.
	Terms []string
}

// A Query is a SELECT.
type Query struct {
	SQL string
	// Arguments, unless nil, makes :name in the text one of these, or else a claim.
	Arguments map[string]any
	// MaxRows takes the place of the policy's default, up to its maximum.
	MaxRows int
	// ClearItems is how many items at the start of the select list may not hold
	// anything of a masked column.
	ClearItems int
	// Repeat says that the caller has paid for the query's lookups already.
	Repeat bool
}

// Rows holds values as [engine.Request.Row] gets them.
type Rows struct {
	Values [][]any
	// Truncated says that a cap on rows or bytes left some out.
	Truncated bool
	// Facts has the tables that were read, and the lookups.
	Facts trail.SQL
}
