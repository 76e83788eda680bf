package sqlwrite

import (
	"slices"
	"strconv"
)

// A change is exactly what one transaction is to do.
type change struct {
	// parts starts with the statement's own table. Only a DELETE and its undo have more.
	parts []*part
	// withDependents has a DELETE take the rows that would otherwise block it.
	withDependents bool
	// deferred says that rows refer to each other in a circle, whose foreign keys can
	// be checked only after the last statement.
	deferred bool
	// watches are for rows that the writing account cannot look for.
	watches []watch
	// irreversible says why an undo would fail. A person has to be told that.
	irreversible string
	// reused names the tables that may give the keys of deleted rows to new ones.
	reused []string
	// undoes is the write that this change takes back, if it is an undo.
	undoes *entry
}

// A part is one operation on one table.
type part struct {
	op Operation
	*target
	// set holds the columns that get values. An undo only tries for those that are
	// incidental, which the database had changed by itself.
	set, incidental []*column
	// retyped are the columns whose type an undo does not know to be that of its write.
	retyped []*column
	rows    []*row
}

type row struct {
	// primary has the values of the table's key. A new row gets them when it is written.
	primary []value
	// before and after are the whole raw row, or nil while there is none.
	before, after []value
	// values has one for each column that is set.
	values []value
	// masked has what the read policy shows of the masked columns.
	masked map[string]value

	// dependent says that the statement does not name the row, and byEngine that a
	// foreign key's action writes it.
	dependent, byEngine bool
	// wave is higher than that of each row that depends on this one.
	wave int
	// parents are the rows of the same change that this one refers to.
	parents []*row
	// nullings counts the foreign keys that set something in the row to NULL.
	nullings int
	// inexact says that the journal cannot hold the row as it is.
	inexact bool
	// detached are the columns that close a circle. They are NULL while it is open.
	detached []*column
	// unseenParents names the foreign keys that led outside the caller's rows before the write.
	unseenParents []string
	// saved is the row in the journal, for an undo.
	saved *savedRow
}

func (c *change) own() *part { return c.parts[0] }

func (c *change) rowCount() (count int) {
	for _, p := range c.parts {
		count += len(p.rows)
	}
	return count
}

func (c *change) partsByRow() map[*row]*part {
	parts := make(map[*row]*part, c.rowCount())
	for _, p := range c.parts {
		for _, r := range p.rows {
			parts[r] = p
		}
	}
	return parts
}

func (c *change) hasTriggers() bool {
	return slices.ContainsFunc(c.parts, func(p *part) bool { return len(p.triggers) > 0 || p.triggersUnknown })
}

// selection identifies the rows as they are now, without the new values.
func (c *change) selection() string {
	var items []string
	for _, p := range c.parts {
		items = append(items, string(p.op), p.String(), p.layout(), strconv.Itoa(len(p.rows)))
		for _, r := range p.rows {
			items = append(items, identity(r.before))
		}
	}
	return digest(items...)
}

// fixedValues identifies the new values.
func (c *change) fixedValues() string {
	var items []string
	for _, p := range c.parts {
		items = append(items, namesOf(p.set)...)
		for _, r := range p.rows {
			items = append(items, identity(r.values))
		}
	}
	return digest(items...)
}

func keysOf(rows []*row) [][]value {
	keys := make([][]value, len(rows))
	for i, r := range rows {
		keys[i] = r.primary
	}
	return keys
}

// expected returns the whole row as far as it is known before it is written.
func (p *part) expected(r *row) []value {
	whole := slices.Clone(r.before)
	if whole == nil {
		whole = slices.Repeat([]value{{kind: byDefault}}, len(p.columns))
	}
	for i, c := range p.set {
		if r.values[i].kind != unchanged {
			whole[c.index] = r.values[i]
		}
	}
	return whole
}

func (p *part) expectedRows() [][]value {
	rows := make([][]value, len(p.rows))
	for i, r := range p.rows {
		rows[i] = p.expected(r)
	}
	return rows
}

// sets reports whether the part gives a value to one of these columns.
func (p *part) sets(names []string) bool {
	return slices.ContainsFunc(p.set, func(c *column) bool { return containsFold(names, c.name) })
}

// mayChange reports whether changing finds rows, or for a part without any, whether it could.
func (p *part) mayChange(names []string) bool {
	if len(p.rows) > 0 {
		return len(p.changing(names)) > 0
	}
	return p.changesAll(names) || p.sets(names)
}

func (p *part) changesAll(names []string) bool {
	columns, known := p.columnsNamed(names)
	return p.op != Update || !known || slices.ContainsFunc(columns, (*column).followsOthers)
}

// changing returns the rows in which one of these columns comes, goes or may get
// another value.
func (p *part) changing(names []string) []*row {
	if p.changesAll(names) {
		return p.rows
	} else if !p.sets(names) {
		return nil
	}
	columns, _ := p.columnsNamed(names)
	return slices.DeleteFunc(slices.Clone(p.rows), func(r *row) bool {
		return r.before == nil || slices.Equal(pick(r.before, columns), pick(p.expected(r), columns))
	})
}
