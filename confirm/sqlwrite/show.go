package sqlwrite

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/mcp/approver"
	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/internal/text"
)

// This file puts a change before a person. The preview has every row, and cuts no value
// that is to be written; a client's prompt counts what it has no room for.

// show takes the request that the change was made from, which an undo does not have.
func (c *change) show(ctx context.Context, req request) (confirm.Preview, error) {
	details, err := req.show(ctx)
	if err != nil {
		return confirm.Preview{}, err
	}
	grids := make([]grid, len(c.parts))
	var changes []string
	for i, p := range c.parts {
		grids[i] = c.gridOf(p)
		changes = append(changes, grids[i].changes(len(c.parts) > 1)...)
	}
	if changes != nil {
		details = append(details, confirm.List("changes", changes...))
	}
	if c.irreversible != "" {
		details = append(details, confirm.Detail{Label: "Cannot be undone", Value: text.Clip(c.irreversible, approver.MaxLineLength)})
	}
	details = slices.Concat(details, c.showTriggers(), c.showReuse())
	for _, g := range grids {
		details = append(details, g.detail())
	}
	return confirm.Preview{Summary: c.summary(), Details: details, Version: digest(c.selection(), c.fixedValues())}, nil
}

// show returns the statement, and the values of a declared tool's parameters.
func (req request) show(ctx context.Context) ([]confirm.Detail, error) {
	if req.sql == "" {
		return nil, nil
	}
	arguments := map[string]json.RawMessage{}
	for name, value := range req.arguments {
		arguments[name], _ = rawjson.Marshal(value) // it was decoded from JSON
	}
	parameters, err := confirm.ShowLongArguments(ctx, arguments)
	details := []confirm.Detail{confirm.Text("statement", req.sql)}
	return append(details, parameters.Details...), err
}

// summary starts with the count for each table.
func (c *change) summary() string {
	var clauses []string
	for i, p := range c.parts {
		verb, preposition := c.wordsFor(p.op)
		clause := fmt.Sprint(text.Count(len(p.rows), "row"), " ", preposition, " ", p.Table)
		if i == 0 {
			clause = verb + " " + clause
		} else if p.op != c.parts[i-1].op {
			clause = strings.ToLower(verb) + " " + clause
		}
		clauses = append(clauses, clause)
	}
	switch summary := text.Listed(clauses); {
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
		warning += "; in an undo they may set " + text.Listed(overwritten) + " anew"
	}
	if len(extended) > 0 {
		warning += "; in an undo they may add further rows to " + text.Listed(slices.Compact(slices.Sorted(slices.Values(extended))))
	}
	return []confirm.Detail{{Label: "Triggers", Value: warning}}
}

func (c *change) showReuse() []confirm.Detail {
	if len(c.reused) == 0 {
		return nil
	}
	return []confirm.Detail{{Label: "Keys", Value: "SQLite may give these keys to the next new rows of " + text.Listed(c.reused) + ", and an undo is refused once it has"}}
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
