package guard

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpguard/mcpguard/allowlist"
)

// Allowlist hides every tool that list does not enable: it is absent from
// tools/list, and calling it gives the error of a tool that never existed.
// Clients get tools/list_changed when the list's file is edited and when a
// window opens or closes. Inside [Resources] or [Prompts] it lists those,
// and a URI template stands for all its resources.
func Allowlist(list *allowlist.List) Guard {
	if list == nil {
		return misconfigured("Allowlist", "the list is nil")
	}
	var templates uriTemplates
	allows := func(ctx context.Context, caller string, tool *mcp.Tool) (bool, error) {
		allowed, err := list.Allows(ctx, caller, tool.Name)
		if allowed || err != nil || kindOf(tool) == 0 {
			return allowed, err
		}
		for _, name := range list.Names() {
			if !templates.leadsTo(name, tool) {
				continue
			}
			if allowed, err := list.Allows(ctx, caller, name); allowed || err != nil {
				return allowed, err
			}
		}
		return false, nil
	}
	view := func(ctx context.Context, caller string, tool *mcp.Tool) (*mcp.Tool, error) {
		if allowed, err := allows(ctx, caller, tool); !allowed || err != nil {
			return nil, err
		}
		return tool, nil
	}
	return Chain(View("Allowlist", view), namesTools("Allowlist", &toolNames{list: list.Names, revision: list.Revision}))
}
