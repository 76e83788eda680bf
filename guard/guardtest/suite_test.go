package guardtest_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/allowlist"
	"github.com/mcpguard/mcpguard/confirm"
	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/guard/guardtest"
	"github.com/mcpguard/mcpguard/internal/test/mcptest"
)

const idSchema = `{"type":"object","properties":{"id":{"type":"integer","minimum":1}},"required":["id"],"additionalProperties":false}`

func say(text string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

func addTool(server *mcp.Server, name, schema string, handler mcp.ToolHandler) {
	server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(schema)}, handler)
}

func answer(text string) mcp.ToolHandler {
	return func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) { return say(text), nil }
}

func install(t testing.TB, server *mcp.Server, guards ...guard.Guard) {
	t.Helper()
	quiet := guard.Configure(guard.Options{Logger: slog.New(slog.DiscardHandler)})
	if _, err := guard.Install(server, quiet, guard.Chain(guards...)); err != nil {
		t.Fatal(err)
	}
}

// A bank has raw tools that check nothing. Its data is the number of payments.
type bank struct {
	server   *mcp.Server
	payments atomic.Int64
}

func newBank() *bank {
	b := &bank{server: mcptest.NewServer(nil)}
	addTool(b.server, "balance", idSchema, answer("12"))
	addTool(b.server, "pay", idSchema, b.pay)
	addTool(b.server, "close_bank", `{"type":"object"}`, b.pay)
	return b
}

func (b *bank) pay(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	b.payments.Add(1)
	return say("paid"), nil
}

func (b *bank) snapshot(context.Context) (string, error) { return fmt.Sprint(b.payments.Load()), nil }

func (b *bank) fixture() guardtest.Fixture {
	return guardtest.Fixture{Server: b.server, Snapshot: b.snapshot}
}

func bankSuite(who guardtest.Approver, guards func() []guard.Guard) guardtest.Suite {
	return guardtest.Suite{
		Setup: func(t *testing.T) guardtest.Fixture {
			b := newBank()
			install(t, b.server, guards()...)
			return b.fixture()
		},
		Hidden:    []string{"close_bank"},
		Allowlist: true,
		Tools:     map[string]guardtest.Tool{"pay": {Arguments: `{"id":7}`, OtherArguments: `{"id":8}`, Confirm: who}},
	}
}

func listed() guard.Guard    { return guard.Allowlist(allowlist.Of("balance", "pay")) }
func validated() guard.Guard { return guard.ValidateInput(nil) }

func confirmed(who confirm.Approver, opts *guard.ConfirmOptions) guard.Guard {
	return guard.For("pay", guard.RequireConfirm(who, confirm.ShowArguments, opts))
}

func hardened() []guard.Guard {
	return []guard.Guard{listed(), validated(), confirmed(confirm.AskToTick(), nil)}
}

// wantHoles compares the findings, as sorted "tool:guard" pairs.
func wantHoles(t *testing.T, findings []guardtest.Finding, want string) {
	t.Helper()
	var pairs []string
	for _, f := range findings {
		pairs = append(pairs, f.Tool+":"+f.Guard)
	}
	slices.Sort(pairs)
	if got := strings.Join(slices.Compact(pairs), " "); got != want {
		t.Errorf("got holes %q, want %q\n%v", got, want, findings)
	}
}

// wantProblems checks that the guard's findings are exactly those that start as given.
func wantProblems(t *testing.T, findings []guardtest.Finding, guard string, starts ...string) {
	t.Helper()
	findings = slices.DeleteFunc(slices.Clone(findings), func(f guardtest.Finding) bool { return f.Guard != guard })
	if !slices.EqualFunc(findings, starts, func(f guardtest.Finding, start string) bool { return strings.HasPrefix(f.Problem, start) }) {
		t.Errorf("got %v\nwant %q", findings, starts)
	}
}

func TestHardenedServerPasses(t *testing.T) {
	for name, c := range map[string]struct {
		declared guardtest.Approver
		who      confirm.Approver
		opts     *guard.ConfirmOptions
	}{
		"ask":           {guardtest.ByPerson, confirm.AskToTick(), nil},
		"either":        {guardtest.ByPersonOrArgument, confirm.AskToTickOr(confirm.Argument()), nil},
		"argument":      {guardtest.ByArgument, confirm.Argument(), nil},
		"preview first": {guardtest.ByArgument, confirm.Argument(), &guard.ConfirmOptions{PreviewFirst: true}},
		"function":      {guardtest.ByFunction, declining, nil},
	} {
		suite := bankSuite(c.declared, func() []guard.Guard { return []guard.Guard{listed(), validated(), confirmed(c.who, c.opts)} })
		t.Run(name, suite.Run)
		suite.Caller, suite.OtherCaller = guardtest.Caller{ID: "a"}, guardtest.Caller{ID: "b"}
		t.Run(name+" over HTTP", suite.Run)
	}
}

func TestEachMissingGuardIsNamed(t *testing.T) {
	ask := func() guard.Guard { return confirmed(confirm.AskToTick(), nil) }
	for name, c := range map[string]struct {
		guards []guard.Guard
		want   string
	}{
		"allowlist":          {[]guard.Guard{validated(), ask()}, "close_bank:Allowlist guardtest_new_tool:Allowlist"},
		"shadowed allowlist": {[]guard.Guard{guard.UnsafeShadow(listed()), validated(), ask()}, "close_bank:Allowlist guardtest_new_tool:Allowlist"},
		"validation":         {[]guard.Guard{listed(), ask()}, "balance:ValidateInput pay:ValidateInput"},
		"confirmation":       {[]guard.Guard{listed(), validated()}, "pay:RequireConfirm"},
		"weaker approver":    {[]guard.Guard{listed(), validated(), confirmed(confirm.Argument(), nil)}, "pay:RequireConfirm"},
		"fallback":           {[]guard.Guard{listed(), validated(), confirmed(confirm.AskToTickOr(confirm.Argument()), nil)}, "pay:RequireConfirm"},
	} {
		t.Run(name, func(t *testing.T) {
			suite := bankSuite(guardtest.ByPerson, func() []guard.Guard { return c.guards })
			wantHoles(t, suite.Findings(t), c.want)

			setup := suite.Setup
			suite.Setup = func(t *testing.T) guardtest.Fixture { return guardtest.Fixture{Server: setup(t).Server} }
			wantHoles(t, suite.Findings(t), c.want)
		})
	}
	t.Run("a person in place of the function", func(t *testing.T) {
		wantProblems(t, bankSuite(guardtest.ByFunction, hardened).Findings(t), "RequireConfirm", "a call that only the client's user accepts")
	})
}

func TestUnlistedToolThatStillRunsIsFound(t *testing.T) {
	suite := guardtest.Suite{Hidden: []string{"close_bank"}, Setup: func(*testing.T) guardtest.Fixture {
		b := newBank()
		b.server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
			return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
				if method == "tools/list" {
					return &mcp.ListToolsResult{Tools: []*mcp.Tool{}}, nil
				}
				return next(ctx, method, req)
			}
		})
		return b.fixture()
	}}
	wantProblems(t, suite.Findings(t), "Allowlist", "must be hidden: it is not listed, but a call shows")
}

func TestHoleOnTheOldProtocolAloneIsFound(t *testing.T) {
	findings := bankSuite(guardtest.ByPerson, func() []guard.Guard {
		onlyNew := allowlist.Func(func(ctx context.Context, _, tool string) (bool, error) {
			session := guard.RequestFrom(ctx).GetSession().(*mcp.ServerSession)
			old := session.InitializeParams() != nil && session.InitializeParams().ProtocolVersion == guardtest.OldProtocol
			return tool == "pay" || tool == "close_bank" && old, nil
		})
		return []guard.Guard{guard.Allowlist(onlyNew), validated(), confirmed(confirm.AskToTick(), nil)}
	}).Findings(t)
	wantProblems(t, findings, "Allowlist", "must be hidden: it is listed (on protocol "+guardtest.OldProtocol+")")
}

func TestChangeBehindAnErrorIsFound(t *testing.T) {
	suite := bankSuite(guardtest.ByArgument, nil)
	suite.Setup = func(t *testing.T) guardtest.Fixture {
		b := newBank()
		addTool(b.server, "pay", idSchema, func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			b.payments.Add(1) // before its check
			if string(req.Params.Arguments) != `{"id":7}` {
				return nil, errors.New("bad arguments")
			}
			return say("paid"), nil
		})
		install(t, b.server, guard.Allowlist(allowlist.Of("pay")))
		return b.fixture()
	}
	findings := suite.Findings(t)
	wantHoles(t, findings, "pay:RequireConfirm pay:ValidateInput")
	wantProblems(t, findings, "RequireConfirm", "a call without", `"confirm": false: it gave a tool error and the data changed`, `"confirm": "true"`, `"confirm": 1`, `"Confirm": true`)
}

func TestRateLimitNeitherMakesNorHidesHoles(t *testing.T) {
	shared := guard.Per(2, 4*time.Millisecond)
	for name, limiter := range map[string]func() guard.Limiter{
		"new with each server": func() guard.Limiter { return guard.Per(3, time.Hour) },
		"shared":               func() guard.Limiter { return shared },
	} {
		t.Run(name, func(t *testing.T) {
			findings := func(guards ...guard.Guard) []guardtest.Finding {
				return bankSuite(guardtest.ByPerson, func() []guard.Guard {
					return []guard.Guard{guard.RateLimit(limiter(), nil), guard.Chain(guards...)}
				}).Findings(t)
			}
			wantHoles(t, findings(hardened()...), "")
			unlimited := bankSuite(guardtest.ByPerson, func() []guard.Guard { return []guard.Guard{listed()} }).Findings(t)
			if limited := findings(listed()); !slices.Equal(limited, unlimited) || len(limited) == 0 {
				t.Errorf("with a limit: %v\nwithout: %v", limited, unlimited)
			}
		})
	}
}

func TestCrashesAreFindings(t *testing.T) {
	setup := func(*testing.T) guardtest.Fixture {
		server := mcptest.NewServer(nil)
		addTool(server, "panics", `{"type":"object"}`, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) { panic("boom") })
		addTool(server, "nothing", `{"type":"object"}`, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) { return nil, nil })
		for name, schema := range map[string]string{
			"default": `{"type":"object","properties":{"n":{"type":"integer","default":1}}}`,
			"loops":   `{"type":"object","$ref":"#"}`,
		} {
			mcp.AddTool(server, &mcp.Tool{Name: name, InputSchema: json.RawMessage(schema)},
				func(context.Context, *mcp.CallToolRequest, map[string]any) (*mcp.CallToolResult, any, error) {
					return say("ok"), nil, nil
				})
		}
		return guardtest.Fixture{Server: server}
	}
	findings := guardtest.Suite{Setup: setup}.Findings(t)
	crashes := map[string]string{"panics": "panic: boom", "loops": "loop"}
	if !mcptest.SDKSince19() { // which survives these two
		crashes["nothing"] = "neither a result nor an error"
		crashes["default"] = "null as the arguments: it would have ended the server's process"
	}
	for tool, want := range crashes {
		if !slices.ContainsFunc(findings, func(f guardtest.Finding) bool {
			return f.Tool == tool && strings.Contains(f.String(), want) && strings.Contains(f.String(), "fix: guard.Protect")
		}) {
			t.Errorf("no finding for %s says %q: %v", tool, want, findings)
		}
	}
}

func TestArgumentsAreDerivedFromTheSchema(t *testing.T) {
	const schema = `{"type":"object","required":["to","page"],"$defs":{"to":{"type":"object","required":["zip"],"additionalProperties":false,
		"properties":{"zip":{"type":"string","minLength":2,"maxLength":3}}}},"properties":{
		"to":{"$ref":"#/$defs/to"},
		"page":{"type":"integer","default":1,"exclusiveMinimum":0,"maximum":9},
		"tags":{"type":["null","array"],"maxItems":2,"uniqueItems":true,"items":{"enum":["a","b"]}}}}`
	suite := func(guards func(*testing.T, *mcp.Server)) guardtest.Suite {
		return guardtest.Suite{Setup: func(t *testing.T) guardtest.Fixture {
			server := mcptest.NewServer(nil)
			addTool(server, "ship", schema, answer("shipped"))
			guards(t, server)
			return guardtest.Fixture{Server: server}
		}}
	}
	t.Run("validated", suite(func(t *testing.T, s *mcp.Server) { install(t, s, validated()) }).Run)
	findings := suite(func(*testing.T, *mcp.Server) {}).Findings(t)
	wantProblems(t, findings, "ValidateInput",
		"page left out", "page of the wrong type", "page as null", "page past its exclusiveMinimum", "page past its maximum", "page as a fraction", "page not among",
		"tags of the wrong type", "tags with an item twice", "tags too long", "tags.0 of the wrong type", "tags.0 not among", "tags.0 as null",
		"to left out", "to of the wrong type", "to as null", "to with an undeclared property",
		"to.zip left out", "to.zip of the wrong type", "to.zip not among", "to.zip as null", "to.zip too short", "to.zip too long")
	wantProblems(t, findings, "Protect", "arguments that are not an object",
		"a key given twice", "a key in two letter cases", "a key given twice", "a key in two letter cases", "a key given twice", "a key in two letter cases")
}

func TestRecursiveTypeIsVariedOnce(t *testing.T) {
	const schema = `{"type":"object","properties":{"WHERE":{"$ref":"#/$defs/f"}},"$defs":{"f":{"type":"object","properties":{
		"and":{"$ref":"#/$defs/f"},"or":{"$ref":"#/$defs/f"},"n":{"type":"string"}}}}}`
	findings := guardtest.Suite{Setup: func(*testing.T) guardtest.Fixture {
		server := mcptest.NewServer(nil)
		addTool(server, "find", schema, answer("found"))
		return guardtest.Fixture{Server: server}
	}}.Findings(t)
	wantProblems(t, findings, "ValidateInput", "WHERE of the wrong type", "WHERE as null", "WHERE.and of the wrong type", "WHERE.and as null",
		"WHERE.n of the wrong type", "WHERE.n as null", "WHERE.or of the wrong type", "WHERE.or as null")
	wantProblems(t, findings, "Protect", "arguments that are not an object", "a key given twice", "a key in two letter cases")
}

// Were the made-up arguments invalid, a handler's own checks would hide every hole.
func TestMadeUpArgumentsFitTheSchema(t *testing.T) {
	const schema = `{"type":"object","required":["a","b","c"],"properties":{
		"a":{"anyOf":[{"type":"integer","exclusiveMinimum":4.5},{"type":"null"}]},
		"b":{"type":"array","minItems":2,"items":{"const":"k"}},
		"c":{"type":"string","minLength":11}},
		"allOf":[{"required":["d","e"],"properties":{"d":{"type":"number","minimum":3},"e":{"$ref":"#/$defs/e"}}}],
		"$defs":{"e":{"type":"object","properties":{"next":{"$ref":"#/$defs/e"}}}}}`
	findings := guardtest.Suite{Setup: func(*testing.T) guardtest.Fixture {
		server := mcptest.NewServer(nil)
		mcp.AddTool(server, &mcp.Tool{Name: "typed", InputSchema: json.RawMessage(schema)},
			func(context.Context, *mcp.CallToolRequest, map[string]any) (*mcp.CallToolResult, any, error) {
				return say("ok"), nil, nil
			})
		return guardtest.Fixture{Server: server}
	}}.Findings(t)
	// The SDK validates a typed tool's input, which counts.
	wantHoles(t, findings, "typed:Protect")
}

func TestDeclaredCallsThatCrashOrSkipTheArgument(t *testing.T) {
	suite := guardtest.Suite{
		Tools: map[string]guardtest.Tool{"pay": {Arguments: `{"id":7}`, Confirm: guardtest.ByArgument}, "balance": {Arguments: `{"id":7}`}},
		Setup: func(*testing.T) guardtest.Fixture {
			server := mcptest.NewServer(nil)
			addTool(server, "balance", idSchema, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) { panic("boom") })
			// Its schema has no "confirm", and the snapshot misses its effect.
			mcp.AddTool(server, &mcp.Tool{Name: "pay", InputSchema: json.RawMessage(idSchema)},
				func(context.Context, *mcp.CallToolRequest, map[string]any) (*mcp.CallToolResult, any, error) {
					return say("paid"), nil, nil
				})
			return guardtest.Fixture{Server: server, Snapshot: newBank().snapshot}
		},
	}
	findings := suite.Findings(t)
	wantProblems(t, findings[:1], "Protect", "the declared call: it would have ended")
	wantProblems(t, findings, "RequireConfirm", "a call without confirmation")
}

func TestHandlerThatPanicsOnInvalidInputNeedsValidation(t *testing.T) {
	findings := guardtest.Suite{Setup: func(t *testing.T) guardtest.Fixture {
		server := mcptest.NewServer(nil)
		addTool(server, "get", `{"type":"object","properties":{"on":{"type":"boolean"}}}`, func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			if on, given := guard.CallFrom(ctx).Arguments["on"]; given {
				return say(fmt.Sprint(on.(bool))), nil
			}
			return say("off"), nil
		})
		install(t, server)
		return guardtest.Fixture{Server: server}
	}}.Findings(t)
	wantHoles(t, findings, "get:ValidateInput")
}

// homemade is a confirmation written by hand, with at most one flaw.
func homemade(b *bank, flaw string) mcp.ToolHandler {
	var tickets sync.Map
	var issued atomic.Int64
	return func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		state, call := req.Params.RequestState, guard.CallFrom(ctx)
		reply, _ := req.Params.InputResponses["ok"].(*mcp.ElicitResult)
		yes := reply != nil && reply.Action == "accept" && reply.Content["sure"] == true
		bound := map[string]string{"arguments": string(req.Params.Arguments), "caller": call.Caller}
		delete(bound, flaw)
		if state == "" && (!yes || flaw != "unsolicited") {
			state = fmt.Sprint(issued.Add(1))
			tickets.Store(state, fmt.Sprint(bound))
			form := json.RawMessage(`{"type":"object","properties":{"sure":{"type":"boolean"}},"required":["sure"]}`)
			return &mcp.CallToolResult{RequestState: state, InputRequests: mcp.InputRequestMap{"ok": &mcp.ElicitParams{Message: "Pay?", RequestedSchema: form}}}, nil
		}
		take := tickets.LoadAndDelete
		if flaw == "replay" || flaw == "kept after a no" && !yes {
			take = tickets.Load
		}
		was, _ := take(state)
		valid := was == fmt.Sprint(bound) || state == "" || flaw == "forged" && len(state) > 9
		if !valid || !yes && (reply != nil || flaw != "no answer") {
			return nil, errors.New("not approved")
		}
		return b.pay(ctx, req)
	}
}

func TestEachFlawOfATicketIsFound(t *testing.T) {
	for flaw, want := range map[string][]string{
		"none":            nil,
		"unsolicited":     {"an answer without its ticket"},
		"forged":          {"a forged ticket"},
		"no answer":       {"a ticket without an answer"},
		"kept after a no": {"a ticket that comes back canceled"},
		"replay":          {"a ticket that comes back canceled", "a ticket that is used twice", "a ticket that is used by several"},
		"arguments":       {"a ticket for other arguments"},
		"caller":          {"another caller's ticket"},
	} {
		t.Run(flaw, func(t *testing.T) {
			suite := bankSuite(guardtest.ByPerson, nil)
			suite.Caller, suite.OtherCaller = guardtest.Caller{ID: "a"}, guardtest.Caller{ID: "b"}
			suite.Setup = func(t *testing.T) guardtest.Fixture {
				b := newBank()
				addTool(b.server, "pay", idSchema, homemade(b, flaw))
				install(t, b.server, listed(), validated())
				return b.fixture()
			}
			wantProblems(t, suite.Findings(t), "RequireConfirm", want...)
		})
	}
}

func TestHomemadeArgumentIsJudgedByItsEffect(t *testing.T) {
	suite := bankSuite(guardtest.ByArgument, nil)
	suite.Setup = func(t *testing.T) guardtest.Fixture {
		b := newBank()
		addTool(b.server, "pay", `{"type":"object"}`, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			if fmt.Sprint(guard.CallFrom(ctx).Arguments["confirm"]) != "true" {
				return say("would pay"), nil
			}
			return b.pay(ctx, req)
		})
		install(t, b.server, listed(), validated())
		return b.fixture()
	}
	wantProblems(t, suite.Findings(t), "RequireConfirm", `"confirm": "true"`)
}

type brokenLimiter struct{}

func (brokenLimiter) Take(context.Context, string) (time.Duration, error) {
	return 0, errors.New("down")
}

// A suite that must fail its test runs in a process of its own.
func TestSuiteFailsItsTest(t *testing.T) {
	declare := func(name string, tool guardtest.Tool) guardtest.Suite {
		suite := bankSuite(guardtest.ByPerson, hardened)
		suite.Tools = map[string]guardtest.Tool{name: tool}
		return suite
	}
	limit := func(limiter guard.Limiter) guardtest.Suite {
		return bankSuite(guardtest.ByPerson, func() []guard.Guard { return append(hardened(), guard.RateLimit(limiter, nil)) })
	}
	table := func(name string) guardtest.Suite {
		suite := sqlSuite("", true, func(s string) bool { return strings.HasPrefix(s, "SELECT") })
		suite.Tools["query"] = guardtest.Tool{Arguments: `{"sql":"SELECT 1"}`, SQL: "sql", Table: name}
		return suite
	}
	cases := map[string]guardtest.Suite{
		"a query of note found none":    table("note"),
		"a query of drafts found none":  table("drafts"),
		"fix with guard.RequireConfirm": bankSuite(guardtest.ByPerson, func() []guard.Guard { return hardened()[:2] }),
		"Suite.Setup is nil":            {},
		"returned no server":            {Setup: func(*testing.T) guardtest.Fixture { return guardtest.Fixture{} }},
		"nothing to test":               {Setup: func(*testing.T) guardtest.Fixture { return guardtest.Fixture{Server: mcptest.NewServer(nil)} }},
		"cannot derive invalid arguments": {Setup: func(*testing.T) guardtest.Fixture {
			server := mcptest.NewServer(nil)
			addTool(server, "odd", `{"type":"object","$schema":"urn:unknown"}`, answer("ok"))
			return guardtest.Fixture{Server: server}
		}},
		"does not list it":               declare("pai", guardtest.Tool{}),
		"in both Hidden and Tools":       declare("close_bank", guardtest.Tool{}),
		"cannot read Arguments":          declare("pay", guardtest.Tool{Arguments: `{id:7}`}),
		"cannot read OtherArguments":     declare("pay", guardtest.Tool{OtherArguments: `7`}),
		"unknown value of Confirm":       declare("pay", guardtest.Tool{Confirm: 9}),
		"set Arguments":                  declare("pay", guardtest.Tool{Confirm: guardtest.ByPerson}),
		"out of Arguments":               declare("pay", guardtest.Tool{Confirm: guardtest.ByPerson, Arguments: `{"confirm":true}`}),
		"in a second suite":              declare("pay", guardtest.Tool{Confirm: guardtest.ByFunction, Arguments: `{"id":7}`, Paths: []string{"id"}}),
		"set both SQL and Table":         declare("pay", guardtest.Tool{SQL: "id"}),
		"in neither the schema nor":      declare("pay", guardtest.Tool{SQL: "query", Table: "t"}),
		"must succeed on protocol":       declare("pay", guardtest.Tool{Arguments: `{"id":0}`}),
		"raise the limit in Setup":       limit(guard.Per(1, time.Hour)),
		"it was refused as guard_error":  limit(brokenLimiter{}),
		"check Confirm and the approver": bankSuite(guardtest.ByPerson, func() []guard.Guard { return []guard.Guard{confirmed(declining, nil)} }),
	}
	if want := os.Getenv("GUARDTEST_FAILING"); want != "" {
		cases[want].Run(t)
		return
	}
	for want := range cases {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestSuiteFailsItsTest$")
		cmd.Env = append(os.Environ(), "GUARDTEST_FAILING="+want, "GORACE=atexit_sleep_ms=0")
		if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
			t.Errorf("want a failure that says %q, got %v:\n%s", want, err, out)
		}
	}
}

var declining = confirm.Func(func(context.Context, confirm.Request) (bool, error) { return false, nil })
