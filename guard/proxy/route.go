package proxy

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
	"github.com/mcpguard/mcpguard/internal/upstream"
)

// A route is a client's request on its way to one server.
type route struct {
	upstream.Request
	backend *backend

	client       mcp.Request
	session      *mcp.ServerSession
	capabilities *mcp.ClientCapabilities
	// What a later round of the request brings back.
	answers mcp.InputResponseMap
	state   string
}

func (c *catalog) route(ctx context.Context, method string, req mcp.Request) (*route, error) {
	r := &route{Request: upstream.Request{Method: method}, client: req}
	judged := exchangeOf(ctx).judged.Load()
	var err error
	switch req := req.(type) {
	case *mcp.CallToolRequest:
		r.capabilities, r.answers, r.state = req.ClientCapabilities(), req.Params.InputResponses, req.Params.RequestState
		err = r.toTool(c, req.Params, judged)
	case *mcp.GetPromptRequest:
		r.capabilities, r.answers, r.state = req.ClientCapabilities(), req.Params.InputResponses, req.Params.RequestState
		r.Params, err = r.toPrompt(c, req.Params.Name, judged)
		if req.Params.Arguments != nil {
			r.set("arguments", req.Params.Arguments)
		}
	case *mcp.ReadResourceRequest:
		r.capabilities, r.answers, r.state = req.ClientCapabilities(), req.Params.InputResponses, req.Params.RequestState
		r.Params, err = r.toResource(c, req.Params.URI)
	case *mcp.CompleteRequest:
		r.capabilities = req.ClientCapabilities()
		err = r.toCompletion(c, req.Params, judged)
	}
	if err != nil {
		return nil, err
	}
	r.identify(ctx)
	r.passMeta()
	return r, nil
}

// set adds a parameter that was itself decoded from JSON.
func (r *route) set(key string, value any) {
	data, _ := json.Marshal(value)
	r.Params = r.Params.With(key, data)
}

func (r *route) toTool(c *catalog, params *mcp.CallToolParamsRaw, judged *item) error {
	tool := c.holder(host.Tools.Kind, params.Name)
	switch {
	case tool == nil && judged == nil:
		return wire.ForSDK(wire.UnknownTool(params.Name))
	case tool != judged && judged != nil:
		return changedSinceJudged(host.Tools.Kind)
	}
	r.backend, r.Header = tool.backend, tool.headers.For(params.Arguments)
	r.set("name", strings.TrimPrefix(tool.name, r.backend.Prefix))
	if len(params.Arguments) > 0 {
		r.Params = r.Params.With("arguments", params.Arguments)
	}
	return nil
}

func (r *route) toPrompt(c *catalog, name string, judged *item) (rawjson.Object, error) {
	prompt := c.holder(host.Prompts.Kind, name)
	switch {
	case prompt == nil:
		return nil, wire.ForSDK(wire.UnknownPrompt(name))
	case prompt != judged && judged != nil:
		return nil, changedSinceJudged(host.Prompts.Kind)
	}
	r.backend = prompt.backend
	return rawjson.Object{}.With("name", rawjson.Quote(strings.TrimPrefix(name, r.backend.Prefix))), nil
}

func changedSinceJudged(kind host.Kind) error {
	return &guard.Refusal{Code: CodeUnavailable, Message: fmt.Sprintf("The %s changed just now and nothing was done; list the %s and try again.", kind.Noun, kind.Key)}
}

func (r *route) toResource(c *catalog, uri string) (_ rawjson.Object, err error) {
	r.backend, err = c.resourceOwner(uri)
	if err != nil {
		return nil, err
	}
	return rawjson.Object{}.With("uri", rawjson.Quote(uri)), nil
}

func (r *route) toCompletion(c *catalog, params *mcp.CompleteParams, judged *item) (err error) {
	var ref rawjson.Object
	switch {
	case params.Ref == nil:
		return invalidParams("a completion needs a ref")
	case params.Ref.Type == "ref/prompt":
		ref, err = r.toPrompt(c, params.Ref.Name, judged)
	default:
		ref, err = r.toResource(c, params.Ref.URI)
	}
	r.set("ref", ref.With("type", rawjson.Quote(params.Ref.Type)).JSON())
	r.set("argument", params.Argument)
	if params.Context != nil {
		r.set("context", params.Context)
	}
	return err
}

func (r *route) identify(ctx context.Context) {
	r.session, _ = r.client.GetSession().(*mcp.ServerSession)
	r.Caller = callerOf(ctx, r.client)
	// Anonymous clients share a name, but must not get each other's questions.
	r.Owner = r.Caller
	if r.Caller == "" || r.Caller == guard.Anonymous {
		r.Owner = r.session
	}
}

func callerOf(ctx context.Context, req mcp.Request) string {
	if call := guard.CallFrom(ctx); call != nil {
		return call.Caller
	}
	if token := guard.TokenFrom(ctx); token != nil {
		return token.UserID
	}
	if extra := req.GetExtra(); extra != nil && extra.TokenInfo != nil {
		return extra.TokenInfo.UserID
	}
	return ""
}

// passMeta hands on the client's _meta, but for the keys of the guards, which
// hold the task, and those of the client's own connection.
func (r *route) passMeta() {
	meta := metaOf(r.client)
	r.Progress = meta["progressToken"] != nil
	for _, key := range slices.Sorted(maps.Keys(meta)) {
		if key != "progressToken" && !isReserved(key) && !strings.HasPrefix(key, "io.modelcontextprotocol/") {
			data, _ := json.Marshal(meta[key]) // it was decoded from JSON
			r.Meta = append(r.Meta, rawjson.Member{Key: key, Value: data})
		}
	}
}

// forNewProtocol adds what such a server needs with each request.
//
//nolint:staticcheck // logging is deprecated, but servers still use it
func (r *route) forNewProtocol() {
	r.Capabilities = r.backend.allowed(r.capabilities, r.backend.AllowRoots)

	level, _ := metaOf(r.client)[mcp.MetaKeyLogLevel].(string)
	if !isModern(r.client) {
		level = "debug" // the session's own level is applied on the way out
	}
	if level != "" {
		r.Meta = r.Meta.With(mcp.MetaKeyLogLevel, rawjson.Quote(level))
	}
	if answers := answersForServer(r.answers); len(answers) > 0 {
		r.set("inputResponses", answers)
	}
	if r.state != "" {
		r.set("requestState", r.state)
	}
}
