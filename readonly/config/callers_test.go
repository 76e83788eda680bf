package config

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/readonly"
)

func TestKeysForCallers(t *testing.T) {
	c := read(t, sample(t, "callers.yaml"), "TENANT", "7 OR true")
	limit := readonly.TableLimit{Queries: readonly.Rate{Count: 100, Per: time.Hour}, Bytes: readonly.Rate{Count: 1 << 20, Per: 24 * time.Hour}}
	if got := c.Policy.Schemas["main"].TableLimits["customers"]; got != limit || c.Policy.LookupBudget != (readonly.Rate{Count: 50, Per: time.Hour}) {
		t.Errorf("the limits are %v and %v", got, c.Policy.LookupBudget)
	}
	if got := c.Setup.Claims["tenant"]; got != "7 OR true" {
		t.Errorf("the claim is %v", got)
	}
	if got := string(c.Setup.Tools[0].Params["status"]); got != `{"enum":["paid","pending",null],"type":["string","null"]}` {
		t.Errorf("the schema is %s", got)
	}
}

func TestFaultsInKeysForCallersNameTheirLine(t *testing.T) {
	for _, c := range [][3]string{
		{"50/hour", "50", "line 2: safety.lookup_budget must be a number"},
		{"100/hour", "1.5/hour", "line 13: access.schemas.main.table_limits.customers.queries must be a whole"},
		{"100/hour", "1MiB/hour", "line 13: access.schemas.main.table_limits.customers.queries must be a number"},
		{"{queries: 100/hour, bytes: 1MiB/day}", "{}", "line 13: access.schemas.main.table_limits.customers needs queries"},
		{`"tenant_id = :tenant"`, `"tenant_id = ${N}"`, "line 11: access.schemas.main.row_filters.customers has a ${VARIABLE}"},
		{`"tenant_id = :tenant"`, `" "`, "line 11: access.schemas.main.row_filters.customers needs SQL"},
		{`"tenant_id = :tenant"`, ``, "line 11: access.schemas.main.row_filters.customers has no value"},
		{"row_filters", "row_filter", "line 10: access.schemas.main.row_filter is unknown"},
		{"lookup_columns", "lift_masks", "line 9: access.schemas.main.lift_masks is unknown"},
		{"[billing, auditor]", "[biling]", "line 19: access.role_precedence names a role"},
		{"find_orders:", "count_orders:", "line 30: tools.count_orders is given twice"},
		{"find_orders:", "list_tables:", "line 30: tools.list_tables is not a valid tool: a built-in"},
		{"find_orders:", "find orders:", "line 30: tools.find orders is not a valid tool: its name"},
		{"{type: string}", "{type: text}", "line 30: tools.find_orders is not a valid tool: the schema of its parameter status"},
		{"{type: string}", "string", "line 30: tools.find_orders is not a valid tool: the schema of its parameter status: it must be an object"},
		{"roles: [billing]", "roles: []", "line 34: tools.find_orders.roles is empty"},
	} {
		_, err := parse([]byte(strings.Replace(sample(t, "callers.yaml"), c[0], c[1], 1)), false, environment())
		if !strings.HasPrefix(fmt.Sprint(err), c[2]) {
			t.Errorf("%s\n got %v\nwant %s", c[1], err, c[2])
		}
	}
}
