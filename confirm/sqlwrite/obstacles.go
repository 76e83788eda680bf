package sqlwrite

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly"
)

// obstacles gathers all that other rows put in the way of a write, for one refusal.
type obstacles struct {
	// tables have rows of the author's that are in the way, and causes say how.
	tables, causes []string
	// capped counts the causes that are a cap.
	capped int
	// unseen says that rows which the author does not see are in the way.
	unseen bool
	// blind says that the operator has to grant something.
	blind bool
}

func (o *obstacles) add(table engine.Name, cause string) {
	if !slices.Contains(o.tables, table.Table) {
		o.tables = append(o.tables, table.Table)
	}
	o.addCause(cause)
}

func (o *obstacles) addCause(cause string) {
	if !slices.Contains(o.causes, cause) {
		o.causes = append(o.causes, cause)
	}
}

// addBlind takes the zero Name for a child that is unknown, or not the author's to know.
func (o *obstacles) addBlind(parent, child engine.Name) {
	o.blind = true
	if child.Table != "" {
		o.addCause(fmt.Sprintf("The writing account cannot be shown to see every row of %s, which refers to %s.", child.Table, parent.Table))
		return
	}
	o.addCause(fmt.Sprintf("The writing account cannot be shown to see every foreign key to %s and every row that depends on it, "+
		"so it may not delete there or update a column that could be referenced.", parent.Table))
}

// refusal returns nil if nothing is in the way. It mentions rows that the author does
// not see only when there is no other cause, so it tells of them as little as it can.
func (o *obstacles) refusal(written *part) error {
	text := strings.Join(o.causes, " ")
	if len(o.tables) > 0 {
		text = fmt.Sprintf("Rows of %s depend on these rows of %s. %s", listed(o.tables), written.Table, text)
	}
	switch {
	case o.blind:
		return askOperator(readonly.CodePolicy, "%s", text)
	case len(o.causes) > o.capped:
		return refuse(readonly.CodePolicy, "%s", text)
	case o.capped > 0:
		return refuse(readonly.CodeLimit, "%s", text)
	case o.unseen:
		return errOthersDepend(written)
	}
	return nil
}

func errOthersDepend(written *part) error {
	return refuse(readonly.CodePolicy, "Other rows depend on these rows of %s.", written.Table)
}

// listed returns "a, b and c".
func listed(items []string) string {
	last := len(items) - 1
	if last < 1 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:last], ", ") + " and " + items[last]
}
