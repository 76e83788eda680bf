// Package shop is the database of the examples.
package shop

import (
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strconv"

	_ "modernc.org/sqlite" // the driver
)

const seed = `
CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT NOT NULL, email TEXT NOT NULL);
CREATE TABLE orders (
	id INTEGER PRIMARY KEY,
	customer_id INTEGER NOT NULL REFERENCES customers,
	status TEXT NOT NULL,
	amount_cents INTEGER NOT NULL,
	is_test INTEGER NOT NULL,
	created_at TEXT NOT NULL
);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 12)
INSERT INTO customers SELECT i, 'Customer ' || i, 'customer' || i || '@example.com' FROM n;
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 36)
INSERT INTO orders SELECT
	i, 1 + i % 12,
	CASE i % 3 WHEN 0 THEN 'pending' WHEN 1 THEN 'paid' ELSE 'shipped' END,
	999 + i * 250, i > 30, datetime('2026-01-01', i || ' days')
FROM n;`

// Prepare returns the path of a shop database, which it creates if it is
// absent. For an empty path it makes a temporary one, which cleanup removes.
func Prepare(path string) (_ string, cleanup func(), err error) {
	cleanup = func() {}
	if path == "" {
		dir, err := os.MkdirTemp("", "shop")
		if err != nil {
			return "", nil, err
		}
		path, cleanup = filepath.Join(dir, "shop.db"), func() { _ = os.RemoveAll(dir) }
	}
	_, err = os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		err = create(path)
	}
	if err != nil {
		cleanup()
		return "", nil, fmt.Errorf("database %s: %w", path, err)
	}
	return path, cleanup, nil
}

func create(path string) error {
	db, err := OpenWritable(path)
	if err != nil {
		return err
	}
	_, err = db.Exec("BEGIN;" + seed + "COMMIT;")
	return errors.Join(err, db.Close())
}

// OpenWritable opens an ordinary connection, which can do anything.
func OpenWritable(path string) (*sql.DB, error) {
	return sql.Open("sqlite", "file:"+url.PathEscape(path)+"?_pragma=busy_timeout(5000)")
}

// ReadOnlyMode reads MCP_READ_ONLY. A value that is not a boolean is an error,
// so that a typo does not leave the database writable.
func ReadOnlyMode() (bool, error) {
	value := os.Getenv("MCP_READ_ONLY")
	if value == "" {
		return false, nil
	}
	on, err := strconv.ParseBool(value)
	if err != nil {
		return false, fmt.Errorf("MCP_READ_ONLY is %q; set it to 1, 0, true or false", value)
	}
	return on, nil
}
