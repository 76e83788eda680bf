package guard_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

func TestValidateInput(t *testing.T) {
	const schema = `{"type":"object","required":["id"],"additionalProperties":false,"properties":{
		"id":{"type":"integer","minimum":1},"status":{"enum":["paid","shipped"]},
		"tags":{"type":"array","items":{"type":"string"}},"mail":{"type":"string","format":"email"}}}`
	everywhere(t, func(t *testing.T, f *fixture, mount mount, link mcptest.Link) {
		mount(f, schema, f.echo, guard.ValidateInput(nil))
		client := f.connect(link)
		wantRefusal(t, client.Call("act", `{"status":"lost","tags":["a",1],"x\ny":1}`), guard.CodeInvalidArguments,
			`"id" is required`, `"status" must be one of the following: "paid", "shipped"`,
			`"tags.1" must be of type string, not integer`, `"x\ny" is not a known property`)
		wantRefusal(t, client.Call("act", `{"id":0}`), guard.CodeInvalidArguments, `"id" must be greater than or equal to 1`)
		f.wantRuns(0)
		client.OK("act", `{"id":1,"mail":"format is an annotation"}`)
	})
}

func TestAHandlerNeverLacksARequiredArgumentThatHasADefault(t *testing.T) {
	everywhere(t, func(t *testing.T, f *fixture, mount mount, link mcptest.Link) {
		mount(f, `{"type":"object","required":["id"],"properties":{"id":{"type":"integer","default":1}}}`, f.echo, guard.ValidateInput(nil))
		client := f.connect(link)
		wantRefusal(t, client.Call("act", `{}`), guard.CodeInvalidArguments, `"id" is required`)
		f.wantRuns(0)
		client.OK("act", `{"id":1}`)
	})
}

func TestValidateDialects(t *testing.T) {
	for name, c := range map[string]struct{ keywords, valid, invalid, message string }{
		"draft 4": {
			`"$schema":"http://json-schema.org/draft-04/schema#","properties":{"n":{"maximum":3,"exclusiveMaximum":true}}`,
			`{"n":2}`, `{"n":3}`, `"n" must be less than 3`,
		},
		"draft 6": {`"$schema":"http://json-schema.org/draft-06/schema","properties":{"n":{"const":1}}`, `{"n":1}`, `{"n":2}`, `"n"`},
		"draft 7 ignores what is beside $ref": {
			`"$schema":"https://json-schema.org/draft-07/schema#","properties":{"n":{"$ref":"#/definitions/n","maximum":1}},"definitions":{"n":{"type":"integer"}}`,
			`{"n":5}`, `{"n":"x"}`, `"n" must be of type integer`,
		},
		"2020-12 does not": {
			`"properties":{"n":{"$ref":"#/$defs/n","maximum":1}},"$defs":{"n":{"type":"integer"}}`, `{"n":1}`, `{"n":5}`, `"n" must be less than or equal to 1`,
		},
		"2019-09": {
			`"$schema":"https://json-schema.org/draft/2019-09/schema","properties":{"pair":{"items":[{"multipleOf":0.01}],"unevaluatedItems":false}}`,
			`{"pair":[19.99]}`, `{"pair":[19.99,1]}`, `"pair.1" is not allowed`,
		},
		"a lookahead": {`"properties":{"s":{"pattern":"^(?!-)[a-z-]+$"}}`, `{"s":"a-"}`, `{"s":"-a"}`, `"s" does not match pattern '^(?!-)[a-z-]+$'`},
		"a slow pattern": {
			`"properties":{"s":{"not":{"pattern":"^(?=(a+)+$)"}}}`, `{"s":"b"}`, `{"s":"` + strings.Repeat("a", 60) + `!"}`, "too costly to check against this schema's patterns",
		},
		"nullable": {`"properties":{"s":{"type":"string","nullable":true}}`, `{"s":null}`, `{"s":1}`, `"s" must be of type string or null`},
		"prefixItems": {
			`"properties":{"o":{"properties":{"pair":{"prefixItems":[{"type":"string"}]}}}}`,
			`{"o":{"pair":["a",1]}}`, `{"o":{"pair":[1]}}`, `"o.pair.0" must be of type string`,
		},
		"dependentRequired": {`"dependentRequired":{"from":["to"]}`, `{"from":1,"to":2}`, `{"from":1}`, `"to" is required when "from" is given`},
		"unevaluatedProperties": {
			`"allOf":[{"properties":{"a":true}}],"unevaluatedProperties":false`, `{"a":1}`, `{"a":1,"extra":1}`, `"extra"`,
		},
		"properties named like keywords": {
			`"properties":{"$ref":{"type":"string"},"id":{"type":"string"},"enum":{"$ref":"#/properties/id"},"format":{"type":"string"}}`,
			`{"$ref":"a","id":"b","enum":"c"}`, `{"enum":1,"format":2}`, `"format" must be of type string`,
		},
		"an invalid default is not the caller's fault": {`"properties":{"n":{"type":"integer","default":"none"}}`, `{}`, `{"n":"none"}`, `"n"`},
		"a repeat in an enum":                          {`"properties":{"s":{"enum":["a","a"],"maxLength":1e3}}`, `{"s":"a"}`, `{"s":"b"}`, `"s" must be one of`},
		"JavaScript's escapes": {
			`"patternProperties":{"^\\u00e9$":{"pattern":"^[\\u4e00-\\u9fa5]+\\\\u0041$"}}`, `{"é":"中\\u0041"}`, `{"é":"中A"}`, "does not match",
		},
		"an item's field in 2020-12": {
			`"properties":{"p":{"items":{"properties":{"a":{"type":"string"}}}}},"minContains":0`, `{"p":[{"a":""}]}`, `{"p":[{"a":1}]}`, `"p.0.a"`,
		},
		"a large value": {
			`"properties":{"p":{"items":{"minimum":1}}}`, `{"p":[` + strings.Repeat("1,", 1e5) + `1]}`, `{"p":[` + strings.Repeat("1,", 1e5) + `0]}`, `"p.100000" must be greater than or equal to 1`,
		},
		"a large value of cents": {
			`"properties":{"p":{"items":{"multipleOf":0.01}}}`, `{"p":[` + strings.Repeat("19.99,", 12e3) + `1]}`, `{"p":[` + strings.Repeat("1,", 3e4) + `0.001]}`, `"p.30000"`,
		},
		"a long value is not echoed": {
			`"properties":{"s":{"maxLength":3}},"minContains":0`, `{"s":"abc"}`, `{"s":"` + strings.Repeat("x", 1e5) + `"}`, "less than or equal to 3",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			mounts["raw"](f, `{"type":"object",`+c.keywords+`}`, f.echo, guard.ValidateInput(nil))
			client := f.connect(mcptest.New)
			r := wantRefusal(t, client.Call("act", c.invalid), guard.CodeInvalidArguments, c.message)
			wantEqual(t, len(r.Message) < 1000, true)
			f.wantRuns(0)
			client.OK("act", c.valid)
		})
	}
}

func TestValidateEveryFormOfSchema(t *testing.T) {
	for _, schema := range []any{
		map[string]any{"type": "object", "required": []string{"id"}},
		&jsonschema.Schema{Type: "object", Required: []string{"id"}},
	} {
		f := newFixture(t)
		f.server.AddTool(&mcp.Tool{Name: "act", InputSchema: schema}, f.echo)
		f.install(guard.ValidateInput(nil))
		client := f.connect(mcptest.New)
		wantRefusal(t, client.Call("act", `{}`), guard.CodeInvalidArguments)
		client.OK("act", `{"id":1}`)
		// A tool that is replaced is judged by its new schema.
		f.server.AddTool(rawTool("act", `{"type":"object","required":["name"]}`), f.echo)
		wantRefusal(t, client.Call("act", `{"id":1}`), guard.CodeInvalidArguments)
		f.wantRuns(1)
	}
}

func TestToolWithAnUnusableSchemaDoesNotExist(t *testing.T) {
	var fetched atomic.Int64
	remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fetched.Add(1); _, _ = fmt.Fprint(w, "{}") }))
	defer remote.Close()
	file := filepath.Join(t.TempDir(), "schema.json")
	wantEqual(t, os.WriteFile(file, []byte("{}"), 0o600), nil)
	for keywords, cause := range map[string]string{
		`"$ref":"` + remote.URL + `"`:                                          "never loaded",
		`"$ref":"file://` + filepath.ToSlash(file) + `"`:                       "never loaded",
		`"$id":"` + remote.URL + `/a","not":{"$ref":"b"}`:                      "never loaded",
		`"$schema":"` + remote.URL + `"`:                                       "not supported",
		`"$ref":"#"`:                                                           "loop",
		`"anyOf":[{"$ref":"#/x/a"}],"x":{"a":{"not":{"$ref":"#"}}}`:            "loop",
		`"$dynamicAnchor":"a","allOf":[{"$dynamicRef":"#a"}]`:                  "loop",
		`"properties":{"a":{"pattern":"(x"}}`:                                  "properties/a/pattern",
		`"properties":{"a":{"type":"text"}}`:                                   "text",
		`"properties":{"a":{"type":"text"}},"minContains":0`:                   "text",
		`"properties":{"a":{"$ref":"#/$defs/b"}},"$defs":{"b":{"required":3}}`: "#/$defs/b/required",
		`"properties":{"a":3}`:                                                 "not a schema",
	} {
		t.Run(cause, func(t *testing.T) {
			f := newFixture(t, "other")
			f.server.AddTool(rawTool("act", `{"type":"object",`+keywords+`}`), f.echo)
			installed := f.install(guard.ValidateInput(nil))
			wantIn(t, fmt.Sprint(installed.Check(t.Context())), `"act"`, cause)
			client := f.connect(mcptest.Old)
			wantEqual(t, client.Names(), "other")
			client.Unknown("act")
			f.wantRuns(0)
			wantIn(t, f.log.String(), cause)
			client.OK("other", `{}`)
		})
	}
	wantEqual(t, fetched.Load(), 0)
}

func TestLoopingSchemaCannotCrashATypedTool(t *testing.T) {
	f := newFixture(t)
	mounts["typed, added later"](f, `{"type":"object","$ref":"#"}`, f.echo)
	f.connect(mcptest.New).Unknown("act")
	f.wantRuns(0)
}

func TestRecursiveSchemaCannotCostExponentialTime(t *testing.T) {
	const alternatives = `"type":"object","oneOf":[
		{"properties":{"op":{"const":"and"},"arg":{"$ref":"#"}},"required":["op"]},
		{"properties":{"op":{"const":"or"},"arg":{"$ref":"#"}},"required":["op"]}]`
	nested := func(levels int) string {
		return strings.Repeat(`{"op":"or","arg":`, levels) + `{"op":"and"}` + strings.Repeat("}", levels)
	}
	for _, extra := range []string{"", `,"minContains":0`} {
		f := newFixture(t)
		mounts["raw"](f, "{"+alternatives+extra+"}", f.echo, guard.ValidateInput(nil))
		client := f.connect(mcptest.New)
		wantRefusal(t, client.Call("act", nested(60)), guard.CodeInvalidArguments, "too costly")
		client.OK("act", nested(8))
	}
	f := newFixture(t)
	mounts["raw"](f, `{"type":"object","properties":{"arg":{"$ref":"#"}}}`, f.echo, guard.ValidateInput(nil))
	f.connect(mcptest.New).OK("act", nested(60))
}

func TestRefuseUndeclared(t *testing.T) {
	const schema = `{"type":"object","allOf":[{"properties":{"a":true}}],"patternProperties":{"^x-":true},"properties":{
		"rows":{"type":"array","items":{"$ref":"#/$defs/row"}},"free":{"type":"object","additionalProperties":true},"any":{}},
		"$defs":{"row":{"properties":{"b":true}}}}`
	for _, refuse := range []bool{false, true} {
		f := newFixture(t)
		mounts["raw"](f, schema, f.echo, guard.ValidateInput(&guard.ValidateOptions{RefuseUndeclared: refuse}))
		client := f.connect(mcptest.New)
		client.OK("act", `{"a":1,"x-trace":1,"rows":[{"b":1}],"free":{"c":1},"any":{"d":1}}`)
		if result := client.Call("act", `{"z":1,"rows":[{"c":1}]}`); refuse {
			wantRefusal(t, result, guard.CodeInvalidArguments, `"z" is not a known`, `"rows.0.c" is not a known`)
			f.wantRuns(1)
		} else {
			f.wantRuns(2)
		}
	}
}

func TestRefuseUndeclaredMatchesLookaheads(t *testing.T) {
	f := newFixture(t)
	mounts["raw"](f, `{"type":"object","patternProperties":{"^(?!_)":true}}`, f.echo, guard.ValidateInput(&guard.ValidateOptions{RefuseUndeclared: true}))
	client := f.connect(mcptest.New)
	wantRefusal(t, client.Call("act", `{"_a":1}`), guard.CodeInvalidArguments, `"_a" is not a known`)
	f.wantRuns(0)
	client.OK("act", `{"a":1}`)
}

func TestDefaultsCannotCarryAValuePastValidation(t *testing.T) {
	const registered = `{"type":"object","properties":{"env":{"default":"prod"},"n":{"type":"integer"}},
		"if":{"properties":{"env":{"const":"prod"}},"required":["env"]},"then":{"properties":{"n":{"maximum":10}}}}`
	for name, c := range map[string]struct{ listed, arguments, handlerGets string }{
		"a condition on a default":     {registered, `{"n":99}`, ""},
		"a view's own default":         {`{"type":"object","properties":{"env":{"enum":["test"],"default":"test"}}}`, `{}`, ""},
		"a view with another default":  {`{"type":"object","properties":{"env":{"default":"test"}}}`, `{}`, ""},
		"a view that bars the default": {`{"type":"object","properties":{"env":{"enum":["test"]}}}`, `{}`, ""},
		"a view without the property":  {`{"type":"object","additionalProperties":false}`, `{}`, `{}`},
	} {
		for _, how := range []string{"raw", "typed, added later", "Tool"} {
			t.Run(name+"/"+how, func(t *testing.T) {
				f := newFixture(t)
				mounts[how](f, registered, f.echo, guard.ValidateInput(nil), guard.View("narrow", func(context.Context, string, *mcp.Tool) (*mcp.Tool, error) {
					return rawTool("act", c.listed), nil
				}))
				client := f.connect(mcptest.New)
				if c.handlerGets != "" {
					wantEqual(t, client.OK("act", c.arguments), c.handlerGets)
					return
				}
				wantRefusal(t, client.Call("act", c.arguments), guard.CodeInvalidArguments)
				f.wantRuns(0)
				client.OK("act", `{"env":"test","n":99}`)
			})
		}
	}
}

func TestInvalidDefaultsAreLeftOut(t *testing.T) {
	const schema = `{"type":"object","properties":{"name":{"type":"string","default":null},"size":{"type":"integer","default":"big"},"max":{"default":9223372036854775807},
		"overwrite":{"required":["path"],"properties":{"deep":{"default":true}}}}}`
	for _, name := range []string{"raw", "Tool under Install"} {
		f := newFixture(t)
		mounts[name](f, schema, func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			seen, err := json.Marshal(guard.CallFrom(ctx).Arguments)
			return textResult(string(seen)), err
		}, guard.ValidateInput(nil))
		wantEqual(t, f.connect(mcptest.New).OK("act", `{}`), `{"max":9223372036854775807}`)
	}
}

func TestHostileArgumentsCostNoMoreThanTheirSize(t *testing.T) {
	var keys, lookalikes strings.Builder
	for i := range 4000 {
		fmt.Fprintf(&keys, `"%x":1,`, i)
		fmt.Fprintf(&lookalikes, `["a%s"],`, strings.NewReplacer("0", "a", "1", `","a`).Replace(fmt.Sprintf("%012b", i)))
	}
	longKey := `{"` + strings.Repeat("k", 20_000) + `":`
	for name, c := range map[string]struct{ keywords, arguments string }{
		"misses under a long key":       {`"additionalProperties":{"items":{"type":"string"}}`, longKey + "[" + strings.Repeat("1,", 10_000) + "1]}"},
		"unknown keys under a long key": {`"additionalProperties":{"type":"object"}`, longKey + "{" + keys.String() + `"z":1}}`},
		"a flood of misses":             {`"additionalProperties":{"items":{"type":"string"}}`, `{"a":[` + strings.Repeat("1,", 200_000) + "1]}"},
		"items that hash alike":         {`"additionalProperties":{"uniqueItems":true},"minContains":0`, `{"a":[` + lookalikes.String() + "[],[]]}"},
		"a long string, seen often": {
			`"additionalProperties":{"$ref":"#/$defs/f"},"$defs":{"f":{"pattern":"^a*$","allOf":[{"items":{"$ref":"#/$defs/f"}},{"items":{"$ref":"#/$defs/f"}}]}}`,
			`{"a":` + strings.Repeat("[", 11) + `"` + strings.Repeat("a", 40_000) + `"` + strings.Repeat("]", 11) + "}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			mounts["raw"](f, `{"type":"object",`+c.keywords+`}`, f.echo, guard.ValidateInput(&guard.ValidateOptions{RefuseUndeclared: true}))
			client := f.connect(mcptest.New)
			client.OK("act", `{}`)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			wantRefusal(t, client.Call("act", c.arguments), guard.CodeInvalidArguments)
			runtime.ReadMemStats(&after)
			if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 300*uint64(len(c.arguments)) {
				t.Errorf("%d bytes of arguments allocated %d", len(c.arguments), allocated)
			}
			f.wantRuns(1)
		})
	}
}

func TestToolThatAViewGivesAnUnusableSchemaDoesNotExist(t *testing.T) {
	f := newFixture(t, "act", "other")
	f.install(guard.ValidateInput(nil), guard.For("act", guard.View("breaks", func(context.Context, string, *mcp.Tool) (*mcp.Tool, error) {
		return rawTool("act", `{"type":"object","$ref":"other.json"}`), nil
	})))
	client := f.connect(mcptest.New)
	wantEqual(t, client.Names(), "other")
	client.Unknown("act")
	wantIn(t, f.log.String(), "never loaded")
}
