package schema

import (
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
)

type judge func(value any) []Problem

func mustCompile(t *testing.T, keywords string) judge {
	t.Helper()
	s, err := Parse(json.RawMessage("{" + keywords + "}"))
	if err != nil {
		t.Fatal(err)
	}
	validate, err := s.Compile()
	if err != nil {
		t.Fatal(err)
	}
	return bounded(t, validate)
}

func bounded(t *testing.T, validate Validator) judge {
	return func(value any) []Problem {
		problems, err := validate(t.Context(), value)
		if err != nil {
			t.Fatal(err)
		}
		return problems
	}
}

// numbered joins n copies of format, each with its own number.
func numbered(n int, format string) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(parts, ",")
}

func copies(n int, value any) []any { return slices.Repeat([]any{value}, n) }

const (
	draft4Header = `"$schema":"http://json-schema.org/draft-04/schema#",`
	draft6Header = `"$schema":"http://json-schema.org/draft-06/schema#",`
	only2020     = `"minContains":0,`
	cents        = `{"type":"number","multipleOf":0.01}`
)

// All that is allocated counts, garbage too, so the peak is lower still.
func TestRefusalTakesBoundedMemory(t *testing.T) {
	const limit = 100 << 20
	blanks, long := copies(100_000, ""), strings.Repeat("x", 4<<20)
	manyKeys := map[string]any{}
	for i := range 100_000 {
		manyKeys[strconv.Itoa(i)] = ""
	}
	var deep any = long
	for range 60 {
		deep = []any{deep}
	}
	for name, c := range map[string]struct {
		keywords string
		value    any
		want     string
	}{
		"cents":                                    {`"items":` + cents, copies(4<<20/3, ""), "0 must be of type number"},
		"cents or null":                            {`"anyOf":[{"type":"null"},{"items":` + cents + `}]`, blanks, "0 must be of type number"},
		"unknown keys in draft 4":                  {draft4Header + `"additionalProperties":false`, manyKeys, "is not a known property"},
		"names in draft 6":                         {draft6Header + `"propertyNames":{"maxLength":0}`, manyKeys, "is a property name that must have a length"},
		"repeats in draft 6":                       {draft6Header + `"uniqueItems":true`, blanks, "0 and 1 are equal"},
		"a bound past 2^31":                        {`"items":{"type":"integer","maxLength":1e10}`, blanks, "0 must be of type integer"},
		"a long enum, missed often":                {`"items":{"enum":[` + numbered(2000, `"value-%020d"`) + `]}`, blanks[:2000], "0 must be one of"},
		"many required, often":                     {`"items":{"required":[` + numbered(200, `"p%d"`) + `]}`, copies(2000, map[string]any{}), "0.p0 is required"},
		"many alternatives":                        {`"anyOf":[` + numbered(100, `{"maxLength":%d}`) + `]`, long, "must validate at least one"},
		"many in 2020-12":                          {only2020 + `"anyOf":[` + numbered(100, `{"maxLength":%d}`) + `]`, long, "must validate at least one"},
		"a long value, deep down":                  {only2020 + `"maxLength":1,"items":{"$ref":"#"}`, deep, "0.0 must have a length"},
		"a wrong type, deep down":                  {only2020 + `"type":"array","items":{"$ref":"#"}`, deep, "0.0 must be of type array"},
		"escapes, quoted often":                    {only2020 + `"anyOf":[` + numbered(3, `{"maxLength":%d}`) + `]`, strings.Repeat("\x7f", 4e6), "must validate at least one"},
		"many, for a large array":                  {only2020 + `"items":{"anyOf":[` + numbered(100, `{"const":%d}`) + `]}`, []any{[]any{long}}, "0 must validate at least one"},
		"unevaluated keys":                         {`"unevaluatedProperties":false`, manyKeys, "is not allowed"},
		"wrong members":                            {`"additionalProperties":{"type":"integer"}`, manyKeys, "must be of type integer"},
		"many required under a long key":           {`"additionalProperties":{"required":[` + numbered(200, `"p%d"`) + `]}`, map[string]any{long: map[string]any{}}, "is required"},
		"a miss among many that are not contained": {`"contains":{"const":1},"items":{"type":"string"}`, append(copies(5000, ""), json.Number("1")), "5000 must be of type string"},
		"a huge exponent":                          {`"minimum":0`, json.Number("1e999999999"), "too costly"},
	} {
		t.Run(name, func(t *testing.T) {
			validate := mustCompile(t, c.keywords)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			problems := validate(c.value)
			runtime.ReadMemStats(&after)
			if got := fmt.Sprint(problems); !strings.Contains(got, c.want) {
				t.Errorf("got %.300s, want %q", got, c.want)
			}
			allocated := after.TotalAlloc - before.TotalAlloc
			if t.Logf("%d MB", allocated>>20); allocated > limit {
				t.Errorf("more than %d MB", limit>>20)
			}
		})
	}
}

func TestLargeValuesAreStillJudged(t *testing.T) {
	const n = 100_000
	distinctCents := make([]any, n)
	for i := range distinctCents {
		distinctCents[i] = json.Number(strconv.Itoa(i) + ".07")
	}
	rows := copies(n, map[string]any{"a": nil})
	for name, c := range map[string]struct {
		keywords string
		valid    []any
		wrong    any
	}{
		"unique cents":           {`"uniqueItems":true,"items":` + cents, distinctCents, json.Number("0.07")},
		"rows with alternatives": {draft4Header + `"items":{"required":["a"],"properties":{"a":{"anyOf":[` + cents + `,{"type":"null"}]}}}`, rows, map[string]any{}},
		"any JSON but null": {only2020 + `"items":{"$ref":"#"},"anyOf":[{"type":"string"},{"type":"number"},{"type":"object"},{"type":"array"}]`,
			[]any{[]any{[]any{[]any{copies(500, strings.Repeat("x", 4<<10))}}}}, nil},
		"a long string, deep down":                     {only2020 + `"items":` + strings.Repeat(`{"allOf":[`, 20) + `{"pattern":"^x"}` + strings.Repeat("]}", 20), []any{strings.Repeat("x", 4<<20)}, "y"},
		"misses in an alternative that does not apply": {`"anyOf":[{"items":` + cents + `},{"items":{"type":"object"}}]`, rows, "y"},
		"a long enum":                  {`"items":{"enum":[` + numbered(2000, "%d") + `]}`, copies(n, json.Number("1999")), json.Number("2000")},
		"host names":                   {`"items":{"pattern":` + hostname + `}`, copies(n, "db-1.eu-west.example.com"), "-"},
		"a lookahead on a long string": {`"items":{"pattern":"^(?!\\s*$).+"}`, []any{strings.Repeat("x", 4<<20)}, " "},
		"one long string":              {only2020 + `"items":{"anyOf":[{"pattern":"^x"},{"type":"null"}]}`, []any{strings.Repeat("x", 4<<20)}, "y"},
	} {
		t.Run(name, func(t *testing.T) {
			validate := mustCompile(t, c.keywords)
			if problems := validate(c.valid); len(problems) > 0 {
				t.Errorf("refused: %.300s", fmt.Sprint(problems))
			}
			if len(validate(append(c.valid, c.wrong))) == 0 {
				t.Error("a wrong last item passed")
			}
		})
	}
}

func TestPatternsShareOneBudget(t *testing.T) {
	const slow = `{"pattern":"^(?=(a+)+$)"}`
	catastrophic, nearly := strings.Repeat("a", 60)+"!", strings.Repeat("a", 14)+"!"
	for name, c := range map[string]struct {
		keywords    string
		honest, bad any
	}{
		"one string":    {`"allOf":[` + slow + `]`, "aa", catastrophic},
		"under not":     {`"not":` + slow, "b", catastrophic},
		"under if":      {`"if":` + slow + `,"then":false`, "b", catastrophic},
		"in anyOf":      {`"anyOf":[` + slow + `,true]`, "b", catastrophic},
		"many strings":  {`"items":{"not":` + slow + `}`, copies(3, nearly), copies(20_000, nearly)},
		"a key":         {`"patternProperties":{"^(?=(a+)+$)":false}`, map[string]any{"b": nil}, map[string]any{catastrophic: nil}},
		"a name in not": {`"propertyNames":{"not":` + slow + `}`, map[string]any{"b": nil}, map[string]any{catastrophic: nil}},
	} {
		t.Run(name, func(t *testing.T) {
			// In a bubble, no clock could stop a match, and no goroutine may stay behind.
			synctest.Test(t, func(t *testing.T) {
				validate := mustCompile(t, c.keywords)
				if got := validate(c.bad); !slices.Equal(got, []Problem{tooSlow}) {
					t.Errorf("got %v", got)
				}
				if got := validate(c.honest); len(got) > 0 {
					t.Errorf("the next call: %v", got)
				}
			})
		})
	}
}
