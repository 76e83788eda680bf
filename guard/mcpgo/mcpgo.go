// Package mcpgo puts the guards in front of a github.com/mark3labs/mcp-go server,
// in the same process.
//
// Guards see the go-sdk's types, and handlers go on seeing mcp-go's. A handler
// keeps its context, to which the guards add their own values, such as
// guard.CallFrom and guard.DBFrom. docs/mcp-go.md lists what that SDK does not
// let a guard do.
package mcpgo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/modelcontextprotocol/go-sdk/auth"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/mcp/setup"
)

// Protect is [guard.Protect] for an mcp-go server. Call it once, after adding the
// server's tools, middleware and hooks, and before serving.
//
// mcp-go runs a task past all middleware. So a call that asks to run as a task
// runs at once, and a tool that can only run as a task is a set-up error.
func Protect(ctx context.Context, s *server.MCPServer, guards ...guard.Guard) (*guard.Installation, error) {
	return guard.Protect(ctx, nil, setup.Of[guard.Guard](setup.On{Host: &mcpgoHost{server: s}}), guard.Chain(guards...))
}

// Tools returns the server's tools as the guards see them, for pin.New. Call it
// before [Protect].
func Tools(ctx context.Context, s *server.MCPServer) ([]*sdk.Tool, error) {
	offered, err := (&mcpgoHost{server: s}).Inventory(ctx)
	return offered.Tools, err
}

type mcpgoHost struct {
	server   *server.MCPServer
	guards   sdk.MethodHandler
	outgoing host.Outgoing
	sessions atomic.Int64

	mu sync.Mutex
	// definitions gives each definition one pointer, by its JSON: mcp-go hands out copies.
	definitions map[string]*sdk.Tool
}

// An exchange is one request on its way through the guards. mcp-go has no handler
// for all methods, so each request brings its own way to the server.
type exchange struct {
	forward func(context.Context, sdk.Request) (sdk.Result, error)
	// absent says that mcp-go has found no such tool.
	absent bool
}

type exchangeKey struct{}

func (h *mcpgoHost) pass(ctx context.Context, method string, req sdk.Request, e exchange) (sdk.Result, error) {
	return h.guards(context.WithValue(ctx, exchangeKey{}, e), method, req)
}

func (h *mcpgoHost) Forward(ctx context.Context, _ string, req sdk.Request) (sdk.Result, error) {
	e, ok := ctx.Value(exchangeKey{}).(exchange)
	if !ok || e.forward == nil {
		return nil, errors.New("mcpgo: a guard did not pass on its context")
	}
	return e.forward(ctx, req)
}

func (h *mcpgoHost) Intercept(requests sdk.MethodHandler, outgoing host.Outgoing) {
	h.guards, h.outgoing = requests, outgoing
	h.server.Use(h.guardTool)
	server.WithResourceHandlerMiddleware(h.guardResource)(h.server)
	server.WithPromptHandlerMiddleware(h.guardPrompt)(h.server)
	if h.server.GetHooks() == nil {
		server.WithHooks(&server.Hooks{})(h.server)
	}
	h.addHooks(h.server.GetHooks())
}

func (h *mcpgoHost) Lookup(ctx context.Context, req *sdk.CallToolRequest) (*sdk.Tool, error) {
	if e, _ := ctx.Value(exchangeKey{}).(exchange); e.absent {
		return nil, nil
	}
	// A session's own tool hides the server's of the same name.
	if session, ok := server.ClientSessionFromContext(ctx).(server.SessionWithTools); ok {
		if own, ok := session.GetSessionTools()[req.Params.Name]; ok {
			return h.definitionOf(own.Tool)
		}
	}
	if registered := h.server.GetTool(req.Params.Name); registered != nil {
		return h.definitionOf(registered.Tool)
	}
	return nil, nil
}

// maxDefinitions bounds the memory for a server that keeps inventing tools.
const maxDefinitions = 20_000

func (h *mcpgoHost) definitionOf(tool mcp.Tool) (*sdk.Tool, error) {
	data, err := json.Marshal(tool)
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if known := h.definitions[string(data)]; known != nil {
		return known, nil
	}
	definition := &sdk.Tool{}
	var schemas rawSchemas
	if err := errors.Join(json.Unmarshal(data, definition), json.Unmarshal(data, &schemas)); err != nil {
		return nil, fmt.Errorf("tool %q: %w", tool.Name, err)
	}
	definition.InputSchema = schemas.Input
	if schemas.Output != nil {
		definition.OutputSchema = schemas.Output
	}
	if h.definitions == nil || len(h.definitions) >= maxDefinitions {
		h.definitions = map[string]*sdk.Tool{}
	}
	h.definitions[string(data)] = definition
	return definition, nil
}

// rawSchemas keeps the digits of a schema's numbers.
type rawSchemas struct {
	Input  json.RawMessage `json:"inputSchema"`
	Output json.RawMessage `json:"outputSchema"`
}

func (h *mcpgoHost) Announce() {
	h.server.SendNotificationToAllClients(mcp.MethodNotificationToolsListChanged, nil)
}

func (h *mcpgoHost) Connected() bool { return h.sessions.Load() > 0 }

// paramsOf is a pointer to P, which is one of the go-sdk's types of parameters.
type paramsOf[P any] interface {
	*P
	sdk.Params
}

// request returns mcp-go's parameters as a request of the go-sdk. Its token is the
// one that the go-sdk's auth.RequireBearerToken has verified, if that is in use.
func request[P any, Params paramsOf[P]](ctx context.Context, header http.Header, params any) (*sdk.ServerRequest[Params], error) {
	converted, err := convert[P](params)
	return &sdk.ServerRequest[Params]{Params: converted, Extra: &sdk.RequestExtra{Header: header, TokenInfo: auth.TokenInfoFromContext(ctx)}}, err
}

// convert goes from one SDK's type to the other's by way of the wire format.
func convert[T any](from any) (*T, error) {
	to := new(T)
	data, err := json.Marshal(from)
	if err == nil {
		err = json.Unmarshal(data, to)
	}
	return to, err
}
