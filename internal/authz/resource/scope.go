package resource

import "github.com/mcpguard/mcpguard/internal/text"

// Access is how much of a name, and of what lies beneath it, is permitted. Each
// level includes those before it.
type Access int

// The levels of access.
const (
	None   Access = iota
	Some          // something beneath the name may be permitted
	Itself        // the name is permitted
	All           // so is everything beneath it
)

// A Scope is what some pattern allows and none denies.
type Scope struct{ Allow, Deny []Pattern }

// Judge returns the access to one resource that goes by all of the given names.
// It is enough to allow one of them, or to deny one.
func (s Scope) Judge(names ...Name) Access {
	allowed, limit := None, All
	for _, name := range names {
		allowed, limit = max(allowed, s.allowed(name)), min(limit, s.undenied(name))
	}
	return min(allowed, limit)
}

func (s Scope) allowed(name Name) Access {
	best := None
	for _, p := range s.Allow {
		access, _ := p.run(len(name.parts), func(s step, c int) bool {
			if p.anyCase {
				return s.exact.matches(text.Lower(name.parts[c]))
			}
			return s.exact.matches(name.parts[c])
		})
		if access == All || !name.query {
			best = max(best, access)
		}
	}
	return best
}

func (s Scope) undenied(name Name) Access {
	if len(s.Deny) == 0 {
		return All
	}
	folded := make([][2]string, len(name.parts))
	for i, c := range name.parts {
		whole := fold(c)
		folded[i] = [2]string{whole, whole}
		if stem(c) != c {
			folded[i][1] = fold(stem(c))
		}
	}
	left := All
	for _, p := range s.Deny {
		access, above := p.run(len(name.parts), func(s step, c int) bool {
			return s.exact.matches(name.parts[c]) || s.folded.matches(folded[c][0]) || s.folded.matches(folded[c][1])
		})
		if above {
			return None
		}
		if access != None {
			left = Itself
		}
	}
	return left
}
