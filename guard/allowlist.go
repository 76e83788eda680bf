package guard

import (
	"context"
	"slices"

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
	view := func(ctx context.Context, caller string, tool *mcp.Tool) (*mcp.Tool, error) {
		names := []string{tool.Name}
		if kindOf(tool) != 0 {
			names = append(names, slices.DeleteFunc(slices.Clone(list.Names()), func(name string) bool { return !templates.leadsTo(name, tool) })...)
		}
		for _, name := range names {
			allowed, err := list.Allows(ctx, caller, name)
			if err != nil {
				return nil, err
			}
			if allowed {
				return tool, nil
			}
		}
		return nil, nil
	}
	return Chain(View("Allowlist", view), namesTools("Allowlist", &toolNames{list: list.Names, revision: list.Revision}))
}
