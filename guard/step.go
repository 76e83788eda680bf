package guard

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/json/schema"
)

// A step is one thing that a guard does, and where it does it. Steps are all
// that the core knows of a guard.
type step struct {
	name   string // of the guard
	action action

	subject subject
	only    []string // the tools that it applies to; nil for all
	except  []string
	reach   reach

	shadow bool // its refusals are recorded, not enforced
	// inShadow, if set, takes the place of action inside UnsafeShadow.
	inShadow action
	// enforcesNothing marks a step that UnsafeShadow leaves as it is.
	enforcesNothing bool
}

func (s *step) fail(format string, args ...any) { s.action = setupFault{fmt.Errorf(format, args...)} }

// A subject is the kind of thing that a request is about.
type subject int

const (
	tools subject = iota
	resources
	prompts
)

// A reach says what Resources and Prompts do with a step.
type reach int

const (
	anySubject reach = iota // they move it
	toolsOnly               // it is a set-up error there
	ownSubject              // they keep it if it is for their subject, and else drop it
)

func (g Guard) reaching(r reach) Guard {
	return g.editSteps(func(s *step) bool { s.reach = r; return true })
}

// An action is one of the types below.
type action interface{ isAction() }

// What a step can do during a request, in the order in which it happens.
type (
	observeFunc func(context.Context, *Call) (context.Context, func(Outcome), error)

	// A prepareFunc runs once for a request, however many tools that request lists.
	prepareFunc func(ctx context.Context, caller string) (context.Context, error)

	viewFunc func(ctx context.Context, caller string, tool *mcp.Tool) (*mcp.Tool, error)

	// An ownArgument is one that is meant for the guard. The handler gets it only if
	// the tool declares it. If property is set, it is added to the listed schema.
	ownArgument struct {
		name     string
		property json.RawMessage
	}

	// A rewriteFunc edits the arguments in place while they are parsed, so that all
	// guards and the handler see the result. It does not see an ownArgument.
	rewriteFunc func(s *schema.Schema, arguments map[string]any) (changed bool)

	// An admitFunc only decides, and so can run in shadow mode.
	admitFunc func(context.Context, *Call) (context.Context, error)

	// An authorizeFunc is an admitFunc that must have agreed before any previewFunc runs.
	authorizeFunc admitFunc

	// A wrapFunc runs around the later steps and the handler.
	wrapFunc func(ctx context.Context, call *Call, req *mcp.CallToolRequest, next handler) (mcp.Result, error)

	// A previewFunc is a wrapFunc that decodes the arguments, and shows the caller
	// what they would do.
	previewFunc wrapFunc

	resultFunc func(context.Context, *Call, *Reply) error

	instructionsFunc func(ctx context.Context, instructions string) string
)

// A handler serves the rest of a call. Its result is a *mcp.CallToolResult unless
// the call reads a resource or gets a prompt.
type handler func(context.Context, *mcp.CallToolRequest) (mcp.Result, error)

// What a step can add to the set-up.
type (
	setupFault struct{ cause error }

	// A toolCheck says what a tool's definition lacks for the guard.
	toolCheck struct {
		run func(tool *mcp.Tool, s *schema.Schema) error
		// refusesCalls marks a lack that leaves nothing unguarded. Only Check reports it.
		refusesCalls bool
	}

	// A closeFunc writes what the guard holds back.
	closeFunc func() error

	bigIntegers struct{}

	waiver []string

	// A live step stands for adapt(current()).
	live struct {
		current func() Guard
		adapt   func(Guard) Guard
	}
)

func (observeFunc) isAction()      {}
func (prepareFunc) isAction()      {}
func (viewFunc) isAction()         {}
func (ownArgument) isAction()      {}
func (rewriteFunc) isAction()      {}
func (admitFunc) isAction()        {}
func (authorizeFunc) isAction()    {}
func (wrapFunc) isAction()         {}
func (previewFunc) isAction()      {}
func (resultFunc) isAction()       {}
func (instructionsFunc) isAction() {}
func (setupFault) isAction()       {}
func (toolCheck) isAction()        {}
func (closeFunc) isAction()        {}
func (bigIntegers) isAction()      {}
func (waiver) isAction()           {}
func (live) isAction()             {}
func (*toolNames) isAction()       {}
func (*settings) isAction()        {}
