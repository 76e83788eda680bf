package config

import (
	"encoding/json"
	"slices"

	"github.com/mcpguard/mcpguard/internal/file/document"
	"github.com/mcpguard/mcpguard/readonly/sqltools"
)

func (c *Config) readTools(v, writes document.Value) {
	for _, e := range v.Entries() {
		s := e.Value.Section("description", "sql", "params", "roles", "confirm", "with_dependents")
		tool := sqltools.Tool{
			Name: c.name(e.Key), Description: s.Get("description").Text(), SQL: statement(s.Get("sql")),
			Params: named(c, s.Get("params"), paramSchema), Roles: c.names(s.Get("roles")),
		}
		if s.Get("roles").Given() && len(tool.Roles) == 0 {
			s.Get("roles").Fail("is empty; leave it out to offer the tool to everyone")
		}
		if slices.ContainsFunc(c.Setup.Tools, func(other sqltools.Tool) bool { return other.Name == tool.Name }) {
			e.Value.Fail("is given twice")
		}
		if err := tool.Validate(); err != nil {
			e.Value.Fail("is not a valid tool: %v", err)
		}
		c.addTool(tool, s, writes)
	}
}

func paramSchema(v document.Value) json.RawMessage {
	keywords, _ := v.Data().(map[string]any)
	// YAML reads the null of "type: [string, null]" as no value.
	if types, ok := keywords["type"].([]any); ok {
		if i := slices.Index(types, nil); i >= 0 {
			types[i] = "null"
		}
	}
	schema, err := json.Marshal(keywords)
	if err != nil {
		v.Fail("is not a JSON Schema")
	}
	return schema
}
