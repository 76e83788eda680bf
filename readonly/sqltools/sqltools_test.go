package sqltools_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"reflect"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/audit"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/internal/test/testdb"
	"github.com/mcpguard/mcpguard/readonly"
	"github.com/mcpguard/mcpguard/readonly/postgres"
	"github.com/mcpguard/mcpguard/readonly/sqlite"
	"github.com/mcpguard/mcpguard/readonly/sqltools"
)

func TestMain(m *testing.M) { testdb.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func shopReader(t *testing.T, tables ...string) *readonly.Reader {
	db, err := sqlite.Open(shopFile(t.TempDir()), nil)
	must(t, err)
	t.Cleanup(func() { db.Close() })
	reader, err := readonly.NewReader(t.Context(), db, readonly.Policy{
		Schemas: map[string]readonly.SchemaPolicy{"main": {
			Allow: tables, Deny: []string{"api_keys"},
			Masks: map[string]readonly.Mask{"email": readonly.MaskEmail, "password": readonly.MaskHide},
		}},
		DefaultRows: 2, AllowExplain: true,
	})
	must(t, err)
	return reader
}

func shopServer(t *testing.T) *mcp.Server {
	server := mcptest.NewServer(nil)
	sqltools.Add(server, shopReader(t, "users", "orders"), nil)
	return server
}

func recode(t *testing.T, from, to any) {
	data, err := json.Marshal(from)
	must(t, err)
	must(t, json.Unmarshal(data, to))
}

func TestAnswersFitTheirSchemas(t *testing.T) {
	server := shopServer(t)
	mcptest.Each(t, func(t *testing.T, link mcptest.Link) {
		c := mcptest.Connect(t, link, server, nil)
		if got := c.Names(); got != "describe_table explain_query get_safedb_policy list_schemas list_tables run_readonly_query" {
			t.Fatal(got)
		}
		schemas := map[string]*jsonschema.Resolved{}
		for tool, err := range c.Tools(t.Context(), nil) {
			must(t, err)
			if !tool.Annotations.ReadOnlyHint {
				t.Errorf("%s is not marked read-only", tool.Name)
			}
			var schema jsonschema.Schema
			recode(t, tool.OutputSchema, &schema)
			schema.AdditionalProperties = &jsonschema.Schema{Not: &jsonschema.Schema{}} // so that a new field gets described
			schemas[tool.Name], err = schema.Resolve(nil)
			must(t, err)
		}
		const tables = `{"tables":[{"schema":"main","name":"orders"},{"schema":"main","name":"users"}]}`
		for _, tc := range [][3]string{
			{"list_schemas", `{}`, `{"schemas":["main"]}`},
			{"list_tables", `null`, tables},
			{"list_tables", `{"schema":"main"}`, tables},
			{"list_tables", `{"schema":null}`, tables},
			{"describe_table", `{"table":"orders","schema":null}`, `"references":"main.users.id"`},
			{"describe_table", `{"table":"users"}`, `{"name":"email","type":"text","nullable":false,"mask":"email"}]}`},
			{"describe_table", `{"table":"orders","schema":"main"}`, `"references":"main.users.id"`},
			{"run_readonly_query", `{"query":"SELECT id, id FROM orders"}`, `{"columns":["id","id"],"rows":[[1,1],[2,2]],"row_count":2,"truncated":true}`},
			{"run_readonly_query", `{"query":"SELECT id FROM orders WHERE 0"}`, `{"columns":["id"],"rows":[],"row_count":0,"truncated":false}`},
			{"run_readonly_query", `{"query":"SELECT 9007199254740993, '<é&>', x'00ff', NULL, 0.1"}`, `[["9007199254740993","<é&>","AP8=",null,0.1]]`},
			{"explain_query", `{"query":"SELECT id FROM orders"}`, "SCAN"},
			{"explain_query", `{"query":"EXPLAIN SELECT id FROM orders"}`, "SCAN"},
			{"get_safedb_policy", `{}`, `{"engine":"sqlite","tables":["main.orders","main.users"],"masks":{"main.users.email":"email"},`},
		} {
			result := c.Call(tc[0], tc[1])
			text := mcptest.Text(result)
			if result.IsError || !strings.Contains(text, tc[2]) || strings.Contains(text, "password") || strings.Contains(text, "api_keys") {
				t.Fatalf("%s %s = %s, want %s", tc[0], tc[1], text, tc[2])
			}
			var fromText, structured any
			recode(t, result.StructuredContent, &structured)
			must(t, json.Unmarshal([]byte(text), &fromText))
			if !reflect.DeepEqual(fromText, structured) {
				t.Errorf("the text is %s, and the structured content %v", text, result.StructuredContent)
			}
			must(t, schemas[tc[0]].Validate(fromText))
		}
	})
}

func TestErrorsCarryTheirCode(t *testing.T) {
	var log mcptest.Log
	guarded := shopServer(t)
	_, err := guard.Install(guarded, guard.Audit(audit.Slog(slog.New(slog.NewJSONHandler(&log, nil))), nil))
	must(t, err)
	for _, server := range []*mcp.Server{shopServer(t), guarded} {
		c := mcptest.Connect(t, mcptest.New, server, nil)
		for _, tc := range []struct{ tool, arguments, key, code string }{
			{"run_readonly_query", `{"query":"DELETE FROM orders"}`, wire.RefusalKey, "sql_policy"},
			{"run_readonly_query", `{"query":"SELECT FROM"}`, wire.RefusalKey, "sql_syntax"},
			{"run_readonly_query", `{"query":"SELECT 1` + strings.Repeat(" ", 1<<16) + `"}`, wire.RefusalKey, "sql_limit"},
			{"run_readonly_query", `{"query":"SELECT password FROM users"}`, wire.FailureKey, "sql_database"},
			{"run_readonly_query", `{}`, wire.RefusalKey, "invalid_arguments"},
			{"run_readonly_query", `{"query":1}`, wire.RefusalKey, "invalid_arguments"},
			{"run_readonly_query", `{"query":"SELECT 1","query":"SELECT 2"}`, wire.RefusalKey, "malformed_arguments"},
			{"explain_query", `{"query":"EXPLAIN ANALYZE SELECT 1"}`, wire.RefusalKey, "sql_policy"},
			{"describe_table", `{"table":"api_keys"}`, wire.RefusalKey, "sql_policy"},
			{"list_tables", `{"schema":"temp"}`, wire.RefusalKey, "sql_policy"},
			{"list_tables", `{"database":"main"}`, wire.RefusalKey, "invalid_arguments"},
		} {
			logged := len(log.String())
			result := c.Call(tc.tool, tc.arguments)
			if reason, _ := wire.ReasonOf(result, tc.key); reason.Code != tc.code || result.StructuredContent != nil {
				t.Errorf("%s %.60s: _meta is %v, want %s under %s", tc.tool, tc.arguments, result.Meta, tc.code, tc.key)
			}
			if records := log.String()[logged:]; server == guarded && !strings.Contains(records, `"code":"`+tc.code+`"`) {
				t.Errorf("%s %.60s: the audit log lacks %s:\n%s", tc.tool, tc.arguments, tc.code, records)
			}
		}
		if got := c.OK("run_readonly_query", `{"query":"SELECT count(*) FROM orders"}`); !strings.Contains(got, "[[3]]") {
			t.Error(got)
		}
	}
}

func TestPrefixKeepsDatabasesApart(t *testing.T) {
	server := mcptest.NewServer(nil)
	sqltools.Add(server, shopReader(t, "users"), &sqltools.Options{Prefix: "crm_"})
	sqltools.Add(server, shopReader(t, "orders"), &sqltools.Options{Prefix: "sales_"})
	c := mcptest.Connect(t, mcptest.New, server, nil)
	for tool, table := range map[string]string{"crm_list_tables": "users", "sales_list_tables": "orders"} {
		if got := c.OK(tool, `{}`); got != `{"tables":[{"schema":"main","name":"`+table+`"}]}` {
			t.Errorf("%s = %s", tool, got)
		}
	}
}

// The Go client rounds what it decodes, so this reads what the server sends.
func TestNumbersInJSONColumnsStayExact(t *testing.T) {
	var log mcptest.Log
	db, err := postgres.Open(testdb.Postgres(t).URL, &readonly.Options{Logger: log.Logger()})
	must(t, err)
	defer db.Close()
	reader, err := readonly.NewReader(t.Context(), db, readonly.Policy{})
	must(t, err)
	server := mcptest.NewServer(nil)
	sqltools.Add(server, reader, nil)

	var sent mcptest.Log
	serverSide, clientSide := mcp.NewInMemoryTransports()
	_, err = server.Connect(context.WithoutCancel(t.Context()), serverSide, nil)
	must(t, err)
	c := mcptest.Dial(t, mcptest.New, &mcp.LoggingTransport{Transport: clientSide, Writer: &sent}, nil)
	c.OK("run_readonly_query", `{"query":"SELECT '[9007199254740993, 0.10000000000000000001]'::jsonb AS j"}`)
	if want := `"structuredContent":{"columns":["j"],"rows":[[[9007199254740993,0.10000000000000000001]]]`; !strings.Contains(sent.String(), want) {
		t.Errorf("want %s in\n%s", want, &sent)
	}
}
