package schema

import (
	"math"

	"github.com/mcpguard/mcpguard/internal/json/argpath"
)

// Describes reports whether the schema declares every property on path, and
// describes the items of every array on it.
func (s *Schema) Describes(path argpath.Path) bool {
	here := applicable(s.root)
	for _, step := range path {
		var next []*node
		for _, n := range here {
			if step == argpath.Each {
				next = n.forItem(n.forItem(next, 0), math.MaxInt)
			} else if property := n.named["properties"][step]; property != nil {
				next = append(next, property)
			}
		}
		here = applicable(next...)
	}
	return len(here) > 0
}
