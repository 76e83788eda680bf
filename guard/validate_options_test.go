package guard_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func normalizing() guard.Guard { return guard.ValidateInput(&guard.ValidateOptions{Normalize: true}) }

func TestGuardsAndHandlerSeeTheNormalizedValue(t *testing.T) {
	const schema = `{"type":"object","properties":{"n":{"type":"integer","maximum":9},"force":{"type":"boolean"},
		"note":{"type":"string"},"page":{"type":"integer","default":1}}}`
	everywhere(t, func(t *testing.T, f *fixture, mount mount, link mcptest.Link) {
		var seen []byte
		earlier := guard.Admit("earlier", func(_ context.Context, call *guard.Call) (err error) {
			seen, err = json.Marshal(call.Arguments)
			return err
		})
		mount(f, schema, f.echo, earlier, normalizing())
		client := f.connect(link)
		wantRefusal(t, client.Call("act", `{"n":"10"}`), guard.CodeInvalidArguments, "less than or equal to 9")
		f.wantRuns(0)
		wantEqual(t, client.OK("act", `{"n":"7","force":"false","note":null,"page":null}`), `{"force":false,"n":7}`)
		wantEqual(t, string(seen), `{"force":false,"n":7,"page":1}`)
	})
}

func TestServersGuardsSeeWhatAToolNormalizes(t *testing.T) {
	f := newFixture(t)
	f.server.AddTool(guard.Tool(rawTool("act", `{"type":"object","properties":{"force":{"type":"boolean"}}}`), f.echo, normalizing()))
	f.install(guard.Admit("no-force", func(_ context.Context, call *guard.Call) error {
		if call.Arguments["force"] == true {
			return &guard.Refusal{Message: "No force."}
		}
		return nil
	}))
	client := f.connect(mcptest.New)
	wantRefusal(t, client.Call("act", `{"force":"true"}`), guard.CodeRefused)
	f.wantRuns(0)
	wantEqual(t, client.OK("act", `{"force":"false"}`), `{"force":false}`)
}

func TestNormalize(t *testing.T) {
	const refused = ""
	for _, c := range []struct{ schema, sent, want string }{
		{`{"type":"number"}`, `"-1.5"`, `-1.5`},
		{`{"type":"integer"}`, `"1e2"`, `100`},
		{`{"enum":[1,2]}`, `"2"`, `2`},
		{`{"anyOf":[{"$ref":"#/$defs/n"},{"type":"null"}]}`, `"7"`, `7`},
		{`{"items":{"properties":{"b":{"type":"boolean"},"s":{"type":"string"}}}}`, `[{"b":"true","s":null}]`, `[{"b":true}]`},
		{`{"items":{"type":"integer"}}`, `["1",2]`, `[1,2]`},
		{`{"properties":{"n":{"type":"integer"}},"if":true,"then":{"properties":{"n":{"maximum":9}}}}`, `{"n":"7"}`, `{"n":7}`},
		{`{"type":"array"}`, `"[\"a\"]"`, `["a"]`},
		{`{"type":["array","null"],"items":{"$ref":"#/$defs/n"}}`, `" [\"1\", 2.0]\n"`, `[1,2]`},
		{`{"items":{"type":"object","properties":{"l":{"type":"array"},"s":{"type":"string"}}}}`, `["{\"l\":\"[]\",\"s\":\"[]\"}"]`, `[{"l":[],"s":"[]"}]`},
		// What is valid as it stands is left alone.
		{`{"type":["integer","string"]}`, `"7"`, `"7"`},
		{`{"anyOf":[{"type":"integer"},{"minLength":1}]}`, `"7"`, `"7"`},
		{`{"not":{"type":"integer"}}`, `"7"`, `"7"`},
		{`{"if":{"properties":{"n":{"const":7}}},"then":false}`, `{"n":"7"}`, `{"n":"7"}`},
		{`{"oneOf":[{"items":{"type":"integer"}},{"items":{"type":"string"}}]}`, `["7"]`, `["7"]`},
		{`{"type":["string","null"]}`, `null`, `null`},
		{`{}`, `null`, `null`},
		{`{"$ref":"#/$defs/n","nullable":true}`, `null`, `null`},
		{`{"anyOf":[{"type":"object"},{"type":"string"}]}`, `"{}"`, `"{}"`},
		{`{"items":{"type":"integer"}}`, `"[1]"`, `"[1]"`},
		// Nothing is guessed.
		{`{"type":"integer"}`, `"007"`, refused},
		{`{"type":"integer"}`, `" 7"`, refused},
		{`{"type":"integer"}`, `"7\n"`, refused},
		{`{"type":"integer"}`, `"true"`, refused},
		{`{"type":"integer"}`, `"9007199254740993"`, refused},
		{`{"type":"number"}`, `"1e999"`, refused},
		{`{"type":"boolean"}`, `"True"`, refused},
		{`{"type":"boolean"}`, `"1"`, refused},
		{`{"type":"string"}`, `7`, refused},
		{`{"type":"array"}`, `"a"`, refused},
		{`{"type":"array"}`, `"{}"`, refused},
		{`{"type":"array"}`, `"['a']"`, refused},
		{`{"type":"array"}`, `"[1],\"w\":[2]"`, refused},
		{`{"type":"array"}`, `"[1]}{"`, refused},
		{`{"type":"array"}`, `"[9007199254740993]"`, refused},
		{`{"type":"object"}`, `"{\"k\":1,\"k\":2}"`, refused},
		{`{"items":{"type":"integer"}}`, `[null]`, refused},
		{`{"required":["n"],"properties":{"n":{"type":"integer"}}}`, `{"n":null}`, refused},
	} {
		t.Run(c.schema+c.sent, func(t *testing.T) {
			f := newFixture(t)
			mounts["raw"](f, `{"type":"object","$defs":{"n":{"type":"integer"}},"properties":{"a":`+c.schema+`}}`, f.echo, normalizing())
			if client, sent := f.connect(mcptest.New), `{"a":`+c.sent+`}`; c.want == refused {
				wantRefusal(t, client.Call("act", sent), guard.CodeInvalidArguments)
				f.wantRuns(0)
			} else {
				wantEqual(t, client.OK("act", sent), `{"a":`+c.want+`}`)
			}
		})
	}
}

func TestTextCannotGetPastTheLimits(t *testing.T) {
	f := newFixture(t)
	mounts["raw"](f, `{"type":"object","additionalProperties":{"type":"array"},"properties":{"o":{"type":"object","properties":{"sql":true}}}}`, f.echo, normalizing())
	client := f.connect(mcptest.New)
	nested := func(levels int) string { return `"` + strings.Repeat("[", levels) + strings.Repeat("]", levels) + `"` }
	list := func(n int, item string) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }
	ones, objects := list(124_999, "1"), strconv.Quote(list(63_000, `{"":1}`))
	for _, sent := range []string{
		`{"a":` + nested(64) + `}`,
		`{"a":"` + ones + `","b":"` + ones + `","c":[]}`,
		`{"a":"` + ones + `","b":` + ones + `,"c":[]}`,
		`{"a":` + objects + `,"b":` + objects + `}`,
	} {
		wantRefusal(t, client.Call("act", sent), guard.CodeInvalidArguments, "must be of type array, not string")
	}
	wantRefusal(t, client.Call("act", `{"o":"{\"SQL\":1}"}`), guard.CodeMalformedArguments, "letter case")
	f.wantRuns(0)
	client.OK("act", `{"a":`+nested(63)+`}`)
	client.OK("act", `{"a":"`+ones+`","b":"`+ones+`"}`)
}

func TestConfirmIsNeverNormalized(t *testing.T) {
	const declared = `{"type":"object","properties":{"confirm":{"type":"boolean"}}}`
	confirmed := guard.RequireConfirm(confirm.Argument(), confirm.ShowArguments, nil)
	for _, c := range []struct {
		schema string
		after  guard.Guard
	}{{declared, guard.Chain()}, {declared, confirmed}, {`{"type":"object","additionalProperties":{"type":"boolean"}}`, confirmed}} {
		f := newFixture(t)
		mounts["raw"](f, c.schema, f.echo, normalizing(), c.after)
		client := f.connect(mcptest.New)
		wantIn(t, fmt.Sprint(guard.RefusalOf(client.Call("act", `{"confirm":"true"}`))), "boolean")
		f.wantRuns(0)
		client.OK("act", `{"confirm":true}`)
	}
}

func TestNormalizeInShadowChangesNothing(t *testing.T) {
	var outcomes []guard.Outcome
	f := newFixture(t)
	mounts["raw"](f, `{"type":"object","properties":{"a":{"items":{"type":"integer"}}}}`, f.echo, recorder(&outcomes), guard.UnsafeShadow(normalizing()))
	client := f.connect(mcptest.New)
	for wouldRefuse, sent := range []string{`{"a":["7"]}`, `{"a":["7","x"]}`} {
		wantEqual(t, client.OK("act", sent), sent)
		wantEqual(t, len(outcomes[wouldRefuse].Shadowed), wouldRefuse)
	}
}

func TestSkipUnsupportedPatterns(t *testing.T) {
	const broken = `{"pattern":"^(x"}`
	for name, c := range map[string]struct{ schema, valid, invalid string }{
		"the rest is checked":    {`{"pattern":"^(x","maxLength":3}`, `"x"`, `"long"`},
		"other patterns stay":    {`{"allOf":[` + broken + `,{"pattern":"\\u0061$"}]}`, `"xa"`, `"b"`},
		"a lookahead stays":      {`{"allOf":[` + broken + `,{"pattern":"^(?!x)"}]}`, `"a"`, `"x"`},
		"keys":                   {`{"patternProperties":{"^(x":false,"^n":{"type":"integer"}},"additionalProperties":false}`, `{"a":1}`, `{"n":""}`},
		"under not":              {`{"type":"string","not":{"$ref":"#/$defs/p"}}`, `"x"`, `1`},
		"under if":               {`{"type":"string","if":` + broken + `,"then":false}`, `"x"`, `1`},
		"under oneOf":            {`{"oneOf":[{"type":"string","pattern":"^(x"},{"const":"x"}]}`, `"x"`, `1`},
		"under contains":         {`{"contains":` + broken + `,"maxContains":1}`, `["a","x"]`, `[]`},
		"an unrelated not stays": {`{"pattern":"^(x","not":{"const":"a"}}`, `"b"`, `"a"`},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.server.AddTool(rawTool("act", `{"type":"object","$defs":{"p":`+broken+`},"properties":{"a":`+c.schema+`}}`), f.echo)
			installed := f.install(guard.ValidateInput(&guard.ValidateOptions{SkipUnsupportedPatterns: true, RefuseUndeclared: true}))
			wantEqual(t, installed.Check(t.Context()), nil)
			client := f.connect(mcptest.New)
			wantRefusal(t, client.Call("act", `{"a":`+c.invalid+`}`), guard.CodeInvalidArguments)
			f.wantRuns(0)
			client.OK("act", `{"a":`+c.valid+`}`)
		})
	}
}

func TestOnlyPatternsAreSkipped(t *testing.T) {
	for _, flaw := range []string{`"$ref":"other.json"`, `"not":{"type":"text"}`} {
		f := newFixture(t)
		mounts["raw"](f, `{"type":"object","pattern":"(x",`+flaw+`}`, f.echo, guard.ValidateInput(&guard.ValidateOptions{SkipUnsupportedPatterns: true}))
		f.connect(mcptest.New).Unknown("act")
		f.wantRuns(0)
	}
}

// Each of the 2^60 ways through these alternatives leads to the same subschema.
func TestNormalizeVisitsASharedSubschemaOnce(t *testing.T) {
	var definitions string
	for i := range 60 {
		definitions += fmt.Sprintf(`"d%d":{"anyOf":[{"$ref":"#/$defs/d%d"},{"$ref":"#/$defs/d%[2]d"}]},`, i, i+1)
	}
	f := newFixture(t)
	mounts["raw"](f, `{"type":"object","properties":{"v":{"$ref":"#/$defs/d0"}},"$defs":{`+definitions+`"d60":{"type":"number"}}}`, f.echo, normalizing())
	wantRefusal(t, f.connect(mcptest.New).Call("act", `{"v":"1"}`), guard.CodeInvalidArguments, "too costly")
}
