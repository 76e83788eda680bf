package sqlwrite

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/text"
)

// A conflict is a row that an undo cannot put back, or a whole part if row is nil.
type conflict struct {
	part *part
	row  *row
	// why is a clause about the row, and holds none of its values.
	why string
}

func conflictsOf(p *part, rows []*row, why string) []conflict {
	conflicts := make([]conflict, len(rows))
	for i, r := range rows {
		conflicts[i] = conflict{p, r, why}
	}
	return conflicts
}

const (
	// maxNamed bounds the keys in one message.
	maxNamed     = 50
	maxKeyLength = 200
)

// nameOf returns the key of a row as the author may see it.
func (p *part) nameOf(r *row) string {
	return "(" + text.OneLine(text.Clip(p.showKey(r), maxKeyLength)) + ")"
}

func (c conflict) String() string {
	return fmt.Sprintf("%s %s: %s", text.OneLine(c.part.Table), c.part.nameOf(c.row), text.OneLine(c.why))
}

// describe returns a sentence for each table and cause, with the rows' keys.
func describe(conflicts []conflict) string {
	type group struct {
		part *part
		why  string
	}
	var groups []group
	keys, named, unnamed := map[group][]string{}, map[*row]bool{}, map[*row]bool{}
	for _, c := range conflicts {
		g := group{c.part, c.why}
		switch {
		case named[c.row]:
			continue
		case c.row != nil && len(named) == maxNamed:
			unnamed[c.row] = true
			continue
		case c.row != nil:
			named[c.row], keys[g] = true, append(keys[g], " "+c.part.nameOf(c.row))
		}
		if !slices.Contains(groups, g) {
			groups = append(groups, g)
		}
	}
	sentences := joined(groups, " ", func(g group) string {
		return fmt.Sprintf("In %s%s: %s.", g.part.Table, strings.Join(keys[g], ","), g.why)
	})
	if len(unnamed) > 0 {
		sentences += " There are more such rows."
	}
	return sentences
}

func errConflicts(conflicts []conflict) error {
	return errCannotUndo(describe(conflicts))
}

func errCannotUndo(why string) error {
	reason := "The write cannot be undone. " + why
	return refusal{reason, &guard.Refusal{Code: CodeRowsChanged, Message: reason + nothingWritten}}
}

// leaveOut takes the rows of conflicts out of an undo, and with them each row that
// cannot be written without one of those. It returns a conflict for every such row.
func (c *change) leaveOut(conflicts []conflict) (left []conflict) {
	followers, out := c.followers(), map[*row]bool{}
	for queue := slices.Clone(conflicts); len(queue) > 0; queue = queue[1:] {
		next := queue[0]
		if !out[next.row] {
			out[next.row], left = true, append(left, next)
			queue = append(queue, followers[next.row]...)
		}
	}
	for _, p := range c.parts {
		p.rows = slices.DeleteFunc(p.rows, func(r *row) bool { return out[r] })
	}
	return left
}

// followers returns for each row those that must be left if it is. A child would come
// back under whichever row has its parent's key now, and a parent would take its child along.
func (c *change) followers() map[*row][]conflict {
	followers := map[*row][]conflict{}
	c.eachReference(func(child, parent conflict) {
		if parent.part.op == Delete {
			parent.why = "a row that is left depends on it"
			followers[child.row] = append(followers[child.row], parent)
		} else {
			child.why = "it refers to a row that is left"
			followers[parent.row] = append(followers[parent.row], child)
		}
	})
	return followers
}

// eachReference visits the rows of an undo that refer to one which it inserts or deletes.
func (c *change) eachReference(visit func(child, parent conflict)) {
	for _, children := range c.parts {
		for _, key := range children.parents {
			columns, _ := children.columnsNamed(key.childColumns)
			for _, parents := range c.parts {
				referenced, ok := parents.columnsNamed(key.parentColumns)
				if !ok || parents.op == Update || parents.Name != key.parent {
					continue
				}
				find := parents.index(referenced)
				for _, r := range children.rows {
					if parent := find(pick(children.expected(r), columns)); parent != nil && parent != r {
						visit(conflict{part: children, row: r}, conflict{part: parents, row: parent})
					}
				}
			}
		}
	}
}

// index returns a function that finds a row by the values that refer to it. Those can
// differ in type, and under a collation in case and trailing spaces.
func (p *part) index(columns []*column) func([]value) *row {
	loosely := func(values []value) string {
		return joined(values, "\x00", func(v value) string { return strings.ToLower(strings.TrimRight(v.text, " ")) })
	}
	exact, loose := map[string]*row{}, map[string]*row{}
	for _, r := range p.rows {
		values := pick(p.expected(r), columns)
		exact[identity(values)], loose[loosely(values)] = r, r
	}
	return func(values []value) *row {
		if slices.Contains(values, value{}) {
			return nil
		} else if r := exact[identity(values)]; r != nil {
			return r
		}
		return loose[loosely(values)]
	}
}
