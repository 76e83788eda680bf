package guard

import (
	"context"
	"log/slog"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/mcp/trail"
	"github.com/mcpguard/mcpguard/internal/text"
)

// A Call is what the guards know about one round of a tools/call. Treat it as
// read-only. An observer that is just beginning finds Tool and Arguments nil.
//
// Inside [Resources] and [Prompts], Request and Tool are stand-ins whose name is
// the URI or the prompt's name. [RequestFrom] has the real request.
type Call struct {
	// Request is the request as it arrived. Its tool name is the caller's
	// invention until Tool is set.
	Request *mcp.CallToolRequest
	// Method is "tools/call", "resources/read" or "prompts/get".
	Method string
	// Caller is who sent it; empty if that is not known, and the call is refused.
	Caller string
	// Tool is the definition as this caller sees it; nil if hidden or absent.
	Tool *mcp.Tool
	// Arguments are what the handler will read, with the schema's defaults
	// filled in and numbers as json.Number; nil if they could not be parsed.
	Arguments map[string]any

	planner  *planner // of the outermost round
	plan     *plan    // what that round read from it
	original mcp.Request
	client   host.Asker
	options  Options
	parsed   parsedArguments
	trail    trail.Trail
	progress progress
}

// Name returns the tool's name, the resource's URI or the prompt's name.
func (c *Call) Name() string {
	if c.Request == nil {
		return ""
	}
	return c.Request.Params.Name
}

// BeforeHandler arranges for f to run once every guard has agreed, just before the
// handler; an error refuses the call. Call it from an [Admit] or [Observe] guard
// to spend something only on calls that run. Another guard's function may still
// refuse afterwards, so give it back if [Outcome.Refusal] is set.
//
// To the guards of an [Install], those of a [Tool] are part of the handler: f runs
// ahead of them, also in a round that they end with a question.
func (c *Call) BeforeHandler(f func(context.Context) error) {
	c.progress.beforeHandler = append(c.progress.beforeHandler, named[hook]{c.progress.actor, f})
}

func (c *Call) subject() subject {
	switch c.Method {
	case host.ReadResource:
		return resources
	case host.GetPrompt:
		return prompts
	}
	return tools
}

func (c *Call) log(ctx context.Context, level slog.Level, message, guard string, cause error) {
	c.options.Logger.Log(ctx, level, message, "guard", guard, "tool", clipName(c.Name()), "caller", clipName(c.Caller), "error", cause)
}

func clipName(name string) string { return text.Clip(name, 128) }

type callKey struct{}

func (c *Call) attach(ctx context.Context) context.Context {
	return trail.With(context.WithValue(ctx, callKey{}, c), &c.trail)
}

// CallFrom returns the call that a guard, preview or handler is serving, or nil.
func CallFrom(ctx context.Context) *Call {
	call, _ := ctx.Value(callKey{}).(*Call)
	return call
}

type listingKey struct{}

// RequestFrom returns the request that the guards are judging, such as a
// tools/call or a tools/list, or nil. A [View] or an allowlist function reads
// the caller's headers from its Extra.
func RequestFrom(ctx context.Context) mcp.Request {
	if call := CallFrom(ctx); call != nil {
		return call.original
	}
	req, _ := ctx.Value(listingKey{}).(mcp.Request)
	return req
}

// TokenFrom returns the verified bearer token of the request that the guards are
// judging, on any HTTP transport, or nil.
func TokenFrom(ctx context.Context) *auth.TokenInfo { return tokenOf(ctx, RequestFrom(ctx)) }

func tokenOf(ctx context.Context, req mcp.Request) *auth.TokenInfo {
	if req == nil {
		return nil
	}
	if extra := req.GetExtra(); extra != nil {
		return extra.TokenInfo
	}
	// On SSE a request has no Extra. The token that opened the session is in the context.
	return auth.TokenInfoFromContext(ctx)
}
