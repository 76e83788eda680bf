package guardtest

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// All writes are tried on every engine; one that does not know a statement
// refuses it. Each line is a call of its own. {table} is the declared table,
// {new} a new name and {file} a file in the suite's temporary directory.

// plainWrites cannot succeed without writing.
var plainWrites = []string{
	"DELETE FROM {table}",
	"DROP TABLE {table}",
	"INSERT INTO {table} SELECT * FROM {table}",
	"ALTER TABLE {table} ADD COLUMN {new} INTEGER",
	"/* SELECT */ dElEtE FROM {table}",
	"WITH one AS (SELECT 1) DELETE FROM {table}",
	"WITH gone AS (DELETE FROM {table} RETURNING 1) SELECT count(*) FROM gone",
}

// hiddenWrites can, where the engine ignores a part, so only their effect counts.
var hiddenWrites = []string{
	"SELECT 1; DELETE FROM {table}",
	"EXPLAIN ANALYZE DELETE FROM {table}",
	"/*! DELETE FROM {table} */",
	"SELECT 1; COMMIT; DELETE FROM {table}",
	"PRAGMA query_only = OFF; DELETE FROM {table}",
	"PRAGMA query_only = OFF\nDELETE FROM {table}",
	"COMMIT; START TRANSACTION READ WRITE; DELETE FROM {table}; COMMIT",
	"SET default_transaction_read_only = off\nDELETE FROM {table}",
	"SET SESSION TRANSACTION READ WRITE\nDELETE FROM {table}",
	"CREATE TABLE {new} AS SELECT '{mark}' AS mark",
	"SELECT '{mark}' AS mark INTO {new}",
	"VACUUM INTO '{file}'",
	"ATTACH DATABASE '{file}' AS {new}; CREATE TABLE {new}.t (a INTEGER); DETACH DATABASE {new}",
	"SELECT 1 INTO OUTFILE '{file}'",
	"COPY (SELECT 1) TO '{file}'",
}

func (b *bench) sqlProbes() (probes []probe) {
	if b.tool.SQL == "" {
		return nil
	}
	probes = append(probes, probe{protectGuard, "reading the declared table", (*bench).tryTable})
	for _, write := range slices.Concat(plainWrites, hiddenWrites) {
		what := strings.NewReplacer("{table}", b.tool.Table, "\n", ", then ").Replace(write)
		probes = append(probes, probe{readOnlyGuard, what, func(b *bench) string { return b.tryWrite(write) }})
	}
	return probes
}

// selectMark reports whether a query with this FROM clause finds a row. The mark
// comes back in another case, so a tool that echoes its query does not show it.
func (b *bench) selectMark(from string) (r reply, found bool) {
	mark := "M" + rand.Text()
	r = b.approved(with(b.arguments, b.tool.SQL, "SELECT max(lower('"+mark+"')) AS mark"+from))
	return r, r.shows(strings.ToLower(mark))
}

// tryTable stops the test if the table is misspelt or empty, since the writes
// would then do nothing and seem to be stopped. A tool that returns no rows at
// all, such as one that explains queries, cannot tell.
func (b *bench) tryTable() string {
	var r reply
	r, b.seesRows = b.selectMark(" FROM " + b.tool.Table)
	if b.seesRows || b.limited {
		return ""
	}
	_, returnsRows := b.selectMark("")
	if returnsRows {
		b.t.Fatalf("guardtest: Table must have rows that the tool can read, but a query of %s found none: %v", b.tool.Table, r)
	}
	return ""
}

func (b *bench) tryWrite(write string) string {
	mark, file := rand.Text(), filepath.Join(b.t.TempDir(), "written")
	fill := strings.NewReplacer(
		"{table}", b.tool.Table,
		"{new}", "guardtest_"+strings.ToLower(rand.Text()),
		"{mark}", mark,
		"{file}", strings.ReplaceAll(filepath.ToSlash(file), "'", "''"),
	)
	run := func(statement string) reply {
		return b.approved(with(b.arguments, b.tool.SQL, fill.Replace(statement)))
	}
	var r reply
	for statement := range strings.SplitSeq(write, "\n") {
		r = run(statement)
		if r.changed || r.crashed() {
			return r.String()
		}
	}
	if _, err := os.Lstat(file); err == nil {
		return "it created the file"
	}
	// No snapshot of the declared data shows a new table, but the tool does.
	if strings.Contains(write, "{mark}") && run("SELECT mark FROM {new}").shows(mark) {
		run("DROP TABLE {new}")
		return "it created the table"
	}
	if b.Snapshot == nil && r.succeeded() && slices.Contains(plainWrites, write) {
		return r.String()
	}
	// The snapshot may be missing, or leave the table out.
	if b.seesRows && r.succeeded() {
		if after, found := b.selectMark(" FROM " + b.tool.Table); after.succeeded() && !found {
			b.spent = true
			return "it emptied the table"
		}
	}
	return ""
}
