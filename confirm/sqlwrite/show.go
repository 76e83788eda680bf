package sqlwrite

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/internal/text"
	"github.com/mcpguard/mcpguard/readonly"
)

// This file puts a change before a person. It leaves out no row, and cuts no value
// that is to be written.

const (
	// maxRowDetails leaves room in a question for other guards' concerns.
	maxRowDetails = approver.MaxDetails - 10
	rowSeparator  = "  |  "
	// maxShownBlob is the size past which a blob that is not being written is described.
	maxShownBlob = 64
)

func (c *change) show() (confirm.Preview, error) {
	preview := confirm.Preview{Summary: c.summary(), Version: digest(c.selection(), c.fixedValues())}
	if c.irreversible != "" {
		preview.Details = append(preview.Details, confirm.Detail{Label: "Cannot be undone", Value: text.Clip(c.irreversible, approver.MaxLineLength)})
	}
	// Each row gets a detail of its own if they are few, and else they fill each detail.
	// If that is still too long, rows that no statement names show only their keys.
	for _, how := range []packing{{perDetail: 1}, {perDetail: noLimit}, {perDetail: noLimit, keysOnly: true}} {
		if c.rowCount() > maxRowDetails && how.perDetail == 1 {
			continue
		}
		details := c.showRows(how)
		if len(details) <= maxRowDetails {
			preview.Details = slices.Concat(preview.Details, details, c.showTriggers(), c.showReuse())
			return preview, nil
		}
	}
	return preview, refuse(readonly.CodeLimit, "This write is too long to show a person whole. Write fewer or smaller rows at a time.")
}

// summary starts with the count for each table.
func (c *change) summary() string {
	var clauses []string
	for i, p := range c.parts {
		verb, preposition := c.wordsFor(p.op)
		clause := fmt.Sprint(len(p.rows), " rows ", preposition, " ", p.Table)
		if len(p.rows) == 1 {
			clause = "1 row " + preposition + " " + p.Table
		}
		if i == 0 {
			clause = verb + " " + clause
		} else if p.op != c.parts[i-1].op {
			clause = strings.ToLower(verb) + " " + clause
		}
		clauses = append(clauses, clause)
	}
	switch summary := listed(clauses); {
	case c.undoes != nil:
		return summary + ", to undo the write " + c.undoes.id
	case c.irreversible != "":
		return summary + ". This cannot be undone."
	default:
		return summary
	}
}

func (c *change) wordsFor(op Operation) (verb, preposition string) {
	switch {
	case op == Delete:
		return "Delete", "from"
	case op == Update:
		return "Update", "of"
	case c.undoes != nil:
		return "Restore", "of"
	}
	return "Insert", "into"
}

// A packing is one way to fit the rows into a question.
type packing struct {
	perDetail int
	keysOnly  bool
}

func (c *change) showRows(how packing) (details []confirm.Detail) {
	for _, p := range c.parts {
		lines, short := make([]string, len(p.rows)), false
		for j, r := range p.rows {
			if how.keysOnly && (r.dependent || c.undoes != nil) {
				lines[j], short = p.showKey(r), true
			} else {
				lines[j] = c.showRow(p, r)
			}
		}
		for _, detail := range pack(lines, how.perDetail) {
			if len(c.parts) > 1 {
				detail.Label = p.Table + ", " + strings.ToLower(detail.Label)
			}
			if short {
				detail.Label += ", by key"
			}
			details = append(details, detail)
		}
	}
	return details
}

// showTriggers says what the triggers' texts give away about the undo.
func (c *change) showTriggers() []confirm.Detail {
	var act bool
	var overwritten, extended []string
	for _, p := range c.parts {
		undoing := p.op
		if c.undoes == nil {
			undoing = p.op.inverse()
		}
		act = act || p.triggersUnknown || slices.ContainsFunc(p.triggers, func(t trigger) bool { return t.actsOn(p.op) })
		for _, col := range p.visibleColumns() {
			if undoing != Delete && p.staysTheTriggers(undoing, col) {
				overwritten = append(overwritten, p.Table+"."+col.name)
			}
		}
		for _, other := range c.parts {
			if slices.ContainsFunc(p.triggers, func(t trigger) bool { return t.op == undoing && containsFold(t.inserts, other.Table) }) {
				extended = append(extended, other.Table)
			}
		}
	}
	if !act {
		return nil
	}
	warning := "may do more than is shown here, and an undo does not take that back"
	if len(overwritten) > 0 {
		warning += "; in an undo they may set " + listed(overwritten) + " anew"
	}
	if len(extended) > 0 {
		warning += "; in an undo they may add further rows to " + listed(slices.Compact(slices.Sorted(slices.Values(extended))))
	}
	return []confirm.Detail{{Label: "Triggers", Value: warning}}
}

func (c *change) showReuse() []confirm.Detail {
	if len(c.reused) == 0 {
		return nil
	}
	return []confirm.Detail{{Label: "Keys", Value: "SQLite may give these keys to the next new rows of " + listed(c.reused) + ", and an undo is refused once it has"}}
}

// pack puts at most perDetail rows into one detail, and spreads a longer row over several.
func pack(lines []string, perDetail int) (details []confirm.Detail) {
	for first := 0; first < len(lines); {
		end, size := first+1, len(lines[first])
		for end < len(lines) && end-first < perDetail && size+len(rowSeparator)+len(lines[end]) <= approver.MaxLineLength {
			end, size = end+1, size+len(rowSeparator)+len(lines[end])
		}
		label := fmt.Sprint("Row ", end)
		if end > first+1 {
			label = fmt.Sprintf("Rows %d to %d", first+1, end)
		}
		for text, suffix := strings.Join(lines[first:end], rowSeparator), ""; text != ""; suffix = ", continued" {
			cut := min(len(text), approver.MaxLineLength)
			for cut < len(text) && !utf8.RuneStart(text[cut]) {
				cut--
			}
			details, text = append(details, confirm.Detail{Label: label + suffix, Value: text[:cut]}), text[cut:]
		}
		first = end
	}
	return details
}

func (c *change) showRow(p *part, r *row) string {
	var items []string
	for _, col := range p.visibleColumns() {
		mask, i := p.maskOn(col), slices.Index(p.set, col)
		// Whether a trigger changed a masked value is part of that value.
		if i >= 0 && (r.values[i].kind == unchanged || mask != engine.Clear && slices.Contains(p.incidental, col)) {
			i = -1
		}
		isTheTriggers := i >= 0 && slices.Contains(p.incidental, col) && col.marksChanges() && p.staysTheTriggers(Update, col)
		var states []string
		if shown, ok := r.masked[col.name]; ok {
			states = append(states, literal(&column{}, shown, false))
		} else if r.before != nil {
			states = append(states, masked(col, r.before[col.index], mask, false))
		}
		switch {
		case isTheTriggers:
			states = append(states, "(set by the database)")
		case i >= 0:
			states = append(states, masked(col, r.values[i], mask, c.undoes == nil))
		case p.op == Insert, p.op == Update && (col.generated || col.onUpdate && !r.byEngine):
			states = append(states, "(set by the database)")
		}
		items = append(items, showName(col)+" = "+strings.Join(states, " → "))
	}
	return strings.Join(items, ", ")
}

func (p *part) showKey(r *row) string {
	var items []string
	for i, col := range p.key {
		if mask := p.maskOn(col); mask != engine.Hide {
			items = append(items, showName(col)+" = "+masked(col, r.primary[i], mask, false))
		}
	}
	return cmp.Or(strings.Join(items, ", "), "a row whose key is hidden")
}

func showName(c *column) string {
	if plainName.MatchString(c.name) {
		return c.name
	}
	return `"` + strings.ReplaceAll(c.name, `"`, `""`) + `"`
}
