package mcpgo

import (
	"context"
	"errors"
	"fmt"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

func (h *mcpgoHost) CanAsk(ctx context.Context, _ *sdk.CallToolRequest) bool {
	var form *mcp.ElicitationCapability
	session := server.ClientSessionFromContext(ctx)
	if server.IsModernRequest(ctx) {
		form = server.RequestProtocolInfoFromContext(ctx).ClientCapabilities.Elicitation
	} else if _, elicits := session.(server.SessionWithElicitation); elicits {
		if client, ok := session.(server.SessionWithClientInfo); ok {
			form = client.GetClientCapabilities().Elicitation
		}
	}
	return form != nil && (form.Form != nil || form.URL == nil)
}

func (h *mcpgoHost) Ask(ctx context.Context, _ *sdk.CallToolRequest, questions sdk.InputRequestMap) (sdk.InputResponseMap, error) {
	native, err := convert[mcp.InputRequests](questions)
	if err != nil {
		return nil, err
	}
	if len(*native) == 0 {
		return nil, errors.New("the tool asked for a retry, which needs the new protocol")
	}
	answers := map[string]any{}
	for id, question := range *native {
		asked := mcp.Request{Method: string(question.Method)}
		switch {
		case question.Elicitation != nil:
			answers[id], err = h.server.RequestElicitation(ctx, mcp.ElicitationRequest{Request: asked, Params: *question.Elicitation})
		case question.Sampling != nil:
			answers[id], err = h.server.RequestSampling(ctx, mcp.CreateMessageRequest{Request: asked, CreateMessageParams: *question.Sampling}) //nolint:staticcheck // deprecated, but tools still sample
		default:
			answers[id], err = h.server.RequestRoots(ctx, mcp.ListRootsRequest{Request: asked})
		}
		if err != nil {
			return nil, fmt.Errorf("input request %q: %w", id, err)
		}
	}
	responses, err := convert[sdk.InputResponseMap](answers)
	return *responses, err
}
