package testdb

import (
	"database/sql"
	"errors"
	"testing"
)

// Value returns the first value of a query as text, with NULL as "".
func Value(tb testing.TB, db *sql.DB, query string, args ...any) string {
	tb.Helper()
	var v sql.NullString
	if err := db.QueryRow(query, args...).Scan(&v); err != nil {
		tb.Fatalf("%s: %v", query, err)
	}
	return v.String
}

// Ways are the ways in which a handler can send a statement.
var Ways = map[string]func(db *sql.DB, query string) error{
	"Exec": func(db *sql.DB, query string) error {
		_, err := db.Exec(query)
		return err
	},
	"Query": func(db *sql.DB, query string) error { return db.QueryRow(query).Scan(new(any)) },
	"Prepare": func(db *sql.DB, query string) error {
		stmt, err := db.Prepare(query)
		if err != nil {
			return err
		}
		defer stmt.Close()
		_, err = stmt.Exec()
		return err
	},
	"Tx": func(db *sql.DB, query string) error {
		tx, err := db.Begin()
		if err != nil {
			return err
		}
		_, err = tx.Exec(query)
		return errors.Join(err, tx.Commit())
	},
}
