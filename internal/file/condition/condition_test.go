package condition

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/json/strictjson"
)

func facts(t testing.TB, arguments string) Facts {
	t.Helper()
	args, _, err := strictjson.Object([]byte(arguments), strictjson.Options{MaxDepth: 64, BigIntegers: true})
	if err != nil {
		t.Fatal(err)
	}
	return Facts{Args: args, Caller: "ann", Scopes: []string{"support"}, Claims: map[string]any{"tenant": 7.0}}
}

func TestHolds(t *testing.T) {
	const otherCase = "a field is spelt in another letter case"
	for _, c := range []struct{ source, arguments, want string }{
		{`args.n > 5000`, `{"n": 5000}`, "false"},
		{`args.n > 5000`, `{"n": 5000.5}`, "true"},
		{`args.n > 5000`, `{"n": 6e3}`, "true"},
		{`args.n > 5000`, `{"n": "hunter2"}`, "a value has the wrong type"},
		{`args.n > 5000`, `{"n": null}`, "a value has the wrong type"},
		{`args.n > 5000`, `{}`, `the argument "n" is missing`},
		{`args.n == 9007199254740992`, `{"n": 9007199254740993}`, "false"},
		{`args.n > 1`, `{"n": 99999999999999999999}`, "a value does not suit it"},
		{`args.n`, `{"n": 1}`, "it gave neither true nor false"},
		{`args.n == caller.claims.tenant && caller.id == "ann" && "support" in caller.scopes`, `{"n": 7}`, "true"},
		{`task.id == "" && size(task.tools) == 0 && now.getFullYear() > 1999`, `{}`, "true"},
		{`args.to.all(a, a.lowerAscii().endsWith("@example.com"))`, `{"to": ["A@Example.com"]}`, "true"},
		{`args.?force.orValue(false)`, `{}`, "false"},
		{`args.o == {"a": [1]}`, `{"o": {"a": [1]}}`, "true"},
		{`has(args.force)`, `{"Force": true}`, otherCase},
		{`"force" in args`, `{"FORCE": true}`, otherCase},
		{`args.?force.orValue(false)`, `{"Force": true}`, otherCase},
		{`args.edits.exists(e, e["path"] == "a")`, `{"edits": [{"path": "b", "Path": "a"}]}`, otherCase},
		{`args.o[args.key]`, `{"o": {}, "key": "hunter2"}`, "a field is missing"},
		{`timestamp(args.at) < now`, `{"at": "hunter2"}`, "a value does not suit it"},
		{`args.l.all(a, args.l.all(b, a == b))`, `{"l": [` + strings.Repeat("1,", 2000) + `1]}`, "it takes too many steps"},
	} {
		e, err := Compile(c.source, OfCall)
		if err != nil {
			t.Fatal(c.source, err)
		}
		holds, err := e.Holds(t.Context(), facts(t, c.arguments))
		got := fmt.Sprint(holds)
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%s on %.60s: got %s, want %s", c.source, c.arguments, got, c.want)
		}
	}
}

func TestAmount(t *testing.T) {
	e, err := Compile("args.n", Amount)
	if err != nil {
		t.Fatal(err)
	}
	const refused = -1
	for n, want := range map[string]float64{"0": 0, "12": 12, "0.25": 0.25, "-1": refused, "-0.1": refused, `"5"`: refused, "true": refused, "null": refused, "[1]": refused} {
		if got, err := e.Amount(t.Context(), facts(t, `{"n":`+n+`}`)); (err != nil) != (want == refused) || err == nil && got != want {
			t.Errorf("%s: got %v, %v", n, got, err)
		}
	}
}

func TestMistakesShowAtLoad(t *testing.T) {
	for source, want := range map[string]string{
		`args.owner = "acme"`:  "at character 12",
		`args.owner == “acme”`: "use straight quotes",
		`args.owner == acme`:   "with text in quotes",
		`"a" in caller.scope`:  "did you mean scopes?",
		`"acme"`:               "must give true or false",
		`result.isError`:       "only private can read result",
		`args.a.matches("(")`:  "invalid matches argument",
	} {
		if _, err := Compile(source, OfCall); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", source, err, want)
		}
	}
}

// The cost of a loop over a list must grow with the list, and no faster.
func BenchmarkLoop(b *testing.B) {
	e, err := Compile(`args.l.all(a, a == 1)`, OfCall)
	if err != nil {
		b.Fatal(err)
	}
	for _, n := range []int{1, 1000, 100_000} {
		f := facts(b, `{"l": [`+strings.Repeat("1,", n-1)+`1]}`)
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				if holds, err := e.Holds(b.Context(), f); !holds {
					b.Fatal(err)
				}
			}
		})
	}
}
