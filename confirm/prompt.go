package confirm

// This file renders a preview as plain text, in the room that a client's prompt has.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/internal/mcp/approver"
	"github.com/mcpguard/mcpguard/internal/text"
)

const (
	// sharedRoom is for all texts, lists and tables together, in characters.
	sharedRoom = 9000
	// leastRoom is the least that is worth giving to one of them.
	leastRoom      = 120
	maxLabelLength = 200
	// noLimit is the room of a value that is shown whole. Sums with it do not overflow.
	noLimit = 1 << 30

	indent = "\n  "
	// gutter starts each line below a label, so that none can pass for a label.
	gutter = "\n    │ "
)

// String renders the preview as plain text. Nothing in any field can pass for another
// line, move a cursor or reorder the text around it.
//
// Texts, lists and tables share 9,000 characters, and the longest are shortened first.
// Of plain values it shows 50, and of each 10,000 characters. It counts what it leaves out.
func (p Preview) String() string {
	var body strings.Builder
	var left omissions
	rooms := share(p.Details)
	for i, d := range p.Details {
		if rooms[i] == 0 {
			left.values++
			continue
		}
		body.WriteString(indent + oneLine(text.Clip(d.Label, maxLabelLength)) + ":" + d.within(rooms[i], &left))
	}
	if left.values > 0 {
		fmt.Fprintf(&body, "%s…and %d more", indent, left.values)
	}
	var head []string
	if p.Reason != "" {
		head = append(head, "Why: "+oneLine(left.clip(p.Reason, approver.MaxLineLength)))
	}
	head = append(head, oneLine(left.clip(p.Summary, approver.MaxLineLength)))
	if left != (omissions{}) {
		head = append(head, "Too long to show whole. Left out below: "+left.String()+".")
	}
	return strings.Join(head, "\n") + body.String()
}

// share returns the room for each detail's value, which is 0 for one that is left out.
func share(details []Detail) []int {
	rooms, needs := make([]int, len(details)), make([]int, len(details))
	var sharing []int
	plain := 0
	for i, d := range details {
		switch {
		case d.shape == nil:
			if plain < approver.MaxDetails {
				rooms[i] = approver.MaxLineLength
			}
			plain++
		case d.shape.whole:
			rooms[i] = noLimit
		default:
			sharing, needs[i] = append(sharing, i), d.need()
		}
	}
	// A path gets its room before a thousand edits do, and among those a short value before a long one.
	slices.SortStableFunc(sharing, func(a, b int) int {
		return cmp.Or(cmp.Compare(details[a].shape.others, details[b].shape.others), cmp.Compare(min(needs[a], leastRoom), min(needs[b], leastRoom)))
	})
	free := sharedRoom
	for n, i := range sharing {
		least := min(needs[i], leastRoom)
		cost := labelCost(details[i]) + least
		if needs[i] > leastRoom {
			cost += markLength
		}
		if cost > free {
			sharing = sharing[:n]
			break
		}
		rooms[i], free = least, free-cost
	}
	slices.SortStableFunc(sharing, func(a, b int) int { return cmp.Compare(needs[a], needs[b]) })
	for n, i := range sharing {
		more := min(needs[i]-rooms[i], free/(len(sharing)-n))
		rooms[i], free = rooms[i]+more, free-more
	}
	for _, i := range sharing {
		if rooms[i] == needs[i] {
			rooms[i] = noLimit
		}
	}
	return rooms
}

// markLength is about that of the words which mark a cut.
const markLength = 50

func labelCost(d Detail) int { return min(length(d.Label), maxLabelLength) + len(indent+`: ""`) }

// need is about the length of the whole value in a prompt, and never 0.
func (d Detail) need() int { return 1 + linesCost(d.Value) }

func linesCost(s string) int { return length(s) + strings.Count(s, "\n")*(length(gutter)-1) }

func length(s string) int { return utf8.RuneCountInString(s) }

// within renders what follows the label.
func (d Detail) within(room int, left *omissions) string {
	var lines []string
	switch kind := d.Kind(); {
	case kind == KindTable:
		t := table{d.shape.columns, d.shape.rows}
		lines = t.lines(t.fit(room), left)
	case kind == KindList:
		lines = listLines(d.shape.items, room, left)
	case kind == KindText && strings.Contains(d.Value, "\n"):
		lines = textLines(d.Value, room, left)
	default:
		return " " + quote(left.clip(d.Value, room))
	}
	if len(lines) == 0 {
		return " (none)"
	}
	return gutter + strings.Join(lines, gutter)
}

func textLines(s string, room int, left *omissions) (lines []string) {
	if linesCost(s) > room {
		// Each line costs a gutter, so fewer characters fit where the lines are short.
		limit := min(room, length(s))
		for limit > 2 && linesCost(text.Clip(s, limit)) > room+markLength {
			limit = limit * 3 / 4
		}
		s = left.clip(s, limit)
	}
	for line := range strings.Lines(s) {
		if content, ended := strings.CutSuffix(line, "\n"); ended {
			line = strings.TrimSuffix(content, "\r")
		}
		lines = append(lines, oneLine(line))
	}
	return lines
}

// listLines shortens long items before it leaves any out.
func listLines(items []string, room int, left *omissions) (lines []string) {
	width := noLimit
	if room != noLimit {
		width = max(leastRoom, room/max(1, len(items))-markLength)
	}
	for i, item := range items {
		room -= min(length(item), width+markLength) + length(gutter)
		if room < 0 && i > 0 {
			left.items += len(items) - i
			return append(lines, fmt.Sprintf("…and %d more", len(items)-i))
		}
		lines = append(lines, oneLine(left.clip(item, width)))
	}
	return lines
}

// omissions count what a prompt leaves out.
type omissions struct{ values, items, rows, columns, characters int }

// clip is text.Clip, and counts.
func (o *omissions) clip(s string, limit int) string {
	if len(s) > limit {
		o.characters += max(0, length(s)-limit)
	}
	return text.Clip(s, limit)
}

func (o omissions) String() string {
	var parts []string
	add := func(n int, unit string) {
		if n > 0 {
			parts = append(parts, text.Count(n, unit))
		}
	}
	add(o.values, "value")
	add(o.items, "list item")
	add(o.rows, "row")
	add(o.columns, "column")
	add(o.characters, "character")
	return text.Listed(parts)
}
