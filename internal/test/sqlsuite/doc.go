// Package sqlsuite holds the tests that SQLite, PostgreSQL, MariaDB and MySQL all
// have to pass. They use real databases, through the exported API. What only
// one dialect can express is tested in that engine's own package.
package sqlsuite
