package schema

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/test/testenv"
)

// Patterns in the forms that zod and pydantic emit.
const (
	hostname = `"^(?=.{1,253}\\.?$)[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?(?:\\.[a-zA-Z0-9](?:[-0-9a-zA-Z]{0,61}[0-9a-zA-Z])?)*\\.?$"`
	duration = `"^P(?:(\\d+W)|(?!.*W)(?=\\d|T\\d)(\\d+Y)?(\\d+M)?(\\d+D)?(T(?=\\d)(\\d+H)?(\\d+M)?(\\d+([.,]\\d+)?S)?)?)$"`
	email    = `"^(?!\\.)(?!.*\\.\\.)([A-Za-z0-9_'+\\-\\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\\-]*\\.)+[A-Za-z]{2,}$"`
	emoji    = `"^(\\p{Extended_Pictographic}|\\p{Emoji_Component})+$"`
	decimal  = `"^(?!^[-+.]*$)[+-]?0*(?:\\d{0,3}|(?=[\\d.]{1,6}0*$)\\d{0,3}\\.\\d{0,2}0*$)"`
)

func decode(t *testing.T, text string) (value any) {
	t.Helper()
	dec := json.NewDecoder(strings.NewReader(text))
	dec.UseNumber()
	if err := dec.Decode(&value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestWhatGeneratorsEmit(t *testing.T) {
	const (
		draft7    = `"$schema":"http://json-schema.org/draft-07/schema#",`
		draft2019 = `"$schema":"https://json-schema.org/draft/2019-09/schema#",`
		defs      = `,"definitions":{"n":{"type":"integer"}}`
	)
	for _, c := range []struct{ keywords, valid, invalid, message string }{
		{`"pattern":` + hostname, `"a.example.com"`, `"-a.com"`, "does not match"},
		{`"pattern":` + duration, `"P1DT2H"`, `"P1W2D"`, "does not match"},
		{`"pattern":` + email, `"a.b@example.com"`, `"a..b@example.com"`, "does not match"},
		{`"pattern":` + emoji, `"👍🏽"`, `"ok"`, "does not match"},
		{`"pattern":` + decimal, `"19.99"`, `"+."`, "does not match"},
		{`"patternProperties":{"^(?!_)":{"type":"integer"}},"additionalProperties":false`, `{"a":1}`, `{"_a":1}`, "_a is not a known"},
		{`"propertyNames":{"pattern":"(?<!_)$"}`, `{"a":1}`, `{"a_":1}`, "a_ is a property name that does not match"},

		{`"type":"string","enum":["a"],"nullable":true`, `null`, `"b"`, `one of the following: "a"`},
		{`"type":"string","nullable":false`, `""`, `null`, "of type string, not null"},
		{`"type":"string","x-nullable":true`, `null`, `1`, "string or null"},
		{draft7 + `"$ref":"#/definitions/n","nullable":true` + defs, `null`, `""`, "of type integer"},
		{`"allOf":[{"$ref":"#/definitions/n"}],"nullable":true` + defs, `null`, `""`, "of type integer"},
		{`"anyOf":[{"$ref":"#/definitions/n"},{"type":"boolean"}],"nullable":true` + defs, `null`, `""`, "of type boolean or integer, not string"},
		{`"properties":{"nullable":true},"type":"object"`, `{}`, `null`, "not null"},

		{`"multipleOf":0.01`, `19.99`, `19.999`, "multiple of 0.01"},
		{draft4Header + `"multipleOf":0.01`, `19.99`, `19.999`, "multiple of 0.01"},
		{`"prefixItems":[{"multipleOf":0.01}],"unevaluatedItems":false`, `[19.99]`, `[19.999]`, "0 must be a multiple of 0.01"},
		{`"minimum":0,"exclusiveMinimum":true,"maximum":1,"exclusiveMaximum":false`, `1`, `0`, "greater than 0"},
		{draft4Header + `"exclusiveMinimum":0,"not":{"const":2}`, `1`, `2`, "must not match"},
		{`"maximum":"10","maxLength":18446744073709551615`, `10`, `11`, "less than or equal to 10"},
		{`"enum":[9007199254740993,1.0]`, `1`, `9007199254740992`, "one of"},
		{`"minLength":2,"maxLength":1`, `1`, `"a"`, "length"},

		{`"items":[{"type":"string"},{"$ref":"#/items/0"}],"additionalItems":false`, `["a","b"]`, `["a","b","c"]`, "2 is not allowed"},
		{draft7 + `"prefixItems":[{"type":"string"}],"items":false`, `["a"]`, `[1]`, "0 must be of type string"},
		{draft2019 + `"$ref":"#/definitions/n","maximum":1` + defs, `1`, `2`, "less than or equal to 1"},
		{draft2019 + `"contains":{"const":1},"unevaluatedItems":{"minimum":1}`, `[1]`, `[1,0]`, "1 must be greater"},
		{draft2019 + `"$id":"strict","$recursiveAnchor":true,"$ref":"tree","unevaluatedProperties":false,
			"$defs":{"t":{"$id":"tree","$recursiveAnchor":true,"properties":{"child":{"$recursiveRef":"#"}}}}`, `{"child":{}}`, `{"child":{"x":1}}`, "child.x is not allowed"},
		{`"$schema":"http://json-schema.org/schema#","dependencies":{"a":["b"]}`, `{"a":1,"b":1}`, `{"a":1}`, "b is required"},
		{`"properties":{"t":{"$id":"T0","type":"array","items":{"$ref":"T0"}}}`, `{"t":[[]]}`, `{"t":[1]}`, "t.0 must be of type array"},
		{`"items":{"$id":"item","$ref":"#/definitions/n"}` + defs, `[1]`, `[""]`, "of type integer"},

		{`"properties":{"a":{"required":true},"b":{"required":false}}`, `{"a":1}`, `{"b":1}`, "a is required"},
		{`"required":["a","a"],"type":["object","object"]`, `{"a":1}`, `{}`, "a is required"},
		{`"type":"OBJECT","required":null,"properties":null,"enum":null,"items":null,"anyOf":[],"$schema":""`, `{}`, `[]`, "of type object"},
		{`"type":"","properties":{"a":null,"b":[],"c":{"type":"any","properties":[]}},"required":"a"`, `{"a":1,"b":1,"c":1}`, `{}`, "a is required"},
		{`"type":"string","examples":"a","format":"int64","title":1,"deprecated":"soon","id":2`, `"a"`, `1`, "of type string"},
		{`"type":"string","$defs":{"unused":{"$ref":"other.json","pattern":"("}}`, `"a"`, `1`, "of type string"},
		{`"oneOf":[{"properties":{"kind":{"const":"a"}},"required":["x"]},{"properties":{"kind":{"const":"b"}},"required":["y","z"]}]`,
			`{"kind":"a","x":1}`, `{"kind":"b"}`, "y is required"},
	} {
		validate := mustCompile(t, c.keywords)
		if problems := validate(decode(t, c.valid)); len(problems) > 0 {
			t.Errorf("%s refuses %s: %v", c.keywords, c.valid, problems)
		}
		if got := fmt.Sprint(validate(decode(t, c.invalid))); !strings.Contains(got, c.message) {
			t.Errorf("%s on %s: got %s, want %q", c.keywords, c.invalid, got, c.message)
		}
	}
}

func TestUnusableSchemasNameThePlace(t *testing.T) {
	for keywords, want := range map[string]string{
		`"type":"text"`: "/type", `"type":3`: "/type", `"minimum":"low"`: "/minimum", `"minimum":1e99999`: "/minimum",
		`"multipleOf":0`: "/multipleOf", `"maxLength":-1`: "/maxLength", `"required":[1]`: "/required", `"enum":"a"`: "/enum",
		`"pattern":1`: "/pattern", `"pattern":"("`: "/pattern", `"patternProperties":{"[":true}`: "/patternProperties",
		`"anyOf":{}`: "/anyOf", `"properties":[1]`: "/properties", `"items":"string"`: "/items", `"uniqueItems":1`: "/uniqueItems",
		`"dependentRequired":{"a":"b"}`: "/dependentRequired", `"$ref":"#/nowhere"`: "/$ref", `"$ref":1`: "/$ref",
	} {
		s, err := Parse(json.RawMessage(`{"properties":{"a":{` + keywords + `}}}`))
		if err == nil {
			_, err = s.Compile()
		}
		if !strings.HasPrefix(fmt.Sprint(err), "#/properties/a"+want+" ") {
			t.Errorf("%s: got %v", keywords, err)
		}
	}
}

func TestGitHubsToolsCompile(t *testing.T) {
	data, err := os.ReadFile(filepath.Join(testenv.Data(t, "tools"), "github.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	tools, records := 0, 0
	for line := range bytes.Lines(data) {
		var tool struct{ InputSchema json.RawMessage }
		if err := json.Unmarshal(line, &tool); err != nil {
			t.Fatal(err)
		}
		s, err := Parse(tool.InputSchema)
		if err == nil {
			_, err = s.Compile()
		}
		if err != nil {
			t.Fatalf("%s: %v", tool.InputSchema, err)
		}
		tools++
		if isRecord(reachable(s.root)) {
			records++
		}
	}
	t.Logf("%d tools, of which %d are records", tools, records)
}
