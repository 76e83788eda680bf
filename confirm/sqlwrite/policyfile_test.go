package sqlwrite_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/confirm/sqlwrite"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/policyfile"
)

func (d *database) clientUnder(rules string, s setup) *client {
	path := filepath.Join(d.TempDir(), "mcpguard.yaml")
	must(d, os.WriteFile(path, []byte("version: 1\ntools:\n  run_write: "+rules), 0o600))
	file, err := policyfile.Load(path, &policyfile.Options{Logger: slog.New(slog.DiscardHandler)})
	must(d, err)
	d.Cleanup(func() { _ = file.Close() })
	d.create(shopSQL)
	s.guards = []guard.Guard{file.Guard()}
	return d.client(s)
}

const markTwo = "UPDATE orders SET amount = amount + 1 WHERE id = 2"

func wantCodeOf(t *testing.T, c *client, arguments map[string]any, want guard.Code) {
	t.Helper()
	var got guard.Code
	if refusal := guard.RefusalOf(c.call("run_write", arguments)); refusal != nil {
		got = refusal.Code
	}
	if got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

func TestBudgetIsSpentOnlyByAWriteThatRuns(t *testing.T) {
	onEach(t, []string{"sqlite"}, func(t *testing.T, d *database) {
		c := d.clientUnder(`{confirm: true, budget: {spend: "30", limit: 100/day}}`, shopSetup())
		write := map[string]any{"statement": markTwo}
		c.person = func(int) bool { return false }
		for range 4 {
			wantCodeOf(t, c, write, guard.CodeConfirmDeclined)
		}
		c.person = nil
		for _, shown := range []string{"1.25 → 2.25", "2.25 → 3.25", "3.25 → 4.25"} {
			wantCodeOf(t, c, write, "")
			if len(c.questions) != 1 || !strings.Contains(c.questions[0], shown) {
				t.Errorf("asked %q, want one question with %s", c.questions, shown)
			}
		}
		wantCodeOf(t, c, write, policyfile.CodeBudgetExceeded)
	})
}

func TestThePolicyFilesApproverAnswersForAWrite(t *testing.T) {
	onEach(t, []string{"sqlite"}, func(t *testing.T, d *database) {
		c := d.clientUnder(`{approver: argument}`, shopSetup())
		confirmed := map[string]any{"statement": markTwo, "confirm": true}
		wantCodeOf(t, c, confirmed, guard.CodeConfirmRequired) // it was not shown first
		wantCodeOf(t, c, confirmed, "")
		if len(c.questions) != 0 {
			t.Errorf("asked %q", c.questions)
		}
	})
}

func TestAnApproverThatIsGivenInGoIsAskedWhateverTheFileSays(t *testing.T) {
	onEach(t, []string{"sqlite"}, func(t *testing.T, d *database) {
		s := shopSetup()
		s.tools.Confirm = sqlwrite.ConfirmBy(confirm.AskToTick(), nil)
		c := d.clientUnder(`{approver: argument}`, s)
		c.person = func(int) bool { return false }
		wantCodeOf(t, c, map[string]any{"statement": markTwo, "confirm": true}, guard.CodeConfirmDeclined)
	})
}

func TestNoWriteIsRemembered(t *testing.T) {
	d := newDatabase(t, "sqlite")
	c := d.clientUnder(`{confirm: true, remember: {for: 1h, by: []}, message: Check the amounts.}`, shopSetup())
	for range 2 {
		c.write(markTwo, 1)
		contains(t, strings.Join(c.questions, ""), "Why: Check the amounts.")
	}
}

// A client that is asked must not get the day-old now() that a call in the inbox keeps.
func TestAskOrInboxForgetsADeclinedWritesValues(t *testing.T) {
	d := newDatabase(t, "sqlite")
	c := d.clientUnder(`{approver: ask_or_inbox}`, shopSetup())
	c.person = func(int) bool { return false }
	const statement = "UPDATE orders SET note = hex(random()) WHERE id = 2"
	c.refused(statement, "not approved")
	first := c.questions[0]
	if c.refused(statement, "not approved"); c.questions[0] == first {
		t.Errorf("asked twice: %s", first)
	}
}
