package config

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/mcpguard/mcpguard/internal/engine"
	"github.com/mcpguard/mcpguard/readonly"
)

// Review returns a warning for each column that some caller can read in clear,
// and that [Draft] would protect. It takes what [Config.Open] returned, and reads
// a few rows of each table. No warning holds a value.
func (c *Config) Review(ctx context.Context, db *readonly.DB, reader *readonly.Reader) (warnings []string, err error) {
	inClear := map[engine.Name]map[string]string{} // by column, the first to read it
	for _, role := range slices.Concat([]string{""}, slices.Sorted(maps.Keys(c.Policy.Roles))) {
		if err := addReadable(ctx, inClear, reader, role); err != nil {
			return nil, err
		}
	}
	s, err := newSurveyor(ctx, db)
	if err != nil {
		return nil, err
	}
	unsampled := 0
	for _, table := range s.catalog.Relations {
		readers := inClear[table.Name]
		columns := slices.DeleteFunc(slices.Clone(table.Columns), func(column *engine.Column) bool { return readers[column.Name] == "" })
		proposals, sampled := s.proposals(ctx, table, columns)
		if !sampled {
			unsampled++
		}
		for i, p := range proposals {
			if p.mask != "" {
				warnings = append(warnings, fmt.Sprintf("%s.%s is readable by %s, and %s; consider the mask %s",
					table.Name, columns[i].Name, readers[columns[i].Name], p.reason, p.mask))
			}
		}
	}
	if unsampled > 0 {
		warnings = append(warnings, fmt.Sprintf("%d tables gave no sample in time, or may not be read, and were judged by names and types alone", unsampled))
	}
	return warnings, ctx.Err()
}

func addReadable(ctx context.Context, inClear map[engine.Name]map[string]string, reader *readonly.Reader, role string) error {
	caller, who := readonly.Caller{ID: "review", Alone: true}, "callers"
	if role != "" {
		caller.Scopes, who = []string{role}, "the role "+role
	}
	ctx = readonly.WithCaller(ctx, caller)
	tables, err := reader.Tables(ctx, "")
	for _, listed := range tables {
		table, describeErr := reader.Describe(ctx, listed.Schema, listed.Name)
		if describeErr != nil {
			return describeErr
		}
		name := engine.Name{Schema: table.Schema, Table: table.Name}
		if inClear[name] == nil {
			inClear[name] = map[string]string{}
		}
		for _, column := range table.Columns {
			if column.Mask == "" && inClear[name][column.Name] == "" {
				inClear[name][column.Name] = who
			}
		}
	}
	return err
}
