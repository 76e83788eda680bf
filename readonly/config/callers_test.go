package config

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/test/mcptest"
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

// Most of these names stand on several lines of the file.
func TestFaultsAgainstTheDatabaseNameTheirLine(t *testing.T) {
	db := sqliteDatabase(t)
	db.Exec(t, `CREATE TABLE customers (id INTEGER PRIMARY KEY, tenant_id INTEGER, name TEXT, email TEXT);
		CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER, status TEXT)`)
	start := func(text string) error {
		c, err := parse([]byte(text), false, environment("SHOP_DB", db.URL))
		if err != nil {
			return err
		}
		c.Options.Logger = new(mcptest.Log).Logger()
		handle, reader, err := c.Open(t.Context())
		if err != nil {
			return err
		}
		defer handle.Close()
		_, err = c.AddTools(t.Context(), mcptest.NewServer(nil), reader, nil)
		return err
	}
	must(t, start(sample(t, "callers.yaml")))
	for _, c := range [][3]string{
		{`"tenant_id = :tenant"`, `"tenant_id = = :tenant"`, "line 11"},
		{`"tenant_id = :tenant"`, `"status = :tenant"`, "line 11"},
		{"customer_id IN", "client_id IN", "line 12"},
		{"orders: \"", "order: \"", "line 12"},
		{"{customers: {queries", "{clients: {queries", "line 13"},
		{"{customers.email: email}", "{customers.email: email, customers.id: hide}", "line 8"},
		{"[orders]}}", "[orders], row_filters: {customers: 'absent = 1'}}}", "line 16"},
		{"lift_filters: [customers]", "lift_filters: [Customer]", "line 18"},
		{"    main:", "    mian:", "line 18"},
		{"count(*) FROM orders", "count(*) FROM order_", "line 22"},
		{"status = :status ORDER", "state = :status ORDER", "line 30"},
	} {
		if err := start(strings.Replace(sample(t, "callers.yaml"), c[0], c[1], 1)); err == nil || lineOf(err) != c[2] {
			t.Errorf("%s: got %v, want %s", c[1], err, c[2])
		}
	}
}
