package guard

// This file lets a pin know more than a name: which server has it, and how a prompt is defined.

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/internal/mcp/host"
	"github.com/mcpguard/mcpguard/internal/mcp/setup"
)

// ownerOf returns the server that the guards in force bind a name to, or "".
func (in *Installation) ownerOf(kind host.Kind, name string) string {
	for _, s := range in.planner.current().anyTool {
		owners, ok := s.part.(setup.Owners)
		if !ok {
			continue
		}
		if owner := owners(kind, name); owner != "" {
			return owner
		}
	}
	return ""
}

// shows reports whether some caller may see something of a list.
func (in *Installation) shows(kind host.Kind) bool {
	about := resources
	if kind == host.Prompts.Kind {
		about = prompts
	}
	return !in.planner.current().routeFor(about, "").has(func(s *step) bool { return s.is(hidesAll) && !s.shadow })
}

// withPromptLookup asks the host only if a guard wants a definition.
func (in *Installation) withPromptLookup(ctx context.Context, req mcp.Request) context.Context {
	return host.WithPrompts(ctx, func(name string) (*mcp.Prompt, error) { return in.host.LookupPrompt(ctx, req, name) })
}
