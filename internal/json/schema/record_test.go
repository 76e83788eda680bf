package schema

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

type generator struct{ *rand.Rand }

func (g generator) pick(choices ...any) any { return choices[g.IntN(len(choices))] }

func (g generator) count() any { return json.Number(fmt.Sprint(g.pick(0, 1, 2, "2.0", "1e10"))) }

func (g generator) number() any {
	return g.pick(g.count(), json.Number("-1"), json.Number("19.99"), json.Number("9223372036854775808"))
}

// name includes the words that gojsonschema looks for anywhere in a document.
func (g generator) name() string {
	return fmt.Sprint(g.pick("a", "a", "a.b", "", "$ref", "$id", "id", "properties"))
}

func (g generator) value(depth int) any {
	if depth == 0 || g.IntN(3) == 0 {
		return g.pick(nil, true, "", "<", "éé", "a\r", g.number(), g.number(), []any{}, []any{nil, nil})
	}
	object := map[string]any{}
	for range g.IntN(4) {
		object[g.name()] = g.value(depth - 1)
	}
	return object
}

func (g generator) record(depth int) any {
	if depth == 0 {
		return g.pick(true, map[string]any{}, map[string]any{"type": "string", "enum": []any{"<", "éé", "<"}})
	}
	kind := func() any { return typeNames[g.IntN(len(typeNames))] }
	keywords := map[string]any{"properties": map[string]any{g.name(): g.record(depth - 1), g.name(): g.record(depth - 1)}}
	keywords[boundKeywords[g.IntN(4)]] = g.number()
	keywords[countKeywords[g.IntN(len(countKeywords))]] = g.count()
	keywords[countKeywords[g.IntN(len(countKeywords))]] = g.count()
	keywords["type"] = g.pick(nil, nil, kind(), []any{kind(), kind()})
	keywords["required"] = g.pick(nil, []any{g.name()})
	keywords["pattern"] = g.pick(nil, "^..$", `\u00e9`)
	keywords["multipleOf"] = g.pick(nil, json.Number("0.01"), json.Number("2"))
	return keywords
}

func TestBothLibrariesSayTheSame(t *testing.T) {
	sorted := func(problems []Problem) (texts []string) {
		for _, p := range problems {
			texts = append(texts, p.Field+" "+p.Want)
		}
		slices.Sort(texts)
		return slices.Compact(texts)
	}
	g, valid, invalid := generator{rand.New(rand.NewPCG(1, 2))}, 0, 0
	for range 1000 {
		s, err := Parse(g.record(1 + g.IntN(2)))
		if err != nil {
			t.Fatal(err)
		}
		if !isRecord(reachable(s.root)) {
			continue
		}
		validate, err := compileRecord(s.root)
		if err != nil {
			t.Fatalf("%s: %v", s.Text, err)
		}
		for range 20 {
			value := g.value(2)
			got, want := sorted(validate(value, size{})), sorted(s.walk(s.root, value, measure(value)))
			if !slices.Equal(got, want) {
				t.Fatalf("%s on %v: gojsonschema says %q, and the other %q", s.Text, value, got, want)
			}
			if got == nil {
				valid++
			} else {
				invalid++
			}
		}
	}
	if valid < 1000 || invalid < 1000 {
		t.Errorf("too few cases: %d were valid and %d invalid", valid, invalid)
	}
}
