package config

import (
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
	"github.com/mcpguard/mcpguard/readonly"
)

func TestMain(m *testing.M) { testdb.Main(m) }

func shopFile(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "shop.db")
	db, err := sql.Open("sqlite", path)
	must(t, err)
	defer db.Close()
	_, err = db.Exec(`
		CREATE TABLE users (id INTEGER PRIMARY KEY, email, phone, ssn, notes, password);
		CREATE TABLE orders (id);
		CREATE TABLE api_keys (key);
		CREATE VIEW domains AS SELECT substr(email, instr(email, '@') + 1) AS domain FROM users;
		INSERT INTO users VALUES (1, 'ada@example.com', '5551234567', NULL, 'late', 'x');`)
	must(t, err)
	return path
}

func open(t *testing.T, c *Config) *readonly.Reader {
	t.Helper()
	c.Options.Logger = new(mcptest.Log).Logger()
	db, reader, err := c.Open(t.Context())
	must(t, err)
	t.Cleanup(func() { db.Close() })
	return reader
}

func wantAnswers(t *testing.T, reader *readonly.Reader, answers map[string]string) {
	t.Helper()
	for query, want := range answers {
		result, err := reader.Query(t.Context(), query)
		got := fmt.Sprint(err)
		if err == nil {
			rows, _ := json.Marshal(result.Rows)
			got = string(rows)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s = %s, want %s", query, got, want)
		}
	}
}

func TestVersion1Opens(t *testing.T) {
	t.Setenv("SHOP_DB", shopFile(t))
	for _, name := range []string{"testdata/v1.yaml", "testdata/v1.json"} {
		c, err := Load(name)
		must(t, err)
		wantAnswers(t, open(t, c), map[string]string{
			"SELECT * FROM users":         `[[1,"a***@example.com","55***67",null,"[REDACTED]"]]`,
			"SELECT * FROM domains":       `[["example.com"]]`,
			"SELECT count(*) FROM orders": `[[0]]`,
			"SELECT * FROM api_keys":      "not allowed",
		})
	}
}

func TestOnlyTheOptInOpensEveryTable(t *testing.T) {
	path := shopFile(t)
	for _, rules := range []string{"{}", "{allow_tables: []}", `{allow_tables: ["*"]}`, "{deny_tables: [api_keys]}"} {
		c := read(t, "database: {type: sqlite, path: ${DB}}\naccess: {schemas: {main: "+rules+"}}", "DB", path)
		wantAnswers(t, open(t, c), map[string]string{"SELECT * FROM users": "not allowed"})
	}
}

func TestOpenErrorsSpeakOfTheFile(t *testing.T) {
	path := shopFile(t)
	for rule, want := range map[string]string{
		"column_masks: {users.emial: email}": `"users.emial" (line 6)`,
		"deny_tables: [api_key]":             `"api_key" (line 6)`,
		"column_masks: {users.id: redact}":   "masking.allow_masked_keys",
	} {
		c := read(t, "database: {type: sqlite, path: ${DB}}\naccess:\n schemas:\n  main:\n   allow_all_but_denied: true\n   "+rule, "DB", path)
		if _, _, err := c.Open(t.Context()); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", rule, err, want)
		}
	}
	if _, _, err := read(t, someDatabase+someAccess).Open(t.Context()); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing database: %v", err)
	}
	if _, _, err := new(Config).Open(t.Context()); err == nil {
		t.Error("the zero Config opened")
	}
}

func TestMasksReachOtherSchemas(t *testing.T) {
	db := testdb.Postgres(t)
	db.Exec(t, `CREATE SCHEMA crm;
		CREATE TABLE users AS SELECT 'ada@example.com' AS email, '5551234567' AS phone, 'Ada' AS name, 'Paris' AS city;
		CREATE TABLE crm.users AS TABLE users;
		CREATE TABLE crm.leads AS TABLE users`)
	c := read(t, `
database: {url: ${URL}}
access:
  schemas:
    absent: {}
    crm: {allow_tables: [users, leads], column_masks: {city: hide}}
    public:
      allow_tables: [users]
      column_masks: {users.email: email, phone: partial, public.users.name: redact, city: redact}`, "URL", db.URL)
	wantAnswers(t, open(t, c), map[string]string{
		"SELECT * FROM public.users": `[["a***@example.com","55***67","[REDACTED]","[REDACTED]"]]`,
		"SELECT * FROM crm.users":    `[["a***@example.com","55***67","Ada"]]`,
		"SELECT * FROM crm.leads":    `[["ada@example.com","55***67","Ada"]]`,
	})
}

// The test server has no TLS.
func TestSSLNeverFallsBackToPlainText(t *testing.T) {
	db := testdb.Postgres(t)
	source := fmt.Sprintf("database: {host: 127.0.0.1, port: %d, user: postgres, database: %s, ssl: ${SSL}}\naccess: {schemas: {public: {}}}", db.Server.Port, db.Name)
	wantAnswers(t, open(t, read(t, source, "SSL", "false")), map[string]string{"SELECT 1": "[[1]]"})
	if _, _, err := read(t, source, "SSL", "true").Open(t.Context()); err == nil {
		t.Error("connected without TLS")
	} else {
		t.Log(err)
	}
}

func TestSSLHoldsHoweverTheURLSpellsIt(t *testing.T) {
	db := testdb.MariaDB(t)
	source := "database: {type: mariadb, url: ${URL}, ssl: ${SSL}}\naccess: {schemas: {" + db.Name + ": {}}}"
	for _, parameters := range []string{"tls=0", "tls=False", "tls=PREFERRED", "tls=true&tls=0", "t%6cs=0"} {
		url := db.URL + "?" + parameters
		wantAnswers(t, open(t, read(t, source, "URL", url, "SSL", "false")), map[string]string{"SELECT 1": "[[1]]"})
		if _, _, err := read(t, source, "URL", url, "SSL", "true").Open(t.Context()); !strings.Contains(fmt.Sprint(err), "database.ssl is set") {
			t.Errorf("%s: got %v", parameters, err)
		}
	}
}
