package mysql

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/sql/engine"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
	"github.com/mcpguard/mcpguard/readonly"
)

const salt = "pepper'\\ and sixteen bytes"

var leak = regexp.MustCompile(`(oe|my|top)\.secret`)

type masks = map[string]readonly.Mask

// policy denies secrets, masks users.email and hides users.ssn, unless changed by more.
func (f fixture) policy(more masks) readonly.Policy {
	all := masks{"users.email": readonly.MaskEmail, "users.ssn": readonly.MaskHide}
	for key, mask := range more {
		all[key] = mask
	}
	return readonly.Policy{
		Schemas:  map[string]readonly.SchemaPolicy{f.Name: {AllowAllButDenied: true, Deny: []string{"secrets"}, Masks: all}},
		HashSalt: readonly.NewSalt(salt), AllowExplain: true, Timeout: time.Minute,
	}
}

func newReader(tb testing.TB, url string, policy readonly.Policy) *readonly.Reader {
	tb.Helper()
	r, err := readonly.NewReader(tb.Context(), open(tb, url), policy)
	if err != nil {
		tb.Fatal(err)
	}
	return r
}

// reply is the rows as JSON, or the code and message of the error.
func reply(result *readonly.Result, err error) string {
	if err != nil {
		return fmt.Sprintf("%s: %v", codeOf(err), err)
	}
	rows, err := json.Marshal(result.Rows)
	if err != nil {
		return err.Error()
	}
	if result.Truncated {
		return string(rows) + " truncated"
	}
	return string(rows)
}

// expect compares whole rows, or the start of an error.
func expect(t *testing.T, r *readonly.Reader, cases map[string]string) {
	t.Helper()
	for query, want := range cases {
		got := reply(r.Query(t.Context(), query))
		if got != want && (want[0] == '[' || !strings.HasPrefix(got, want)) {
			t.Errorf("%s\n got %.300s\nwant %s", query, got, want)
		}
	}
}

func TestNamesResolveAsOnTheServer(t *testing.T) {
	onBothServers(t, func(t *testing.T, f fixture) {
		f.Exec(t, "CREATE TABLE `2024_a``b` (`select` int); INSERT INTO `2024_a``b` VALUES (4)")
		r := newReader(t, f.URL, f.policy(nil))
		const masked = `[["z***@example.com"]]`
		expect(t, r, map[string]string{
			"SELECT EMAIL FROM users WHERE id = 1":                                masked,
			"SELECT " + f.Name + ".users.email FROM users WHERE id = 1":           masked,
			"SELECT u . email FROM `" + f.Name + "` ./**/ `users`u WHERE u.id=1":  masked,
			"SELECT email FROM(users)LIMIT 1":                                     masked,
			"SELECT email FROM ((users AS u)) LIMIT 1":                            masked,
			"SELECT email FROM (TABLE users) t WHERE id = 1":                      masked,
			"WITH users AS (SELECT * FROM users) SELECT email FROM users LIMIT 1": masked,
			"SELECT t.select FROM `2024_a``b` t":                                  "[[4]]",
			"SELECT ssn FROM users":                                               "sql_database",
			"SELECT _rowid FROM users":                                            "sql_database",
			"SELECT * FROM mysql.user":                                            "sql_policy",
			"SELECT * FROM information_schema.tables":                             "sql_policy",
			"SELECT * FROM users FORCE INDEX (by_email)":                          "sql_policy",
			"SELECT current_user":                                                 "sql_policy",
			"SELECT " + saltVariable:                                              "sql_policy",
			"SELECT @@datadir":                                                    "sql_policy",
			"SHOW TABLES":                                                         "sql_policy",
		})
		for _, query := range []string{
			"SELECT emaİl FROM users",
			"SELECT concat(emaİl) FROM users",
			"SELECT * FROM USERS",
			"WITH SECRETS AS (SELECT 1 AS token) SELECT * FROM secrets",
			"WITH secrets AS (SELECT 1 AS token) SELECT * FROM (WITH c AS (SELECT * FROM secrets) SELECT * FROM c) t",
			"WITH a AS (SELECT * FROM secrets), secrets AS (SELECT 1) SELECT * FROM a",
			"WITH RECURSIVE a AS (SELECT * FROM secrets), secrets AS (SELECT 1) SELECT * FROM a",
			"WITH secrets AS (SELECT 1) SELECT * FROM " + f.Name + ".secrets",
			"(WITH secrets AS (SELECT 1) SELECT * FROM secrets) UNION SELECT * FROM secrets",
			"SELECT 1 UNION (WITH secrets AS (SELECT 1) SELECT * FROM secrets) UNION TABLE secrets",
			"SELECT 1. FROM secrets UNION SELECT 1.UNION SELECT token FROM secrets",
		} {
			if got := reply(r.Query(t.Context(), query)); leak.MatchString(got) {
				t.Errorf("%s: got %s", query, got)
			}
		}
	})
}

// The parser accepts these and leaves the subquery out of its tree.
func TestSubqueryThatTheParserDropsIsRefused(t *testing.T) {
	for _, query := range []string{
		"WITH a AS (SELECT 1) (WITH b AS (SELECT token FROM shop.secrets) SELECT * FROM b)",
		"SELECT group_concat(id ORDER BY (TABLE shop.secrets)) OVER () FROM orders",
	} {
		if _, err := parse(query, rules{}); codeOf(err) != readonly.CodePolicy {
			t.Errorf("%s: got %v", query, err)
		}
	}
}

func TestMasksOnEveryKindOfColumn(t *testing.T) {
	addresses := []string{"é@ü.example", "a@b\n", "a b@c", "a@b@c", "@b", "a@", "a@b_c", "😀@x-1.org", "a@b\x00", "a@b\u0085", "", "a@" + strings.Repeat("b", 200_000)}
	for _, c := range "\x01,-./09:AZ[`az{\x7f" { // the ends of each range
		addresses = append(addresses, "a@b"+string(c))
	}
	pattern := regexp.MustCompile(`^(?:` + engine.EmailPattern + `)$`)
	hash := func(v string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(salt+":"+v))) }
	onBothServers(t, func(t *testing.T, f fixture) {
		f.Exec(t, `
			CREATE TABLE addresses (id int, v mediumtext);
			CREATE TABLE kinds (l varchar(9) CHARSET latin1, w varchar(9) CHARSET utf16, n int, d date, bits bit(16), b varbinary(9), e enum('blob'));
			INSERT INTO kinds VALUES ('Ébène', 'Ébène', 123456, '2024-01-05', 12345, x'ff41', 'blob'), (NULL, NULL, NULL, NULL, NULL, NULL, NULL)`)
		cases := map[string]string{}
		for i, v := range addresses {
			f.Exec(t, fmt.Sprintf("INSERT INTO addresses VALUES (%d, x'%x')", i, v))
			want := engine.Redacted
			if pattern.MatchString(v) {
				_, domain, _ := strings.Cut(v, "@")
				want = string([]rune(v)[0]) + "***@" + domain
			}
			cases[fmt.Sprint("SELECT v FROM addresses WHERE id = ", i)] = reply(&readonly.Result{Rows: [][]any{{want}}}, nil)
		}
		expect(t, newReader(t, f.URL, f.policy(masks{"v": readonly.MaskEmail})), cases)

		partialBytes := map[bool]string{true: "**", false: "*"}[f.mariaDB]
		for mask, row := range map[readonly.Mask][]any{
			readonly.MaskHash:    {hash("Ébène"), hash("Ébène"), hash("123456"), hash("2024-01-05"), hash("12345"), hash("\xffA"), hash("blob")},
			readonly.MaskRedact:  slices.Repeat([]any{engine.Redacted}, 7),
			readonly.MaskEmail:   slices.Repeat([]any{engine.Redacted}, 7),
			readonly.MaskPartial: {"Éb***ne", "Éb***ne", "12***56", "20***05", "12***45", partialBytes, "****"},
		} {
			r := newReader(t, f.URL, f.policy(masks{"l": mask, "w": mask, "n": mask, "d": mask, "bits": mask, "b": mask, "e": mask}))
			expect(t, r, map[string]string{
				"SELECT * FROM kinds": reply(&readonly.Result{Rows: [][]any{row, make([]any, len(row))}}, nil),
				"SELECT count(*) FROM (SELECT l FROM kinds UNION ALL SELECT name FROM users) t": "[[5]]",
			})
		}
	})
}

func TestSaltAndRawValuesStayOutOfErrorsAndPlans(t *testing.T) {
	onBothServers(t, func(t *testing.T, f fixture) {
		r := newReader(t, f.URL, f.policy(masks{"users.email": readonly.MaskHash}))
		for _, query := range []string{
			"SELECT exp(1000 + count(email)) FROM users WHERE id = 1",
			"SELECT ~0 + (email IS NOT NULL) FROM users WHERE id = 1",
			"SELECT a.id FROM users a JOIN users b ON a.email = b.email WHERE a.id = 1",
			"SELECT extractvalue(1, concat('~', email)) FROM users",
			"SELECT uuid_to_bin(email) FROM users",
			"SELECT * FROM users WHERE name ILIKE 'a' AND id IN (SELECT id FROM users WHERE email IS NULL)",
		} {
			got := reply(r.Query(t.Context(), query)) + reply(r.Explain(t.Context(), query))
			for _, secret := range []string{"pepper", fmt.Sprintf("%x", "pepper"), saltVariable[1:], "secret@", "by_email"} {
				if strings.Contains(got, secret) {
					t.Errorf("%s shows %s: %s", query, secret, got)
				}
			}
		}
	})
}

func TestRowOrderDoesNotFollowAProtectedIndex(t *testing.T) {
	onBothServers(t, func(t *testing.T, f fixture) {
		if first := testdb.Value(t, f.Admin, "SELECT id FROM users"); first == "1" {
			t.Fatal("a direct connection does not scan the index")
		}
		f.Exec(t, "CREATE INDEX unused ON users (name) "+map[bool]string{true: "IGNORED", false: "INVISIBLE"}[f.mariaDB])
		if !f.mariaDB {
			f.Exec(t, "CREATE INDEX computed ON users ((lower(email)))")
		}
		r := newReader(t, f.URL, f.policy(nil))
		expect(t, r, map[string]string{"SELECT id FROM users": "[[1],[2],[3]]"})
		if plan := reply(r.Explain(t.Context(), "SELECT id FROM users")); strings.Contains(plan, "computed") {
			t.Errorf("the plan is %s", plan)
		}

		f.Exec(t, `
			CREATE TABLE by_unique (k varchar(9) NOT NULL UNIQUE);
			CREATE TABLE by_partition (k int, n int) PARTITION BY HASH (k + 1) PARTITIONS 2;
			CREATE TABLE by_subpartition (k int, n int) PARTITION BY RANGE (n) SUBPARTITION BY KEY (k) SUBPARTITIONS 2
				(PARTITION p VALUES LESS THAN MAXVALUE)`)
		for _, key := range []string{"users.id", "by_unique.k", "by_partition.k", "by_subpartition.k"} {
			if _, err := readonly.NewReader(t.Context(), open(t, f.URL), f.policy(masks{key: readonly.MaskRedact})); err == nil {
				t.Errorf("a mask on %s needs no opt-in", key)
			}
		}
	})
}

func TestCapIsSetInTheStatement(t *testing.T) {
	for query, want := range map[string]string{
		"SELECT 1 # note":                           "SELECT 1 LIMIT 11",
		"(SELECT 1 LIMIT 3, 99)":                    "(SELECT 1 LIMIT 3, 11)",
		"SELECT 1 FETCH FIRST 99 ROWS ONLY":         "SELECT 1 FETCH FIRST 11 ROWS ONLY",
		"SELECT 1 FETCH FIRST ROW ONLY":             "SELECT 1 FETCH FIRST ROW ONLY",
		"SELECT 1 LIMIT 99 UNION SELECT 2":          "SELECT 1 LIMIT 99 UNION SELECT 2 LIMIT 11",
		"SELECT 1 UNION (SELECT (2) LIMIT 99)":      "SELECT 1 UNION (SELECT (2) LIMIT 99) LIMIT 11",
		"SELECT count (1), 'a''; b' /* c */ AS `;`": "SELECT count(1), 'a''; b' AS `;` LIMIT 11",
	} {
		s, err := parse(query, rules{})
		if err != nil {
			t.Fatal(err)
		}
		s.server = &server{}
		if got, err := s.rewrite(&engine.Request{Limit: 11}); got != want {
			t.Errorf("%s: got %s, %v", query, got, err)
		}
	}
}

func TestValuesAreExact(t *testing.T) {
	onBothServers(t, func(t *testing.T, f fixture) {
		f.Exec(t, `
			CREATE TABLE v (u bigint unsigned, z int(4) zerofill, d decimal(30,10), f float, g double, bits bit(9), b blob,
				s varchar(9) COLLATE utf8mb4_bin, at datetime(6), span time, y year, flag bool, tags set('a','b'), j json);
			INSERT INTO v VALUES (18446744073709551615, 7, 12345678901234567890.5, 0.1, 1e300, 257, x'00ff', '😀',
				'2024-03-31 02:30:00.000001', '-838:59:59', 2024, 2, 'a,b', '[9007199254740993]')`)
		document := map[bool]string{true: `"[9007199254740993]"`, false: "[9007199254740993]"}[f.mariaDB] // MariaDB's JSON is text
		expect(t, newReader(t, f.URL+"?parseTime=true&loc=Local", f.policy(nil)), map[string]string{
			"SELECT * FROM v": `[["18446744073709551615",7,"12345678901234567890.5000000000",0.1,1e+300,257,"AP8=","😀",` +
				`"2024-03-31 02:30:00.000001","-838:59:59",2024,2,"a,b",` + document + `]]`,
		})
	})
}

func TestDerivedRelationsDoNotLeak(t *testing.T) {
	onBothServers(t, func(t *testing.T, f fixture) {
		f.Exec(t, `
			ALTER TABLE users ADD copy varchar(99) AS (concat('it''s ', email)), ADD shout varchar(99) AS (upper(name));
			CREATE VIEW contacts (who, address) AS SELECT u.name, u.email FROM users u JOIN orders o ON o.user_id = u.id WHERE o.id = 3;
			CREATE FUNCTION peek() RETURNS text READS SQL DATA RETURN (SELECT token FROM secrets);
			CREATE VIEW peeker AS SELECT peek() AS token;
			ALTER TABLE secrets ENGINE = MyISAM;
			CREATE TABLE merged (token varchar(50)) ENGINE = MERGE UNION = (secrets)`)
		r := newReader(t, f.URL, f.policy(nil))
		expect(t, r, map[string]string{
			"SELECT * FROM contacts":               `[["Bob","a***@example.org"]]`,
			"SELECT shout FROM users WHERE id = 1": `[["ANN"]]`,
			"SELECT * FROM peeker":                 "sql_policy",
			"SELECT * FROM merged":                 "sql_policy",
			"SELECT peek()":                        "sql_policy",
		})
		if got := reply(r.Query(t.Context(), "SELECT * FROM users")); !strings.HasPrefix(got, "[[") || leak.MatchString(got) {
			t.Errorf("got %s", got)
		}
	})
}

func TestSchemaChangeShowsOnTheNextQuery(t *testing.T) {
	onBothServers(t, func(t *testing.T, f fixture) {
		f.Exec(t, "CREATE VIEW names AS SELECT name FROM users")
		policy := f.policy(nil)
		policy.MaxBytes = 100
		for _, query := range []string{
			"SELECT name FROM names LIMIT 1",
			"SELECT extractvalue(1, concat('~', name)) FROM names",         // in an error
			"SELECT name, repeat('x', 60) FROM names, orders, orders AS o", // before the cap on bytes
		} {
			f.Exec(t, "ALTER VIEW names AS SELECT name FROM users")
			r := newReader(t, f.URL, policy) // the last one keeps the view closed
			expect(t, r, map[string]string{"SELECT name FROM names LIMIT 1": `[["Ann"]]`})
			f.Exec(t, "ALTER VIEW names AS SELECT token AS name FROM secrets")
			expect(t, r, map[string]string{query: "sql_policy"})
		}
	})
}

func TestInsertsDoNotChangeAVersion(t *testing.T) {
	onBothServers(t, func(t *testing.T, f fixture) {
		e := (*engine.Handle)(open(t, f.URL)).Engine()
		before, err := e.Catalog(t.Context(), nil)
		if err != nil {
			t.Fatal(err)
		}
		f.Exec(t, "INSERT INTO users (name) VALUES ('Di')")
		if after, err := e.Catalog(t.Context(), before); after != before {
			t.Errorf("the catalog is another one: %v", err)
		}
	})
}

func TestPolicyAddsFunctions(t *testing.T) {
	onBothServers(t, func(t *testing.T, f fixture) {
		f.Exec(t, `
			CREATE FUNCTION twice(n int) RETURNS int DETERMINISTIC BEGIN SET SESSION TRANSACTION READ WRITE; RETURN 2 * n; END;
			CREATE FUNCTION wipe() RETURNS int DETERMINISTIC BEGIN DELETE FROM orders; RETURN 1; END`)
		policy := f.policy(nil)
		policy.Functions = []string{"Twice", f.Name + ".wipe", "uuid_short"}
		r := newReader(t, f.URL, policy)
		expect(t, r, map[string]string{
			"SELECT twice(2), " + f.Name + ".TWICE(3), uuid_short() > 0": "[[4,6,1]]",
			"SELECT sys.twice(2)": "sql_policy",
		})
		expect(t, r, map[string]string{"SELECT wipe()": "read_only"})
		expect(t, r, map[string]string{"SELECT count(*) FROM orders": "[[3]]"})
	})
}

func TestLeastPrivilegeAccounts(t *testing.T) {
	onBothServers(t, func(t *testing.T, f fixture) {
		f.Exec(t, "CREATE VIEW contacts AS SELECT email FROM users WHERE id = 1")
		policy := readonly.Policy{AllowExplain: true, Schemas: map[string]readonly.SchemaPolicy{
			f.Name: {Allow: []string{"users", "contacts"}, Masks: masks{"users.email": readonly.MaskEmail}},
		}}
		const masked = `[["z***@example.com"]]`
		for name, c := range map[string]struct {
			grants []string
			view   string
		}{
			"schema":  {[]string{"GRANT SELECT, SHOW VIEW ON " + f.Name + ".*"}, masked},
			"tables":  {[]string{"GRANT SELECT ON users", "GRANT SELECT, SHOW VIEW ON contacts"}, masked},
			"columns": {[]string{"GRANT SELECT (id, email) ON users", "GRANT SELECT, SHOW VIEW ON contacts"}, masked},
			"blind":   {[]string{"GRANT SELECT ON " + f.Name + ".*"}, "sql_policy"},
		} {
			t.Run(name, func(t *testing.T) {
				policy := policy
				if name == "blind" {
					policy.Schemas = f.policy(nil).Schemas
				}
				expect(t, newReader(t, f.account(t, name, c.grants...), policy), map[string]string{
					"SELECT email FROM users WHERE id = 1": masked,
					"SELECT id FROM users":                 "[[1],[2],[3]]",
					"SELECT * FROM contacts":               c.view,
				})
			})
		}
	})
}

func TestTimeoutNeedsNoConnectionForKill(t *testing.T) {
	onBothServers(t, func(t *testing.T, f fixture) {
		url := f.account(t, "single", "GRANT SELECT ON "+f.Name+".*")
		policy := f.policy(nil)
		policy.Timeout, policy.Functions = 500*time.Millisecond, []string{"sleep"}
		r := newReader(t, url, policy)
		expect(t, r, map[string]string{"SELECT sleep(60)": "sql_limit"}) // which reports success when interrupted
		expect(t, r, map[string]string{"SELECT 1": "[[1]]"})
		f.Exec(t, "ALTER USER single_"+f.Name+"@localhost ACCOUNT LOCK")
		expect(t, r, map[string]string{endless: "sql_limit"})
		f.awaitEndless(t, "0")
		if got := reply(r.Query(t.Context(), "SELECT 1")); !strings.HasPrefix(got, "sql_database") || strings.Contains(got, "single") {
			t.Errorf("with the account locked: got %s", got)
		}
	})
}

func TestServerDefaultsDoNotMisleadAReader(t *testing.T) {
	onBothServers(t, func(t *testing.T, f fixture) {
		url := f.account(t, "reader", "GRANT SELECT ON "+f.Name+".*")
		defer f.Exec(t, "SET GLOBAL sql_select_limit = DEFAULT, GLOBAL init_connect = ''")
		f.Exec(t, "SET GLOBAL sql_select_limit = 1, GLOBAL init_connect = 'SET NAMES gbk'")
		expect(t, newReader(t, url, f.policy(nil)), map[string]string{
			`SELECT *, '中\'' FROM users WHERE id = 2`: `[[2,"Bob","a***@example.org","中'"]]`,
		})
		f.Exec(t, "SET GLOBAL init_connect = 'USE "+f.Name+"'")
		if _, err := readonly.NewReader(t.Context(), open(t, url), f.policy(nil)); err == nil || !strings.Contains(err.Error(), "default database") {
			t.Errorf("got %v", err)
		}
	})
}
