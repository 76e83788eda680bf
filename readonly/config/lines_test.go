package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

// startUp returns the first error of a program that serves the file.
func startUp(t *testing.T, file, database string) error {
	c, err := parse([]byte(file), false, func(string) (string, bool) { return database, true })
	if err != nil {
		return err
	}
	c.Options.Logger = new(mcptest.Log).Logger()
	db, reader, err := c.Open(t.Context())
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := c.AddTools(t.Context(), mcp.NewServer(&mcp.Implementation{Name: "test"}, nil), reader, nil); err != nil {
		return err
	}
	writer, err := c.OpenWriter(t.Context(), reader)
	if err != nil {
		return err
	}
	return writer.Close()
}

func TestAnErrorNamesTheLineOfItsSubject(t *testing.T) {
	// The allow list on line 5 has the same names, and is never the place of the fault.
	const head = "database: {type: sqlite, path: ${DB}}\naccess:\n schemas:\n  main:\n   allow_tables: [users, orders, nope]\n"
	database := shopFile(t)
	for rest, want := range map[string]string{
		"   row_filters: {nope: id = 1}":                       `names "nope" (line 6), which`,
		"   row_filters: {users: id = = 1}":                    `filter on "users" (line 6) is not valid`,
		"   table_limits: {nope: {queries: 1/hour}}":           `names "nope" (line 6), which`,
		"   column_masks: {users.id: redact}":                  `(id) (line 6), which reveals the order of its values; set masking.allow_masked_keys`,
		"  other: {deny_tables: [users]}":                      `schema "other" (line 6), which`,
		" claim_settings: {search_path: tenant}":               `"search_path" (line 6)`,
		"tools:\n users: {sql: SELECT nope FROM users}":        `the tool "users" (line 7): the column "nope" does`,
		"writes: {tables: {gone: {allow: [delete]}}}":          `"gone" (line 6) is no table`,
		" roles: {a: {schemas: {main: {lift_masks: [nope]}}}}": `the role "a" lifts the mask on "nope" (line 6), but`,

		// Each fault has its own line, and a role's is in that role.
		"   row_filters:\n    nope: id = 1\n    gone: id = 1": `"gone" (line 8), which is not a table or view there` + "\n" + `the row filter of schema "main" names "nope" (line 7)`,
		" roles:\n  a: {schemas: {main: {allow_tables: [users], row_filters: {users: id = 1}}}}\n" +
			"  b: {schemas: {main: {allow_tables: [users], row_filters: {users: id = = 1}}}}": `for the role "b", the row filter on "users" (line 8)`,

		// A name may look like our own words.
		"   row_filters: {RequireTLS: id = 1}":     `names "RequireTLS" (line 6)`,
		"   column_masks: {'limit on \"x': email}": `"limit on \"x" (line 6)`,
	} {
		if err := startUp(t, head+rest, database); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s\ngot  %v\nwant %s", rest, err, want)
		}
	}
}
