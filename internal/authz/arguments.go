package authz

import "github.com/mcpguard/mcpguard/internal/json/argpath"

// ResourceArguments returns the arguments that name a tool's resources.
func (a *Policy) ResourceArguments(tool string) (paths []argpath.Path) {
	declared := a.tools[tool]
	if declared == nil {
		return nil
	}
	for _, n := range declared.needs {
		for _, argument := range n.arguments {
			paths = append(paths, argument.path)
		}
	}
	return paths
}
