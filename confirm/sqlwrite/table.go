package sqlwrite

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
)

// A table is what the writing account finds out about one. It is read anew for
// each preview, and again under the write's lock.
type table struct {
	engine.Name
	columns, key []*column
	// keyless says that it has no primary key. key then has the columns of its foreign
	// keys: rows that agree in those are deleted together.
	keyless bool
	// parents are the table's own foreign keys.
	parents []*foreignKey
	// triggersUnknown says that the account could not tell whether there are triggers.
	triggers        []trigger
	triggersUnknown bool
	// reusesKeys says that a new row is numbered one past the highest that there is.
	reusesKeys bool
	// denied holds the operations for which the account has no privilege.
	denied []Operation
	// unfit says why no write to the table could be previewed or undone.
	unfit string
}

type column struct {
	name  string
	index int
	// declared is the whole type, and family what the dialect needs to know of it.
	declared, family string
	// size and scale are for MySQL: a string's length, and the digits after a point.
	size, scale int
	// charset and collation are for MySQL.
	charset, collation           string
	notNull, indexed, hasDefault bool
	// generated is computed from other columns, and onUpdate set by each UPDATE.
	generated, onUpdate bool
	// backfill is what the rows got that were there when the column was added, if
	// PostgreSQL still knows that.
	backfill value
	// numbered gets the next number if it is given NULL.
	numbered bool
}

// followsOthers reports whether an UPDATE of other columns can change this one.
func (c *column) followsOthers() bool { return c.generated || c.onUpdate }

func (c *column) holdsTime() bool { return strings.Contains(strings.ToLower(c.declared), "time") }

// A dialect is what differs between the engines. All its SQL is its own.
type dialect interface {
	// begin returns the statements that start a session of this mode.
	begin(s *session) []*query
	// inspect returns a table without columns if there is none that the account
	// can see. In a session that writes, its definition then stays as it is.
	inspect(s *session, name engine.Name) (*table, error)
	// childKeys returns the foreign keys to t, and whether those are surely all.
	childKeys(s *session, t *table) (keys []*foreignKey, complete bool, err error)
	checks(s *session, t *table) ([]check, error)

	// exact returns an expression for the value that the column called name holds,
	// on either connection. decode then takes what was read for it.
	exact(c *column, name string) string
	decode(c *column, read any) value
	// proposed returns the item of a select list that computes a new value, and
	// convert what c would hold once each such value is assigned to it.
	proposed(c *column, x expression) string
	convert(s *session, c *column, values []value) ([]value, error)
	// bind adds a value of c to q, and returns the expression for it.
	bind(q *query, c *column, v value) string
}

func (t *table) add(c *column) {
	c.index, t.columns = len(t.columns), append(t.columns, c)
}

// column finds one by the catalog's spelling, or else in any letter case.
func (t *table) column(name string) *column {
	i := slices.IndexFunc(t.columns, func(c *column) bool { return c.name == name })
	if i < 0 {
		i = slices.IndexFunc(t.columns, func(c *column) bool { return strings.EqualFold(c.name, name) })
	}
	if i < 0 {
		return nil
	}
	return t.columns[i]
}

// columnsNamed returns false if one of them does not exist.
func (t *table) columnsNamed(names []string) ([]*column, bool) {
	columns := make([]*column, len(names))
	for i, name := range names {
		columns[i] = t.column(name)
	}
	return columns, !slices.Contains(columns, nil)
}

// layout differs between two tables whose rows cannot stand for each other.
func (t *table) layout() string {
	var parts []string
	for _, c := range t.columns {
		parts = append(parts, c.name, c.declared, fmt.Sprint(c.generated, c.onUpdate))
	}
	return digest(append(parts, namesOf(t.key)...)...)
}

func namesOf(columns []*column) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.name
	}
	return names
}

func (t *table) nullable(names []string) bool {
	columns, known := t.columnsNamed(names)
	return known && !slices.ContainsFunc(columns, func(c *column) bool { return c.notNull })
}

// known is what a transaction or a preview has read of the catalog. It reads each thing once.
type known struct {
	tables map[engine.Name]*table
	keys   map[*table][]*foreignKey
	grants grants
}

func newKnown() *known {
	return &known{tables: map[engine.Name]*table{}, keys: map[*table][]*foreignKey{}}
}

func (s *session) definition(name engine.Name) (*table, error) {
	if t := s.known.tables[name]; t != nil {
		return t, nil
	}
	t, err := s.inspect(s, name)
	if err != nil {
		return nil, err
	}
	t.keyless = len(t.key) == 0
	if t.keyless {
		t.key = slices.DeleteFunc(slices.Clone(t.columns), func(c *column) bool {
			return !slices.ContainsFunc(t.parents, func(key *foreignKey) bool { return containsFold(key.childColumns, c.name) })
		})
	}
	s.known.tables[name] = t
	return t, nil
}

// keysTo returns the foreign keys to t, and whether those are surely all.
func (s *session) keysTo(t *table) (keys []*foreignKey, complete bool, err error) {
	if keys, ok := s.known.keys[t]; ok {
		return keys, true, nil
	}
	keys, complete, err = s.childKeys(s, t)
	if complete && err == nil {
		s.known.keys[t] = keys
	}
	return keys, complete, err
}

const notATable = "it is not a plain table"

// setKey takes each column's place in the primary key from a field of its record.
func (t *table) setKey(columns []record, field int) {
	t.key = slices.DeleteFunc(slices.Clone(t.columns), func(c *column) bool { return columns[c.index].number(field) == 0 })
	slices.SortFunc(t.key, func(x, y *column) int { return int(columns[x.index].number(field) - columns[y.index].number(field)) })
}
