// Package sakila loads a rental shop into a test's database: pagila on PostgreSQL, and
// Sakila on the other engines. The schemas come from the public test data, with their
// views and triggers, and the rows from a seed.
package sakila

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/test/testdb"
	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

// Load fills an empty database of the engine "postgres", "mysql", "mariadb" or "sqlite".
// The same seed gives the same rows on each. Whatever the seed, customer 1 is [Known].
func Load(tb testing.TB, db *testdb.Database, engine string, seed uint64) {
	tb.Helper()
	inserts := strings.Join(generate(engine, seed), ";\n") + ";\n"
	// Each store has a manager, who works at a store, so the keys are not checked.
	switch engine {
	case "postgres":
		db.Exec(tb, read(tb, "pagila", "schema.sql"))
		db.Exec(tb, "SET search_path = public; SET session_replication_role = replica;\n"+inserts+
			"RESET session_replication_role; REFRESH MATERIALIZED VIEW rental_by_category;"+advanceSequences)
	case "sqlite":
		db.Exec(tb, "BEGIN;\n"+read(tb, "sakila", "sqlite.sql")+";\nPRAGMA defer_foreign_keys = 1;\n"+inserts+"COMMIT")
	default:
		db.Exec(tb, forDriver(read(tb, "sakila", "mysql.sql")))
		db.Exec(tb, "SET foreign_key_checks = 0; BEGIN;\n"+inserts+"COMMIT; SET foreign_key_checks = 1")
	}
}

// advanceSequences lets a test insert rows without keys.
const advanceSequences = `SELECT setval(oid::regclass, 100000) FROM pg_class WHERE relkind = 'S'`

func read(tb testing.TB, set, file string) string {
	tb.Helper()
	script, err := os.ReadFile(filepath.Join(testenv.Data(tb, set), file))
	if err != nil {
		tb.Fatal(err)
	}
	return strings.ReplaceAll(string(script), "\r", "")
}

var (
	ownSchema = regexp.MustCompile(`(?m)^(DROP SCHEMA|CREATE SCHEMA|USE) .*$|\bsakila\.`)
	delimiter = regexp.MustCompile(`(?m)^DELIMITER .*$`)
	otherEnd  = regexp.MustCompile(`(?m)(;;|//|\$\$)[ \t]*$`)
)

// forDriver makes a script for the mysql client run in the current database. The server
// finds the end of a routine by itself.
func forDriver(script string) string {
	script = delimiter.ReplaceAllString(ownSchema.ReplaceAllString(script, ""), "")
	return otherEnd.ReplaceAllString(script, ";")
}
