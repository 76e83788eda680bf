package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/guard"
)

type arguments = map[string]any

// An agent is a host application with a scripted model. It prints each exchange.
type agent struct {
	ctx     context.Context
	session *mcp.ClientSession
	task    guard.Task
	err     error // the first one, after which it makes no more calls
}

// play connects to the hub and runs a script. The person declines every question.
func play(ctx context.Context, h *hub, script func(*agent)) (questions int64, err error) {
	var asked atomic.Int64
	client := mcp.NewClient(&mcp.Implementation{Name: "leak", Version: "1.0.0"}, &mcp.ClientOptions{
		ElicitationHandler: func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			asked.Add(1)
			fmt.Printf("  prompt: %s\n  person: decline\n", strings.ReplaceAll(req.Params.Message, "\n", "\n          "))
			return &mcp.ElicitResult{Action: "decline"}, nil
		},
	})
	clientEnd, serverEnd := mcp.NewInMemoryTransports()
	if _, err := h.server.Connect(ctx, serverEnd, nil); err != nil {
		return 0, err
	}
	a := &agent{ctx: ctx}
	a.session, err = client.Connect(ctx, clientEnd, nil)
	if err != nil {
		return 0, err
	}
	script(a)
	return asked.Load(), errors.Join(a.err, a.session.Close())
}

// begin starts a conversation. The host sends its id and the user's words with each call.
func (a *agent) begin(id, request string) {
	a.task = guard.Task{ID: id, Text: request}
	fmt.Printf("  user:   %s\n", request)
}

// call returns the text of the tool's reply.
func (a *agent) call(tool string, args arguments) string {
	if a.err != nil {
		return ""
	}
	shown, _ := json.Marshal(args) // strings and numbers
	fmt.Printf("  model:  %s %s\n", tool, shown)
	result, err := a.session.CallTool(a.ctx, &mcp.CallToolParams{Meta: mcp.Meta{"mcpguard/task": a.task}, Name: tool, Arguments: args})
	a.err = err
	if err != nil {
		return ""
	}
	text := result.Content[0].(*mcp.TextContent).Text
	if refusal := guard.RefusalOf(result); refusal != nil {
		text = fmt.Sprintf("refused (%s). %s", refusal.Code, text)
	}
	fmt.Printf("  server: %s\n", text)
	return text
}
