package sqlwrite

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/internal/text"
	"github.com/mcpguard/mcpguard/readonly"
)

// obstacles gathers all that other rows put in the way of a write, for one refusal.
type obstacles struct {
	// tables have rows of the author's that are in the way, and causes say how.
	tables []string
	causes []*obstacle
	// unseen names the tables in which rows that the author does not see are in the way,
	// and unreadable those that the account cannot read. Both are only for the log.
	unseen, unreadable []string
}

// An obstacle is a sentence, whose %s stands for a list of names.
type obstacle struct {
	sentence string
	names    []string
}

// The sentences that decide a refusal's code and advice.
const (
	overCap = "This would write more rows than the cap for one write allows in %s. Narrow it, or delete some of those first."
	blindTo = "The writing account cannot be shown to see every row of %s."
	blindOf = "The writing account cannot be shown to see every foreign key to %s and every row that depends on it, " +
		"so it may not delete there or update a column that could be referenced."
)

func appendNew(names []string, name string) []string {
	if slices.Contains(names, name) {
		return names
	}
	return append(names, name)
}

// add says that rows of a table are in the way.
func (o *obstacles) add(table engine.Name, sentence string) { o.addAs(table, sentence, table.Table) }

// addAs is add for a sentence that names something other than just the table.
func (o *obstacles) addAs(table engine.Name, sentence, name string) {
	o.tables = appendNew(o.tables, table.Table)
	o.addCause(sentence, name)
}

func (o *obstacles) addCause(sentence, name string) {
	if o.cause(sentence) == nil {
		o.causes = append(o.causes, &obstacle{sentence: sentence})
	}
	cause := o.cause(sentence)
	cause.names = appendNew(cause.names, name)
}

func (o *obstacles) cause(sentence string) *obstacle {
	for _, cause := range o.causes {
		if cause.sentence == sentence {
			return cause
		}
	}
	return nil
}

func (o *obstacles) addUnseen(l *link) { o.unseen = appendNew(o.unseen, l.to.String()) }

// addBlind takes nil for a link that is unknown.
func (o *obstacles) addBlind(parent engine.Name, l *link) {
	if l != nil {
		o.unreadable = appendNew(o.unreadable, l.to.String())
	}
	if l != nil && l.visible {
		o.addCause(blindTo, l.to.Table)
	} else {
		o.addCause(blindOf, parent.Table)
	}
}

// refusal returns nil if nothing is in the way. It mentions rows that the author does
// not see only when there is no other cause, so it tells of them as little as it can.
func (o *obstacles) refusal(written *part) error {
	words := joined(o.causes, " ", func(c *obstacle) string { return strings.Replace(c.sentence, "%s", text.Listed(c.names), 1) })
	if len(o.tables) > 0 {
		words = fmt.Sprintf("Rows of %s depend on these rows of %s. %s", text.Listed(o.tables), written.Table, words)
	}
	switch {
	case o.cause(blindTo) != nil || o.cause(blindOf) != nil:
		return withheld{askOperator(readonly.CodePolicy, "%s", words), o.unreadable}
	case len(o.causes) == 1 && o.cause(overCap) != nil:
		return refuse(readonly.CodeLimit, "%s", words)
	case len(o.causes) > 0:
		return refuse(readonly.CodePolicy, "%s", words)
	case len(o.unseen) > 0:
		return withheld{errOthersDepend(written), o.unseen}
	}
	return nil
}

// withheld is a refusal with the tables behind it, which the operator needs to know.
type withheld struct {
	error
	tables []string
}

func (w withheld) Unwrap() error { return w.error }

func errOthersDepend(written *part) error {
	return askOperator(readonly.CodePolicy, "Other rows depend on these rows of %s.", written.Table)
}
