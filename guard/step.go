package guard

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/json/argpath"
	"github.com/mcpguard/mcpguard/internal/json/schema"
	"github.com/mcpguard/mcpguard/internal/mcp/setup"
)

// A step is all that the core knows of a guard: what it does, and to which requests.
type step struct {
	name string // of the guard
	label
	// id is shared by all copies of a step, so that one which is listed twice counts once.
	id *int

	hooks
	scope
	traits trait
	shadow bool // its refusals are recorded, not enforced

	// A step without hooks may be one of these.
	fault error      // fails the set-up
	live  *live      // stands for other steps
	part  setup.Part // is read when a Tool's guards join the server's
}

// IsPart lets a step stand in a Guard.
func (step) IsPart() {}

type label = setup.Label

// hooks are the nine things that a step can do, in the order in which they happen.
// A step sets those that it needs.
type hooks struct {
	// declare adds something to the plan while that is compiled.
	declare func(*plan) error
	// check says what a tool's definition lacks for the guard. It runs once for a definition.
	check func(*mcp.Tool, *schema.Schema) error

	// observe runs first in a round, and learns how it ends.
	observe func(context.Context, *round) (context.Context, observation, error)
	// prepare runs once for a request, ahead of view, however many things that request lists.
	prepare func(ctx context.Context, caller string, shadow bool) (context.Context, error)
	// view returns a tool as the caller sees it, or nil to hide it.
	view func(ctx context.Context, caller string, tool *mcp.Tool) (*mcp.Tool, error)
	// parse changes how the arguments are read, for all guards and the handler.
	parse *parsing
	// admit only decides, and so can run in shadow mode.
	admit func(context.Context, *round) (context.Context, error)
	// wrap runs around the later steps and the handler.
	wrap func(ctx context.Context, r *round, req *mcp.CallToolRequest, next handler) (mcp.Result, error)
	// result judges or edits what goes back.
	result func(context.Context, *Call, *Reply) error
}

// A handler serves the rest of a call. Its result is a *mcp.CallToolResult unless
// the call reads a resource or gets a prompt.
type handler func(context.Context, *mcp.CallToolRequest) (mcp.Result, error)

// An observation is what an observer wants to hear of one round. Either may be nil.
type observation struct {
	// starting runs when nothing else stands before the handler. Its error refuses the call.
	starting func(context.Context) error
	ended    func(Outcome)
}

// A parsing is a step's part in reading the arguments.
type parsing struct {
	// own names an argument that is meant for the guard. The handler gets it only if the
	// tool declares it. If ownSchema is set, the tool is listed with that property.
	own       string
	ownSchema json.RawMessage
	// rewrite edits the arguments in place. It does not see own ones.
	rewrite func(ctx context.Context, s *schema.Schema, arguments map[string]any, limits Options) (changed bool, _ error)
	// sendDefaults returns the arguments of a tool whose defaults the handler must get.
	sendDefaults func(tool string) []argpath.Path
	// forward returns the edits of arguments that go to another program. They come last.
	forward     func(ctx context.Context, tool string) []argpath.Edit
	bigIntegers bool
}

// A trait is something that the plan must know of a step's hooks.
type trait int

const (
	// vets: it must have agreed before anyone is shown a preview.
	vets trait = 1 << iota
	// asks: it shows a preview, which decodes the arguments.
	asks
	// raisesConcerns: it may want a later step to ask.
	raisesConcerns
	// awaitsConcerns: it asks only if an earlier step wants that.
	awaitsConcerns
	// yieldsToPreview: it is left out if the tool's own preview is asked about.
	yieldsToPreview
	// editsArguments: it may pass on other arguments than it got.
	editsArguments
	// repeats: it is on the route already, and runs again only if the arguments have changed.
	repeats
	// ofTool: it was given to Tool, and so is meant for that one tool.
	ofTool
	// opens: with it, the resources or prompts that it covers exist.
	opens
	// hidesAll: its view hides whatever it is shown.
	hidesAll
	// onlyWarns: what its check finds fails Installation.Check, but leaves the tool in use.
	onlyWarns
	// editsInstructions: it changes what a client is told when it connects.
	editsInstructions
	// closesNothing: although it is in force, what no guard names stays open.
	closesNothing
	// keptInShadow and droppedInShadow say what UnsafeShadow does with it.
	keptInShadow
	droppedInShadow
)

func (s *step) is(t trait) bool { return s.traits&t != 0 }

// enforces reports whether the step can refuse, hide or change anything.
func (s *step) enforces() bool {
	judges := s.check != nil || s.view != nil || s.admit != nil || s.wrap != nil || s.result != nil || s.is(editsInstructions)
	return judges && !s.shadow
}

func (s *step) fail(format string, args ...any) { s.fault = fmt.Errorf(format, args...) }

// A subject is a set of the things that a request can be about.
type subject int

const (
	tools subject = 1 << iota
	resources
	prompts

	everything = tools | resources | prompts
)

// A scope says to which requests a step applies.
type scope struct {
	// covers is what it applies to, and judges what a selector may point it at.
	covers, judges subject
	// optional marks a part of a guard that a selector leaves out, and does not fail
	// for, where it cannot judge.
	optional bool

	only   []string // the tools that it applies to; nil for all
	except []string
}

// The scopes that steps start with.
var (
	allRequests = scope{covers: everything, judges: everything}
	// toolsByDefault is for a guard that goes by tools' names or definitions.
	toolsByDefault = scope{covers: tools, judges: everything}
	toolsOnly      = scope{covers: tools, judges: tools}
	// wholeServer is for a declaration, which no selector can narrow.
	wholeServer = scope{}
)

// partFor is the scope of the part of a guard that is for one subject.
func partFor(about subject) scope { return scope{covers: about, judges: about, optional: true} }

func (s scope) appliesTo(tool string) bool {
	chosen := s.only == nil || slices.Contains(s.only, tool)
	return s.covers&tools != 0 && chosen && !slices.Contains(s.except, tool)
}
