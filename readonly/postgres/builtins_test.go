package postgres

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/test/testdb"
)

// The lists rest on facts about the built-ins, which the server can confirm.
func TestListsAgreeWithTheServer(t *testing.T) {
	d := testdb.Postgres(t)
	for _, c := range []struct {
		fact, condition string
		except          []string
	}{
		{
			"an allowed function has side effects", `proname = ANY ($1) AND provolatile = 'v'`,
			strings.Fields("array_sample array_shuffle clock_timestamp gen_random_uuid random random_normal timeofday timezone uuidv4 uuidv7"),
		},
		{
			"an allowed function has one named result", `proname = ANY ($1) AND prorettype <> 'record'::regtype AND 'o' = ANY (proargmodes)`,
			slices.Collect(maps.Keys(namedResults)),
		},
		{
			"an allowed function looks up names", `proname = ANY ($1) AND (prorettype::regtype::text || proargtypes::oid[]::regtype[]::text) ~ 'reg(?!config)'`,
			nil,
		},
		{
			"u.name calls a function that is not allowed", `proname <> ALL ($1) AND pronargs - pronargdefaults <= 1
				AND proargtypes[0]::regtype::text IN ('record', '"any"', 'anyelement', 'anynonarray', 'anycompatible', 'anycompatiblenonarray')`,
			slices.Collect(maps.Keys(rowFunctions)),
		},
		{"a field's name is a function's", `proname <> ALL ($1) AND proname IN ('key', 'value', 'ordinality')`, nil},
	} {
		found := testdb.Value(t, d.Admin, `SELECT string_agg(DISTINCT proname, ' ') FROM pg_proc WHERE `+c.condition, slices.Collect(maps.Keys(functions)))
		for name := range strings.FieldsSeq(found) {
			if !slices.Contains(c.except, name) {
				t.Errorf("%s: %s", c.fact, name)
			}
		}
	}
}
