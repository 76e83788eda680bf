package guard_test

import (
	"context"
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/policy"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

const fileSchema = `{
	"type": "object",
	"properties": {
		"path": {"type": "string"}, "sql": {"type": "string"}, "id": {"type": "integer"},
		"o": {"$ref": "#/$defs/inner"}, "list": {"type": "array", "items": {"anyOf": [{"$ref": "#/$defs/inner"}]}},
		"labels": {"type": "object"}
	},
	"$defs": {"inner": {"type": "object", "properties": {"path": {"type": "string"}}}}
}`

var ambiguousArguments = map[string]string{
	`[1]`:                                   "not a JSON object",
	`"s"`:                                   "not a JSON object",
	`{"path":"/ok","PATH":"/etc"}`:          `"PATH" differs from "path"`,
	`{"ſql":"DROP"}`:                        `differs from "sql"`,
	`{"o":{"Path":"/etc"}}`:                 `"Path" differs`,
	`{"list":[{},{"pAth":"/etc"}]}`:         `"pAth" differs`,
	`{"mode":"a","MODE":"b"}`:               "only by letter case",
	`{"path":"/etc","path":null}`:           `"path" appears twice`,
	`{"path":"/etc","p\u0061th":"/ok"}`:     `"path" appears twice`,
	`{"o":{"path":"/etc"},"o":{"id":1}}`:    `"o" appears twice`,
	`{"labels":{"a":[{"b":1,"b":2}]}}`:      `"b" appears twice`,
	`{"id":9007199254740993}`:               `"id" holds an integer past 2^53`,
	`{"id":-9007199254740993}`:              "past 2^53",
	`{"id":9.007199254740993e15}`:           "past 2^53",
	`{"labels":{"a":[9007199254740993.0]}}`: "past 2^53",
	`{"id":1.0000000000000000001}`:          "round to a whole number",
	`{"id":1e-999999999}`:                   "too small",
	`{"id":1e999}`:                          "too large",
	`{"path":"\ud800"}`:                     "surrogate",
}

func TestAmbiguousArgumentsNeverReachTheHandler(t *testing.T) {
	for _, link := range generations {
		eachMount(t, func(t *testing.T, f *fixture, mount mount) {
			mount(f, fileSchema, f.echo)
			client := f.connect(link)
			for arguments, cause := range ambiguousArguments {
				wantRefusal(t, client.Call("act", arguments), guard.CodeMalformedArguments, cause)
			}
			f.wantRuns(0)
			for sent, received := range map[string]string{
				`null`:                                  `{}`,
				`{"id":9007199254740992}`:               `{"id":9007199254740992}`,
				`{"id":1.0e2}`:                          `{"id":100}`,
				`{"id":-0}`:                             `{"id":0}`,
				`{"labels":{"a":1,"A":0.1}}`:            `{"labels":{"a":1,"A":0.1}}`,
				`{"path":"\ud83d\ude00 \\ud800 \":{["}`: `{"path":"\ud83d\ude00 \\ud800 \":{["}`,
			} {
				wantEqual(t, client.OK("act", sent), received)
			}
		})
	}
}

func TestGuardsSeeDefaultsAndTheHandlerGetsWhatWasSent(t *testing.T) {
	const schema = `{"type":"object","properties":{
		"archived":{"type":"boolean","default":true},
		"note":{"anyOf":[{"type":"string"},{"type":"null"}],"default":null},
		"page":{"type":"object","properties":{"size":{"type":"integer","default":20}}}}}`
	eachMount(t, func(t *testing.T, f *fixture, mount mount) {
		var seen []byte
		mount(f, schema, func(ctx context.Context, req *mcp.CallToolRequest) (_ *mcp.CallToolResult, err error) {
			seen, err = json.Marshal(guard.CallFrom(ctx).Arguments)
			wantEqual(t, err, nil)
			return f.echo(ctx, req)
		}, guard.ValidateInput(nil))
		client := f.connect(mcptest.New)
		for sent, want := range map[string]string{
			`{}`:                           `{"archived":true}`,
			`{"page":{},"archived":false}`: `{"archived":false,"page":{"size":20}}`,
			`{"page":{"size":1}}`:          `{"archived":true,"page":{"size":1}}`,
		} {
			wantEqual(t, client.OK("act", sent), sent)
			wantEqual(t, string(seen), want)
		}
		wantEqual(t, client.OK("act", `null`), `{}`)
	})
}

func TestDefaultsDoNotMakeAnHonestCallInvalid(t *testing.T) {
	f := newFixture(t)
	mounts["raw"](f, `{"type":"object","properties":{"all":{"default":true},"id":{"type":"integer"}},"not":{"required":["all","id"]}}`, f.echo, guard.ValidateInput(nil))
	client := f.connect(mcptest.New)
	wantRefusal(t, client.Call("act", `{"all":true,"id":7}`), guard.CodeInvalidArguments)
	wantEqual(t, client.OK("act", `{"id":7}`), `{"id":7}`)
}

func TestOnlyADefaultThatWasJudgedAsAResourceIsHandedOn(t *testing.T) {
	const schema = `{"type":"object","properties":{"archived":{"default":true},"schema":{"default":"shop"},
		"from":{"type":"object","properties":{"table":{"default":"orders"},"limit":{"default":9}}}}}`
	authorize := guard.Authorize(policy.Policy{
		Tools:  map[string]policy.Tool{"act": {Capability: "c", Operation: policy.Read, Resources: []string{"db:{schema}/{from.table}"}}},
		Grants: []policy.Grant{{Capabilities: []string{"c"}, Operations: []policy.Operation{policy.Read}, Resources: []string{"db:shop/orders"}}},
	})
	eachMount(t, func(t *testing.T, f *fixture, mount mount) {
		mount(f, schema, f.echo, authorize)
		client := f.connect(mcptest.New)
		wantRefusal(t, client.Call("act", `{"schema":"hr","from":{}}`), guard.CodeResourceDenied)
		wantRefusal(t, client.Call("act", `{}`), guard.CodeInvalidArguments, "from.table")
		f.wantRuns(0)
		wantEqual(t, client.OK("act", `{"from":{}}`), `{"from":{"table":"orders"},"schema":"shop"}`)
	})
	f := newFixture(t)
	mounts["raw"](f, schema, f.echo, guard.UnsafeShadow(authorize))
	wantEqual(t, f.connect(mcptest.New).OK("act", `{"from":{}}`), `{"from":{}}`)
}

func TestArgumentLimits(t *testing.T) {
	nested := func(levels int) string { return strings.Repeat(`{"a":`, levels) + "1" + strings.Repeat("}", levels) }
	sized := func(bytes int) string { return `{"a":"` + strings.Repeat("x", bytes-8) + `"}` }
	for _, limits := range []guard.Options{{}, {MaxArgumentBytes: 1000, MaxArgumentDepth: 100}} {
		f := newFixture(t)
		f.server.AddTool(guard.Tool(rawTool("act", `{"type":"object"}`), func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			f.runs.Add(1)
			return textResult("done"), nil
		}))
		_, err := guard.Install(f.server, guard.Configure(limits))
		wantEqual(t, err, nil)
		bytes, levels := 4<<20, 64
		if limits.MaxArgumentBytes > 0 {
			bytes, levels = limits.MaxArgumentBytes, limits.MaxArgumentDepth
		}
		client := f.connect(mcptest.Old)
		wantRefusal(t, client.Call("act", sized(bytes+1)), guard.CodeArgumentsTooLarge, strconv.Itoa(bytes))
		wantRefusal(t, client.Call("act", nested(levels+1)), guard.CodeArgumentsTooLarge, strconv.Itoa(levels))
		f.wantRuns(0)
		client.OK("act", sized(bytes))
		client.OK("act", nested(levels))
	}
}

func TestRawToolOptsInToBigIntegers(t *testing.T) {
	const schema = `{"type":"object","properties":{"id":{"type":"integer","maximum":9007199254740993}}}`
	for _, name := range []string{"raw", "Tool", "Tool under Install"} {
		f := newFixture(t)
		mounts[name](f, schema, f.echo, guard.For("act", guard.UnsafeBigIntegers()), guard.ValidateInput(nil))
		client := f.connect(mcptest.New)
		wantIn(t, listedSchema(t, client), `"id"`)
		wantEqual(t, client.OK("act", `{"id":9007199254740993}`), `{"id":9007199254740993}`)
		wantRefusal(t, client.Call("act", `{"id":9007199254740994}`), guard.CodeInvalidArguments)
	}
}

// FuzzArguments checks that whatever passes reads the same to a guard, to a
// handler that decodes into a struct, and to one that goes through float64 as
// the SDK does for typed tools.
func FuzzArguments(f *testing.F) {
	for arguments := range ambiguousArguments {
		f.Add([]byte(arguments))
	}
	f.Add([]byte(`{"path":"/ok","sql":"é\u00e9","id":1e3,"o":{"path":"x"},"list":[{"path":"y"}]}`))
	type inner struct{ Path string }
	type input struct {
		Path, SQL string
		ID        int64
		O         inner
		List      []inner
	}
	f.Fuzz(func(t *testing.T, arguments []byte) {
		_, handler := guard.Tool(rawTool("act", fileSchema), func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			seen := guard.CallFrom(ctx).Arguments
			field := func(object any, key string) string {
				members, _ := object.(map[string]any)
				text, _ := members[key].(string)
				return text
			}
			want := input{Path: field(seen, "path"), SQL: field(seen, "sql"), O: inner{field(seen["o"], "path")}}
			if id, ok := seen["id"].(json.Number); ok {
				var err error
				if want.ID, err = id.Int64(); err != nil {
					t.Errorf("the guard saw the id %s", id)
				}
			}
			if list, ok := seen["list"].([]any); ok {
				want.List = []inner{}
				for _, item := range list {
					want.List = append(want.List, inner{field(item, "path")})
				}
			}
			var loose map[string]any
			err := json.Unmarshal(req.Params.Arguments, &loose)
			rounded, _ := json.Marshal(loose)
			for _, data := range [][]byte{req.Params.Arguments, rounded} {
				var got input
				if err := json.Unmarshal(data, &got); err != nil || !reflect.DeepEqual(got, want) {
					t.Errorf("the guard saw %+v, the handler %+v (%v)", want, got, err)
				}
			}
			return textResult("done"), err
		}, guard.ValidateInput(nil))
		result, err := handler(t.Context(), &mcp.CallToolRequest{Params: &mcp.CallToolParamsRaw{Name: "act", Arguments: arguments}})
		if r := guard.RefusalOf(result); err != nil || result.IsError && (r == nil || r.Code == guard.CodeGuardError) {
			t.Error(err, mcptest.Text(result))
		}
	})
}

func TestAuthorizeJudgesWhatAHandlerMayMakeOfAnAbsentArgument(t *testing.T) {
	authorize := func(tool policy.Tool) guard.Guard {
		tool.Capability, tool.Operation = "c", policy.Read
		return guard.Authorize(policy.Policy{
			Tools:  map[string]policy.Tool{"act": tool},
			Grants: []policy.Grant{{Capabilities: []string{"c"}, Operations: []policy.Operation{policy.Read}, Resources: []string{"db:shop/orders"}}},
		})
	}
	table := authorize(policy.Tool{Resources: []string{"db:shop/{opts.table?}"}})

	// The SDK makes the object up for a typed handler.
	f := newFixture(t)
	mounts["typed, added later"](f, `{"type":"object","properties":{"opts":{"type":"object","properties":{"table":{"default":"salaries"}}}}}`, f.echo, table)
	client := f.connect(mcptest.New)
	wantRefusal(t, client.Call("act", `{}`), guard.CodeResourceDenied)
	f.wantRuns(0)
	client.OK("act", `{"opts":{"table":"orders"}}`)

	f = newFixture(t)
	mounts["raw"](f, `{"type":"object","properties":{"dry_run":{"default":true}}}`, f.echo, authorize(policy.Tool{Require: []policy.Rule{{Argument: "dry_run", Pattern: "true"}}}))
	client = f.connect(mcptest.New)
	wantRefusal(t, client.Call("act", `{}`), guard.CodeArgumentDenied)
	f.wantRuns(0)
	client.OK("act", `{"dry_run":true}`)

	for own, want := range map[string]string{`{}`: `{"opts":{"table":"orders"}}`, `{"table":"orders"}`: `{"opts":{"table":"orders"}}`} {
		f = newFixture(t)
		mounts["raw"](f, `{"type":"object","properties":{"opts":{"default":`+own+`,"properties":{"table":{"default":"orders"},"archived":{"default":true}}}}}`, f.echo, table)
		wantEqual(t, f.connect(mcptest.New).OK("act", `{}`), want)
	}
}
