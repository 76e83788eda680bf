package confirm

import "strings"

// A Preview says what a call would do. An approval holds for one preview: if any
// field but Reason has changed by the time the answer arrives, the question is asked again.
type Preview struct {
	// Reason says why a person is asked, such as "refunds over $50 need approval".
	Reason string
	// Summary is one line, such as "Delete order 7".
	Summary string
	// Details is the place for text from arguments or rows.
	Details []Detail
	// Version identifies the state that was previewed, such as a row version.
	// It is not shown. The handler gets it from guard.ApprovedFrom, to make its
	// write conditional.
	Version string
	// Skip lets a harmless case run without confirmation.
	Skip bool
}

// A Detail is one labelled value of a Preview. The label is shown unquoted, so it
// must be the server's own text. [Text], [List] and [Table] make details with more structure.
type Detail struct {
	Label string
	// Value is all that the detail shows. For a list or a table it has a line for each item or row.
	Value string

	shape *shape // nil for a plain value
}

// A Kind is how a [Detail] is laid out.
type Kind string

// The kinds of detail.
const (
	KindValue Kind = ""
	KindText  Kind = "text"
	KindList  Kind = "list"
	KindTable Kind = "table"
)

type shape struct {
	kind Kind
	// value is the Value that the items or rows were made into.
	value   string
	items   []string
	columns []string
	rows    [][]Cell
	// whole keeps a prompt from shortening it.
	whole bool
	// others counts the further details that its argument has. Those with the fewest get their room first.
	others int
}

// Text returns a detail that keeps its lines, such as a file's content or a statement.
func Text(label, text string) Detail { return shaped(label, shape{kind: KindText, value: text}) }

// List returns a detail with one line for each item.
func List(label string, items ...string) Detail {
	lines := make([]string, len(items))
	for i, item := range items {
		lines[i] = oneLine(item)
	}
	return shaped(label, shape{kind: KindList, value: strings.Join(lines, "\n"), items: items})
}

// A Cell is one value in a [Table].
type Cell struct {
	Value string
	// Changes says that the call replaces Value with New.
	Changes bool
	New     string
}

// Table returns a detail with a cell for each column in each row. Put the key and the
// columns that change first: a prompt that lacks room leaves out the last ones.
func Table(label string, columns []string, rows [][]Cell) Detail {
	t := table{columns, rows}.rectangular()
	lines := t.lines(view{rows: len(t.rows), columns: len(t.columns), width: noLimit}, new(omissions))
	return shaped(label, shape{kind: KindTable, value: strings.Join(lines, "\n"), columns: t.columns, rows: t.rows})
}

func shaped(label string, s shape) Detail { return Detail{label, s.value, &s} }

// Kind returns how the detail is laid out. One whose Value was replaced, as to hide a
// secret, is a text.
func (d Detail) Kind() Kind {
	switch {
	case d.shape == nil:
		return KindValue
	case d.Value != d.shape.value:
		return KindText
	}
	return d.shape.kind
}

// Items returns those of a [List], or nil.
func (d Detail) Items() []string {
	if d.Kind() != KindList {
		return nil
	}
	return d.shape.items
}

// Cells returns the columns and rows of a [Table], or nil.
func (d Detail) Cells() (columns []string, rows [][]Cell) {
	if d.Kind() != KindTable {
		return nil, nil
	}
	return d.shape.columns, d.shape.rows
}
