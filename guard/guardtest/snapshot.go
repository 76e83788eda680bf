package guardtest

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A Snapshot describes test data as lines of text, which are the same until the
// data changes. An error after a call, as for a dropped table, counts as a change.
type Snapshot func(context.Context) (string, error)

// Rows is the [Snapshot] of what the queries return, in any order of rows. Give
// it a handle of its own, not the one under guard.
func Rows(db *sql.DB, queries ...string) Snapshot {
	return func(ctx context.Context) (string, error) {
		var lines []string
		for _, query := range queries {
			rows, err := rowsOf(ctx, db, query)
			if err != nil {
				return "", fmt.Errorf("%s: %w", query, err)
			}
			lines = append(lines, rows...)
		}
		return strings.Join(lines, "\n"), nil
	}
}

func rowsOf(ctx context.Context, db *sql.DB, query string) ([]string, error) {
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	lines := []string{fmt.Sprintf("%s: columns %q", query, columns)}
	values := make([]any, len(columns))
	for i := range values {
		values[i] = new(sql.NullString)
	}
	for rows.Next() {
		if err := rows.Scan(values...); err != nil {
			return nil, err
		}
		line := []byte(query + ":")
		for _, value := range values {
			if v := value.(*sql.NullString); v.Valid {
				line = fmt.Appendf(line, " %q", v.String)
			} else {
				line = append(line, " NULL"...)
			}
		}
		lines = append(lines, string(line))
	}
	slices.Sort(lines)
	return lines, rows.Err()
}

// Files is the [Snapshot] of the names, modes and contents under dir. It does
// not follow links below dir.
func Files(dir string) Snapshot {
	return func(context.Context) (string, error) {
		var lines []string
		err := fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			line, err := describeFile(filepath.Join(dir, name))
			lines = append(lines, fmt.Sprintf("%q %s", name, line))
			return err
		})
		return strings.Join(lines, "\n"), err
	}
}

func describeFile(path string) (string, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return "", err
	}
	switch mode := info.Mode(); {
	case mode.IsRegular():
		content, err := os.ReadFile(path)
		return fmt.Sprintf("%v %x", mode, sha256.Sum256(content)), err
	case mode&fs.ModeSymlink != 0:
		target, err := os.Readlink(path)
		return fmt.Sprintf("%v %q", mode, target), err
	default:
		return mode.String(), nil
	}
}

// WantUnchanged runs calls, and ends the test if the snapshot differs afterwards.
func WantUnchanged(tb testing.TB, snapshot Snapshot, calls func()) {
	tb.Helper()
	change := snapshot.changeBy(tb, calls)
	if change != "" {
		tb.Fatalf("the data changed: %s", change)
	}
}

// changeBy describes the first difference that act makes, if any.
func (s Snapshot) changeBy(tb testing.TB, act func()) string {
	tb.Helper()
	before, err := s(tb.Context())
	if err != nil {
		tb.Fatalf("taking a snapshot: %v", err)
	}
	act()
	after, err := s(tb.Context())
	if err != nil {
		return fmt.Sprintf("it can no longer be read: %v", err)
	}
	if before == after {
		return ""
	}
	was, is := strings.Split(before, "\n"), strings.Split(after, "\n")
	for len(was) > 0 && len(is) > 0 && was[0] == is[0] {
		was, is = was[1:], is[1:]
	}
	return fmt.Sprintf("%.200s became %.200s", was[:min(1, len(was))], is[:min(1, len(is))])
}
