package readonly

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
)

// Matches is the answer to [Reader.Search].
type Matches struct {
	// Tables has the best matches first. Each has only its matching columns.
	Tables []Table `json:"tables"`
	// Truncated says that the cap on size left matches out.
	Truncated bool `json:"truncated"`
}

const (
	maxSearchText = 200
	// maxSearchBytes keeps a search for "id" from filling a model's context.
	maxSearchBytes = 32 << 10
)

// Search finds the visible tables and columns that have text as a part of their
// name or comment, in any letter case. It needs [Policy.Discovery].
func (r *Reader) Search(ctx context.Context, text string) (*Matches, error) {
	v, err := r.forListing(ctx)
	text = strings.ToLower(strings.TrimSpace(text))
	switch {
	case err != nil:
		return nil, err
	case !v.policy.Discovery:
		return nil, errorf(CodePolicy, "The policy does not allow searching. List the tables instead.")
	case text == "" || len(text) > maxSearchText:
		return nil, errorf(CodeLimit, "Search for a part of a name or comment, of 1 to %d bytes.", maxSearchText)
	}
	has := func(s string) bool { return strings.Contains(strings.ToLower(s), text) }
	var found []Table
	for _, rel := range v.relations {
		if !v.lists(rel) {
			continue
		}
		table := v.describeTable(rel)
		for _, c := range rel.binding.Columns {
			if has(c.Name) || has(v.comment(c.Comment)) {
				table.Columns = append(table.Columns, v.describeColumn(rel, c))
			}
		}
		if has(table.Name) || has(table.Comment) || len(table.Columns) > 0 {
			found = append(found, table)
		}
	}
	rank := func(t Table) int {
		return slices.Index([]bool{strings.EqualFold(t.Name, text), has(t.Name), true}, true)
	}
	slices.SortStableFunc(found, func(x, y Table) int { return cmp.Compare(rank(x), rank(y)) })

	matches, room := &Matches{Tables: []Table{}}, min(v.policy.MaxBytes, maxSearchBytes)-len(`{"tables":[],"truncated":false}`)
	for _, table := range found {
		// A table with too many matches keeps those that fit.
		for jsonSize(table) >= room && len(table.Columns) > 0 {
			table.Columns, matches.Truncated = table.Columns[:len(table.Columns)/2], true
		}
		room -= jsonSize(table) + len(",")
		if room < 0 {
			matches.Truncated = true
			break
		}
		matches.Tables = append(matches.Tables, table)
		if matches.Truncated {
			break
		}
	}
	return matches, nil
}

func jsonSize(t Table) int {
	encoded, _ := json.Marshal(t) //nolint:errchkjson // strings and booleans always encode
	return len(encoded)
}
