package sqlwrite_test

import (
	"encoding/json"
	"testing"

	"github.com/mcpguard/mcpguard/confirm/sqlwrite"
	"github.com/mcpguard/mcpguard/readonly/sqltools"
)

// shopWithListTool declares the tool "change", whose parameter v is a list.
func shopWithListTool(sql string) setup {
	s := shopSetup()
	params := map[string]json.RawMessage{"v": json.RawMessage(`{"type": "array"}`)}
	s.rules.Tools = []sqlwrite.Tool{{Tool: sqltools.Tool{Name: "change", SQL: sql, Params: params}}}
	return s
}

func TestADeclaredWriteTakesAList(t *testing.T) {
	const mark, marked = "UPDATE orders SET status = 'x' WHERE ", "SELECT id FROM orders WHERE status = 'x' ORDER BY id"
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create(shopSQL)
		before := d.dump(d.admin)
		for _, c := range []struct {
			sql         string
			list        []any
			query, want string
		}{
			{mark + "id {IN|= ANY|IN}(:v)", []any{2, 3, 5}, marked, "2; 3"},
			{mark + "id {IN (:v)|= ANY(:v::int[])|IN (:v)}", []any{2, 5}, marked, "2"},
			{mark + "id {IN|= ANY|IN}(:v)", []any{}, marked, ""},
			{mark + "id {NOT IN|<> ALL|NOT IN}(:v)", []any{1, 2}, marked, "3; 4"},
			{mark + "id {NOT IN (:v)|<> ALL(CAST(:v AS numeric(5)[]))|NOT IN (:v)}", []any{}, marked, "1; 2; 3; 4"},
			{mark + "customer_id IN (SELECT id FROM customers WHERE email {IN (:v)|= ANY(:v::text[])|IN (:v)})",
				[]any{"ann@example.com", "zed@other.example"}, marked, "1; 2; 3"},
			{"DELETE FROM orders WHERE id {IN|= ANY|IN}(:v)", []any{2, 4, 5}, "SELECT id FROM orders ORDER BY id", "1; 3; 5"},
		} {
			client := d.client(shopWithListTool(d.spell(c.sql)))
			write := client.succeeded(c.sql, client.call("change", map[string]any{"v": c.list}))
			d.want(c.query, c.want)
			if write.RowCount > 0 {
				client.undo(write.ID)
			}
			if d.dump(d.admin) != before {
				t.Fatalf("%s was not undone", c.sql)
			}
		}
	})
}

func TestADeclaredWriteStoresAListInAnArray(t *testing.T) {
	d := newDatabase(t, "postgres")
	d.create(shopSQL + "; ALTER TABLE orders ADD tags text[]")
	s := shopWithListTool("UPDATE orders SET tags = :v::text[] WHERE id = 1")
	c := d.client(s.edit("orders", func(orders *sqlwrite.Table) { orders.Columns = []string{"tags"} }))
	c.succeeded("the update", c.call("change", map[string]any{"v": []any{`a"b`, nil, "c,d"}}))
	d.want("SELECT tags[1], tags[2], tags[3] FROM orders WHERE id = 1", `a"b,NULL,c,d`)
}

func TestADeclaredWriteThatCannotBindItsListStopsTheStart(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create(shopSQL)
		statements := []string{
			"DELETE FROM orders WHERE id = :v", "UPDATE orders SET note = :v WHERE id IN (:v)", "INSERT INTO orders (id) VALUES (:v)",
		}
		if d.Engine != "postgres" {
			statements = append(statements, "DELETE FROM orders WHERE id = ANY(:v)", "DELETE FROM orders WHERE id <> ALL(:v::int[])")
		}
		for _, sql := range statements {
			_, stop, err := d.start(t.Context(), shopWithListTool(sql))
			stop()
			if err == nil {
				t.Fatalf("%s was accepted", sql)
			}
			contains(t, err.Error(), `the tool "change"`, "write column IN (:v)")
		}
	})
}
