package config

import (
	"fmt"
	"net/url"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/text/encoding/unicode"

	"github.com/mcpguard/mcpguard/readonly"
)

const (
	secret       = "hunter2"
	someDatabase = "database: {type: sqlite, path: a.db}\n"
	someAccess   = "access: {schemas: {main: {allow_tables: [users]}}}\n"
)

func environment(pairs ...string) func(string) (string, bool) {
	vars := map[string]string{"SECRET": secret, "EMPTY": "", "N": "7", "LIST": "a,b"}
	for i := 0; i < len(pairs); i += 2 {
		vars[pairs[i]] = pairs[i+1]
	}
	return func(name string) (string, bool) {
		value, ok := vars[name]
		return value, ok
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func read(t *testing.T, source string, vars ...string) *Config {
	t.Helper()
	c, err := parse([]byte(source), strings.HasPrefix(source, "{"), environment(vars...))
	must(t, err)
	return c
}

func sample(tb testing.TB, name string) string {
	data, err := os.ReadFile("testdata/" + name)
	must(tb, err)
	return strings.ReplaceAll(string(data), "\r", "")
}

func wantSame(t *testing.T, got, want *Config) {
	t.Helper()
	if !reflect.DeepEqual(got.Policy, want.Policy) || got.Options != want.Options || got.AuditPath != want.AuditPath || *got.address != *want.address {
		t.Errorf("got  %+v at %s\nwant %+v at %s", got, *got.address, want, *want.address)
	}
}

func TestSamplesAsPeopleSaveThem(t *testing.T) {
	want := &Config{
		Policy: readonly.Policy{
			Schemas: map[string]readonly.SchemaPolicy{"main": {
				Allow: []string{"users", "domains"}, Deny: []string{"api_keys"}, AllowAllButDenied: true, TrustedViews: []string{"domains"},
				Masks: map[string]readonly.Mask{"users.email": "email", "phone": "partial", "main.users.ssn": "hash", "users.notes": "redact", "users.password": "hide"},
			}},
			HashSalt: readonly.NewSalt("a sample, not a secret"), Functions: []string{"sqlite_source_id"},
			DefaultRows: 50, MaxRows: 500, MaxBytes: 65536, Timeout: 20 * time.Second, MaxConcurrent: 2, AllowMaskedKeys: true,
		},
		Options:   readonly.Options{MaxConns: 3, RequireReadOnlyAccount: true},
		AuditPath: "logs/audit.jsonl", address: new("shop.db"),
	}
	for _, name := range []string{"v1.yaml", "v1.json"} {
		clean, isJSON := sample(t, name), name == "v1.json"
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
		must(t, err)
		forms := map[string]string{
			"clean": clean, "BOM": "\uFEFF" + clean, "UTF-16": utf16, "CRLF": strings.ReplaceAll(clean, "\n", "\r\n"),
			"case":           strings.NewReplacer("safety", "Safety", "deny_tables", "DENY_TABLES", "partial", "Partial", "type", "Type").Replace(clean),
			"quoted numbers": regexp.MustCompile(`: (\d+|true|false)`).ReplaceAllString(clean, `: "$1"`),
			"bare variable":  strings.Replace(clean, "20000", "${UNSET:-20000}", 1),
		}
		if isJSON {
			forms["tabs and breaks"] = "\t" + strings.NewReplacer("  ", "\t", `":`, "\"\n:").Replace(clean)
			forms["one line"] = strings.NewReplacer("\n", "", `": `, `":`).Replace(clean)
		} else {
			forms["markers"] = "---\n" + clean + "# ${UNSET}\n---\n"
			forms["alias"] = strings.NewReplacer("- domains", "- &view domains", "[domains]", "[*view]").Replace(clean)
		}
		for form, source := range forms {
			t.Run(name+"/"+form, func(t *testing.T) {
				got, err := parse([]byte(source), isJSON, environment())
				must(t, err)
				wantSame(t, got, want)
			})
		}
	}
}

func TestDefaults(t *testing.T) {
	want := &Config{AuditPath: "safedb-audit.jsonl", address: new("a.db"), Policy: readonly.Policy{
		Schemas:     map[string]readonly.SchemaPolicy{"main": {Masks: map[string]readonly.Mask{}}},
		DefaultRows: 100, MaxRows: 1000, Timeout: 5 * time.Second, AllowExplain: true,
	}}
	wantSame(t, read(t, someDatabase+"access: {schemas: {main: {}}}"), want)
	wantSame(t, read(t, someDatabase+"safety:\naccess:\n schemas:\n  main:\n   allow_tables:\n"), want)
	want.Policy.DefaultRows, want.Policy.MaxRows = 7, 7
	wantSame(t, read(t, someDatabase+"safety: {max_limit: ${N}}\naccess: {schemas: {${DB:-main}: {}}}"), want)
}

func TestAddresses(t *testing.T) {
	for database, want := range map[string]string{
		`{url: "postgresql://u@h/d?a=b%20c"}`:                           "postgresql://u@h/d?a=b%20c",
		`{url: "postgres://u@h1:1,h2:2/d"}`:                             "postgres://u@h1:1,h2:2/d",
		`{url: ${UNSET:-postgres://u@h/d}, ssl: true, host: ignored}`:   "postgres://u@h/d?sslmode=verify-full",
		`{url: "postgres://u@h/d?sslmode=require", ssl: false}`:         "postgres://u@h/d?sslmode=require",
		`{url: "postgres://u:${ENCODED}@h:${N}/${EMPTY:-d}"}`:           "postgres://u:a%23b@h:7/d",
		`{url: "postgres://${BOTH}@h/d?password=${BOTH}"}`:              "postgres://u:p%2Fq@h/d?password=u:p%2Fq",
		`{host: h, database: a b, user: u, password: 0123, ssl: false}`: "postgres://u:0123@h:5432/a%20b?sslmode=disable",
		`{host: "::1", port: ${N}, database: d, user: u}`:               "postgres://u@[::1]:7/d",
		`{host: /run/pg, database: d, user: u, password: ""}`:           "postgres://u:@:5432/d?host=%2Frun%2Fpg",
		`{type: MySQL, host: h, database: d, user: u, ssl: true}`:       "mysql://u@h:3306/d?tls=true",
		`{type: mariadb, url: "mysql://u@h/d"}`:                         "mysql://u@h/d",
		`{type: sqlite, url: "file:./a#1.db"}`:                          "./a#1.db",
		`{type: sqlite, path: '${UNSET:-C:\a, b.db}', url: ignored}`:    `C:\a, b.db`,
		`{type: sqlite, path: "$HOME/${NESTED}"}`:                       "$HOME/${SECRET}",
	} {
		c := read(t, someAccess+"database: "+database, "ENCODED", "a%23b", "BOTH", "u:p/q", "NESTED", "${SECRET}")
		if *c.address != want {
			t.Errorf("%s gives %s, want %s", database, *c.address, want)
		}
	}
	c := read(t, `{"database": {"type": "sqlite", "path": "\ud83d\ude00\/\u007f\\"}, "access": {"schemas": {"main": {}}}}`)
	if *c.address != "😀/\x7f\\" {
		t.Errorf("%q", *c.address)
	}
}

func wantPasswordSurvives(t *testing.T, password string) {
	for _, database := range []string{
		"database:\n  url: postgres://u:${PW}@h/d # a comment",
		"database: {host: h, database: d, user: u, password: ${PW}}",
	} {
		u, err := url.Parse(*read(t, someAccess+database, "PW", password).address)
		must(t, err)
		got, _ := u.User.Password()
		// Only in a URL does a value that is already encoded count as that.
		if decoded, _ := url.PathUnescape(password); got != password && (got != decoded || !strings.Contains(database, "url")) || u.Hostname() != "h" || u.Path != "/d" {
			t.Errorf("%s with %q gives %s", database, password, u)
		}
	}
}

var passwords = []string{"a#b", "a: b", "p@ss/w?rd=&+", "100%", `"'\`, "x\nsafety: {}", "{[,*!", "null", " é ", "${SECRET}"}

func TestPasswordsReachTheDriver(t *testing.T) {
	for _, password := range passwords {
		wantPasswordSurvives(t, password)
		parsed, err := pgconn.ParseConfig(*read(t, someAccess+"database:\n url: postgres://u:${PW}@h/d", "PW", password).address)
		if err != nil || parsed.Password != password {
			t.Errorf("%q does not reach pgx: %v", password, err)
		}
	}
}

func TestErrorsNameTheLineAndNoSecret(t *testing.T) {
	const both, masks = someDatabase + someAccess, someDatabase + "access:\n schemas:\n  main:\n   column_masks:\n"
	for source, want := range map[string]string{
		" \n":                                   "the file is empty",
		"# nothing\n":                           "the file is empty",
		"a: \xff":                               "not UTF-8",
		"- a":                                   "line 1: the file must be a mapping",
		someAccess:                              "line 1: database needs a url",
		someDatabase:                            "line 1: access.schemas must name at least one",
		both + "limits: {}":                     "line 3: limits is unknown; the keys here are database, safety",
		both + "audit:\n  file:":                "line 4: audit.file is unknown",
		both + "saftey: {}":                     "line 3: saftey is unknown (did you mean safety?)", //nolint:misspell // on purpose
		both + "Access: {}":                     "line 3: Access is given twice, first on line 2",
		both + "---\naudit: {}":                 "line 3: a second YAML document",
		both + "safety:\n\tmax_limit: 1":        "line 4: a tab or",
		both + "audit:\n path:\u00a0a\n b: c":   "line 4: a tab or a no-break space",
		both + "safety: {max_limit: 0}":         "line 3: safety.max_limit must be a whole number from 1 to 100000",
		both + "safety: {max_limit: 100001}":    "line 3: safety.max_limit must be",
		both + "safety: {max_limit: 1.5}":       "line 3: safety.max_limit must be",
		both + "safety: {max_limit: 5.000}":     "line 3: safety.max_limit must be",
		both + "safety: {max_limit: NaN}":       "line 3: safety.max_limit must be",
		both + "safety:\n max_limit: ${EMPTY}":  "line 4: safety.max_limit must be",
		both + "safety: {default_limit: 1001}":  "line 3: safety.default_limit is above max_limit",
		both + "audit: {path: ${UNSET}}":        "line 3: audit.path needs the environment variable UNSET",
		both + "audit: {path: ${EMPTY}}":        "line 3: audit.path is empty",
		both + "audit: &a {<<: *a}":             "line 3: a key of audit is <<",
		both + "audit: &a {path: *a}":           "line 3: audit.path must be a single value",
		both + "#" + strings.Repeat("x", 1<<20): "larger than 1 MiB",

		masks + "    a: emial":                                                    `line 6: access.schemas.main.column_masks.a is "emial", and must be one of redact`,
		masks + "    a:":                                                          "line 6: access.schemas.main.column_masks.a has no value",
		masks + "    a: email\n    A: hide":                                       "line 7: access.schemas.main.column_masks.A is given twice",
		masks + "    a: hash\nmasking: {hash_salt: hunter2}":                      "line 6: access.schemas.main.column_masks.a is a hash, which needs",
		someDatabase + "access: {schemas: {a: {},\n a: {}}}":                      "line 3: access.schemas.a is given twice",
		masks + "   deny_tables: keys":                                            "line 6: access.schemas.main.deny_tables must be a list",
		masks + "   deny_tables: [${LIST}]":                                       "line 6: access.schemas.main.deny_tables gets several names",
		masks + "   deny_tables: [${UNSET:-a,b}]":                                 "line 6: access.schemas.main.deny_tables has a ${NAME:-default} that YAML cuts",
		both + "safety: {allow_explain: ${SECRET}}":                               "line 3: safety.allow_explain must be one of true, false",
		both + "${SECRET}: 1":                                                     "line 3: a key of the file is unknown",
		someAccess + "database: {password: a,hunter2}":                            "line 2: a key of database is unknown",
		someAccess + "database: {password:hunter2}":                               "line 2: a key of database is unknown",
		someAccess + "database:\n password: *hunter2":                             "line 3: a value that starts with *",
		someAccess + "database:\n password: !hunter2":                             "line 3: database.password starts with !",
		someAccess + "database:\n password: &hunter2":                             "line 3: database.password has no value",
		someAccess + "database:\n password: #hunter2":                             "line 3: database.password has no value",
		someAccess + "database:\n password: @hunter2":                             "line 3: not valid YAML",
		someAccess + "database:\n url: postgres://u:1#hunter2@h/d":                "line 3: database.url is not a valid URL",
		someAccess + "database:\n url: postgres://u:hunter2/@h/d":                 "line 3: database.url is not a valid URL",
		someAccess + "database:\n url: mysql://u:hunter2@h/d":                     "line 3: database.url must start with postgres://",
		someAccess + "database:\n type: mysql://u:hunter2@h/d":                    "line 3: database.type must be one of",
		someAccess + "database:\n type: sqlite":                                   "line 2: database needs a path",
		someAccess + "database: {user: u, database: d,\n host: 'h:1'}":            "line 3: database.host must be",
		someAccess + "database:\n url: postgres://h/d?sslmode=prefer\n ssl: true": "line 4: database.ssl is true, but",

		"{\n\"database\": [\"a\", // hunter2\n\"b\"]}": "line 2: not valid JSON",
		"{\"audit\": {},\n\"audit\": {}}":              "line 2: audit is given twice",
	} {
		_, err := parse([]byte(source), strings.HasPrefix(source, "{"), environment())
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, secret) {
			t.Errorf("%.200q\n got %s\nwant %s", source, got, want)
		}
	}
}

func TestAliasesCannotMultiplyAFile(t *testing.T) {
	var source strings.Builder
	source.WriteString(someDatabase + "access:\n schemas:\n  first: &big {allow_tables: [" + strings.Repeat("t,", 20_000) + "t]}\n")
	for i := range 20_000 {
		fmt.Fprintf(&source, "  s%d: *big\n", i)
	}
	if _, err := parse([]byte(source.String()), false, environment()); !strings.Contains(fmt.Sprint(err), "past 16 MiB") {
		t.Error(err)
	}
}

func TestPrintingShowsNoSecret(t *testing.T) {
	c := read(t, someAccess+"database: {host: h, database: d, user: u, password: ${SECRET}}\nmasking: {hash_salt: ${SECRET}}")
	if printed := fmt.Sprintf("%v %+v %#v", c, *c, c); strings.Contains(printed, secret) {
		t.Error(printed)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample(f, "v1.yaml"), false, "a#b")
	f.Add(sample(f, "v1.json"), true, "100%")
	for _, password := range passwords {
		f.Add("database: &d {url: 'postgres://u:${SECRET}@h/d?a=${N:-1}', ssl: true, user: *d}\n"+someAccess, false, password)
		f.Add(someAccess+"database:\n  type: mysql\n  host: h\n  user: u\n  database: d\n  password: ${SECRET}\n", false, password)
	}
	placed := regexp.MustCompile(`^(line \d+: |the file is )`)
	f.Fuzz(func(t *testing.T, source string, isJSON bool, password string) {
		wantPasswordSurvives(t, password)
		const unguessable = "k3v9q1x7-w5z2"
		c, err := parse([]byte(source), isJSON, environment("SECRET", unguessable))
		if err != nil {
			if message := err.Error(); !placed.MatchString(message) || strings.Contains(message, unguessable) && !strings.Contains(source, unguessable) {
				t.Fatal(message)
			}
			return
		}
		must(t, c.Policy.Validate())
		for _, rules := range c.Policy.Schemas {
			// Escapes can spell the key in other ways.
			if rules.AllowAllButDenied && !strings.Contains(strings.ToLower(source), "allow_all_but_denied") && !strings.ContainsAny(source, "\\$\x00") {
				t.Fatal("every table is open, and the file does not say so")
			}
		}
	})
}
