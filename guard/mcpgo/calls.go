package mcpgo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/mcp/trail"
	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

func (h *mcpgoHost) guardTool(next server.ToolHandlerFunc) server.ToolHandlerFunc {
	return func(ctx context.Context, call mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		req, err := callRequest(ctx, call)
		if err != nil {
			return nil, err
		}
		var last reply[*mcp.CallToolResult]
		result, err := h.pass(ctx, host.CallTool, req, exchange{forward: func(ctx context.Context, req sdk.Request) (sdk.Result, error) {
			// The handler gets the arguments that the guards judged.
			params, judged := req.(*sdk.CallToolRequest).Params, call
			judged.Params.Arguments, judged.Params.RawArguments = nil, params.Arguments
			round, err := roundOf(params.InputResponses, params.RequestState)
			err = errors.Join(err, json.Unmarshal(params.Arguments, &judged.Params.Arguments))
			if err != nil {
				return nil, err
			}
			judged.Params.MultiRoundTripParams = round
			return last.run(ctx, h, func(ctx context.Context) (*mcp.CallToolResult, error) { return next(ctx, judged) }, toolResult)
		}})
		if last.isUnchanged(result, err) {
			return last.native, last.nativeErr
		}
		if err != nil {
			return nil, nativeError(ctx, err)
		}
		edited, ok := result.(*sdk.CallToolResult)
		if !ok {
			return nil, fmt.Errorf("a guard replaced the result with a %T", result)
		}
		return convert[mcp.CallToolResult](wire.Valid(req, edited))
	}
}

func callRequest(ctx context.Context, call mcp.CallToolRequest) (*sdk.CallToolRequest, error) {
	arguments, err := argumentsOf(call)
	if err != nil {
		return nil, err
	}
	// Converting the arguments would turn each < into six bytes, which count towards the limit.
	call.Params.Arguments, call.Params.RawArguments = nil, nil
	req, err := request[sdk.CallToolParamsRaw](ctx, call.Header, call.Params)
	req.Params.Arguments = arguments
	return req, err
}

func toolResult(native *mcp.CallToolResult) (sdk.Result, error) {
	if native == nil {
		return nil, nil
	}
	data, err := json.Marshal(native)
	if err != nil {
		return nil, err
	}
	var result sdk.CallToolResult
	var exact struct {
		StructuredContent json.RawMessage `json:"structuredContent"`
	}
	if err := errors.Join(json.Unmarshal(data, &result), json.Unmarshal(data, &exact)); err != nil {
		return nil, err
	}
	if exact.StructuredContent != nil {
		result.StructuredContent = exact.StructuredContent
	}
	return &result, nil
}

func roundOf(responses sdk.InputResponseMap, state string) (mcp.MultiRoundTripParams, error) {
	round := mcp.MultiRoundTripParams{RequestState: state}
	if responses == nil {
		return round, nil
	}
	converted, err := convert[mcp.InputResponses](responses)
	round.InputResponses = *converted
	return round, err
}

func (h *mcpgoHost) guardResource(next server.ResourceHandlerFunc) server.ResourceHandlerFunc {
	return func(ctx context.Context, read mcp.ReadResourceRequest) ([]mcp.ResourceContents, error) {
		req, err := request[sdk.ReadResourceParams](ctx, read.Header, read.Params)
		if err != nil {
			return nil, err
		}
		var last reply[[]mcp.ResourceContents]
		result, err := h.pass(ctx, host.ReadResource, req, exchange{forward: func(ctx context.Context, _ sdk.Request) (sdk.Result, error) {
			return last.run(ctx, h, func(ctx context.Context) ([]mcp.ResourceContents, error) { return next(ctx, read) },
				func(contents []mcp.ResourceContents) (sdk.Result, error) {
					return convert[sdk.ReadResourceResult](map[string][]mcp.ResourceContents{"contents": contents})
				})
		}})
		if last.isUnchanged(result, err) {
			return last.native, last.nativeErr
		}
		if err != nil {
			return nil, nativeError(ctx, err)
		}
		edited, ok := result.(*sdk.ReadResourceResult)
		if !ok {
			return nil, fmt.Errorf("a guard replaced the result with a %T", result)
		}
		var contents []mcp.ResourceContents
		for _, c := range edited.Contents {
			if c.Blob != nil {
				blob, err := convert[mcp.BlobResourceContents](c)
				if err != nil {
					return nil, err
				}
				contents = append(contents, *blob)
			} else {
				contents = append(contents, mcp.TextResourceContents{URI: c.URI, MIMEType: c.MIMEType, Text: c.Text, Meta: c.Meta})
			}
		}
		return contents, nil
	}
}

func (h *mcpgoHost) guardPrompt(next server.PromptHandlerFunc) server.PromptHandlerFunc {
	return func(ctx context.Context, get mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		req, err := request[sdk.GetPromptParams](ctx, get.Header, get.Params)
		if err != nil {
			return nil, err
		}
		var last reply[*mcp.GetPromptResult]
		result, err := h.pass(ctx, host.GetPrompt, req, exchange{forward: func(ctx context.Context, req sdk.Request) (_ sdk.Result, err error) {
			params, again := req.(*sdk.GetPromptRequest).Params, get
			again.Params.MultiRoundTripParams, err = roundOf(params.InputResponses, params.RequestState)
			if err != nil {
				return nil, err
			}
			return last.run(ctx, h, func(ctx context.Context) (*mcp.GetPromptResult, error) { return next(ctx, again) },
				func(native *mcp.GetPromptResult) (sdk.Result, error) {
					if native == nil {
						return nil, nil
					}
					return convert[sdk.GetPromptResult](native)
				})
		}})
		if last.isUnchanged(result, err) {
			return last.native, last.nativeErr
		}
		if err != nil {
			return nil, nativeError(ctx, err)
		}
		data, err := json.Marshal(result)
		if err != nil {
			return nil, err
		}
		if wire.Unfinished(result) {
			waiting := &mcp.GetPromptResult{Result: mcp.Result{ResultType: mcp.ResultTypeInputRequired}}
			return waiting, json.Unmarshal(data, &waiting.MultiRoundTripResult)
		}
		return mcp.ParseGetPromptResult(new(json.RawMessage(data)))
	}
}

// A reply is a handler's last answer, in both SDKs' forms. If the guards return
// it as it was, the handler's own value goes out.
type reply[T any] struct {
	native    T
	nativeErr error
	result    sdk.Result
	err       error
	// given is result or err as the guards got it.
	given host.Snapshot
}

func (r *reply[T]) run(ctx context.Context, h *mcpgoHost, handler func(context.Context) (T, error), toSDK func(T) (sdk.Result, error)) (sdk.Result, error) {
	ctx, done := h.watchOutgoing(ctx)
	defer done()
	native, nativeErr := handler(ctx)
	*r = reply[T]{native: native, nativeErr: nativeErr}
	if nativeErr != nil {
		r.err = guardsError(nativeErr)
		// Other errors have no snapshot, so they always go out as the guards leave them.
		if protocol, ok := r.err.(*jsonrpc.Error); ok { //nolint:errorlint // guardsError made it
			r.given = host.SnapshotOf(protocol)
		}
		return nil, r.err
	}
	result, err := toSDK(native)
	if err != nil {
		return nil, &guard.Failure{Err: fmt.Errorf("reading the handler's result: %w", err)}
	}
	r.result, r.given = result, host.SnapshotOf(result)
	return result, nil
}

// isUnchanged wants the very value back. A guard that builds an equal one has
// left out what only the handler's own value holds.
func (r *reply[T]) isUnchanged(result sdk.Result, err error) bool {
	if err != nil {
		return err == r.err && r.given.Matches(err) //nolint:errorlint // the very value
	}
	return result != nil && result == r.result && r.given.Matches(result)
}

// guardsError keeps a handler's Go error a protocol error, as it is in mcp-go,
// unless it is a refusal or a failure.
func guardsError(err error) error {
	_, refused := errors.AsType[*guard.Refusal](err)
	_, failed := errors.AsType[*guard.Failure](err)
	_, ended := errors.AsType[*trail.Ending](err)
	if refused || failed || ended {
		return err
	}
	protocol := &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: err.Error()}
	if provider, ok := errors.AsType[server.JSONRPCErrorProvider](err); ok {
		// Result guards must see the text that mcp-go may send.
		if own, err := convert[jsonrpc.Error](provider.JSONRPCError().Error); err == nil {
			protocol.Code, protocol.Data = own.Code, own.Data
			if own.Message != protocol.Message {
				protocol.Message += ": " + own.Message
			}
		}
	}
	return protocol
}

// nativeError returns the guards' error as mcp-go should send it.
func nativeError(ctx context.Context, err error) error {
	if notFound, ok := errors.AsType[*wire.NotFound](err); ok {
		return server.NewHandlerError(nativeNotFound(ctx, notFound))
	}
	protocol, ok := errors.AsType[*jsonrpc.Error](err)
	if !ok {
		return err
	}
	native := protocolError{Code: int(protocol.Code), Message: protocol.Message}
	if protocol.Data != nil {
		native.Data = protocol.Data
	}
	return server.NewHandlerError(native)
}

// nativeNotFound gives what is hidden mcp-go's own error for what does not exist.
func nativeNotFound(ctx context.Context, e *wire.NotFound) protocolError {
	switch e.Method {
	case host.CallTool:
		return protocolError{Code: mcp.INVALID_PARAMS, Message: fmt.Sprintf("tool '%s' not found: %v", e.Name, server.ErrToolNotFound)}
	case host.GetPrompt:
		return protocolError{Code: mcp.INVALID_PARAMS, Message: fmt.Sprintf("prompt '%s' not found: %v", e.Name, server.ErrPromptNotFound)}
	}
	code := mcp.RESOURCE_NOT_FOUND
	if server.IsModernRequest(ctx) {
		code = mcp.INVALID_PARAMS
	}
	return protocolError{Code: code, Message: fmt.Sprintf("handler not found for resource URI '%s': %v", e.Name, server.ErrResourceNotFound)}
}

type protocolError mcp.JSONRPCErrorDetails

func (e protocolError) Error() string { return e.Message }

func (e protocolError) JSONRPCError() mcp.JSONRPCError {
	return mcp.JSONRPCError{Error: mcp.JSONRPCErrorDetails(e)}
}
