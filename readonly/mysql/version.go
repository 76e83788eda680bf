package mysql

import (
	"context"
	"crypto/sha256"
	"database/sql/driver"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// A relation's Version is a digest of its definition, behind a letter for the
// statement that gave it. The servers have no counter of schema changes, and
// information_schema is too slow to ask for every query.
const (
	byDefinition = "d"
	// byColumns is for an account that may not see the definition: one with
	// grants on single columns, or without SHOW VIEW.
	byColumns = "c"
)

func versionQueries(relations []*engine.Relation) string {
	queries := make([]string, len(relations))
	for i, r := range relations {
		show := "SHOW CREATE TABLE "
		if strings.HasPrefix(r.Version, byColumns) {
			show = "SHOW COLUMNS FROM "
		}
		queries[i] = show + quoteRelation(r.Name)
	}
	return strings.Join(queries, ";")
}

// withoutCounter drops the table option that every insert changes.
func withoutCounter(definition string) string {
	const option = " AUTO_INCREMENT="
	options := strings.Index(definition, "\n) ENGINE=")
	if options < 0 {
		return definition
	}
	before, after, _ := strings.Cut(definition[options:], option)
	return definition[:options] + before + strings.TrimLeft(after, "0123456789")
}

// versionBatch is how many definitions one round trip asks for.
const versionBatch = 100

// versions returns the present version of each relation, by the statement that
// gave the one it has. It is empty for one that cannot be read that way.
func (s *session) versions(ctx context.Context, relations []*engine.Relation) ([]string, error) {
	var versions []string
	for len(versions) < len(relations) {
		finish := s.watch(ctx)
		read, err := s.readVersions(relations[len(versions):min(len(versions)+versionBatch, len(relations))])
		versions = append(versions, read...)
		err = finish(err)
		if isUnreadable(err) {
			versions = append(versions, "")
		} else if err != nil {
			return nil, err
		}
	}
	return versions, nil
}

// readVersions returns the versions up to the first failure, which ends the batch.
func (s *session) readVersions(relations []*engine.Relation) (versions []string, err error) {
	rows, err := s.QueryContext(context.Background(), versionQueries(relations), nil)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	return scanVersions(rows, relations)
}

// scanVersions starts at the current result set.
func scanVersions(rows driver.Rows, relations []*engine.Relation) (versions []string, err error) {
	for i, relation := range relations {
		if i > 0 {
			if err := rows.(driver.RowsNextResultSet).NextResultSet(); err != nil {
				return versions, err
			}
		}
		var text []byte
		err := eachRow(rows, func(r row) {
			for i := range r.values {
				text = append(append(text, withoutCounter(r.text(i))...), 0)
			}
		})
		if err != nil {
			return versions, err
		}
		digest := sha256.Sum256(text)
		versions = append(versions, relation.Version[:1]+string(digest[:]))
	}
	return versions, nil
}

// readable returns the named relations that can be read, with their versions.
func (s *session) readable(ctx context.Context, names []engine.Name, spared map[engine.Name]*engine.Relation) ([]*engine.Relation, error) {
	all := make([]*engine.Relation, len(names))
	for i, name := range names {
		all[i] = &engine.Relation{Name: name}
		if known := spared[name]; known != nil {
			all[i].Version = known.Version
		}
	}
	for _, kind := range []string{byDefinition, byColumns} {
		pending := slices.DeleteFunc(slices.Clone(all), func(r *engine.Relation) bool { return r.Version != "" })
		for _, r := range pending {
			r.Version = kind
		}
		versions, err := s.versions(ctx, pending)
		if err != nil {
			return nil, err
		}
		for i, r := range pending {
			r.Version = versions[i]
		}
	}
	return slices.DeleteFunc(all, func(r *engine.Relation) bool { return r.Version == "" }), nil
}

// isUnreadable reports whether the server blames the relation, which is gone,
// broken or not granted, and not the moment.
func isUnreadable(err error) bool {
	switch errorNumber(err) {
	case 0, errLockWait, errDeadlock, errUserLimit, errConnectionKilled, errNodeNotReady,
		errInterrupted, errMariaDBTimeout, errMySQLTimeout, errOutOfMemory, errOutOfResources, errShutdown:
		return false
	}
	return true
}
