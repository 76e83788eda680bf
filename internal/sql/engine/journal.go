package engine

import (
	"fmt"
	"slices"
)

// JournalSQL returns the statements that create the journal on "sqlite", "postgres",
// "mysql" or "mariadb". They change nothing if it exists.
func JournalSQL(engineName string) ([]string, error) {
	if !slices.Contains([]string{"sqlite", "postgres", "mysql", "mariadb"}, engineName) {
		return nil, fmt.Errorf("%q is none of sqlite, postgres, mysql and mariadb", engineName)
	}
	const table = `CREATE TABLE IF NOT EXISTS mcpguard_undo (
  id varchar(32) NOT NULL PRIMARY KEY,
  format_version integer NOT NULL,
  owner varchar(64) NOT NULL,
  caller text NOT NULL,
  written_at bigint NOT NULL,
  expires_at bigint NOT NULL,
  table_schema text NOT NULL,
  table_name text NOT NULL,
  operation varchar(8) NOT NULL,
  row_count integer NOT NULL,
  undo_id varchar(32),
  undone_by text,
  content `
	const byOwner, byExpiry = "(owner, written_at)", "(expires_at)"
	if engineName == "mysql" || engineName == "mariadb" {
		return []string{table + "longtext NOT NULL,\n  KEY " + byOwner + ",\n  KEY " + byExpiry + "\n) ENGINE = InnoDB CHARACTER SET utf8mb4 COLLATE utf8mb4_bin"}, nil
	}
	return []string{
		table + "text NOT NULL\n)",
		"CREATE INDEX IF NOT EXISTS mcpguard_undo_owner ON mcpguard_undo " + byOwner,
		"CREATE INDEX IF NOT EXISTS mcpguard_undo_expiry ON mcpguard_undo " + byExpiry,
	}, nil
}
