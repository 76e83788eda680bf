package readonly

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// A Table is a table or view as the policy shows it.
type Table struct {
	Schema string `json:"schema"`
	Name   string `json:"name"`
	View   bool   `json:"view,omitempty"`
	// Comment needs [Policy.Discovery], and is left out of lists.
	Comment string `json:"comment,omitempty"`
	// Columns is set by [Reader.Describe] only. Hidden columns are left out.
	Columns []Column `json:"columns,omitempty"`
}

// A Column is a column as the policy shows it.
type Column struct {
	Name string `json:"name"`
	// Type is the declared type, or "text" for a masked column.
	Type       string `json:"type"`
	Nullable   bool   `json:"nullable"`
	PrimaryKey bool   `json:"primary_key,omitempty"`
	// References is "schema.table.column" if a foreign key points at a column
	// that the caller can see.
	References string `json:"references,omitempty"`
	Mask       Mask   `json:"mask,omitempty"`
	// Lookup says that the masked column can be tested with = and IN.
	Lookup bool `json:"lookup,omitempty"`
	// Comment and Enum, the labels of an enum without a mask, need [Policy.Discovery].
	Comment string    `json:"comment,omitempty"`
	Enum    *[]string `json:"enum,omitempty"`
}

// A Summary is the part of a policy that the caller may know. It holds no secret,
// and names no closed table and no hidden column.
type Summary struct {
	// Engine is "sqlite", "postgres", "mysql" or "mariadb".
	Engine string `json:"engine"`
	// Tables lists what can be queried, as "schema.table".
	Tables []string `json:"tables"`
	// Masks has keys of the form "schema.table.column".
	Masks        map[string]Mask `json:"masks"`
	Functions    []string        `json:"extra_functions"`
	DefaultRows  int             `json:"default_limit"`
	MaxRows      int             `json:"max_limit"`
	MaxBytes     int             `json:"max_result_bytes"`
	TimeoutMS    int64           `json:"statement_timeout_ms"`
	AllowExplain bool            `json:"allow_explain"`
	// Lookups lists the keys of Masks that can be tested with = and IN.
	Lookups []string `json:"lookup_columns,omitempty"`
}

// Schemas lists the schemas of the caller's policy that exist.
func (r *Reader) Schemas(ctx context.Context) ([]string, error) {
	v, err := r.forListing(ctx)
	if err != nil {
		return nil, err
	}
	return append([]string{}, v.schemas...), nil
}

// Tables lists what can be queried in a schema, or in all if schema is empty.
func (r *Reader) Tables(ctx context.Context, schema string) ([]Table, error) {
	v, err := r.forListing(ctx)
	if err != nil {
		return nil, err
	}
	name, ok := spelled(schema, v.schemas)
	if schema != "" && !ok {
		return nil, errorf(CodePolicy, "The schema %.64q does not exist or is not allowed. List the schemas to see which can be queried.", schema)
	}
	tables := []Table{}
	for _, rel := range v.relations {
		if v.lists(rel) && (schema == "" || rel.Schema == name) {
			tables = append(tables, Table{Schema: rel.Schema, Name: rel.Table, View: rel.View})
		}
	}
	return tables, nil
}

// lists leaves out a partition that its table stands for.
func (v viewpoint) lists(r *relation) bool {
	return v.sees(r) && (!v.policy.Discovery || !r.Partition || r.listed || !slices.ContainsFunc(r.parents, v.sees))
}

// Describe returns a table with its columns. The names are not quoted. If schema
// is empty, the table is looked up as in a query, and may be "schema.table".
func (r *Reader) Describe(ctx context.Context, schema, table string) (*Table, error) {
	v, err := r.forListing(ctx)
	if err != nil {
		return nil, err
	}
	rel, err := v.tableNamed(schema, table)
	if unknown, ok := errors.AsType[unknownTable](err); ok {
		rel, err = v.looselyNamed(schema, table), nil
		if rel == nil {
			err = unknown.refusal
		}
	}
	if err != nil {
		return nil, err
	}
	described := v.describeTable(rel)
	for _, c := range rel.binding.Columns {
		described.Columns = append(described.Columns, v.describeColumn(rel, c))
	}
	return &described, nil
}

// maxComment is in characters, and keeps one comment from filling a reply.
const maxComment = 1000

func (v viewpoint) comment(text string) string {
	if !v.policy.Discovery {
		return ""
	}
	return fmt.Sprintf("%.*s", maxComment, text)
}

func (v viewpoint) describeTable(r *relation) Table {
	return Table{Schema: r.Schema, Name: r.Table, View: r.View, Comment: v.comment(r.Comment)}
}

func (v viewpoint) describeColumn(r *relation, c engine.BoundColumn) Column {
	column := Column{
		Name: c.Name, Type: c.Type, Nullable: c.Nullable, Mask: Mask(c.Mask), Comment: v.comment(c.Comment),
		PrimaryKey: slices.Contains(r.PrimaryKey, c.Name), References: v.references(r, c.Name),
	}
	if c.Mask != engine.Clear {
		// The declared type of an enum would list its values.
		column.Type, column.Lookup = "text", r.canLookUp(slices.Index(r.Columns, c.Column))
	} else if v.policy.Discovery && len(c.Labels) > 0 {
		column.Enum = new(slices.Clone(c.Labels))
	}
	return column
}

// looselyNamed returns the one visible table that the names could mean, or nil.
func (v viewpoint) looselyNamed(schema, table string) (found *relation) {
	if schema != "" {
		table = schema + "." + table
	}
	for _, r := range v.relations {
		if v.sees(r) && (strings.EqualFold(r.String(), table) || schema == "" && strings.EqualFold(r.Table, table)) {
			if found != nil {
				return nil
			}
			found = r
		}
	}
	return found
}

func (v viewpoint) references(r *relation, column string) string {
	for _, fk := range r.ForeignKeys {
		i, target := slices.Index(fk.Columns, column), v.byName[v.key(fk.Target)]
		if i >= 0 && i < len(fk.TargetColumns) && v.sees(target) && v.maskOf(target, fk.TargetColumns[i]) != engine.Hide {
			return target.String() + "." + fk.TargetColumns[i]
		}
	}
	return ""
}

// Summary describes the caller's policy as it applies to the database now.
func (r *Reader) Summary(ctx context.Context) (*Summary, error) {
	v, err := r.forListing(ctx)
	if err != nil {
		return nil, err
	}
	p := v.policy
	s := &Summary{
		Engine: v.dialect.Name, Tables: []string{}, Masks: map[string]Mask{}, Functions: append([]string{}, p.Functions...),
		DefaultRows: p.DefaultRows, MaxRows: p.MaxRows, MaxBytes: p.MaxBytes,
		TimeoutMS: p.Timeout.Milliseconds(), AllowExplain: p.AllowExplain,
	}
	for _, rel := range v.relations {
		if !v.lists(rel) {
			continue
		}
		s.Tables = append(s.Tables, rel.String())
		for _, c := range rel.binding.Columns {
			if c.Mask == engine.Clear {
				continue
			}
			name := rel.String() + "." + c.Name
			s.Masks[name] = Mask(c.Mask)
			if rel.canLookUp(slices.Index(rel.Columns, c.Column)) {
				s.Lookups = append(s.Lookups, name)
			}
		}
	}
	return s, nil
}
