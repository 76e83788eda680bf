// Package argpath finds values in a tool's arguments by their place, such as
// "edits[].path".
package argpath

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/mcpguard/mcpguard/internal/text"
)

// Each is the step into every item of an array.
const Each = "[]"

// A Path is a list of keys and Each.
type Path []string

const key = `[^.\[\]{}?*\s]+`

var (
	wellFormed = regexp.MustCompile(`^` + key + `(\[\]|\.` + key + `)*$`)
	steps      = regexp.MustCompile(key + `|\[\]`)
)

// Parse reads a path.
func Parse(s string) (Path, error) {
	if !wellFormed.MatchString(s) {
		return nil, fmt.Errorf(`%q does not name an argument, as "path", "options.path" and "paths[]" do`, s)
	}
	return steps.FindAllString(s, -1), nil
}

func (p Path) String() string { return strings.ReplaceAll(strings.Join(p, "."), "."+Each, Each) }

// A TwinError is a key that some decoders would take for one on the path.
type TwinError struct{ key, step string }

func (e *TwinError) Error() string {
	return fmt.Sprintf("the key %s differs from %s only by letter case", text.Name(e.key), text.Name(e.step))
}

// Select returns the values at p. gaps reports whether any way to them ended
// early: at an absent key, a null or an empty array. A value of the wrong shape
// on the way is an error, since a lenient handler may still find something in it.
func (p Path) Select(arguments map[string]any) (values []any, gaps bool, err error) {
	values = []any{arguments}
	for i, step := range p {
		var next []any
		for _, value := range values {
			children, err := p[:i].descend(value, step)
			if err != nil {
				return nil, false, err
			}
			gaps = gaps || len(children) == 0
			for _, child := range children {
				if child == nil {
					gaps = true
				} else {
					next = append(next, child)
				}
			}
		}
		values = next
	}
	return values, gaps, nil
}

// descend takes one step from a value that is at p.
func (p Path) descend(value any, step string) ([]any, error) {
	if step == Each {
		items, ok := value.([]any)
		if !ok {
			return nil, fmt.Errorf("%q must be an array", p)
		}
		return items, nil
	}
	object, ok := value.(map[string]any)
	if !ok {
		return nil, fmt.Errorf("%q must be an object", p)
	}
	for key := range object {
		if key != step && strings.EqualFold(key, step) {
			return nil, &TwinError{key, step}
		}
	}
	return []any{object[step]}, nil
}
