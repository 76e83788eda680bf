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
	type cause struct {
		part *part
		why  string
	}
	var causes []cause
	var hasMore bool
	keys, named := map[cause][]string{}, map[*row]bool{}
	for _, c := range conflicts {
		g := cause{c.part, c.why}
		switch {
		case named[c.row]:
			continue
		case c.row != nil && len(named) == maxNamed:
			hasMore = true
			continue
		case c.row != nil:
			named[c.row], keys[g] = true, append(keys[g], " "+c.part.nameOf(c.row))
		}
		if !slices.Contains(causes, g) {
			causes = append(causes, g)
		}
	}
	sentences := joined(causes, " ", func(g cause) string {
		return fmt.Sprintf("In %s%s: %s.", g.part.Table, strings.Join(keys[g], ","), g.why)
	})
	if hasMore {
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

// firstCauses drops the rows that only lack a parent which is among the conflicts.
func firstCauses(conflicts []conflict) []conflict {
	failed := map[*row]bool{}
	for _, c := range conflicts {
		failed[c.row] = true
	}
	causes := slices.DeleteFunc(slices.Clone(conflicts), func(c conflict) bool {
		return c.why == whyNoParent && slices.ContainsFunc(c.row.parents, func(parent *row) bool { return failed[parent] })
	})
	if len(causes) == 0 { // they form a circle
		return conflicts
	}
	return causes
}

// leaveOut takes the rows of conflicts out of an undo, and returns what spread does.
func (c *change) leaveOut(conflicts []conflict) []conflict {
	left, out := c.spread(conflicts), map[*row]bool{}
	for _, found := range left {
		out[found.row] = true
	}
	for _, p := range c.parts {
		p.rows = slices.DeleteFunc(p.rows, func(r *row) bool { return out[r] })
	}
	return left
}

// spread returns one conflict for each row that has any, and for each that cannot be
// written without one of those.
func (c *change) spread(conflicts []conflict) (all []conflict) {
	followers, seen := c.followers(), map[*row]bool{}
	for queue := slices.Clone(conflicts); len(queue) > 0; queue = queue[1:] {
		next := queue[0]
		if next.row == nil || !seen[next.row] {
			seen[next.row], all = true, append(all, next)
			queue = append(queue, followers[next.row]...)
		}
	}
	return all
}

// followers returns for each row of an undo those that must be left if it is.
func (c *change) followers() map[*row][]conflict {
	partOf, followers := c.partsByRow(), map[*row][]conflict{}
	follow := func(leader, follower *row, why string) {
		if partOf[follower] != nil {
			followers[leader] = append(followers[leader], conflict{partOf[follower], follower, why})
		}
	}
	for _, p := range c.parts {
		for i, r := range p.rows {
			for _, parent := range r.parents {
				switch {
				case p.op == Delete: // the parent would take it along
					follow(r, parent, "a row that is left depends on it")
					continue
				case partOf[parent] != nil && len(p.keptUpIn(partOf[parent])) > 0:
					follow(r, parent, "a trigger keeps it in step with a row that is left")
				}
				// It would come back under whichever row has its parent's key now.
				follow(parent, r, "it refers to a row that is left")
			}
			// A later undo could not tell those that are back from strangers.
			if i > 0 && slices.Equal(r.primary, p.rows[i-1].primary) {
				follow(r, p.rows[i-1], whySameKey)
				follow(p.rows[i-1], r, whySameKey)
			}
		}
	}
	return followers
}

const whySameKey = "no primary key tells it from a row that is left"
