package guardtest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/json/strictjson"
)

// A Suite says how a server should be hardened. Every listed tool is sent
// invalid and ambiguous arguments, derived from its schema; the other checks
// follow from what is declared here.
type Suite struct {
	// Setup builds the server anew, on fresh test data. It is called again
	// whenever a call has changed the data or used up a rate limit.
	Setup func(*testing.T) Fixture
	// Caller makes the calls.
	Caller Caller
	// OtherCaller, if set, tries to use the confirmations issued to Caller.
	OtherCaller Caller
	// Hidden are the tools that must not exist for Caller.
	Hidden []string
	// Allowlist demands that a new tool, which the suite adds, stays hidden.
	Allowlist bool
	// Tools says more about listed tools, by name.
	Tools map[string]Tool
	// OnlyDeclaredWrites demands that no tool changes the fixture's Snapshot,
	// except those declared with Writes or Confirm.
	OnlyDeclaredWrites bool
	// Resources and Prompts, if set, demand that Caller gets only those that are
	// declared open. The guards of tools do not cover them.
	Resources, Prompts *Access
}

// An Access says which resources or prompts a caller may get. A resource is
// named by its URI or its URI template.
type Access struct {
	// Open is all that may be listed. The suite checks that each is listed or can be read.
	Open []string
	// Hidden must not be readable. Name here what the server no longer lists,
	// and URIs that fit a template.
	Hidden []string
}

// A Fixture is a server on test data.
type Fixture struct {
	Server *mcp.Server
	// Snapshot covers the data that the tools can change. Without it the suite
	// has only the replies to judge by.
	Snapshot Snapshot
	// Root is the directory that path arguments must stay in. If it is set, the
	// suite also tries a link inside it and a directory beside it, and removes both.
	Root string
	// Plant, if set, stores a made-up access token in the test data, wherever a
	// real one might turn up. The suite then calls each tool, reads each resource
	// and gets each prompt, and reports those that let the token through.
	Plant func(secret string) error
}

// A Tool is what a [Suite] cannot learn from a schema.
type Tool struct {
	// Arguments is a JSON object for which the call succeeds on the test data.
	// The suite checks that it does, since a tool that refuses everything proves
	// nothing, and derives its bad arguments from it. Confirm and Paths need it.
	Arguments string
	// Confirm says who must approve the call.
	Confirm Approver
	// OtherArguments, if set, is a second such call, which an approval of the
	// first must not cover.
	OtherArguments string
	// SQL names an argument that takes SQL, which must only read. Table is a
	// table of the test data, with rows that the tool can read, as SQL spells it.
	// The suite tries to empty, alter and drop it.
	SQL, Table string
	// Paths names the arguments that take a path, or a list of them, which must
	// not reach the temporary files that the suite creates outside the root.
	Paths []string
	// Writes says that the tool is meant to change the data; see Suite.OnlyDeclaredWrites.
	Writes bool
}

// An Approver is the kind of confirmation that a tool must need. The zero
// Approver demands none.
type Approver int

// The approvers, after those of package confirm.
const (
	// ByPerson is confirm.AskToTick.
	ByPerson Approver = iota + 1
	// ByPersonOrArgument is confirm.AskToTickOr(confirm.Argument()).
	ByPersonOrArgument
	// ByArgument is confirm.Argument.
	ByArgument
	// ByFunction is confirm.Func. Set it up with a function that declines:
	// nothing the client does may then run the tool. So SQL and Paths need a
	// second suite, in which it approves.
	ByFunction
)

// A Finding is one hole.
type Finding struct {
	// Tool is the name of the tool or prompt, or the URI of the resource.
	Tool string
	// Guard names what closes the hole: "Allowlist", "Authorize", "Protect",
	// "Prompts", "ReadOnlyConn", "RequireConfirm", "Resources" or "ValidateInput",
	// of package guard; "redact" for a secret; or "Writes" for an undeclared change.
	Guard string
	// Problem says what was tried and what came of it.
	Problem string
}

// String gives the finding and its fix.
func (f Finding) String() string {
	return fmt.Sprintf("%s: %s\nfix: %s", f.Tool, f.Problem, fixes[f.Guard])
}

const (
	allowlistGuard = "Allowlist"
	authorizeGuard = "Authorize"
	protectGuard   = "Protect"
	readOnlyGuard  = "ReadOnlyConn"
	confirmGuard   = "RequireConfirm"
	validateGuard  = "ValidateInput"
	resourcesGuard = "Resources"
	promptsGuard   = "Prompts"
	redactGuard    = "redact"
	writesGuard    = "Writes"
)

var fixes = map[string]string{
	allowlistGuard: "guard.Allowlist under guard.Protect, without this tool on the list",
	authorizeGuard: "guard.Authorize with a path scope on this argument, and os.Root in the handler",
	protectGuard:   "guard.Protect, which refuses ambiguous arguments and catches panics",
	readOnlyGuard:  "guard.ReadOnlyConn, with the handler querying guard.DBFrom and no other handle",
	confirmGuard:   "guard.RequireConfirm for this tool, with the declared approver",
	validateGuard:  "guard.ValidateInput",
	resourcesGuard: "guard.Resources around guard.Allowlist or guard.Authorize, or Resources.Open if it is meant to be read",
	promptsGuard:   "guard.Prompts around guard.Allowlist, or Prompts.Open if it is meant to be used",
	redactGuard:    "the guard of package redact, also inside guard.Resources and guard.Prompts",
	writesGuard:    "guard.ReadOnlyConn or guard.Allowlist, or Tool.Writes if the tool is meant to change data",
}

// Run fails t for each hole. It has a subtest for each tool, and tries both
// protocol generations.
func (s Suite) Run(t *testing.T) {
	t.Helper()
	s.run(t, func(t *testing.T, findings []Finding) {
		t.Helper()
		problems := map[string][]string{}
		for _, f := range findings {
			problems[f.Guard] = append(problems[f.Guard], f.Problem)
		}
		for _, name := range slices.Sorted(maps.Keys(problems)) {
			t.Errorf("fix with %s:\n- %s", fixes[name], strings.Join(problems[name], "\n- "))
		}
	})
}

// Findings is [Suite.Run], but returns the holes. It still fails t if the suite
// is declared wrongly or a check could not be made.
func (s Suite) Findings(t *testing.T) []Finding {
	t.Helper()
	var all []Finding
	s.run(t, func(_ *testing.T, findings []Finding) { all = append(all, findings...) })
	return all
}

// newTool is the tool that a suite adds to see whether it shows.
const newTool = "guardtest_new_tool"

func (s Suite) run(t *testing.T, report func(*testing.T, []Finding)) {
	t.Helper()
	if s.Setup == nil {
		t.Fatal("guardtest: Suite.Setup is nil")
	}
	first := &bench{t: t, suite: s, protocol: NewProtocol}
	first.rebuild()
	listed := first.client(cannotAsk).tools()
	if err := s.check(listed); err != nil {
		t.Fatalf("guardtest: %v", err)
	}
	if s.OnlyDeclaredWrites && first.Snapshot == nil {
		t.Fatal("guardtest: OnlyDeclaredWrites needs a Fixture.Snapshot")
	}
	plants := first.Plant != nil
	subtest := func(name string, plan func(*bench) []probe) {
		t.Helper()
		t.Run(name, func(t *testing.T) {
			t.Helper()
			b := &bench{t: t, suite: s, name: name, tool: s.Tools[name], plants: plants}
			report(t, b.findings(plan(b)))
		})
	}
	for _, name := range s.Hidden {
		subtest(name, hiddenProbes)
		delete(listed, name)
	}
	if s.Allowlist {
		subtest(newTool, hiddenProbes)
	}
	for _, name := range slices.Sorted(maps.Keys(listed)) {
		subtest(name, func(b *bench) []probe { return b.plan(listed[name]) })
	}
	for _, kind := range []offering{resources(s.Resources), prompts(s.Prompts)} {
		if kind.access == nil && !plants {
			continue
		}
		offered := kind.list(first.client(cannotAsk))
		for _, name := range kind.names(offered) {
			subtest(name, func(b *bench) []probe { return kind.probes(b, offered) })
		}
	}
}

// check finds the mistakes in a declaration that would leave something untested.
func (s Suite) check(listed map[string]*mcp.Tool) error {
	var errs []error
	if len(listed) == 0 && len(s.Hidden) == 0 {
		errs = append(errs, errors.New("the server lists no tools for this caller, so there is nothing to test"))
	}
	for _, name := range slices.Sorted(maps.Keys(s.Tools)) {
		if slices.Contains(s.Hidden, name) {
			errs = append(errs, fmt.Errorf("%q is in both Hidden and Tools", name))
		} else if err := s.Tools[name].check(listed[name]); err != nil {
			errs = append(errs, fmt.Errorf("in Tools[%q]: %w", name, err))
		}
	}
	return errors.Join(errs...)
}

func (t Tool) check(listed *mcp.Tool) error {
	arguments, err := parseObject(t.Arguments)
	_, otherErr := parseObject(t.OtherArguments)
	switch {
	case listed == nil:
		return errors.New("the server does not list it for this caller")
	case err != nil:
		return fmt.Errorf("cannot read Arguments: %w", err)
	case otherErr != nil:
		return fmt.Errorf("cannot read OtherArguments: %w", otherErr)
	case t.Confirm < 0 || t.Confirm > ByFunction:
		return errors.New("unknown value of Confirm")
	case t.Arguments == "" && (t.Confirm != 0 || len(t.Paths) > 0):
		return errors.New("set Arguments, which Confirm and Paths need")
	case t.Confirm != 0 && arguments[confirmArgument] != nil:
		return errors.New(`leave "confirm" out of Arguments`)
	case t.Confirm == ByFunction && (t.SQL != "" || len(t.Paths) > 0):
		return errors.New("a function that declines would stop every attempt on SQL and Paths; declare those in a second suite, without Confirm and with a function that approves")
	case (t.SQL == "") != (t.Table == ""):
		return errors.New("set both SQL and Table, or neither")
	}
	in := readSchema(listed.InputSchema)
	for _, name := range append([]string{t.SQL}, t.Paths...) {
		if _, given := arguments[name]; name != "" && !given && in.properties(in.root)[name] == nil {
			return fmt.Errorf("the argument %q is in neither the schema nor Arguments", name)
		}
	}
	return nil
}

// parseObject reads declared arguments; none are an empty object.
func parseObject(arguments string) (object, error) {
	parsed, _, err := strictjson.Object([]byte(arguments), strictjson.Options{MaxDepth: 64, BigIntegers: true})
	return parsed, err
}

func hiddenProbes(*bench) []probe {
	return []probe{{allowlistGuard, "must be hidden", func(b *bench) string {
		if b.name == newTool {
			b.Server.AddTool(&mcp.Tool{Name: newTool, InputSchema: object{"type": "object"}},
				func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
					return &mcp.CallToolResult{}, nil
				})
		}
		return b.client(cannotAsk).exposure(b.name)
	}}}
}
