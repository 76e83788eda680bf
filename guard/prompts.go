package guard

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/json/rawjson"
	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/mcp/visible"
)

func (in *Installation) getPrompt(ctx context.Context, req *mcp.GetPromptRequest) (mcp.Result, error) {
	if !in.planner.current().covers(prompts) {
		return in.host.Forward(ctx, host.GetPrompt, req)
	}
	arguments, err := rawjson.Marshal(req.Params.Arguments)
	if err != nil {
		return nil, err
	}
	asCall := &mcp.CallToolRequest{Session: req.Session, Extra: req.Extra, Params: &mcp.CallToolParamsRaw{
		Meta: req.Params.Meta, Name: req.Params.Name, Arguments: arguments, InputResponses: req.Params.InputResponses, RequestState: req.Params.RequestState,
	}}
	get := func(ctx context.Context, call *mcp.CallToolRequest) (mcp.Result, error) {
		again, params := *req, *req.Params
		again.Params, params.InputResponses, params.RequestState = &params, call.Params.InputResponses, call.Params.RequestState
		result, err := in.host.Forward(ctx, host.GetPrompt, &again)
		if prompt, _ := result.(*mcp.GetPromptResult); prompt != nil && err == nil {
			return prompt, nil
		}
		return nil, err
	}
	return in.planner.serve(ctx, request{host.GetPrompt, asCall, req, in.host}, target{find: findStandIn, handle: get})
}

func (in *Installation) listPrompts(ctx context.Context, req *mcp.ListPromptsRequest) (mcp.Result, error) {
	return in.filtered(ctx, host.ListPrompts, req, prompts, func(v *viewer) (mcp.Result, error) {
		all, err := host.Prompts.All(v.ctx, in.host.Forward, req)
		if err != nil {
			return nil, err
		}
		list := all.(*mcp.ListPromptsResult)
		list.Cacheable, list.Prompts = host.Private, visible.Without(list.Prompts, func(p *mcp.Prompt) bool { return v.hides(p.Name) })
		return list, nil
	})
}
