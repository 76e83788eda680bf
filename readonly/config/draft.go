package config

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/file/document"
	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/sqlite"
)

// A Drafted file is a configuration for a person to review.
type Drafted struct {
	YAML string
	// Tables counts those that it allows, and Masks the masks that it proposes.
	Tables, Masks int
	// NeedsURL says that it reads the address from DATABASE_URL, since that holds a password.
	NeedsURL bool
}

// Draft writes a configuration for the database at a postgres:// or mysql:// URL,
// or in a SQLite file. It allows the tables there, and proposes masks from their
// columns' names, types and first rows, each with its reason. The result holds no
// password and no value of any row. opts may be nil.
func Draft(ctx context.Context, address string, opts *readonly.Options) (*Drafted, error) {
	target, err := parseTarget(strings.TrimSpace(address))
	if err != nil {
		return nil, err
	}
	db, err := target.open(target.address, opts)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	s, err := newSurveyor(ctx, db)
	if err != nil {
		return nil, err
	}
	bySchema := map[string][]*engine.Relation{}
	for _, r := range s.catalog.Relations {
		if !r.Partition && (target.schema == "" || strings.EqualFold(r.Schema, target.schema)) {
			bySchema[r.Schema] = append(bySchema[r.Schema], r)
		}
	}
	if len(bySchema) == 0 {
		return nil, errors.New("the account sees no tables in this database")
	}

	surveyed := map[string][]surveyedTable{}
	for _, schema := range s.catalog.Schemas {
		// By name, so that a person finds a table and two drafts can be compared.
		slices.SortFunc(bySchema[schema], func(a, b *engine.Relation) int { return strings.Compare(a.Table, b.Table) })
		for _, table := range bySchema[schema] {
			proposals, sampled := s.proposals(ctx, table)
			surveyed[schema] = append(surveyed[schema], surveyedTable{table, proposals, sampled})
		}
	}
	for _, brief := range []bool{false, true} {
		d := &drafter{dialect: s.dialect, qualify: len(surveyed) > 1, brief: brief}
		fmt.Fprintf(&d.text, draftHead, s.dialect.Name, target.line())
		for _, schema := range slices.Sorted(maps.Keys(surveyed)) {
			d.writeSchema(schema, surveyed[schema])
		}
		d.YAML, d.NeedsURL = d.text.String(), target.hasPassword
		if len(d.YAML) <= document.MaxBytes {
			return &d.Drafted, ctx.Err()
		}
	}
	return nil, errors.New("a draft of so many tables would pass the size of a configuration; use an account that sees fewer")
}

type surveyedTable struct {
	*engine.Relation
	proposals []proposal
	sampled   bool
}

const draftHead = `# A draft. Its masks are guesses from names, types and a few rows, so read every
# table's columns before you serve it, and delete the tables that are not needed.
database:
  type: %s
  %s
  # require_read_only_account: true

discovery: true # search_schema, and the schema's comments and enum labels

access:
  schemas:
`

// A target is the database of a draft.
type target struct {
	open        func(string, *readonly.Options) (*readonly.DB, error)
	address     string
	isFile      bool
	hasPassword bool
	schema      string // if only one is meant
}

func parseTarget(address string) (target, error) {
	scheme, rest, isURL := strings.Cut(address, "://")
	scheme = strings.ToLower(scheme)
	switch {
	case address == "":
		return target{}, errors.New("the database's URL is empty")
	case !isURL && (strings.Contains(address, "password=") || strings.Contains(address, "@tcp(")):
		return target{}, errors.New("write the database's address as a URL, such as postgres://user:password@host/database")
	case !isURL, scheme == "sqlite", scheme == "file":
		if !isURL {
			rest = strings.TrimPrefix(strings.TrimPrefix(address, "file:"), "sqlite:")
		}
		path, err := filepath.Abs(rest)
		return target{open: sqlite.Open, address: path, isFile: true}, err
	}
	for _, kind := range []server{postgresServer, mysqlServer} {
		if !slices.Contains(kind.schemes, scheme) {
			continue
		}
		t := target{open: kind.open, address: scheme + "://" + rest, hasPassword: true}
		if u, err := url.Parse(t.address); err == nil { // otherwise the engine says what is wrong
			_, t.hasPassword = u.User.Password()
			t.hasPassword = t.hasPassword || u.Query().Has("password") || u.Query().Has("sslpassword")
			if kind.port == mysqlServer.port {
				t.schema = strings.TrimPrefix(u.Path, "/")
			}
		}
		return t, nil
	}
	return target{}, errors.New("the database's URL must start with postgres://, mysql:// or mariadb://, or be the path of a SQLite file")
}

func (t target) line() string {
	switch {
	case t.isFile:
		return "path: " + yamlText(t.address)
	case t.hasPassword:
		return "url: ${DATABASE_URL}"
	}
	return "url: " + yamlText(t.address)
}

type drafter struct {
	Drafted
	dialect engine.Dialect
	text    strings.Builder
	// qualify keeps a mask to its own schema.
	qualify bool
	// brief masks a column's name in every table at once, and notes no tenant columns.
	brief bool
}

func (d *drafter) writeSchema(schema string, tables []surveyedTable) {
	var allowed, denied, masks, filters []string
	masked := map[string]bool{} // a key covers every letter case
	for _, table := range tables {
		for i, p := range table.proposals {
			key := d.maskKey(table.Name, table.Columns[i].Name)
			if p.mask != "" && !masked[strings.ToLower(key)] {
				masked[strings.ToLower(key)] = true
				masks = append(masks, fmt.Sprintf("%s: %s # %s", yamlText(key), p.mask, p.reason))
			}
		}
	}
	for _, table := range tables {
		// One table gets one filter, so only its first such column is offered.
		i := slices.IndexFunc(table.Columns, func(c *engine.Column) bool { return tenantColumn.MatchString(wordsOf(c.Name)) })
		if i >= 0 && !table.View && !d.brief {
			filters = append(filters, fmt.Sprintf("#   %s: %s", yamlText(table.Table), yamlText(d.sqlName(table.Columns[i].Name)+" = :tenant")))
		}
		switch item := "- " + yamlText(table.Table); {
		case slices.ContainsFunc(table.OrderedBy, func(column string) bool { return masked[strings.ToLower(d.maskKey(table.Name, column))] }):
			denied = append(denied, item+" # its rows are stored in the order of a masked column")
		case !table.sampled:
			allowed = append(allowed, item+" # not sampled: judged by names and types")
		default:
			allowed = append(allowed, item)
		}
	}
	d.Tables, d.Masks = d.Tables+len(allowed), d.Masks+len(masks)
	fmt.Fprintf(&d.text, "    %s:\n", yamlText(schema))
	d.writeBlock("allow_tables:", "  ", allowed)
	d.writeBlock("deny_tables:", "  ", denied)
	d.writeBlock("column_masks:", "  ", masks)
	d.writeBlock("# These look like tenant columns. To give each caller its own rows:\n      # row_filters:", "", filters)
}

func (d *drafter) maskKey(table engine.Name, column string) string {
	switch {
	case d.brief && !bareSecret.MatchString(wordsOf(column)): // id is a secret in one table only
		return column
	case d.qualify:
		return table.String() + "." + column
	}
	return table.Table + "." + column
}

func (d *drafter) writeBlock(head, indent string, lines []string) {
	if len(lines) > 0 {
		const margin = "\n      "
		d.text.WriteString(margin[1:] + head + margin + indent + strings.Join(lines, margin+indent) + "\n")
	}
}

var (
	plainText = regexp.MustCompile(`^[A-Za-z_/][\w./-]*$`)
	plainName = regexp.MustCompile(`^[a-z_]+$`)
)

// yamlText quotes all that YAML or the expansion of variables could misread.
func yamlText(s string) string {
	if plainText.MatchString(s) && !strings.EqualFold(s, "null") {
		return s
	}
	return strings.ReplaceAll(strconv.Quote(s), "${", `\x24{`)
}

func (d *drafter) sqlName(name string) string {
	if plainName.MatchString(name) {
		return name
	}
	return d.dialect.Quote(name)
}
