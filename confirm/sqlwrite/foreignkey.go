package sqlwrite

import (
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// A foreignKey says that columns of child hold the values of those of parent. On
// PostgreSQL either may be a partition of the table that is written.
type foreignKey struct {
	child, parent               engine.Name
	childColumns, parentColumns []string
	onDelete                    action
	// nulled are the columns that SET NULL sets.
	nulled []string
	// deferrable says that its check can wait for the end of the transaction.
	deferrable bool

	// The rest is for PostgreSQL. root is the table of which child is a partition.
	root                  engine.Name
	childSight, rootSight sight
	// counted says that the server counts the rows which a transaction writes.
	counted bool
	// parentSecured says that row security holds on parent, and parentUnlockable that
	// the account may not lock rows there.
	parentSecured, parentUnlockable bool
}

// sight is how much of a table the account is known not to see.
type sight struct {
	// unreadable is for a missing grant, and partial for row security.
	unreadable, partial bool
}

// An action is what the database does to a row whose parent is deleted, in the
// words of the SQL standard. It is empty if the account cannot tell.
type action string

const (
	cascade    action = "CASCADE"
	setNull    action = "SET NULL"
	setDefault action = "SET DEFAULT"
	noAction   action = "NO ACTION"
	restrict   action = "RESTRICT"
)

// name tells a key from the others of its table. It is stored in the journal.
func (k *foreignKey) name() string {
	return k.parent.String() + "(" + strings.Join(k.childColumns, ",") + ")"
}

// collectKeys reads foreign keys from records of: an id, the child's schema, table and
// column, and the parent's schema, table and column. rest reads what follows those.
func collectKeys(records []record, rest func(*foreignKey, record)) (keys []*foreignKey) {
	for i, r := range records {
		if i == 0 || !slices.Equal(r[:3], records[i-1][:3]) {
			keys = append(keys, &foreignKey{child: engine.Name{Schema: r[1], Table: r[2]}, parent: engine.Name{Schema: r[4], Table: r[5]}})
		}
		k := keys[len(keys)-1]
		k.childColumns, k.parentColumns = append(k.childColumns, r[3]), append(k.parentColumns, r[6])
		rest(k, r)
	}
	return keys
}

// refersTo returns the condition that the row called child refers to the one called parent.
func (db *database) refersTo(k *foreignKey, child, parent string) string {
	terms := make([]string, len(k.childColumns))
	for i, name := range k.childColumns {
		// The parent stands first, since SQLite takes the collation from there.
		terms[i] = parent + "." + db.quote(k.parentColumns[i]) + " = " + child + "." + db.quote(name)
	}
	return strings.Join(terms, " AND ")
}

// inPartition returns a condition to append, which keeps the rows that are read from
// one table to those of the partition on which a constraint is declared.
func (db *database) inPartition(q *query, prefix string, read, declared engine.Name) string {
	if read == declared || !db.is("postgres") {
		return ""
	}
	return " AND " + prefix + "tableoid IN (SELECT relid FROM pg_partition_tree(" + q.arg(db.qualified(declared)) + "::regclass))"
}
