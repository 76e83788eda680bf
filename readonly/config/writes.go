package config

import (
	"context"
	"errors"
	"regexp"
	"slices"

	"github.com/mcpguard/mcpguard/confirm/sqlwrite"
	"github.com/mcpguard/mcpguard/internal/file/document"
	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/sqltools"
)

// ErrNoWrites is the error for a file that has no writes section.
var ErrNoWrites = errors.New("the configuration has no writes section")

// OpenWriter opens the file's writes section, with the Reader from [Config.Open].
// Close the Writer before the DB. A later [Config.Follow] keeps it in step too.
func (c *Config) OpenWriter(ctx context.Context, reader *readonly.Reader) (*sqlwrite.Writer, error) {
	if c.writerAddress == nil {
		return nil, ErrNoWrites
	}
	w, err := sqlwrite.Open(ctx, reader, *c.writerAddress, c.Writes, &sqlwrite.Options{Logger: c.Options.Logger, RequireTLS: c.Options.RequireTLS})
	if err != nil {
		return nil, c.inFileTerms(err)
	}
	c.writer = w
	return w, nil
}

// JournalSQL returns the statements that [sqlwrite.Writer.CreateJournal] runs on the
// file's type of database, for an owner to run instead.
func (c *Config) JournalSQL() ([]string, error) { return engine.JournalSQL(c.engine) }

// readWrites follows readDatabase and readTools.
func (c *Config) readWrites(v, ssl document.Value) {
	if !v.Given() {
		return
	}
	s := v.Section("url", "tables", "keep")
	c.Writes.Keep, c.Writes.Tables = s.Get("keep").Duration(), named(c, s.Get("tables"), c.writtenTable)
	c.writerAddress = new("")
	switch address := s.Get("url"); {
	case c.engine == "sqlite":
		address.Text() // as under database, a needless key is checked and then ignored
	case !address.Given():
		v.Fail("needs the url of an account that may write")
	default:
		kind := mysqlServer
		if c.engine == "postgres" {
			kind = postgresServer
		}
		*c.writerAddress = kind.withTLS(kind.url(s, 0), ssl)
	}
}

func (c *Config) writtenTable(v document.Value) sqlwrite.Table {
	s := v.Section("allow", "columns", "set", "max_rows", "roles", "allow_triggers", "allow_irreversible")
	t := sqlwrite.Table{
		Columns: c.names(s.Get("columns")), Set: named(c, s.Get("set"), statement), MaxRows: s.Get("max_rows").Number(10_000),
		Roles: c.names(s.Get("roles")), AllowTriggers: s.Get("allow_triggers").Flag(false), AllowIrreversible: s.Get("allow_irreversible").Flag(false),
	}
	for _, item := range s.Get("allow").Items() {
		t.Allow = append(t.Allow, sqlwrite.Operation(item.OneOf("insert", "update", "delete")))
	}
	if s.Get("roles").Given() && len(t.Roles) == 0 {
		s.Get("roles").Fail("is empty; leave it out to let everyone write the table")
	}
	if err := (sqlwrite.Rules{Tables: map[string]sqlwrite.Table{"": t}}).Validate(); err != nil {
		v.Fail("is not valid: %v", cause(err))
	}
	return t
}

// cause drops the table's or tool's name from the one error of a validation.
func cause(err error) error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return errors.Unwrap(joined.Unwrap()[0])
	}
	return err
}

var startsAWrite = regexp.MustCompile(`(?is)^(\s|--[^\n]*|#[^\n]*|/\*.*?\*/)*(insert|update|delete)\b`)

// addTool files a declared tool under the reads or the writes.
func (c *Config) addTool(tool sqltools.Tool, s document.Section, writes document.Value) {
	isTaken := func(other sqlwrite.Tool) bool { return other.Name == tool.Name }
	write := sqlwrite.Tool{Tool: tool, Unconfirmed: !s.Get("confirm").Flag(true), WithDependents: s.Get("with_dependents").Flag(false)}
	invalid := sqlwrite.Rules{Tools: []sqlwrite.Tool{{Tool: sqltools.Tool{Name: tool.Name, SQL: tool.SQL}}}}.Validate()
	switch isWrite := startsAWrite.MatchString(tool.SQL); {
	case slices.ContainsFunc(c.Writes.Tools, isTaken):
		s.Fail("is given twice")
	case writes.Given() && invalid != nil:
		s.Fail("is not a valid tool: %v", cause(invalid))
	case !isWrite && s.Get("confirm").Given():
		s.Get("confirm").Fail("is for a tool that writes")
	case !isWrite && s.Get("with_dependents").Given():
		s.Get("with_dependents").Fail("is for a tool that deletes")
	case !isWrite:
		c.Setup.Tools = append(c.Setup.Tools, tool)
	case !writes.Given():
		s.Get("sql").Fail("is a write, and the file has no writes section to allow it")
	default:
		c.Writes.Tools = append(c.Writes.Tools, write)
	}
}
