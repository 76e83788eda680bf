package postgres

import (
	"context"
	"database/sql/driver"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
)

// pgx takes options before a statement's arguments. Two kinds of them change the
// text that the server gets, so they are settled before it is checked or sent.

func isOption(arg driver.NamedValue) bool {
	switch arg.Value.(type) {
	case pgx.QueryRewriter, pgx.QueryExecMode, pgx.QueryResultFormats, pgx.QueryResultFormatsByOID:
		return true
	default:
		return false
	}
}

func splitOptions(args []driver.NamedValue) (options, values []driver.NamedValue) {
	n := 0
	for n < len(args) && isOption(args[n]) {
		n++
	}
	return args[:n:n], args[n:]
}

func numbered(args []driver.NamedValue) []driver.NamedValue {
	for i := range args {
		args[i].Ordinal = i + 1
	}
	return args
}

// Rewrite implements sqlconn.Rewriter, for pgx's named arguments. Any other
// rewriter would be handed the unguarded connection.
func (c *conn) Rewrite(ctx context.Context, query string, args []driver.NamedValue) (string, []driver.NamedValue, error) {
	options, _ := splitOptions(args)
	for i, option := range options {
		switch option.Value.(type) {
		case pgx.NamedArgs, pgx.StrictNamedArgs:
			query, values, err := option.Value.(pgx.QueryRewriter).RewriteQuery(ctx, nil, query, nil)
			args = slices.Concat(options[:i], options[i+1:])
			for _, value := range values {
				args = append(args, driver.NamedValue{Value: value})
			}
			return query, numbered(args), err
		}
	}
	return query, args, nil
}

// withSafeMode returns the arguments with the nearest mode to the one wanted in
// which the server gets the text as it was checked, and no other client of a
// pooler gets a prepared statement.
func (c *conn) withSafeMode(args []driver.NamedValue) ([]driver.NamedValue, error) {
	mode := c.mode
	options, values := splitOptions(args)
	for _, option := range options {
		switch v := option.Value.(type) {
		case pgx.QueryRewriter:
			return nil, fmt.Errorf("a read-only handle takes no %T here; use $1 and plain arguments, or one pgx.NamedArgs without Prepare", v)
		case pgx.QueryExecMode:
			mode = v
		}
	}
	switch {
	case mode == pgx.QueryExecModeSimpleProtocol:
		mode = pgx.QueryExecModeExec
	case mode == pgx.QueryExecModeCacheStatement && !c.ownsSession:
		mode = pgx.QueryExecModeDescribeExec
	}
	// Of several modes, pgx takes the last.
	return numbered(slices.Concat(options, []driver.NamedValue{{Value: mode}}, values)), nil
}
