package schema

import (
	"encoding/json"
	"math/rand/v2"
	"strconv"
	"testing"
)

type generator struct{ *rand.Rand }

func (g generator) pick(choices ...any) any { return choices[g.IntN(len(choices))] }

func (g generator) number() any {
	return g.pick(json.Number(strconv.Itoa(g.IntN(4))), json.Number("1.5"), json.Number("9223372036854775808"))
}

func (g generator) name() string { return string(rune('a' + g.IntN(3))) }

func (g generator) value(depth int) any {
	if depth == 0 || g.IntN(3) == 0 {
		return g.pick(nil, true, "", "1", "éé", "abc", g.number(), g.number(), json.Number("-1"))
	}
	object, array := map[string]any{}, []any{}
	for range g.IntN(4) {
		object[g.name()], array = g.value(depth-1), append(array, g.value(depth-1))
	}
	return g.pick(object, array)
}

func (g generator) schema(depth int) any {
	if depth == 0 {
		return g.pick(true, false, map[string]any{})
	}
	kind := func() any { return g.pick("null", "boolean", "string", "integer", "number", "array", "object") }
	all := map[string]any{
		"type": g.pick(kind(), []any{kind(), kind()}), "enum": g.pick([]any{}, []any{"1", g.value(1), g.value(1)}),
		"required": []any{g.name()}, "properties": map[string]any{g.name(): g.schema(depth - 1)},
		"additionalProperties": g.schema(depth - 1), "items": g.pick(g.schema(depth-1), []any{g.schema(depth - 1)}),
		"minimum": g.number(), "maximum": g.number(), "minLength": g.number(), "maxLength": g.number(),
		"minItems": g.number(), "maxItems": g.number(),
		"anyOf": []any{g.schema(depth - 1), g.schema(depth - 1)}, "pattern": g.pick("^a", `\u00e9`),
	}
	keywords := map[string]any{}
	for range 3 {
		name, _ := g.pick("type", "enum", "required", "properties", "additionalProperties", "items",
			"minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems", "anyOf", "pattern").(string)
		keywords[name] = all[name]
	}
	if g.IntN(8) == 0 {
		keywords["not"] = g.schema(depth - 1)
	}
	return keywords
}

func TestPlainPassesOnlyWhatTheValidatorDoes(t *testing.T) {
	g, passed, invalid := generator{rand.New(rand.NewPCG(1, 2))}, 0, 0
	for range 3000 {
		document, _ := g.schema(2).(map[string]any)
		document["$schema"] = g.pick("http://json-schema.org/draft-04/schema#", "http://json-schema.org/draft-07/schema#", nil)
		s, err := Parse(document)
		if err != nil {
			t.Fatal(err)
		}
		validate, _, err := s.validators()
		if err != nil {
			continue
		}
		for quick, i := plainOf(s.root), 0; i < 20; i++ {
			value := g.value(2)
			switch problems := validate(value); {
			case quick.passes(value) && len(problems) > 0:
				t.Fatalf("%s passes %v, but: %v", s.Text, value, problems)
			case quick.passes(value):
				passed++
			case len(problems) > 0:
				invalid++
			}
		}
	}
	if passed < 1000 || invalid < 1000 {
		t.Errorf("too few cases: %d passed and %d were invalid", passed, invalid)
	}
}
