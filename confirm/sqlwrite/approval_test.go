package sqlwrite_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/confirm/inbox"
	"github.com/mcpguard/mcpguard/confirm/sqlwrite"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/guard/state"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/readonly/sqltools"
)

// beforeTheLock has f run after the last preview, just before the transaction.
func beforeTheLock(f func()) []guard.Guard {
	return []guard.Guard{guard.Admit("meddle", func(_ context.Context, call *guard.Call) error {
		call.BeforeHandler(func(ctx context.Context) error {
			if _, approved := guard.ApprovedFrom(ctx); approved {
				f()
			}
			return nil
		})
		return nil
	})}
}

func TestChangeBetweenPreviewAndApproval(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		c := d.shop()
		for _, change := range []struct{ statement, meanwhile, thenShown string }{
			{"DELETE FROM orders WHERE status = 'test'", "INSERT INTO orders (id, tenant_id, status) VALUES (6, 1, 'test')", "id = 6"},
			{"DELETE FROM orders WHERE status = 'test'", "UPDATE orders SET status = 'paid' WHERE id = 2", "Delete 3 rows"},
			{"UPDATE orders SET amount = amount + 1 WHERE id = 2", "UPDATE orders SET amount = 100.25 WHERE id = 2", "100.25 → 101.25"},
			{"DELETE FROM customers WHERE id = 2", "UPDATE customers SET secret = 'other' WHERE id = 2", "Delete 1 row"},
		} {
			var changed string
			c.person = func(n int) bool {
				if n == 1 {
					d.exec(change.meanwhile)
					changed = d.dump(d.admin)
				}
				return n == 1
			}
			if result := c.try(change.statement); len(c.questions) != 2 || d.dump(d.admin) != changed {
				t.Fatalf("after %s, %d questions led to: %s", change.meanwhile, len(c.questions), mcptest.Text(result))
			}
			contains(t, c.questions[1], change.thenShown)
		}
	})
}

func TestChangeJustBeforeTheLock(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create(shopSQL)
		var meanwhile, changed string
		s := shopSetup()
		s.guards = beforeTheLock(func() {
			d.exec(meanwhile)
			changed = d.dump(d.admin)
		})
		c := d.client(s)
		for _, change := range [][3]string{
			{"DELETE FROM orders WHERE status = 'test'", "UPDATE orders SET status = 'paid' WHERE id = 2", "no longer as"},
			{"UPDATE customers SET name = 'x' WHERE id = 2", "UPDATE customers SET secret = 'other' WHERE id = 2", "no longer as"},
			{"DELETE FROM orders WHERE id = 3", "INSERT INTO items VALUES (3, 1, 'late')", "no longer as"},
			{"DELETE FROM items WHERE order_id = 3", "UPDATE orders SET tenant_id = 2 WHERE id = 3", "no longer as"},
			{"DELETE FROM customers WHERE id = 2", "ALTER TABLE customers ADD COLUMN unseen int", "no longer as"},
		} {
			meanwhile = change[1]
			contains(t, mcptest.Text(c.try(change[0])), change[2])
			if d.dump(d.admin) != changed {
				t.Fatalf("%s was applied after %s", change[0], change[1])
			}
		}
		meanwhile = "INSERT INTO orders (id, tenant_id, status) VALUES (6, 1, 'test')"
		c.write("DELETE FROM orders WHERE status = 'test'", 1)
		d.want("SELECT id FROM orders WHERE tenant_id = 1 ORDER BY id", "1; 2; 6")
	})
}

// stillOpenAtTheLock has another transaction run a statement just before the write's, and
// commit only once the write has had time to look. wait waits for that commit.
func (d *database) stillOpenAtTheLock(statement string) (guards []guard.Guard, wait func()) {
	var committing sync.WaitGroup
	return beforeTheLock(func() {
		tx, err := d.admin.Begin()
		must(d, err)
		_, err = tx.Exec(statement)
		must(d, err)
		committing.Go(func() {
			time.Sleep(200 * time.Millisecond)
			if err := tx.Commit(); err != nil {
				d.Error(err)
			}
		})
	}), committing.Wait
}

func TestDependentRowThatIsNotYetCommitted(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create(ledgerSQL)
		for _, late := range []string{"INSERT INTO items VALUES (4, 1, 'late')", "INSERT INTO refunds VALUES ('late', 2)"} {
			s := ledgerSetup()
			var wait func()
			s.guards, wait = d.stillOpenAtTheLock(late)
			contains(t, mcptest.Text(d.client(s).tryWithDependents(deleteTestOrders)), "no longer as")
			wait()
		}
		d.want("SELECT sku FROM items WHERE order_id = 4 UNION ALL SELECT token FROM refunds WHERE token = 'late'", "late; late")
	})
}

func TestReaderOnAStaleCopy(t *testing.T) {
	primary, replica := newDatabase(t, "postgres"), newDatabase(t, "postgres")
	primary.create(shopSQL + "; UPDATE orders SET status = 'paid' WHERE id = 4")
	replica.create(shopSQL)
	primary.ReaderURL = replica.ReaderURL
	primary.client(shopSetup()).refusedUnasked("DELETE FROM orders WHERE status = 'test'", "replica")
}

const randomNote = "UPDATE orders SET note = {hex(randomblob(9))|concat(random(), now())|concat(rand(), now(6))} WHERE id IN (2, 3)"

func TestComputedValuesAreFixedAtTheFirstPreview(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create(shopSQL)
		s := d.serve(shopSetup())
		for _, link := range []mcptest.Link{mcptest.Old, mcptest.New} {
			c := s.connect(link, mcptest.Options{})
			c.person = func(int) bool { return false }
			c.refused(randomNote)
			declined := c.questions[0]
			c.person = nil
			if c.write(randomNote, 2); len(c.questions) != 1 || c.questions[0] == declined {
				t.Fatalf("after %q was declined, the questions were %q", declined, c.questions)
			}
			for note := range strings.SplitSeq(d.read(d.admin, "SELECT note FROM orders WHERE id IN (2, 3)"), "; ") {
				contains(t, c.questions[0], "→ '"+note+"'")
			}
		}
	})
}

func TestArgumentApproverMustSeeThePreview(t *testing.T) {
	d := newDatabase(t, "sqlite")
	d.create(shopSQL)
	s := shopSetup()
	s.tools.Confirm = sqlwrite.ConfirmBy(confirm.Argument(), nil)
	c := d.client(s)
	confirmed := func() *mcp.CallToolResult {
		return c.call("run_write", map[string]any{"statement": d.spell(randomNote), "confirm": true})
	}
	shown := c.refusal("a confirmation of nothing", confirmed, "Update 2 rows")
	c.succeeded("the confirmed call", confirmed())
	contains(t, shown, d.read(d.admin, "SELECT note FROM orders WHERE id = 2"))
	c.refusal("a second use", confirmed, "Update 2 rows")
}

type records struct {
	sync.Mutex
	all []audit.Record
}

func (r *records) Write(_ context.Context, record audit.Record) error {
	r.Lock()
	defer r.Unlock()
	r.all = append(r.all, record)
	return nil
}

func (r *records) text() (last, all string) {
	r.Lock()
	defer r.Unlock()
	encodedLast, _ := json.Marshal(r.all[len(r.all)-1])
	encoded, _ := json.Marshal(r.all)
	return string(encodedLast), string(encoded)
}

func auditTo(log *records) []guard.Guard { return []guard.Guard{guard.Audit(log, nil)} }

func TestFuncApproverAndAudit(t *testing.T) {
	d := newDatabase(t, "sqlite")
	d.create(shopSQL)
	var log records
	var shown []string
	s := shopSetup()
	s.guards = auditTo(&log)
	s.tools.Confirm = sqlwrite.ConfirmBy(confirm.Func(func(_ context.Context, request confirm.Request) (bool, error) {
		shown = append(shown, request.Preview.Summary)
		return true, nil
	}), nil)
	c := d.client(s)
	id := c.write("UPDATE customers SET name = 'Private' /* aside */ WHERE email IN ('ann@example.com', 'bob@example.com')", 2)
	last, _ := log.text()
	contains(t, last, `"statement":"UPDATE customers SET name = ? WHERE email IN (?, ?)"`, `"row_count":2`, `"approver":"function"`, `"answer":"accept"`,
		`"write_id":"`+id+`"`, `"tables":["main.customers"]`, "main.customers.email")
	c.undo(id)
	last, all := log.text()
	contains(t, last, `"tool":"undo_write"`, `"row_count":2`, `"write_id":"`+id+`"`)
	lacks(t, all, "Private", "aside", "ann@", "hush")
	contains(t, fmt.Sprint(shown), "[Update 2 rows of customers Update 2 rows of customers, to undo")
}

func TestInboxAcrossReplicas(t *testing.T) {
	d := newDatabase(t, "sqlite")
	d.create(shopSQL)
	store, log := &state.Memory{}, &records{}
	box, err := inbox.New(store, &inbox.Options{Wait: time.Millisecond})
	must(t, err)
	s := shopSetup()
	s.guards, s.tools.Confirm = auditTo(log), sqlwrite.ConfirmBy(box.Approver(), &guard.ConfirmOptions{Store: store})
	first, second := d.client(s), d.client(s)
	pending := func() inbox.Call {
		first.refused(randomNote, "waits for a person")
		second.refused(randomNote, "waits for a person")
		calls, err := box.Pending(t.Context())
		if err != nil || len(calls) != 1 {
			t.Fatalf("%d calls are pending: %v", len(calls), err)
		}
		return calls[0]
	}
	call := pending()
	must(t, box.Approve(t.Context(), call.ID, "ann"))
	second.write(randomNote, 2)
	contains(t, call.Preview.String(), d.read(d.admin, "SELECT note FROM orders WHERE id = 2"))
	last, _ := log.text()
	contains(t, last, `"approved_by":"ann"`, `"write_id"`)

	must(t, box.Deny(t.Context(), pending().ID, "ann"))
	first.refused(randomNote, "denied")
	first.refused(randomNote, "denied")
}

func declared(name, sql string, unconfirmed bool, params ...string) sqlwrite.Tool {
	tool := sqlwrite.Tool{Tool: sqltools.Tool{Name: name, SQL: sql, Params: map[string]json.RawMessage{}}, Unconfirmed: unconfirmed}
	for _, param := range params {
		tool.Params[param] = json.RawMessage(`{}`)
	}
	return tool
}

func TestDeclaredTools(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create(shopSQL)
		s := shopSetup().edit("orders", func(t *sqlwrite.Table) { t.MaxRows = 2 })
		s.rules.Tools = []sqlwrite.Tool{
			declared("annotate", "UPDATE orders SET note = :note WHERE id IN (:order) AND tenant_id = :tenant", true, "note", "order"),
			declared("place", "INSERT INTO orders (id, amount, note) VALUES (:id, :amount * 2, :caller)", false, "id", "amount"),
			declared("rename", "UPDATE customers SET name = :name WHERE email = :email", true, "name", "email"),
			declared("count_up", "UPDATE orders SET amount = amount + 1 WHERE id = 1", true),
		}
		c := d.client(s)
		const hostile = `x', status = 'gone' -- \ :tenant ?`
		w := c.succeeded("annotate", c.call("annotate", map[string]any{"note": hostile, "order": []int{2, 5}}))
		if d.want("SELECT id, status, note FROM orders WHERE note IS NOT NULL ORDER BY id", "2,test,"+hostile+"; 5,test,theirs"); len(c.questions) > 0 {
			t.Error("a person was asked")
		}
		c.undo(w.ID)
		c.refusal("three rows", func() *mcp.CallToolResult {
			return c.call("annotate", map[string]any{"note": "", "order": []int{2, 3, 4}})
		}, "3 rows", "cap")

		c.succeeded("place", c.call("place", map[string]any{"id": 9, "amount": 1.125}))
		contains(t, c.questions[0], "place needs confirmation", "amount = 2.25")
		d.want("SELECT tenant_id, amount, note FROM orders WHERE id = 9", "1,2.25,(anonymous)")
		c.OK("rename", `{"name": "B", "email": "bob@example.com"}`)
		d.want("SELECT name FROM customers WHERE id = 2", "B")

		var calls sync.WaitGroup
		var counted atomic.Int64
		for range 6 {
			calls.Go(func() {
				if result, err := c.Try("count_up", `{}`); err == nil && !result.IsError {
					counted.Add(1)
				}
			})
		}
		if calls.Wait(); counted.Load() == 0 {
			t.Error("no call got through")
		}
		d.want(fmt.Sprintf("SELECT id FROM orders WHERE amount = %d.5", 10+counted.Load()), "1")
	})
}
