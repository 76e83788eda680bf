package gosdk

import (
	"context"
	"errors"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/wire"
)

// Sessions asks a client through the session of its request.
type Sessions struct{}

// CanAsk implements host.Asker. The SDK does not check this on the new protocol.
func (Sessions) CanAsk(_ context.Context, req *mcp.CallToolRequest) bool {
	var capabilities *mcp.ClientCapabilities
	if wire.IsNew(req) {
		capabilities = req.ClientCapabilities()
	} else if req.Session != nil {
		// The SDK will not elicit in a session that asked for the new protocol, even if it got the old.
		if init := req.Session.InitializeParams(); init != nil && init.ProtocolVersion < wire.NewProtocol {
			capabilities = init.Capabilities
		}
	}
	if capabilities == nil || capabilities.Elicitation == nil {
		return false
	}
	return capabilities.Elicitation.Form != nil || capabilities.Elicitation.URL == nil
}

// askingKey marks the questions that Ask sends. The guards have judged those already.
type askingKey struct{}

// Ask implements host.Asker.
//
//nolint:staticcheck // sampling and roots are deprecated, but tools still ask for them
func (Sessions) Ask(ctx context.Context, req *mcp.CallToolRequest, questions mcp.InputRequestMap) (mcp.InputResponseMap, error) {
	session := req.Session
	if len(questions) == 0 || session == nil {
		return nil, errors.New("the tool asked for a retry, which needs protocol " + wire.NewProtocol)
	}
	ctx = context.WithValue(ctx, askingKey{}, true)
	responses := mcp.InputResponseMap{}
	for id, question := range questions {
		var err error
		switch question := question.(type) {
		case *mcp.ElicitParams:
			responses[id], err = session.Elicit(ctx, question)
		case *mcp.CreateMessageWithToolsParams:
			responses[id], err = session.CreateMessageWithTools(ctx, question)
		case *mcp.CreateMessageParams:
			// Handlers get the same response type for both forms of the request.
			var reply *mcp.CreateMessageResult
			reply, err = session.CreateMessage(ctx, question)
			if err == nil {
				responses[id] = &mcp.CreateMessageWithToolsResult{
					Meta: reply.Meta, Content: []mcp.Content{reply.Content}, Model: reply.Model, Role: reply.Role, StopReason: reply.StopReason,
				}
			}
		case *mcp.ListRootsParams:
			responses[id], err = session.ListRoots(ctx, question)
		default:
			err = fmt.Errorf("unknown type %T", question)
		}
		if err != nil {
			return nil, fmt.Errorf("input request %q: %w", id, err)
		}
	}
	return responses, nil
}
