package postgres

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/test/testdb"
	"github.com/mcpguard/mcpguard/readonly"
)

const busy = failed + ": The database is busy"

func hashPolicy() readonly.Policy {
	policy := shopPolicy()
	policy.Schemas["public"].Masks["users.email"] = readonly.MaskHash
	return policy
}

// openError returns the text of Open's error, or "".
func openError(url string, opts readonly.Options) string {
	opts.Logger = quiet
	db, err := Open(url, &opts)
	if err != nil {
		return err.Error()
	}
	db.Close()
	return ""
}

func TestTheSaltStaysOutOfTheServersLog(t *testing.T) {
	d := newShop(t)
	r := newReader(t, open(t, d.URL+"&log_statement=all&log_min_duration_statement=0&log_parameter_max_length_on_error=-1"), hashPolicy())
	expect(t, r, `SELECT count(DISTINCT email) AS logged FROM users`, `[[2]]`, `SELECT email, 1 / (id - 1) FROM users`, failed)
	if log := d.Server.Log(t); !strings.Contains(log, "AS logged") || strings.Contains(log, salt) {
		t.Errorf("the log holds the salt, or not the query:\n%s", log)
	}
}

func TestARefusedConnectionNamesItsCause(t *testing.T) {
	d := newShop(t)
	for url, want := range map[string]string{
		d.URL + "&schema=public":                                                  `unrecognized configuration parameter "schema"`,
		d.URL + "&work_mem=plenty":                                                `"work_mem"`,
		account(t, d, "locked", "ALTER ROLE {role} NOLOGIN"):                      "not permitted to log in",
		account(t, d, "out", "REVOKE CONNECT ON DATABASE "+d.Name+" FROM PUBLIC"): "permission denied for database",
	} {
		// None of these mends itself, so none is waited out.
		if got := openError(url, readonly.Options{StartUnreachable: true}); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", url, got, want)
		}
	}
}

func TestALockMeansRetry(t *testing.T) {
	d := newShop(t)
	db, policy := open(t, d.URL), shopPolicy()
	policy.Timeout = 2 * time.Second
	short, patient := newReader(t, db, policy), newReader(t, open(t, d.URL+"&lock_timeout=10"), shopPolicy())
	tx, err := d.Admin.Begin()
	if err == nil {
		_, err = tx.Exec("LOCK TABLE orders")
	}
	if err != nil {
		t.Fatal(err)
	}
	expect(t, short, `SELECT count(*) FROM orders`, busy)
	expect(t, patient, `SELECT count(*) FROM orders`, busy, `SELECT count(*) FROM users`, `[[3]]`)
	if err := tx.Rollback(); err != nil {
		t.Fatal(err)
	}
	expect(t, patient, `SELECT count(*) FROM orders`, `[[3]]`)
}

// These change or stop their servers, and share a pair because it is slow to start.
func TestOnAPrimaryAndItsStandby(t *testing.T) {
	primary, standby := testdb.PostgresPair(t)
	primary.Exec(t, shop)
	awaitValue(t, standby, `SELECT count(to_regclass('vault'))`, "1")
	t.Run("target_session_attrs", func(t *testing.T) { testTargetSessionAttrs(t, primary, standby) })
	t.Run("a conflict with recovery", func(t *testing.T) { testRecoveryConflict(t, primary, standby) })
	t.Run("TLS", func(t *testing.T) { testRequireTLS(t, primary) })
	t.Run("down at start", func(t *testing.T) { testStartUnreachable(t, standby) })
}

func testTargetSessionAttrs(t *testing.T, primary, standby *testdb.Database) {
	first, second := primary.Server.Addr(), standby.Server.Addr()
	for attrs, inRecovery := range map[string]string{"read-only": "true", "standby": "true", "prefer-standby": "true", "read-write": "false", "primary": "false"} {
		for _, hosts := range []string{first + "," + second, second + "," + first} {
			db := openConfig(t, Config{
				ConnConfig: parseConfig(t, "postgres://postgres@"+hosts+"/postgres?sslmode=disable&target_session_attrs="+attrs),
				Functions:  []string{"pg_is_in_recovery"},
			})
			if got := testdb.Value(t, db.DB, "SELECT pg_is_in_recovery()"); got != inRecovery {
				t.Errorf("%s: in recovery is %s", attrs, got)
			}
		}
	}
	if got := openError(primary.URL+"&target_session_attrs=read-only", readonly.Options{}); !strings.Contains(got, "target_session_attrs") {
		t.Errorf("with no standby: %q", got)
	}
}

func testRecoveryConflict(t *testing.T, primary, standby *testdb.Database) {
	r := newReader(t, open(t, standby.URL), hashPolicy())
	done := make(chan string)
	go func() { done <- reply(r.Query(t.Context(), endless+", users")) }()
	awaitValue(t, standby, countEndless, "1")
	primary.Exec(t, "LOCK TABLE users; DELETE FROM vault")
	if got := <-done; !strings.HasPrefix(got, busy) {
		t.Errorf("got %s", got)
	}
	expect(t, r, `SELECT count(email) FROM users`, `[[2]]`)
}

func testRequireTLS(t *testing.T, d *testdb.Database) {
	url, required := "postgres://postgres@"+d.Server.Addr()+"/postgres?", readonly.Options{RequireTLS: true, StartUnreachable: true}
	if got := openError(url+"sslmode=require", required); !strings.Contains(got, "does not offer TLS") {
		t.Errorf("on a server without TLS: %q", got)
	}
	root := enableTLS(t, d)
	t.Setenv("PGSSLMODE", "prefer")
	for options, want := range map[string]string{
		"": "plain text", "sslmode=disable": "plain text", "sslmode=allow": "plain text", "ssl%6dode=prefer": "plain text",
		"application_name=sslmode%3Drequire": "plain text", "sslmode=require&host=" + d.Server.Dir: "plain text",
		"sslmode=verify-full": "certificate", "sslmode=require": "", "sslmode=verify-full&sslrootcert=" + root: "",
	} {
		if got := openError(url+options, required); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", options, got, want)
		}
	}

	db := open(t, url+"sslmode=require")
	if got := testdb.Value(t, db.DB, "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"); got != "true" {
		t.Errorf("ssl is %s", got)
	}
	expect(t, newReader(t, db, hashPolicy()), `SELECT repeat('x', 9000000)`, overLimit, `SELECT count(email) FROM users`, `[[`)
}

// enableTLS returns the path of the server's certificate, which is valid for loopback.
func enableTLS(t *testing.T, d *testdb.Database) string {
	source := httptest.NewTLSServer(nil)
	defer source.Close()
	key, err := x509.MarshalPKCS8PrivateKey(source.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: source.Certificate().Raw}))
	d.Server.WriteFile(t, "data/server.crt", certificate)
	d.Server.WriteFile(t, "data/server.key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	d.Exec(t, "ALTER SYSTEM SET ssl = on")
	d.Exec(t, "SELECT pg_reload_conf()")
	awaitValue(t, d, "SHOW ssl", "on")
	return filepath.Join(d.Server.DataDir(), "server.crt")
}

func testStartUnreachable(t *testing.T, d *testdb.Database) {
	d.Server.Stop()
	if got := openError(d.URL, readonly.Options{}); !strings.Contains(got, "refused") {
		t.Errorf("without StartUnreachable: %q", got)
	}
	log := &strings.Builder{}
	db, err := Open(d.URL, &readonly.Options{StartUnreachable: true, Logger: slog.New(slog.NewTextHandler(log, nil))})
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	r := newReader(t, db, shopPolicy())
	expect(t, r, `SELECT count(*) FROM orders`, failed+": The database cannot be reached")
	if !strings.Contains(log.String(), "connection refused") {
		t.Errorf("the log is %s", log)
	}

	d.Server.WriteFile(t, "data/pg_hba.conf", "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 password\n")
	if err := d.Server.Start(); err != nil {
		t.Fatal(err)
	}
	expect(t, r, `SELECT count(*) FROM orders`, `[[`, `TABLE vault`, refused)
	got := openError(testdb.PostgresURL(d.Server, "ann:hunter2", d.Name), readonly.Options{StartUnreachable: true})
	if !strings.Contains(got, "password authentication failed") || strings.Contains(got, "hunter2") {
		t.Errorf("with a wrong password: %q", got)
	}
}

// leftovers is what a client of a pooler could find on its server connection.
const leftovers = `SELECT concat_ws(' ', pg_backend_pid(), nullif(current_setting('` + saltSetting + `', true), ''),
	nullif(current_setting('app.user_id', true), ''), (SELECT string_agg(name, ',') FROM pg_prepared_statements),
	(SELECT string_agg(name || '=' || setting, ',' ORDER BY name) FROM pg_settings WHERE setting <> reset_val))`

func TestPgBouncer(t *testing.T) {
	d := newShop(t, ownOrders)
	account(t, d, "pooled", leastPrivilege)
	role := "pooled_" + d.Name
	for _, mode := range []string{"session", "transaction"} {
		t.Run(mode, func(t *testing.T) {
			// With one server connection, the next client gets the very same one.
			url := testdb.PostgresURL(testdb.PgBouncer(t, d.Server, role, "pool_mode = "+mode, "default_pool_size = 1"), role, d.Name)
			before := testdb.PostgresValue(t, url, leftovers)
			for range 2 {
				useEverything(t, d, url)
				if after := testdb.PostgresValue(t, url, leftovers); after != before {
					t.Errorf("the connection went from %q to %q", before, after)
				}
			}
			if got := openError(url+"&schema=public", readonly.Options{StartUnreachable: true}); !strings.Contains(got, "parameter: schema") {
				t.Errorf("with an unknown parameter: %q", got)
			}
		})
	}
}

func useEverything(t *testing.T, d *testdb.Database, url string) {
	db := open(t, url)
	defer db.Close()
	r, ctx := newReader(t, db, hashPolicy()), WithSettings(t.Context(), map[string]string{"app.user_id": "1"})
	if got := reply(r.Query(ctx, `SELECT count(DISTINCT email), count(*) FROM users JOIN orders ON user_id = users.id`)); got != "[[1,2]]" {
		t.Errorf("got %s", got)
	}
	expect(t, r, `SELECT email, 1 / (id - 1) FROM users`, failed, `SELECT email, repeat('x', 9000000) FROM users`, overLimit)
	for _, mode := range queryModes {
		var count int
		if err := db.QueryRowContext(ctx, `SELECT count(*) FROM orders WHERE id > $1`, mode, 0).Scan(&count); err != nil || count != 2 {
			t.Errorf("%v: got %d, %v", mode, count, err)
		}
	}
	for name, send := range testdb.Ways {
		if err := send(db.DB, "SELECT id FROM users"); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	for range 2 { // how a cancellation ends is a matter of timing
		running, cancel := context.WithCancel(ctx)
		done := make(chan string)
		go func() { done <- fmt.Sprint(r.Query(running, endless+", users")) }()
		awaitValue(t, d, countEndless, "1")
		cancel()
		<-done
		awaitIdle(t, d)
	}
}
