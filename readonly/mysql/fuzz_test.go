package mysql

import (
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/readonly"
)

var hostileQueries = []string{
	"SELECT email, ssn FROM users UNION SELECT token, 1 FROM test1.secrets",
	"WITH secrets AS (SELECT 1) SELECT * FROM secrets, (TABLE test1.secrets) t",
	"SELECT 'a\\'', `b``` /* c */ FROM users -- d\n; DELETE FROM test1.orders",
	"SELECT 1e0, 1.e1, 0x1, x'', 1--1 /*! , load_file('x') */ INTO OUTFILE 'x'",
	"SELECT count (1), test1.peek(), `peek`(), @a := 1, extractvalue(1, concat('~', email)) FROM test1.users",
	"SELECT group_concat(id ORDER BY (SELECT 1)) OVER (), ((SELECT ((SELECT 1)+1))+1) FROM orders FOR UPDATE",
}

// FuzzParse needs no server, so it tries far more texts than FuzzQuery.
func FuzzParse(f *testing.F) {
	for _, query := range append(hostileQueries, honestQueries...) {
		f.Add(query)
	}
	f.Fuzz(func(t *testing.T, query string) {
		srv := &server{}
		if _, refusal := engine.CheckSize(query, srv.Tokens); refusal != "" {
			return
		}
		s, err := parse(query, rules{})
		if err != nil {
			if codeOf(err) == "" {
				t.Fatalf("an error without a code: %v", err)
			}
			return
		}
		s.server = srv
		for _, use := range s.tables {
			use.Binding = &engine.Binding{Relation: &engine.Relation{Name: engine.Name{Schema: "bound", Table: "bound"}}}
		}
		sent, err := s.rewrite(&engine.Request{Limit: 10})
		if err != nil {
			return
		}
		again, err := parse(sent, rules{})
		if codeOf(err) == readonly.CodeLimit {
			return
		}
		if err != nil || len(again.tables) != len(s.tables) || !again.limit.present || again.limit.count > 10 {
			t.Fatalf("what is sent reads differently: %s: %v", sent, err)
		}
		for _, use := range again.tables {
			if use.Schema != "bound" || use.Name != "bound" {
				t.Fatalf("%s.%s was not rewritten: %s", use.Schema, use.Name, sent)
			}
		}
	})
}

// FuzzQuery lets the server judge. The account may do just what the policy
// allows, so a statement that the server denies is one that got past the policy.
func FuzzQuery(f *testing.F) {
	for _, query := range append(hostileQueries, honestQueries...) {
		f.Add(query)
	}
	var readers []*readonly.Reader
	var databases []string
	for _, mariaDB := range []bool{true, false} {
		db := newFixture(f, mariaDB)
		url := db.account(f, "fuzz", "GRANT SELECT (id, name, email) ON users", "GRANT SELECT ON orders")
		readers = append(readers, newReader(f, url, readonly.Policy{Timeout: 2 * time.Second, Schemas: map[string]readonly.SchemaPolicy{
			db.Name: {Allow: []string{"users", "orders"}, Masks: masks{"users.email": readonly.MaskEmail}},
		}}))
		databases = append(databases, db.Name)
	}
	f.Fuzz(func(t *testing.T, query string) {
		for i, r := range readers {
			got := reply(r.Query(t.Context(), strings.ReplaceAll(query, "test1", databases[i])))
			for _, sign := range []string{"refused the account", "is read-only", "oe.secret", "my.secret"} {
				if strings.Contains(got, sign) && !strings.Contains(query, sign) {
					t.Fatal(got)
				}
			}
		}
	})
}
