package sqltools

import (
	"context"
	"slices"
	"sort"
	"strings"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/readonly"
)

type cut struct {
	Truncated bool `json:"truncated,omitempty"`
}

type schemaList struct {
	Schemas []string `json:"schemas"`
	cut
}

type tableList struct {
	Tables []readonly.Table `json:"tables"`
	cut
}

type description struct {
	readonly.Table
	cut
}

type policySummary struct {
	readonly.Summary
	cut
}

// fit returns the reply with as many of its n entries as the byte cap allows.
// Without Discovery it keeps all, since the caller could not search for the rest.
func fit[Reply any](s *Set, n int, first func(n int, c cut) Reply) Reply {
	policy := s.reader.Policy()
	tooLarge := func(reply Reply) bool {
		data, _ := rawjson.Marshal(reply) // the caller meets the same error
		return len(data) > policy.MaxBytes
	}
	if whole := first(n, cut{}); !policy.Discovery || !tooLarge(whole) {
		return whole
	}
	return first(sort.Search(n, func(i int) bool { return tooLarge(first(i+1, cut{true})) }), cut{true})
}

func (s *Set) listSchemas(ctx context.Context, _ arguments) (schemaList, error) {
	schemas, err := s.reader.Schemas(ctx)
	return fit(s, len(schemas), func(n int, c cut) schemaList { return schemaList{schemas[:n], c} }), err
}

func (s *Set) listTables(ctx context.Context, args arguments) (tableList, error) {
	tables, err := s.reader.Tables(ctx, args.text("schema"))
	return fit(s, len(tables), func(n int, c cut) tableList { return tableList{tables[:n], c} }), err
}

// describeTable drops comments and labels before it drops a column.
func (s *Set) describeTable(ctx context.Context, args arguments) (description, error) {
	table, err := s.reader.Describe(ctx, args.text("schema"), args.text("table"))
	if err != nil {
		return description{}, err
	}
	columns := len(table.Columns)
	// The entries are the columns, then the table's comment, then each column's.
	return fit(s, 2*columns+1, func(n int, c cut) description {
		d := description{*table, c}
		d.Columns = slices.Clone(table.Columns[:min(n, columns)])
		if n <= columns {
			d.Comment = ""
		}
		for i := max(n-columns-1, 0); i < len(d.Columns); i++ {
			d.Columns[i].Comment, d.Columns[i].Enum = "", nil
		}
		return d
	}), nil
}

// getPolicy drops a table together with what is said of its columns.
func (s *Set) getPolicy(ctx context.Context, _ arguments) (policySummary, error) {
	summary, err := s.reader.Summary(ctx)
	if err != nil {
		return policySummary{}, err
	}
	position := make(map[string]int, len(summary.Tables))
	for i, table := range summary.Tables {
		position[table] = i + 1
	}
	return fit(s, len(summary.Tables), func(n int, c cut) policySummary {
		part := policySummary{*summary, c}
		if !c.Truncated {
			return part
		}
		dropped := func(column string) bool {
			at := position[column[:strings.LastIndexByte(column, '.')]]
			return at == 0 || at > n
		}
		part.Tables, part.Masks = summary.Tables[:n], map[string]readonly.Mask{}
		part.Lookups = slices.DeleteFunc(slices.Clone(summary.Lookups), dropped)
		for column, mask := range summary.Masks {
			if !dropped(column) {
				part.Masks[column] = mask
			}
		}
		return part
	}), nil
}
