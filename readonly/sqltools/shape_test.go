package sqltools_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/test/mcptest"
	"github.com/mcpguard/mcpguard/readonly/sqltools"
)

func TestAParameterThatCannotBeBoundStopsTheStart(t *testing.T) {
	server, set := tenantServer(t)
	declare := func(condition, schema string) error {
		return set.Update(t.Context(), sqltools.Setup{Claims: map[string]any{"tenant": 2}, Tools: []sqltools.Tool{{
			Name: "find", SQL: "SELECT id FROM notes WHERE " + condition, Params: map[string]json.RawMessage{"v": json.RawMessage(schema)},
		}}})
	}
	wantError := func(condition, schema, want string) {
		t.Helper()
		if err := declare(condition, schema); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s with %s: got %v, want %q", condition, schema, err, want)
		}
	}
	for _, schema := range []string{
		`{"type": "array"}`, `{"type": ["array", "null"]}`, `{"items": {"type": "integer"}}`, `{"enum": [[1, 2], [3]]}`,
		`{"anyOf": [{"type": "integer"}, {"type": "array"}]}`,
	} {
		wantError("id = :v", schema, "write column IN (:v)")
		must(t, declare("id IN (:v)", schema))
		expect(t, mcptest.Connect(t, mcptest.New, server, nil), [3]string{"find", `{"v": [1, 2]}`, `"rows":[[2]]`})
	}
	for _, schema := range []string{
		`{"type": "object"}`, `{"properties": {"a": {}}}`, `{"oneOf": [{"type": "object"}, {"type": "null"}]}`,
		`{"type": "array", "items": {"type": "array"}}`, `{"type": "array", "items": {"type": "object"}}`,
	} {
		wantError("id IN (:v)", schema, "a string that holds JSON")
	}
	wantError("id = ANY(:v)", `{"type": "string"}`, "write column IN (:v)")

	must(t, declare("id = :v", `{}`))
	expect(t, mcptest.Connect(t, mcptest.New, server, nil),
		[3]string{"find", `{"v": 2}`, `"rows":[[2]]`}, [3]string{"find", `{"v": [2]}`, "only one value"})
}
