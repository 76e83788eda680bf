package mysql

import (
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
	"github.com/mcpguard/mcpguard/readonly"
)

func TestAccountThatHasOnlyViews(t *testing.T) {
	onBothServers(t, func(t *testing.T, f fixture) {
		f.Exec(t, `
			CREATE VIEW contacts AS SELECT id, email FROM users WHERE id = 1;
			CREATE VIEW totals AS SELECT user_id, sum(total) AS total FROM orders GROUP BY user_id;
			CREATE VIEW tokens AS SELECT token FROM secrets`)
		for name, privileges := range map[string]string{"blind": "SELECT", "seeing": "SELECT, SHOW VIEW"} {
			grant := "GRANT " + privileges + " ON "
			url := f.account(t, name, grant+"contacts", grant+"totals", grant+"tokens")
			under := func(rules readonly.SchemaPolicy) *readonly.Reader {
				return newReader(t, url, readonly.Policy{Schemas: map[string]readonly.SchemaPolicy{f.Name: rules}})
			}
			expect(t, under(readonly.SchemaPolicy{Allow: []string{"contacts", "totals"}}), map[string]string{
				"SELECT email, total FROM contacts JOIN totals ON user_id = id":            `[["zoe.secret@example.com","30.50"]]`,
				"SELECT id FROM contacts WHERE id = 2 AND exp(1000 * (email LIKE 'amy%'))": "[]",
				"SELECT * FROM tokens": "sql_policy",
				"SELECT * FROM users":  "sql_policy",
			})
			expect(t, under(readonly.SchemaPolicy{Allow: []string{"contacts"}, Masks: masks{"contacts.email": readonly.MaskEmail}}),
				map[string]string{"SELECT email FROM contacts": `[["z***@example.com"]]`})
			expect(t, under(readonly.SchemaPolicy{Allow: []string{"tokens"}, Deny: []string{"secrets"}}),
				map[string]string{"SELECT * FROM tokens": "sql_policy"})
		}
	})
}

func TestStartWhileTheServerIsDown(t *testing.T) {
	f := newFixture(t, true)
	f.Server.Stop()
	var log mcptest.Log
	opts := &readonly.Options{StartUnreachable: true, Logger: log.Logger()}
	db, err := Open(f.URL, opts)
	var r *readonly.Reader
	if err == nil {
		defer db.Close()
		r, err = readonly.NewReader(t.Context(), db, f.policy(nil))
	}
	const query = "SELECT email FROM users WHERE id = 1"
	var whileDown string
	if err == nil {
		whileDown = reply(r.Query(t.Context(), query))
	}
	if startErr := f.Server.Start(); startErr != nil || err != nil {
		t.Fatal(startErr, err)
	}
	if !strings.Contains(whileDown, "Try again later") || strings.Contains(whileDown, "127.0.0.1") || !strings.Contains(log.String(), f.Server.Addr()) {
		t.Errorf("the model got %q, and the log has:\n%s", whileDown, &log)
	}
	for deadline := time.Now().Add(20 * time.Second); reply(r.Query(t.Context(), query)) != `[["z***@example.com"]]`; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("no recovery:\n%s", &log)
		}
	}

	for url, cause := range map[string]string{
		testdb.MySQLURL(f.Server, "root", "wrong", f.Name): "Access denied",
		testdb.MySQLURL(f.Server, "root", "", "absent"):    "Unknown database",
		f.URL + "?tls=true": "TLS",
	} {
		if _, err := Open(url, opts); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want %s", url, err, cause)
		}
	}
}

func TestLogGivesTheCauseOfARefusedConnection(t *testing.T) {
	onBothServers(t, func(t *testing.T, f fixture) {
		var log mcptest.Log
		db, err := Open(f.account(t, "locked", "GRANT SELECT ON "+f.Name+".*"), &readonly.Options{Logger: log.Logger()})
		if err != nil {
			t.Fatal(err)
		}
		defer db.Close()
		db.SetMaxIdleConns(0)
		r, err := readonly.NewReader(t.Context(), db, f.policy(nil))
		if err != nil {
			t.Fatal(err)
		}
		f.Exec(t, "ALTER USER locked_"+f.Name+"@localhost ACCOUNT LOCK")
		got := reply(r.Query(t.Context(), "SELECT 1"))
		if !strings.Contains(got, "operator") || strings.Contains(got, "locked_") || !strings.Contains(log.String(), "is locked") {
			t.Errorf("the model got %q, and the log has:\n%s", got, &log)
		}
	})
}

func TestHandlersStatementsAreBoundedInDepthOnly(t *testing.T) {
	f := newFixture(t, true)
	db := open(t, f.URL)
	for _, link := range []string{"(", "((-", "- ", "!", "~", "NOT ", "BINARY ", "1+", "CASE WHEN ", "INTERVAL ", "(SELECT ", "1 UNION SELECT ", "1 BETWEEN 1 AND "} {
		if _, err := db.Exec("SELECT " + strings.Repeat(link, 4<<20/len(link)) + "1"); codeOf(err) != readonly.CodeLimit {
			t.Errorf("%q: got %.200v", link, err)
		}
	}
	if got := testdb.Value(t, db.DB, "SELECT count(*) FROM users WHERE id IN (1"+strings.Repeat(", 2", 100_000)+")"); got != "2" {
		t.Errorf("a long list gave %s", got)
	}
}
