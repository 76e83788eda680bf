package sqlsuite

import (
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/test/testdb"
	"github.com/mcpguard/mcpguard/readonly"
)

// A quarter of each table's rows belong to another tenant. The queries are those of
// github.com/defog-ai/sql-eval.
func TestARowFilterGivesTheRowsOfNativeRowSecurity(t *testing.T) {
	queries, dumps := loadDefog(t)
	on(t, pg, func(t *testing.T, e target) {
		var compared, narrowed int
		for _, source := range dumps {
			t.Run(source.name, func(t *testing.T) {
				d, tables := e.load(t, source)
				native, readers := d.splitByTenant(t, tables)
				for _, query := range queries[[2]string{e.dialect, source.name}] {
					want, err := readAll(t.Context(), native, query)
					if err != nil {
						continue
					}
					if compared++; !sameRows(d.direct(t, query).Rows, want.Rows) {
						narrowed++
					}
					for name, r := range readers {
						r.answersAs(t, name, query, native)
					}
				}
			})
		}
		t.Logf("%d queries were compared, and the other tenant's rows would change the answer to %d", compared, narrowed)
		if narrowed*2 < compared || compared == 0 {
			t.Error("that is too few to tell")
		}
	})
}

// splitByTenant returns a connection under tenant 1's row security, a reader with
// the same condition as a filter, and one that passes the claim as a setting.
func (d database) splitByTenant(t *testing.T, tables map[string][]string) (*sql.DB, map[string]reader) {
	role := "tenant_" + d.Name
	d.run(t, "CREATE ROLE "+role+" LOGIN")
	filtering := readonly.Policy{DefaultRows: 100_000, Timeout: time.Minute, Schemas: map[string]readonly.SchemaPolicy{}}
	passing := filtering
	passing.Schemas, passing.ClaimSettings = map[string]readonly.SchemaPolicy{}, map[string]string{"app.tenant": "tenant"}
	for schema, names := range tables {
		filters := map[string]string{}
		for _, name := range names {
			filters[name] = "tenant_id = :tenant"
			d.run(t, fmt.Sprintf(`ALTER TABLE %s.%s ADD tenant_id int DEFAULT 1, ENABLE ROW LEVEL SECURITY;
				UPDATE %[1]s.%[2]s SET tenant_id = 2 WHERE (ctid::text::point)[1]::int %% 4 = 2;
				CREATE POLICY own ON %[1]s.%[2]s USING (tenant_id = current_setting('app.tenant')::int);
				GRANT USAGE ON SCHEMA %[1]s TO %[3]s; GRANT SELECT ON %[1]s.%[2]s TO %[3]s`, schema, name, role))
		}
		filtering.Schemas[schema] = readonly.SchemaPolicy{Allow: names, RowFilters: filters}
		passing.Schemas[schema] = readonly.SchemaPolicy{Allow: names}
	}
	secured := d
	secured.Database = &testdb.Database{URL: testdb.PostgresURL(d.Server, role, d.Name)}
	native, err := sql.Open("pgx", secured.URL+"&app.tenant=1")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { native.Close() })
	// Row security does not hold for d's own account.
	return native, map[string]reader{
		"the filter": d.reader(t, filtering).answering(tenant(1)), "the setting": secured.reader(t, passing).answering(tenant(1)),
	}
}

func (r reader) answersAs(t *testing.T, name, query string, native *sql.DB) {
	t.Helper()
	var difference string
	for range 5 { // a query may read the clock
		got, err := r.Query(r.context(t), query)
		want, nativeErr := readAll(t.Context(), native, query)
		if err != nil || nativeErr != nil {
			t.Fatalf("%s: %s: %v, %v", name, query, err, nativeErr)
		}
		if sameRows(got.Rows, want.Rows) {
			return
		}
		difference = differs(table{got.Columns, got.Rows}, want)
	}
	t.Errorf("%s: %s\n%s", name, strings.TrimSpace(query), difference)
}

// sameRows leaves the order aside, since each plan breaks ties in its own way.
func sameRows(x, y [][]any) bool {
	return slices.Equal(slices.Sorted(slices.Values(plainRows(x))), slices.Sorted(slices.Values(plainRows(y))))
}
