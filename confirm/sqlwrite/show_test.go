package sqlwrite_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/confirm/sqlwrite"
)

// wideTable has 100 rows of 53 columns. It returns the names of the last 50, and a row of values for them.
func (d *database) wideTable() (columns, values string) {
	var definitions, names, texts []string
	for i := range 50 {
		name := fmt.Sprint("attribute_", i)
		definitions, names, texts = append(definitions, name+" text"), append(names, name), append(texts, "'an ordinary value of some length'")
	}
	columns, values = strings.Join(names, ", "), strings.Join(texts, ", ")
	var rows []string
	for i := range 100 {
		rows = append(rows, fmt.Sprintf("(%d, %s, 'paid', 'Customer number %[1]d')", i+1, values))
	}
	d.create("CREATE TABLE wide (id int PRIMARY KEY, " + strings.Join(definitions, ", ") + ", status varchar(20), customer_name varchar(40))")
	d.exec("INSERT INTO wide VALUES " + strings.Join(rows, ", "))
	return columns, values
}

func TestAHundredWideRowsMakeAShortQuestion(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		columns, values := d.wideTable()
		c := d.client(plainSetup(map[string]string{"wide": "id status " + strings.ReplaceAll(columns, ",", "")}))
		ask := func(statement string, rows int) string {
			t.Helper()
			c.write(statement, rows)
			n := utf8.RuneCountInString(c.questions[0])
			t.Logf("%d characters for %.30s", n, statement)
			if n >= 10_000 {
				t.Errorf("%d characters: %s", n, c.questions[0])
			}
			return c.questions[0]
		}
		contains(t, ask("UPDATE wide SET status = 'cancelled' WHERE id <= 40", 40), `run_write needs confirmation.
Why: each write to the database needs an approval
Update 40 rows of wide
  statement: "UPDATE wide SET status = 'cancelled' WHERE id <= 40"
  changes:
    │ status → 'cancelled' in 40 rows
  rows of wide (5 of 53 columns):
    │ id | status | customer_name | `, "│ 40 | 'paid' → 'cancelled' | 'Customer number 40'")
		contains(t, ask("UPDATE wide SET status = CASE WHEN id > 90 THEN 'late' ELSE 'cancelled' END", 100),
			"status → 'cancelled' in 50 rows", "status → 'late' in 10 rows", "│ 1 | 'cancelled' | 'Customer number 1'", "│ 100 | 'paid' → 'late'")
		contains(t, ask("UPDATE wide SET status = id", 100), "status → 100 different values in 100 rows")
		contains(t, ask("UPDATE wide SET "+strings.ReplaceAll(columns, ",", " = 'new',")+" = 'new'", 100), "attribute_49 → 'new' in 100 rows", "│ 100 | ")
		contains(t, ask("DELETE FROM wide", 100), "│ 100 | 'Customer number 100'")
		var rows []string
		for i := range 100 {
			rows = append(rows, fmt.Sprintf("(%d, %s)", i+1, strings.ReplaceAll(values, "an ordinary value of some length", "abc")))
		}
		contains(t, ask("INSERT INTO wide (id, "+columns+") VALUES "+strings.Join(rows, ", "), 100), "│ 100 | ", "Left out below: ")
	})
}

func TestAnApproverOutsideTheClientGetsEveryRow(t *testing.T) {
	d := newDatabase(t, "sqlite")
	d.fill(1000)
	s := plainSetup(map[string]string{"many": "n"})
	var rows [][]confirm.Cell
	s.tools.Confirm = sqlwrite.ConfirmBy(confirm.Func(func(_ context.Context, request confirm.Request) (bool, error) {
		_, rows = request.Preview.Details[len(request.Preview.Details)-1].Cells()
		return true, nil
	}), nil)
	d.client(s).write("UPDATE many SET n = 7", 1000)
	if len(rows) != 1000 || rows[999][1] != (confirm.Cell{Value: "0", Changes: true, New: "7"}) {
		t.Errorf("got %d rows", len(rows))
	}
}

func TestNumbersReadAsTheDatabasePrintsThem(t *testing.T) {
	onEach(t, engines, func(t *testing.T, d *database) {
		d.create("CREATE TABLE sums (id int PRIMARY KEY, x double precision); INSERT INTO sums VALUES (1, 0)")
		c := d.client(plainSetup(map[string]string{"sums": "x"}))
		for _, number := range []string{"1250000.5", "100", "-0.25", "0.0001", "0.00001", "123456789012345", "1e20", "1.5e-20"} {
			c.write("UPDATE sums SET x = "+number, 1)
			contains(t, c.questions[0], "x → "+d.read(d.admin, d.spell("SELECT CAST(x AS {text|text|char}) FROM sums"))+" in 1 row")
		}
	})
}

func TestAQuestionDoesNotTellWhetherAMaskedValueIsGuessed(t *testing.T) {
	c := newDatabase(t, "sqlite").shop()
	c.person = func(int) bool { return false }
	var questions []string
	for _, guess := range []string{"bob", "bib"} {
		c.refused("UPDATE customers SET email = '"+guess+"@example.com' WHERE id = 2", "not approved")
		questions = append(questions, strings.Replace(c.questions[0], guess, "", 1))
	}
	if questions[0] != questions[1] {
		t.Errorf("they differ: %q", questions)
	}
}
