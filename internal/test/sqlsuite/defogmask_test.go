package sqlsuite

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/readonly"
)

// personal matches the columns of defog's databases that a model labelled as
// personal data: people's names, contact details, birth dates and account names.
var personal = regexp.MustCompile(`(?i)^(\w+\.(\w*(email|phone|address|addr\d?|first_name|last_name|date_of_birth|username)\w*|sbcustname|homepage)` +
	`|(author|student|instructor|users?)\.(name|authorname|firstname|lastname|uniqname))$`)

// Most of what is refused here matches a pattern, or groups by a name without its key.
func TestDefogQueriesUnderMasksAreRightFlaggedOrRefused(t *testing.T) {
	queries, dumps := loadDefog(t)
	on(t, pg, func(t *testing.T, e target) {
		var named, refusals, withoutLookups int
		for _, source := range dumps {
			t.Run(source.name, func(t *testing.T) {
				d, tables := e.load(t, source)
				masked, hidden := d.readersMasking(t, source, tables, readonly.MaskPartial), d.readersMasking(t, source, tables, readonly.MaskHide)
				for _, query := range queries[[2]string{e.dialect, source.name}] {
					want, err := readAll(t.Context(), d.Admin, query)
					if _, hiddenErr := hidden[0].Query(t.Context(), query); err != nil || hiddenErr == nil {
						continue // it is not valid here, or names no such column
					}
					named++
					if _, err := masked[0].Query(t.Context(), query); err != nil {
						withoutLookups++
					}
					got, err := masked[1].Query(t.Context(), query)
					if err != nil {
						refusals++
					} else if len(got.Notices) == 0 && !sameButForMasks(got.Rows, want.Rows) {
						t.Errorf("%s is wrong without a notice:\n got %.300v\nwant %.300v", query, got.Rows, want.Rows)
					}
				}
			})
		}
		t.Logf("of %d queries that name a masked column, %d are refused without lookups and %d with them", named, withoutLookups, refusals)
		if named == 0 || refusals*100 > named*40 || refusals >= withoutLookups {
			t.Error("that is too many")
		}
	})
}

// readersMasking gives the personal columns a mask, without lookups and with them.
func (d database) readersMasking(t *testing.T, source dump, tables map[string][]string, mask readonly.Mask) (readers [2]reader) {
	db := d.open(t)
	for i := range readers {
		policy := readonly.Policy{DefaultRows: 100_000, Timeout: time.Minute, AllowMaskedKeys: true, Schemas: map[string]readonly.SchemaPolicy{}}
		for schema, names := range tables {
			rules := readonly.SchemaPolicy{Allow: names, Masks: masks{}}
			for _, table := range source.tables {
				for _, column := range table.Columns {
					if key := table.name + "." + column; slices.Contains(names, table.name) && personal.MatchString(key) {
						if rules.Masks[key] = mask; i == 1 {
							rules.LookupColumns = append(rules.LookupColumns, key)
						}
					}
				}
			}
			policy.Schemas[schema] = rules
		}
		readers[i] = d.readerOn(t, db, policy)
	}
	return readers
}

// sameButForMasks compares the columns in which no value is masked, each in any order.
func sameButForMasks(got, want [][]any) bool {
	if len(got) != len(want) || len(got) == 0 {
		return len(got) == len(want)
	}
	column := func(rows [][]any, i int) (values []string) {
		for _, row := range rows {
			values = append(values, plain(row[i]))
		}
		slices.Sort(values)
		return values
	}
	for i := range got[0] {
		if values := column(got, i); !strings.Contains(strings.Join(values, ""), "*") && !slices.Equal(values, column(want, i)) {
			return false
		}
	}
	return true
}
