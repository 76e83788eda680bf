package config

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly"
)

const (
	sampleRows       = 100
	sampleCharacters = 1000
	// A view can take any time, and a schema can have any number of them.
	sampleTimeout      = 2 * time.Second
	totalSampleTimeout = 30 * time.Second
)

// A surveyor looks at a database as its account sees it, without any policy.
type surveyor struct {
	db       *readonly.DB
	dialect  engine.Dialect
	catalog  *engine.Catalog
	deadline time.Time
}

func newSurveyor(ctx context.Context, db *readonly.DB) (*surveyor, error) {
	handle := (*engine.Handle)(db)
	if err := handle.Start(ctx); err != nil {
		return nil, engine.WithCause(err)
	}
	catalog, err := handle.Engine().Catalog(ctx, nil)
	if err != nil {
		return nil, fmt.Errorf("reading the schema: %w", engine.WithCause(err))
	}
	return &surveyor{db, handle.Engine().Dialect(), catalog, time.Now().Add(totalSampleTimeout)}, nil
}

// proposals has an entry for each column. Without a sample, which it reports,
// they rest on names and types alone.
func (s *surveyor) proposals(ctx context.Context, table *engine.Relation) (proposals []proposal, sampled bool) {
	samples, err := s.sample(ctx, table)
	for _, column := range table.Columns {
		proposals = append(proposals, propose(s.dialect.Name, table, column, samples[column]))
	}
	return proposals, err == nil // the error is dropped, since it could quote a value
}

// sample returns the starts of the first values that are not empty.
func (s *surveyor) sample(ctx context.Context, table *engine.Relation) (map[*engine.Column][]string, error) {
	ctx, cancel := context.WithTimeout(ctx, min(sampleTimeout, time.Until(s.deadline)))
	defer cancel()
	text := "text"
	if s.dialect.Name == "mysql" || s.dialect.Name == "mariadb" {
		text = "char"
	}
	var asked []*engine.Column
	var items []string
	var values []any
	for _, column := range table.Columns {
		if isTextual(s.dialect.Name, column) {
			items = append(items, fmt.Sprintf("substr(CAST(%s AS %s), 1, %d)", s.dialect.Quote(column.Name), text, sampleCharacters))
			asked, values = append(asked, column), append(values, new(sql.NullString))
		}
	}
	if len(asked) == 0 {
		return map[*engine.Column][]string{}, nil
	}
	//nolint:gosec // every name comes from the catalog, and is quoted
	rows, err := s.db.QueryContext(ctx, fmt.Sprintf("SELECT %s FROM %s.%s LIMIT %d",
		strings.Join(items, ", "), s.dialect.Quote(table.Schema), s.dialect.Quote(table.Table), sampleRows))
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	samples := map[*engine.Column][]string{}
	for rows.Next() {
		if err := rows.Scan(values...); err != nil {
			return nil, err
		}
		for i, column := range asked {
			if value := strings.TrimSpace(values[i].(*sql.NullString).String); value != "" {
				samples[column] = append(samples[column], value)
			}
		}
	}
	return samples, rows.Err()
}
