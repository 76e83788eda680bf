package schema

import (
	"encoding/json"
	"testing"

	"github.com/mcpguard/mcpguard/internal/test/benchpair"
)

// BenchmarkValidArguments compares a Validator with gojsonschema alone. It shows
// what the shortcut saves, and what working out the cost adds where there is none.
func BenchmarkValidArguments(b *testing.B) {
	value := map[string]any{"id": json.Number("42"), "status": "paid", "note": "leave it at the door"}
	for name, note := range map[string]string{
		"plain":    `{"type":"string"}`,
		"optional": `{"anyOf":[{"type":"string","pattern":"^l"},{"type":"null"}]}`,
		"ref":      `{"$ref":"#/$defs/note"}`,
	} {
		b.Run(name, func(b *testing.B) {
			s, err := Parse(json.RawMessage(`{"type":"object","required":["id"],"additionalProperties":false,"$defs":{"note":{"type":"string"}},
				"properties":{"id":{"type":"integer","minimum":1},"status":{"enum":["paid","shipped"]},"note":` + note + `}}`))
			if err != nil {
				b.Fatal(err)
			}
			validate, _ := s.Compile()
			alone, _, _ := s.validators()
			benchpair.Compare(b, func() { _, _ = validate(b.Context(), value) }, func() { alone(value) })
		})
	}
}
