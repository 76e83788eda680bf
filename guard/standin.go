package guard

// Resources and prompts take the same way as tools. This file makes their requests
// look like calls.

import (
	"context"
	"encoding/json"
	"regexp"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/yosida95/uritemplate/v3"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/json/schema"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
)

// A standInSchema is the input schema of a tool that stands in for a resource, a
// resource template or a prompt. It takes any arguments.
type standInSchema struct{ of standInKind }

type standInKind int

const (
	aResource standInKind = iota + 1
	aTemplate
	aPrompt
)

const anyObject = `{"type":"object"}`

func (standInSchema) MarshalJSON() ([]byte, error) { return []byte(anyObject), nil }

var inspectStandIn = sync.OnceValue(func() inspection {
	s, err := schema.Parse(json.RawMessage(anyObject))
	return inspection{handlers: s, listed: s, unusable: err}
})

// standIn leaves it to the server to say whether there is such a thing.
func standIn(r route, name string, of standInKind) *tool {
	return &tool{definition: &mcp.Tool{Name: name, InputSchema: standInSchema{of}}, route: r, inspect: inspectStandIn}
}

// kindOf returns 0 for a real tool.
func kindOf(standIn *mcp.Tool) standInKind {
	s, _ := standIn.InputSchema.(standInSchema)
	return s.of
}

// uriTemplates matches stand-ins with the URI templates that a guard names.
type uriTemplates struct {
	compiled cache[string, *regexp.Regexp]
}

var templateExpression = regexp.MustCompile(`\{[^{}]*\}`)

// leadsTo reports whether name is a URI template that expands to the resource.
func (u *uriTemplates) leadsTo(name string, standIn *mcp.Tool) bool {
	kind, uri := kindOf(standIn), standIn.Name
	if kind != aResource && kind != aTemplate || !strings.Contains(name, "{") {
		return false
	}
	if kind == aTemplate {
		uri = templateExpression.ReplaceAllString(uri, "x") // a completion fills in one part at a time
	}
	matcher, known := u.compiled.get(name)
	if !known {
		if template, err := uritemplate.New(name); err == nil {
			matcher = template.Regexp()
		}
		u.compiled.put(name, matcher, len(name))
	}
	return matcher != nil && matcher.MatchString(uri)
}

func standInTarget(about subject, of standInKind, handle handler) target {
	find := func(_ context.Context, p *plan, req *mcp.CallToolRequest) (*tool, error) {
		return standIn(p.routeFor(about, ""), req.Params.Name, of), nil
	}
	return target{find: find, handle: handle}
}

func (in *Installation) readResource(ctx context.Context, req *mcp.ReadResourceRequest) (mcp.Result, error) {
	asCall := &mcp.CallToolRequest{Session: req.Session, Extra: req.Extra, Params: &mcp.CallToolParamsRaw{
		Meta: req.Params.Meta, Name: req.Params.URI, InputResponses: req.Params.InputResponses, RequestState: req.Params.RequestState,
	}}
	read := func(ctx context.Context, call *mcp.CallToolRequest) (mcp.Result, error) {
		again, params := *req, *req.Params
		params.InputResponses, params.RequestState = call.Params.InputResponses, call.Params.RequestState
		again.Params = &params
		result, err := in.host.Forward(ctx, host.ReadResource, &again)
		contents, _ := result.(*mcp.ReadResourceResult)
		if contents == nil || err != nil {
			return nil, err
		}
		r := roundFrom(ctx)
		if !r.route.has((*step).enforces) {
			return contents, nil
		}
		// Reading a folder may return what is in it. The copy is also kept out of shared caches.
		return newLister(ctx, r.plan, r.call.Caller).resources().Filter(&params, contents), nil
	}
	return in.planner.serve(ctx, request{host.ReadResource, asCall, req, in.host}, standInTarget(resources, aResource, read))
}

func (in *Installation) getPrompt(ctx context.Context, req *mcp.GetPromptRequest) (mcp.Result, error) {
	arguments, err := rawjson.Marshal(req.Params.Arguments)
	if err != nil {
		return nil, err
	}
	asCall := &mcp.CallToolRequest{Session: req.Session, Extra: req.Extra, Params: &mcp.CallToolParamsRaw{
		Meta: req.Params.Meta, Name: req.Params.Name, Arguments: arguments, InputResponses: req.Params.InputResponses, RequestState: req.Params.RequestState,
	}}
	get := func(ctx context.Context, call *mcp.CallToolRequest) (mcp.Result, error) {
		again, params := *req, *req.Params
		params.InputResponses, params.RequestState = call.Params.InputResponses, call.Params.RequestState
		again.Params = &params
		result, err := in.host.Forward(ctx, host.GetPrompt, &again)
		prompt, _ := result.(*mcp.GetPromptResult)
		if prompt == nil || err != nil {
			return nil, err
		}
		return prompt, nil
	}
	return in.planner.serve(ctx, request{host.GetPrompt, asCall, req, in.host}, standInTarget(prompts, aPrompt, get))
}
